//! MULTI, EXEC and WATCH.

use crate::session::host::{Host, HostHandler};
use russet_commands::{
    Outcome,
    args::{Args, borrowed},
    commands, error, fail, require,
    table::Row,
};

commands! {
    HostHandler:
    "discard", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY TRANSACTION UNQUEUED], [] => discard;
    "exec", 1, [NOSCRIPT LOADING STALE SKIP_SLOWLOG TRANSACTION UNQUEUED], [] => exec;
    "multi", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY TRANSACTION UNQUEUED], [] => multi;
    "unwatch", 1, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY TRANSACTION], [] => unwatch;
    "watch", -2, [NOSCRIPT LOADING STALE FAST ALLOW_BUSY TRANSACTION UNQUEUED], [keys(1, -1, 1, RO)] => watch;
}

fn multi(host: &mut dyn Host, _: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    let client = sessions.clients.current_mut();
    require!(client.transaction.is_none(), "ERR MULTI calls can not be nested");
    client.transaction = Some(Box::default());
    Ok(core.reply.ok())
}

fn discard(host: &mut dyn Host, _: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    require!(sessions.clients.current().transaction.is_some(), "ERR DISCARD without MULTI");
    sessions.discard_transaction();
    Ok(core.reply.ok())
}

fn watch(host: &mut dyn Host, args: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    require!(sessions.clients.current().transaction.is_none(), "ERR WATCH inside MULTI is not allowed");
    for key in &args[1..] {
        sessions.watches.watch(&mut sessions.clients, &core.db, key);
    }
    Ok(core.reply.ok())
}

fn unwatch(host: &mut dyn Host, _: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    let current = sessions.clients.current_key();
    sessions.watches.unwatch(&mut sessions.clients, current);
    Ok(core.reply.ok())
}

fn exec(host: &mut dyn Host, _: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    let current = sessions.clients.current_key();
    let Some(transaction) = &mut sessions.clients[current].transaction else { fail!("ERR EXEC without MULTI") };
    let commands = std::mem::take(&mut transaction.commands);
    let is_refused = transaction.refused;
    let watches_hold = sessions.watches.hold(&sessions.clients, &mut core.db);
    sessions.watches.unwatch(&mut sessions.clients, current);
    if watches_hold && !is_refused {
        core.reply.array(commands.len());
        for (row, args) in &commands {
            if let Err(error) = run_queued(host, row, &borrowed(args)) {
                host.core().reply_error(&error);
            }
        }
    } else {
        core.reply.null_array();
    }
    host.sessions().0.discard_transaction();
    require!(!is_refused, "EXECABORT Transaction discarded because of previous errors.");
    Ok(())
}

fn run_queued(host: &mut dyn Host, row: &'static Row, args: &Args) -> Outcome {
    let (sessions, core) = host.sessions();
    sessions.check_permissions(core, row, args, "multi").map_err(|fault| {
        error!(
            "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. This \
             command is no longer allowed for the following reason: {}",
            fault.0.trim_start_matches("NOPERM ")
        )
    })?;
    host.call(row, args)
}
