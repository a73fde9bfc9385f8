//! The commands with which a connection starts and ends.

use super::{client::checked_name, databases::database_number};
use crate::{
    acl::DEFAULT_USER,
    args::{Args, Options, excerpt, integer},
    clients::State,
    engine::Engine,
    error::{Error, Outcome, fail, require},
    table::commands,
};
use russet_resp::Protocol;

commands! {
    "auth", -2, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY CONNECTION], [] => auth;
    "echo", 2, [LOADING STALE FAST CONNECTION], [] => |cx, args| Ok(cx.reply.bulk(args[1]));
    "hello", -1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY CONNECTION], [] => hello;
    "ping", -1, [FAST CONNECTION SUBSCRIBER], [], "all_shards >all_succeeded" => ping;
    "quit", -1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY CONNECTION UNQUEUED SUBSCRIBER], [] => quit;
    "reset", 1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY CONNECTION UNQUEUED SUBSCRIBER], [] => reset;
    "select", 2, [LOADING STALE FAST CONNECTION], [] => select;
}

fn auth(cx: &mut Engine, args: &Args) -> Outcome {
    match args[1..] {
        [password] => {
            require!(
                !cx.acl.default_is_open(),
                "ERR AUTH <password> called without any password configured for the default user. Are you sure your configuration is correct?"
            );
            cx.log_in(DEFAULT_USER.as_bytes(), password, "AUTH")?;
        }
        [user, password] => cx.log_in(user, password, "AUTH")?,
        _ => return Err(Error::SYNTAX),
    }
    Ok(cx.reply.ok())
}

fn hello(cx: &mut Engine, args: &Args) -> Outcome {
    let protocol = match args.get(1).map(|version| integer(version)) {
        None => cx.reply.protocol,
        Some(Ok(2)) => Protocol::Resp2,
        Some(Ok(3)) => Protocol::Resp3,
        Some(Ok(_)) => fail!("NOPROTO unsupported protocol version"),
        Some(Err(_)) => fail!("ERR Protocol version is not an integer or out of range"),
    };
    let (mut options, mut login, mut name) = (Options(args.get(2..).unwrap_or_default()), None, None);
    while let Ok(word) = options.value() {
        match &crate::args::keyword(word)[..] {
            b"auth" if options.left() >= 2 => login = Some((options.value()?, options.value()?)),
            b"setname" if options.left() >= 1 => name = Some(checked_name(options.value()?, "Client names")?),
            _ => fail!("ERR Syntax error in HELLO option '{}'", excerpt(word)),
        }
    }
    login.map_or(Ok(()), |(user, password)| cx.log_in(user, password, "HELLO"))?;
    require!(
        cx.is_authenticated(cx.client()),
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol version at the same time"
    );
    let client = &mut cx.clients[cx.current];
    client.name = name.unwrap_or(std::mem::take(&mut client.name));
    (client.protocol, cx.reply.protocol) = (protocol, protocol);
    cx.reply.map(7);
    cx.reply.field("server").bulk("redis");
    cx.reply.field("version").bulk(crate::REDIS_VERSION);
    cx.reply.field("proto").integer(if protocol == Protocol::Resp3 { 3 } else { 2 });
    cx.reply.field("id").integer(client.id as i64);
    cx.reply.field("mode").bulk(cx.settings.mode());
    cx.reply.field("role").bulk(if cx.replication.upstream.is_some() { "replica" } else { "master" });
    Ok(cx.reply.field("modules").array(0))
}

fn ping(cx: &mut Engine, args: &Args) -> Outcome {
    require!(args.len() <= 2, "{}", Error::arity("ping"));
    cx.check_no_replica_is_fuller()?;
    match args.get(1) {
        message if cx.client().is(State::SUBSCRIBED) && !cx.reply.is_resp3() => {
            cx.reply.bulks([b"pong", message.copied().unwrap_or_default()])
        }
        Some(message) => cx.reply.bulk(message),
        None => cx.reply.raw(b"+PONG\r\n"),
    }
    Ok(())
}

fn quit(cx: &mut Engine, _: &Args) -> Outcome {
    cx.disconnect(cx.current);
    Ok(cx.reply.ok())
}

fn reset(cx: &mut Engine, _: &Args) -> Outcome {
    require!(!cx.client().is(State::FOLLOWER), "ERR can only reset normal client connections");
    cx.reset_client(cx.current);
    cx.log_in_as_default(cx.current);
    cx.db.select(0);
    Ok(cx.reply.status("RESET"))
}

fn select(cx: &mut Engine, args: &Args) -> Outcome {
    let index = database_number(args[1])?;
    require!(index == 0 || !cx.settings.cluster_enabled, "ERR SELECT is not allowed in cluster mode");
    cx.db.select(cx.database(index)?);
    Ok(cx.reply.ok())
}
