//! CLIENT LIST and CLIENT KILL.

use crate::{
    node::Parts,
    session::clients::{ClientKey, State},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, Options, at_least, excerpt, integer, is, keyword, text},
    error, fail, require,
};

fn keep_type(cx: &Parts, clients: &mut Vec<ClientKey>, name: &[u8]) -> Outcome {
    let wanted = match &keyword(name)[..] {
        b"normal" => State::empty(),
        b"master" => State::PRIMARY,
        b"replica" | b"slave" => State::FOLLOWER,
        b"pubsub" => State::SUBSCRIBED,
        _ => fail!("ERR Unknown client type '{}'", excerpt(name)),
    };
    Ok(clients.retain(|key| {
        (cx.sessions.clients[*key].state & (State::PRIMARY | State::FOLLOWER | State::SUBSCRIBED)).bits()
            == wanted.bits()
    }))
}

pub fn info(cx: &mut Parts, _: &Args) -> Outcome {
    let line = cx.sessions.clients.describe(cx.core, cx.sessions.clients.current_key());
    Ok(cx.core.reply.text(line + "\n"))
}

pub fn list(cx: &mut Parts, args: &Args) -> Outcome {
    let mut clients = cx.sessions.clients.connected();
    match &args[2..] {
        [] => {}
        [word, name] if is(word, "type") => keep_type(cx, &mut clients, name)?,
        [word, ids @ ..] if is(word, "id") && !ids.is_empty() => {
            let ids: Vec<_> = ids
                .iter()
                .map(|id| integer(id).map_err(|_| error!("ERR Invalid client ID")))
                .collect::<Outcome<_>>()?;
            clients = ids.into_iter().filter_map(|id| cx.sessions.clients.by_id(id as u64)).collect();
        }
        _ => return Err(Error::SYNTAX),
    }
    let lines: String = clients.into_iter().map(|key| cx.sessions.clients.describe(cx.core, key) + "\n").collect();
    Ok(cx.core.reply.text(lines))
}

pub fn kill(cx: &mut Parts, args: &Args) -> Outcome {
    let mut doomed = cx.sessions.clients.connected();
    let is_old_form = args.len() == 3;
    let by_address = [b"addr", args[2]];
    let mut options = Options(if is_old_form { &by_address } else { &args[2..] });
    let mut skip_me = !is_old_form;
    while let Some(filter) = options.word() {
        let value = options.value()?;
        let client = |key: &ClientKey| &cx.sessions.clients[*key];
        match &filter[..] {
            b"id" => at_least(value, 1, "client-id should be greater than 0")
                .map(|id| doomed.retain(|key| client(key).id == id as u64))?,
            b"type" => keep_type(cx, &mut doomed, value)?,
            b"addr" => doomed.retain(|key| client(key).far_address(&cx.core.settings).as_bytes() == value),
            b"laddr" => doomed.retain(|key| client(key).near_address(&cx.core.settings).as_bytes() == value),
            b"user" => {
                require!(cx.sessions.acl.has_user(&text(value)), "ERR No such user '{}'", excerpt(value));
                doomed.retain(|key| client(key).user_name().as_bytes() == value);
            }
            b"maxage" => {
                let seconds = integer(value).map_err(|_| error!("ERR maxage is not an integer or out of range"))?;
                require!(seconds > 0, "ERR maxage should be greater than 0");
                doomed.retain(|key| cx.core.clock.seconds_since(client(key).created) >= seconds as u64);
            }
            b"skipme" if is(value, "yes") || is(value, "no") => skip_me = is(value, "yes"),
            _ => return Err(Error::SYNTAX),
        }
    }
    doomed.retain(|key| !skip_me || *key != cx.sessions.clients.current_key());
    doomed.iter().for_each(|key| cx.sessions.clients.disconnect(*key));
    require!(!(is_old_form && doomed.is_empty()), "ERR No such client");
    Ok(if is_old_form { cx.core.reply.ok() } else { cx.core.reply.count(doomed.len()) })
}
