//! MULTI, EXEC and WATCH.

use crate::{
    args::{Args, borrowed},
    engine::Engine,
    error::{Outcome, error, fail, require},
    table::commands,
};

commands! {
    "discard", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY TRANSACTION UNQUEUED], [] => discard;
    "exec", 1, [NOSCRIPT LOADING STALE SKIP_SLOWLOG TRANSACTION UNQUEUED], [] => exec;
    "multi", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY TRANSACTION UNQUEUED], [] => multi;
    "unwatch", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY TRANSACTION], [] => unwatch;
    "watch", -2, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY TRANSACTION UNQUEUED], [keys(1, -1, 1, RO)] => watch;
}

fn multi(cx: &mut Engine, _: &Args) -> Outcome {
    require!(cx.client().transaction.is_none(), "ERR MULTI calls can not be nested");
    cx.client_mut().transaction = Some(Box::default());
    Ok(cx.reply.ok())
}

fn discard(cx: &mut Engine, _: &Args) -> Outcome {
    require!(cx.client().transaction.is_some(), "ERR DISCARD without MULTI");
    cx.discard_transaction();
    Ok(cx.reply.ok())
}

fn watch(cx: &mut Engine, args: &Args) -> Outcome {
    require!(cx.client().transaction.is_none(), "ERR WATCH inside MULTI is not allowed");
    args[1..].iter().for_each(|key| cx.watch(key));
    Ok(cx.reply.ok())
}

fn unwatch(cx: &mut Engine, _: &Args) -> Outcome {
    cx.unwatch(cx.current);
    Ok(cx.reply.ok())
}

fn exec(cx: &mut Engine, _: &Args) -> Outcome {
    let Some(transaction) = cx.client_mut().transaction.as_mut() else { fail!("ERR EXEC without MULTI") };
    let (commands, refused) = (std::mem::take(&mut transaction.commands), transaction.refused);
    let holds = cx.watches_hold();
    cx.unwatch(cx.current);
    if holds && !refused {
        cx.reply.array(commands.len());
        for (row, args) in &commands {
            let args = borrowed(args);
            match cx.check_permissions(row, &args, "multi") {
                Ok(()) => cx.call_and_reply(row, &args),
                Err(fault) => cx.reply_error(&error!("NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. This command is no longer allowed for the following reason: {}", fault.0.trim_start_matches("NOPERM "))),
            }
        }
    } else {
        cx.reply.null_array();
    }
    cx.discard_transaction();
    require!(!refused, "EXECABORT Transaction discarded because of previous errors.");
    Ok(())
}
