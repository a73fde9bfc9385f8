//! The commands that ask for snapshots.

use crate::node::{
    parts::{Handler, Parts},
    snapshots,
};
use russet_commands::{
    Error, Outcome,
    args::{Args, is},
    commands, error, require,
};

commands! {
    Handler:
    "bgrewriteaof", 1, [ADMIN NOSCRIPT], [] => rewrite;
    "bgsave", -1, [ADMIN NOSCRIPT], [] => save_in_background;
    "lastsave", 1, [LOADING STALE FAST ADMIN], []
        => |cx, _| Ok(cx.core.reply.integer(cx.persistence.last_save() as i64));
    "save", 1, [ADMIN NOSCRIPT NO_MULTI], [] => save;
}

fn check_not_saving(cx: &Parts) -> Outcome {
    require!(cx.persistence.save().running_since().is_none(), "ERR Background save already in progress");
    Ok(())
}

fn save(cx: &mut Parts, _: &Args) -> Outcome {
    check_not_saving(cx)?;
    snapshots::write_now(cx, true, false).map_err(|fault| error!("ERR {fault}"))?;
    Ok(cx.core.reply.ok())
}

/// Starts the snapshot that is wanted, unless it must wait for another or for the end of a transaction.
fn start(cx: &mut Parts, what: &str) -> Outcome {
    let waits = cx.persistence.is_snapshotting() || snapshots::is_taken_by_move(cx) || cx.core.request.is_nested();
    if !waits {
        snapshots::advance(cx);
    }
    Ok(cx.core.reply.status(format!("Background {what} {}", if waits { "scheduled" } else { "started" })))
}

fn save_in_background(cx: &mut Parts, args: &Args) -> Outcome {
    require!(args.len() == 1 || (args.len() == 2 && is(args[1], "schedule")), "{}", Error::SYNTAX);
    check_not_saving(cx)?;
    cx.persistence.want_save();
    start(cx, "saving")
}

fn rewrite(cx: &mut Parts, _: &Args) -> Outcome {
    require!(
        cx.persistence.rewrite().running_since().is_none(),
        "ERR Background append only file rewriting already in progress"
    );
    cx.persistence.want_rewrite();
    start(cx, "append only file rewriting")
}
