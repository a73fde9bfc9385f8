//! How a client moves a server that shows a past moment. The program that fills the server reads the archive, so the
//! client's words are only passed on to that, and its answer back.

use super::guards::unreadable;
use crate::{
    node::{
        parts::{Handler, Parts},
        waits::end_wait,
    },
    session::clients::{Blocked, Wait},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, owned, text},
    commands, error, require,
};
use russet_protocol::ReplayCommand;

commands! {
    Handler:
    "replay|answer", 5, [ADMIN NOSCRIPT NO_MULTI LOADING STALE], [] => answer;
    "replay|asked", 2, [ADMIN NOSCRIPT NO_MULTI LOADING STALE SKIP_SLOWLOG SKIP_MONITOR], [] => tell_question;
    "russet|time", -2, [NOSCRIPT NO_MULTI LOADING STALE], [] => ask;
}

fn ask(cx: &mut Parts, args: &Args) -> Outcome {
    require!(cx.core.settings.replay_only && cx.can_wait(), "ERR RUSSET TIME is for the server of `russet serve`");
    Ok(cx.sessions.block(cx.core, Wait::Moment { answer: Vec::new() }, 0, owned(args)))
}

fn tell_question(cx: &mut Parts, _: &Args) -> Outcome {
    for key in cx.sessions.blocking.polled() {
        let client = &cx.sessions.clients[*key];
        if let Some(Blocked { wait: Wait::Moment { .. }, request, .. }) = client.blocked.as_deref() {
            cx.core.reply.array(2);
            cx.core.reply.integer(client.id as i64);
            return Ok(cx.core.reply.bulk(request[2..].join(&b' ')));
        }
    }
    Ok(cx.core.reply.null())
}

/// The client may have gone meanwhile.
fn answer(cx: &mut Parts, args: &Args) -> Outcome {
    let ReplayCommand::Answer { client, reply } =
        ReplayCommand::parse(args).map_err(|fault| unreadable(args, fault))?
    else {
        return Err(Error::SYNTAX);
    };
    if let Some(key) = cx.sessions.clients.by_id(client)
        && let Some(Blocked { wait: Wait::Moment { answer }, .. }) = cx.sessions.clients[key].blocked.as_deref_mut()
    {
        *answer = reply.unwrap_or_default().into();
        end_wait(cx, key, reply.err().map(|cause| error!("ERR {}", text(cause))).as_ref());
    }
    Ok(cx.core.reply.ok())
}
