//! The commands that ask for snapshots, and SHUTDOWN.

use crate::{
    args::{Args, Options, is},
    engine::{Engine, Shutdown},
    error::{Error, Outcome, error, fail, require},
    table::commands,
};

commands! {
    "bgrewriteaof", 1, [ADMIN NOSCRIPT], [] => rewrite;
    "bgsave", -1, [ADMIN NOSCRIPT], [] => save_in_background;
    "lastsave", 1, [LOADING STALE FAST ADMIN], [] => |cx, _| Ok(cx.reply.integer(cx.persistence.last_save as i64));
    "save", 1, [ADMIN NOSCRIPT NO_MULTI], [] => save;
    "shutdown", -1, [ADMIN NOSCRIPT LOADING STALE NO_MULTI ALLOW_BUSY], [] => shutdown;
}

fn check_not_saving(cx: &Engine) -> Outcome {
    require!(cx.persistence.save.running_since.is_none(), "ERR Background save already in progress");
    Ok(())
}

fn save(cx: &mut Engine, _: &Args) -> Outcome {
    check_not_saving(cx)?;
    cx.snapshot_now(true, false).map_err(|fault| error!("ERR {fault}"))?;
    Ok(cx.reply.ok())
}

/// Starts the snapshot that is wanted, unless it must wait for another or for the end of a transaction.
fn start(cx: &mut Engine, what: &str) -> Outcome {
    let waits = cx.persistence.is_busy() || cx.move_has_the_snapshot() || cx.nesting > 1;
    if !waits {
        cx.advance_snapshot();
    }
    Ok(cx.reply.status(format!("Background {what} {}", if waits { "scheduled" } else { "started" })))
}

fn save_in_background(cx: &mut Engine, args: &Args) -> Outcome {
    require!(args.len() == 1 || (args.len() == 2 && is(args[1], "schedule")), "{}", Error::SYNTAX);
    check_not_saving(cx)?;
    cx.persistence.save.wanted = true;
    start(cx, "saving")
}

fn rewrite(cx: &mut Engine, _: &Args) -> Outcome {
    require!(
        cx.persistence.rewrite.running_since.is_none(),
        "ERR Background append only file rewriting already in progress"
    );
    cx.persistence.rewrite.wanted = true;
    start(cx, "append only file rewriting")
}

fn shutdown(cx: &mut Engine, args: &Args) -> Outcome {
    let (mut how, mut options) = (Shutdown::default(), Options(&args[1..]));
    while let Some(word) = options.word() {
        match &word[..] {
            b"save" if how.save != Some(false) => how.save = Some(true),
            b"nosave" if how.save != Some(true) => how.save = Some(false),
            b"now" => how.now = true,
            b"force" => how.force = true,
            b"abort" if args.len() == 2 => fail!("ERR No shutdown in progress."),
            _ => return Err(Error::SYNTAX),
        }
    }
    if let Some(script) = cx.scripting.running.as_ref().filter(|_| how.save != Some(false)) {
        return Err(script.busy_error());
    }
    cx.shut_down(how);
    fail!("ERR Errors trying to SHUTDOWN. Check logs.")
}
