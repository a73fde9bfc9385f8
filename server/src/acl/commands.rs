//! The ACL command.

use super::{DEFAULT_USER, Denial, User, denials, selector::Selector, user::Audience};
use crate::{
    args::{Args, excerpt, integer, text},
    cluster::spec_fields::USERS_FIELD,
    engine::Engine,
    error::{Outcome, error, require},
    persistence::replace_file,
    table::{self, CATEGORIES, Flags, commands, container, help},
};
use russet_resp::Reply;

commands! {
    "acl", -2, [], [] => container;
    "acl|cat", -2, [NOSCRIPT LOADING STALE], [] => categories;
    "acl|deluser", -3, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => delete_users;
    "acl|dryrun", -4, [ADMIN NOSCRIPT LOADING STALE], [] => dry_run;
    "acl|genpass", -2, [NOSCRIPT LOADING STALE], [] => generate_password;
    "acl|getuser", 3, [ADMIN NOSCRIPT LOADING STALE], [] => get_user;
    "acl|help", 2, [LOADING STALE], [] => help;
    "acl|list", 2, [ADMIN NOSCRIPT LOADING STALE], [] => |cx, _| Ok(cx.reply.bulks(cx.acl.lines()));
    "acl|load", 2, [ADMIN NOSCRIPT LOADING STALE], [] => load;
    "acl|log", -2, [ADMIN NOSCRIPT LOADING STALE], [] => denials::log;
    "acl|save", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => save;
    "acl|setuser", -3, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => set_user;
    "acl|users", 2, [ADMIN NOSCRIPT LOADING STALE], [] => |cx, _| Ok(cx.reply.bulks(cx.acl.users.keys()));
    "acl|whoami", 2, [NOSCRIPT LOADING STALE], [] => |cx, _| Ok(cx.reply.bulk(cx.user_name(cx.client())));
}

fn categories(cx: &mut Engine, args: &Args) -> Outcome {
    let names: Vec<_> = match args[2..] {
        [] => CATEGORIES.iter().map(|(name, _)| *name).collect(),
        [name] => {
            let category = Flags::category(name).ok_or_else(|| error!("ERR Unknown category '{}'", excerpt(name)))?;
            table::all().iter().filter(|row| row.is(category)).map(|row| row.name).collect()
        }
        _ => return Err(table::bad_subcommand(args)),
    };
    Ok(cx.reply.bulks(names))
}

fn set_user(cx: &mut Engine, args: &Args) -> Outcome {
    cx.check_may_reconfigure(USERS_FIELD)?;
    let blank = User::new(args[2], cx.settings.all_channels)?;
    let user = cx.acl.users.get(&blank.name).map_or(blank, |user| user.borrow().clone());
    cx.acl.store(user.with_rules(&args[3..], cx.settings.all_channels, Audience::Sender)?);
    cx.enforce_users();
    Ok(cx.reply.ok())
}

fn delete_users(cx: &mut Engine, args: &Args) -> Outcome {
    cx.check_may_reconfigure(USERS_FIELD)?;
    require!(!args[2..].contains(&DEFAULT_USER.as_bytes()), "ERR The 'default' user cannot be removed");
    let count = args[2..].iter().filter(|name| cx.acl.users.remove(&*text(name)).is_some()).count();
    cx.enforce_users();
    Ok(cx.reply.count(count))
}

fn get_user(cx: &mut Engine, args: &Args) -> Outcome {
    let Some(user) = cx.acl.users.get(&*text(args[2])).map(|user| user.borrow()) else { return Ok(cx.reply.null()) };
    let describe = |reply: &mut Reply, selector: &Selector| {
        ["commands", "keys", "channels"]
            .iter()
            .zip(selector.parts())
            .for_each(|(name, rules)| reply.field(name).bulk(rules));
    };
    cx.reply.map(6);
    cx.reply.field("flags").set(user.flags().len());
    user.flags().into_iter().for_each(|flag| cx.reply.bulk(flag));
    cx.reply.field("passwords").bulks(&user.passwords);
    describe(&mut cx.reply, &user.root);
    cx.reply.field("selectors").array(user.selectors.len());
    for selector in &user.selectors {
        cx.reply.map(3);
        describe(&mut cx.reply, selector);
    }
    Ok(())
}

fn dry_run(cx: &mut Engine, args: &Args) -> Outcome {
    let (name, request) = (text(args[2]), &args[3..]);
    let user = cx.acl.users.get(&*name).ok_or_else(|| error!("ERR User '{}' not found", excerpt(args[2])))?;
    let row = table::lookup(request).map_err(|_| error!("ERR Command '{}' not found", excerpt(request[0])))?;
    row.check_arity(request)?;
    let refused = match user.borrow().check(row, request) {
        Ok(()) => return Ok(cx.reply.ok()),
        Err(Denial::Command) => format!("run the '{}' command", row.name),
        Err(Denial::Key(index)) => format!("access the '{}' key", text(request[index])),
        Err(Denial::Channel(index)) => format!("access the '{}' channel", text(request[index])),
    };
    Ok(cx.reply.bulk(format!("User {name} has no permissions to {refused}")))
}

fn generate_password(cx: &mut Engine, args: &Args) -> Outcome {
    let bits = match args[2..] {
        [] => 256,
        [bits] => integer(bits)?,
        _ => return Err(table::bad_subcommand(args)),
    };
    require!(
        (1..=4096).contains(&bits),
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096"
    );
    let mut bytes = [0; 512];
    getrandom::fill(&mut bytes).map_err(|fault| error!("ERR {fault}"))?;
    Ok(cx.reply.bulk(&hex::encode(bytes)[..(bits as usize).div_ceil(4)]))
}

fn check_has_file(cx: &Engine) -> Outcome {
    require!(
        !cx.settings.acl_file.is_empty(),
        "ERR This Redis instance is not configured to use an ACL file. Set aclfile, or keep users in the config file with CONFIG REWRITE."
    );
    Ok(())
}

fn load(cx: &mut Engine, _: &Args) -> Outcome {
    check_has_file(cx)?;
    cx.load_acl_file().map_err(|fault| error!("ERR {fault:#}. No user has changed."))?;
    Ok(cx.reply.ok())
}

fn save(cx: &mut Engine, _: &Args) -> Outcome {
    cx.check_may_reconfigure(USERS_FIELD)?;
    check_has_file(cx)?;
    let written = replace_file(cx.settings.acl_file.as_ref(), (cx.acl.lines().join("\n") + "\n").as_bytes());
    written.map_err(|fault| error!("ERR There was an error trying to save the ACLs: {fault}"))?;
    Ok(cx.reply.ok())
}
