//! The commands with which a connection starts and ends.

use crate::{
    core::Core,
    session::{acl::DEFAULT_USER, clients::State, host::Handler, sessions::Sessions},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, database, database_number},
    commands, require,
};

commands! {
    Handler:
    "auth", -2, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY CONNECTION], [] => auth;
    "echo", 2, [LOADING STALE FAST CONNECTION], [] => |_, core, args| Ok(core.reply.bulk(args[1]));
    "quit", -1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY CONNECTION UNQUEUED SUBSCRIBER], [] => quit;
    "reset", 1, [NOSCRIPT LOADING STALE FAST NO_AUTH ALLOW_BUSY CONNECTION UNQUEUED SUBSCRIBER], [] => reset;
    "select", 2, [LOADING STALE FAST CONNECTION], [] => select;
}

fn auth(sessions: &mut Sessions, core: &mut Core, args: &Args) -> Outcome {
    match args[1..] {
        [password] => {
            require!(
                !sessions.acl.default_is_open(),
                "ERR AUTH <password> called without any password configured for the default user. Are you sure your \
                 configuration is correct?"
            );
            sessions.log_in(core, DEFAULT_USER.as_bytes(), password, "AUTH")?;
        }
        [user, password] => sessions.log_in(core, user, password, "AUTH")?,
        _ => return Err(Error::SYNTAX),
    }
    Ok(core.reply.ok())
}

fn quit(sessions: &mut Sessions, core: &mut Core, _: &Args) -> Outcome {
    sessions.clients.close_after_output(sessions.clients.current_key());
    Ok(core.reply.ok())
}

fn reset(sessions: &mut Sessions, core: &mut Core, _: &Args) -> Outcome {
    let current = sessions.clients.current_key();
    require!(!sessions.clients[current].is(State::FOLLOWER), "ERR can only reset normal client connections");
    sessions.reset_client(current);
    sessions.log_in_as_default(current);
    core.db.select(0);
    Ok(core.reply.status("RESET"))
}

fn select(_: &mut Sessions, core: &mut Core, args: &Args) -> Outcome {
    let number = database_number(args[1])?;
    let is_allowed = !core.settings.cluster_enabled || core.db.database_count() > 1;
    require!(number == 0 || is_allowed, "ERR SELECT is not allowed in cluster mode");
    core.db.select(database(core.db.database_count(), number)?);
    Ok(core.reply.ok())
}
