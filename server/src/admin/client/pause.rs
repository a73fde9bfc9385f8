//! CLIENT PAUSE, and CLIENT HOLD-WRITES, which lets one connection through for a restore into a live server.

use crate::{
    node::{Parts, commands::unreadable},
    session::clients::State,
};
use russet_commands::{
    Outcome,
    args::{Args, is, timeout_in_millis},
    fail, require,
    table::bad_subcommand,
};
use russet_protocol::HoldWrites;

pub fn pause(cx: &mut Parts, args: &Args) -> Outcome {
    let holds_all = match args[3..] {
        [] => true,
        [mode] if is(mode, "all") || is(mode, "write") => is(mode, "all"),
        [_] => fail!("ERR CLIENT PAUSE mode must be WRITE or ALL"),
        _ => return Err(bad_subcommand(args)),
    };
    let millis = timeout_in_millis(cx.core.db.now, args[2])?;
    cx.sessions.pause.extend(cx.core.clock.millis().saturating_add(millis), holds_all);
    Ok(cx.core.reply.ok())
}

pub fn unpause(cx: &mut Parts, _: &Args) -> Outcome {
    cx.sessions.pause.lift();
    cx.sessions.clients.release_postponed();
    Ok(cx.core.reply.ok())
}

/// Takes, renews or, with no time, releases the hold.
pub fn hold_writes(cx: &mut Parts, args: &Args) -> Outcome {
    let HoldWrites { token, millis, renews } = HoldWrites::parse(args).map_err(|fault| unreadable(args, fault))?;
    require!(millis <= i64::MAX as u64 - cx.core.db.now, "ERR timeout is out of range");
    cx.sessions.end_pause_if_due(cx.core);
    cx.sessions.pause.check_token(token, renews)?;
    if millis == 0 {
        cx.client_mut().state.remove(State::HOLDER);
        cx.sessions.end_hold();
        return Ok(cx.core.reply.ok());
    }
    if !cx.sessions.pause.is_held() {
        check_hold_can_begin(cx)?;
    }
    let holder = cx.client().id;
    cx.sessions.pause.hold(token, holder, cx.core.clock.millis().saturating_add(millis));
    cx.client_mut().state.insert(State::HOLDER);
    // A write of an earlier holder may be waiting, and must now fail.
    cx.sessions.clients.release_postponed();
    Ok(cx.core.reply.ok())
}

fn check_hold_can_begin(cx: &Parts) -> Outcome {
    require!(!cx.node.is_replica(), "ERR Writes can be held only on a primary");
    let is_handing_over = cx.sessions.pause.is_for_handover() || cx.node.is_stopping();
    require!(!is_handing_over, "TRYAGAIN Writes cannot be held while this primary hands over");
    require!(!cx.node.is_moving_slots(), "TRYAGAIN Writes cannot be held while slots are moving");
    Ok(())
}
