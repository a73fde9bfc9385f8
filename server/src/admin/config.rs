//! The CONFIG command.

use super::reconfigure::change_settings;
use crate::{
    node::{Handler, Parts},
    session::spec_fields::{check_may_change, field_of_setting},
    settings::{self, Traits},
};
use russet_commands::{
    Error, Outcome,
    args::{Args, excerpt, is},
    commands, error, fail, glob, require,
};
use russet_protocol::SYSTEM_USER;

commands! {
    Handler:
    "config", -2, [], [];
    "config|get", -3, [ADMIN NOSCRIPT LOADING STALE], [] => get;
    "config|help", 2, [LOADING STALE], [];
    "config|resetstat", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => reset_stats;
    "config|rewrite", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => rewrite;
    "config|set", -4, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => set;
}

fn get(cx: &mut Parts, args: &Args) -> Outcome {
    args[2..].iter().try_for_each(|pattern| glob::check_cost(pattern))?;
    let place = cx.core.reply.defer();
    let mut count = 0;
    for setting in settings::all() {
        let matches = |name: &&&str| match setting.traits.contains(Traits::HIDDEN) {
            true => args[2..].iter().any(|pattern| is(pattern, name)),
            false => args[2..].iter().any(|pattern| glob::matches_ignoring_case(pattern, name.as_bytes())),
        };
        for name in setting.names.iter().filter(matches) {
            cx.core.reply.field(name).bulk((setting.show)(&cx.core.settings));
            count += 1;
        }
    }
    Ok(cx.core.reply.close(place, russet_resp::Reply::map, count))
}

fn set(cx: &mut Parts, args: &Args) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let failure = |name: &[u8], fault: &str| {
        error!("ERR CONFIG SET failed (possibly related to argument '{}') - {fault}", excerpt(name))
    };
    let mut new = cx.core.settings.clone();
    let mut seen = Vec::new();
    for [name, value] in pairs {
        let Some(setting) = settings::named(name) else {
            fail!("ERR Unknown option or number of arguments for CONFIG SET - '{}'", excerpt(name))
        };
        let refusals = [
            (
                setting.traits.intersects(Traits::FIXED | Traits::UNSUPPORTED) && (setting.show)(&new) != *value,
                "can't set immutable config",
            ),
            (
                setting.traits.contains(Traits::PROTECTED)
                    && !cx.core.settings.permit_protected.allows(cx.client().is_local()),
                "can't set protected config",
            ),
            (seen.contains(&setting.names[0]), "duplicate parameter"),
        ];
        if let Some((_, fault)) = refusals.into_iter().find(|(applies, _)| *applies) {
            return Err(failure(name, fault));
        }
        seen.push(setting.names[0]);
        (setting.read)(&mut new, value).map_err(|fault| failure(name, &fault))?;
        // Where there is no system user, nobody else could make the operator's changes.
        let is_change = (setting.show)(&new) != (setting.show)(&cx.core.settings);
        if is_change && cx.sessions.acl.has_user(SYSTEM_USER) && !setting.traits.contains(Traits::HIDDEN) {
            check_may_change(&cx.core.settings, cx.client(), &field_of_setting(setting.names[0]))?;
        }
    }
    // Giving the password again also takes back what ACL SETUSER did to it.
    let resets_password = seen.contains(&"requirepass");
    change_settings(cx, new, resets_password).map_err(|fault| {
        let cause = format!("{fault:#}");
        let blamed = seen.iter().find(|name| cause.contains(**name)).map_or(args[2], |name| name.as_bytes());
        failure(blamed, &cause)
    })?;
    Ok(cx.core.reply.ok())
}

fn reset_stats(cx: &mut Parts, _: &Args) -> Outcome {
    cx.core.reset_statistics();
    cx.sessions.scripts.reset_statistics();
    cx.persistence.reset_statistics();
    Ok(cx.core.reply.ok())
}

fn rewrite(cx: &mut Parts, _: &Args) -> Outcome {
    require!(
        !cx.core.settings.is_managed(),
        "ERR The operator writes a managed node's file. Use spec.config in its resource."
    );
    let Some(file) = cx.core.config_file() else { fail!("ERR The server is running without a config file") };
    let users = |included: &[_]| cx.sessions.acl.config_lines(&cx.core.settings, included);
    settings::rewrite(file, &cx.core.settings, users)
        .map_err(|fault| error!("ERR Rewriting config file: {fault:#}"))?;
    Ok(cx.core.reply.ok())
}
