//! HELLO and PING, which tell a client what it has reached.

use super::client::checked_name;
use crate::{
    base::version::REDIS_VERSION,
    node::{Handler, Parts},
    session::clients::State,
};
use russet_commands::{
    Error, Outcome,
    args::{Args, Options, excerpt, integer, keyword},
    commands, fail, require,
};
use russet_resp::Protocol;

commands! {
    Handler:
    "hello", -1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY CONNECTION], [] => hello;
    "ping", -1, [FAST CONNECTION SUBSCRIBER], [], "all_shards >all_succeeded" => ping;
}

fn hello(cx: &mut Parts, args: &Args) -> Outcome {
    let protocol = match args.get(1).map(|version| integer(version)) {
        None => cx.core.reply.protocol,
        Some(Ok(2)) => Protocol::Resp2,
        Some(Ok(3)) => Protocol::Resp3,
        Some(Ok(_)) => fail!("NOPROTO unsupported protocol version"),
        Some(Err(_)) => fail!("ERR Protocol version is not an integer or out of range"),
    };
    let mut options = Options(args.get(2..).unwrap_or_default());
    let mut login = None;
    let mut name = None;
    while let Ok(word) = options.value() {
        match &keyword(word)[..] {
            b"auth" if options.left() >= 2 => login = Some((options.value()?, options.value()?)),
            b"setname" if options.left() >= 1 => name = Some(checked_name(options.value()?, "Client names")?),
            _ => fail!("ERR Syntax error in HELLO option '{}'", excerpt(word)),
        }
    }
    if let Some((user, password)) = login {
        cx.sessions.log_in(cx.core, user, password, "HELLO")?;
    }
    require!(
        cx.sessions.is_authenticated(cx.client()),
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time"
    );
    let client = cx.sessions.clients.current_mut();
    client.name = name.unwrap_or(std::mem::take(&mut client.name));
    client.protocol = protocol;
    cx.core.reply.protocol = protocol;
    cx.core.reply.map(7);
    cx.core.reply.field("server").bulk("redis");
    cx.core.reply.field("version").bulk(REDIS_VERSION);
    cx.core.reply.field("proto").integer(if protocol == Protocol::Resp3 { 3 } else { 2 });
    cx.core.reply.field("id").integer(client.id as i64);
    cx.core.reply.field("mode").bulk(cx.core.settings.mode());
    cx.core.reply.field("role").bulk(if cx.node.is_replica() { "replica" } else { "master" });
    Ok(cx.core.reply.field("modules").array(0))
}

fn ping(cx: &mut Parts, args: &Args) -> Outcome {
    require!(args.len() <= 2, "{}", Error::arity("ping"));
    cx.node.protection().check_no_replica_is_fuller(cx.core)?;
    match args.get(1) {
        message if cx.client().is(State::SUBSCRIBED) && !cx.core.reply.is_resp3() => {
            cx.core.reply.bulks([b"pong", message.copied().unwrap_or_default()])
        }
        Some(message) => cx.core.reply.bulk(message),
        None => cx.core.reply.raw(b"+PONG\r\n"),
    }
    Ok(())
}
