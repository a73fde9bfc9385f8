//! The ACL command.

use crate::{
    base::files::replace_file,
    core::Core,
    session::{
        acl::{Audience, DEFAULT_USER, Denial, Selector, User},
        host::Handler,
        sessions::Sessions,
        spec_fields::{USERS_FIELD, check_may_change},
    },
};
use russet_commands::{
    Outcome,
    args::{Args, excerpt, integer, is, text},
    commands, error, require,
    table::{CATEGORIES, Flags, bad_subcommand},
};
use russet_resp::Reply;

commands! {
    Handler:
    "acl", -2, [], [];
    "acl|cat", -2, [NOSCRIPT LOADING STALE], [] => categories;
    "acl|deluser", -3, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => delete_users;
    "acl|dryrun", -4, [ADMIN NOSCRIPT LOADING STALE], [] => dry_run;
    "acl|genpass", -2, [NOSCRIPT LOADING STALE], [] => generate_password;
    "acl|getuser", 3, [ADMIN NOSCRIPT LOADING STALE], [] => get_user;
    "acl|help", 2, [LOADING STALE], [];
    "acl|list", 2, [ADMIN NOSCRIPT LOADING STALE], []
        => |sessions, core, _| Ok(core.reply.bulks(sessions.acl.lines()));
    "acl|load", 2, [ADMIN NOSCRIPT LOADING STALE], [] => load;
    "acl|log", -2, [ADMIN NOSCRIPT LOADING STALE], [] => log;
    "acl|save", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => save;
    "acl|setuser", -3, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => set_user;
    "acl|users", 2, [ADMIN NOSCRIPT LOADING STALE], []
        => |sessions, core, _| Ok(core.reply.bulks(sessions.acl.names()));
    "acl|whoami", 2, [NOSCRIPT LOADING STALE], []
        => |sessions, core, _| Ok(core.reply.bulk(sessions.clients.current().user_name()));
}

fn categories(_: &mut Sessions, core: &mut Core, args: &Args) -> Outcome {
    let names: Vec<_> = match args[2..] {
        [] => CATEGORIES.iter().map(|(name, _)| *name).collect(),
        [name] => {
            let category = Flags::category(name).ok_or_else(|| error!("ERR Unknown category '{}'", excerpt(name)))?;
            core.table.all().filter(|row| row.is(category)).map(|row| row.name).collect()
        }
        _ => return Err(bad_subcommand(args)),
    };
    Ok(core.reply.bulks(names))
}

fn set_user(sessions: &mut Sessions, core: &mut Core, args: &Args) -> Outcome {
    check_may_change(&core.settings, sessions.clients.current(), USERS_FIELD)?;
    let blank = User::new(core.table, args[2], core.settings.all_channels)?;
    let user = sessions.acl.user(&blank.name).map_or(blank, |user| user.borrow().clone());
    sessions.acl.store(user.with_rules(&args[3..], core.settings.all_channels, Audience::Sender)?);
    sessions.enforce_users();
    Ok(core.reply.ok())
}

fn delete_users(sessions: &mut Sessions, core: &mut Core, args: &Args) -> Outcome {
    check_may_change(&core.settings, sessions.clients.current(), USERS_FIELD)?;
    require!(!args[2..].contains(&DEFAULT_USER.as_bytes()), "ERR The 'default' user cannot be removed");
    let count = args[2..].iter().filter(|name| sessions.acl.remove(&text(name))).count();
    sessions.enforce_users();
    Ok(core.reply.count(count))
}

fn get_user(sessions: &mut Sessions, core: &mut Core, args: &Args) -> Outcome {
    let Some(user) = sessions.acl.user(&text(args[2])).map(|user| user.borrow()) else { return Ok(core.reply.null()) };
    let describe = |reply: &mut Reply, selector: &Selector| {
        ["commands", "keys", "channels"]
            .iter()
            .zip(selector.parts())
            .for_each(|(name, rules)| reply.field(name).bulk(rules));
    };
    core.reply.map(6);
    core.reply.field("flags").set(user.flags().len());
    user.flags().into_iter().for_each(|flag| core.reply.bulk(flag));
    core.reply.field("passwords").bulks(&user.passwords);
    describe(&mut core.reply, &user.root);
    core.reply.field("selectors").array(user.selectors.len());
    for selector in &user.selectors {
        core.reply.map(3);
        describe(&mut core.reply, selector);
    }
    Ok(())
}

fn dry_run(sessions: &mut Sessions, core: &mut Core, args: &Args) -> Outcome {
    let name = text(args[2]);
    let request = &args[3..];
    let user = sessions.acl.user(&name).ok_or_else(|| error!("ERR User '{}' not found", excerpt(args[2])))?;
    let row = core.table.lookup(request).map_err(|_| error!("ERR Command '{}' not found", excerpt(request[0])))?;
    row.check_arity(request)?;
    let refused = match user.borrow().check(row, request) {
        Ok(()) => return Ok(core.reply.ok()),
        Err(Denial::Command) => format!("run the '{}' command", row.name),
        Err(Denial::Key(index)) => format!("access the '{}' key", text(request[index])),
        Err(Denial::Channel(index)) => format!("access the '{}' channel", text(request[index])),
    };
    Ok(core.reply.bulk(format!("User {name} has no permissions to {refused}")))
}

fn generate_password(_: &mut Sessions, core: &mut Core, args: &Args) -> Outcome {
    let bits = match args[2..] {
        [] => 256,
        [bits] => integer(bits)?,
        _ => return Err(bad_subcommand(args)),
    };
    require!(
        (1..=4096).contains(&bits),
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096"
    );
    let mut bytes = [0; 512];
    getrandom::fill(&mut bytes).map_err(|fault| error!("ERR {fault}"))?;
    Ok(core.reply.bulk(&hex::encode(bytes)[..(bits as usize).div_ceil(4)]))
}

fn check_has_file(core: &Core) -> Outcome {
    require!(
        !core.settings.acl_file.is_empty(),
        "ERR This Redis instance is not configured to use an ACL file. Set aclfile, or keep users in the config file with CONFIG REWRITE."
    );
    Ok(())
}

fn load(sessions: &mut Sessions, core: &mut Core, _: &Args) -> Outcome {
    check_has_file(core)?;
    sessions.acl.load_acl_file(&core.settings).map_err(|fault| error!("ERR {fault:#}. No user has changed."))?;
    sessions.enforce_users();
    Ok(core.reply.ok())
}

fn save(sessions: &mut Sessions, core: &mut Core, _: &Args) -> Outcome {
    check_may_change(&core.settings, sessions.clients.current(), USERS_FIELD)?;
    check_has_file(core)?;
    let written = replace_file(core.settings.acl_file.as_ref(), (sessions.acl.lines().join("\n") + "\n").as_bytes());
    written.map_err(|fault| error!("ERR There was an error trying to save the ACLs: {fault}"))?;
    Ok(core.reply.ok())
}

fn log(sessions: &mut Sessions, core: &mut Core, args: &Args) -> Outcome {
    let count = match args[2..] {
        [] => 10,
        [word] if is(word, "reset") => {
            sessions.denials.clear();
            return Ok(core.reply.ok());
        }
        [count] => integer(count)?.max(0) as usize,
        _ => return Err(bad_subcommand(args)),
    };
    Ok(sessions.denials.write_newest(&mut core.reply, count, core.db.now))
}
