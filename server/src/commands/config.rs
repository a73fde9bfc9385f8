//! The CONFIG command.

use crate::{
    acl::SYSTEM_USER,
    args::{Args, excerpt, is},
    cluster::spec_fields::field_of_setting,
    engine::Engine,
    error::{Error, Outcome, error, fail, require},
    glob,
    observe::Stats,
    settings::{self, Permit, Traits},
    table::{commands, container, help},
};

commands! {
    "config", -2, [], [] => container;
    "config|get", -3, [ADMIN NOSCRIPT LOADING STALE], [] => get;
    "config|help", 2, [LOADING STALE], [] => help;
    "config|resetstat", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => reset_stats;
    "config|rewrite", 2, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => rewrite;
    "config|set", -4, [ADMIN NOSCRIPT LOADING STALE], [], "all_nodes >all_succeeded" => set;
}

impl Engine {
    pub(super) fn is_permitted(&self, permit: Permit) -> bool {
        permit == Permit::Yes || (permit == Permit::Local && self.client().is_local())
    }
}

fn get(cx: &mut Engine, args: &Args) -> Outcome {
    args[2..].iter().try_for_each(|pattern| glob::check_cost(pattern))?;
    let (place, mut count) = (cx.reply.defer(), 0);
    for setting in settings::all() {
        let matches = |name: &&&str| match setting.traits.contains(Traits::HIDDEN) {
            true => args[2..].iter().any(|pattern| is(pattern, name)),
            false => args[2..].iter().any(|pattern| glob::matches_ignoring_case(pattern, name.as_bytes())),
        };
        for name in setting.names.iter().filter(matches) {
            cx.reply.field(name).bulk((setting.show)(&cx.settings));
            count += 1;
        }
    }
    Ok(cx.reply.close(place, russet_resp::Reply::map, count))
}

fn set(cx: &mut Engine, args: &Args) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Error::SYNTAX) };
    let failure = |name: &[u8], fault: &str| {
        error!("ERR CONFIG SET failed (possibly related to argument '{}') - {fault}", excerpt(name))
    };
    let (mut new, mut seen) = (cx.settings.clone(), Vec::new());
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
                setting.traits.contains(Traits::PROTECTED) && !cx.is_permitted(cx.settings.permit_protected),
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
        let is_change = (setting.show)(&new) != (setting.show)(&cx.settings);
        if is_change && cx.acl.has_user(SYSTEM_USER) && !setting.traits.contains(Traits::HIDDEN) {
            cx.check_may_reconfigure(&field_of_setting(setting.names[0]))?;
        }
    }
    // Giving the password again also takes back what ACL SETUSER did to it.
    let resets_password = seen.contains(&"requirepass");
    cx.change_settings(new, resets_password).map_err(|fault| {
        let cause = format!("{fault:#}");
        let blamed = seen.iter().find(|name| cause.contains(**name)).map_or(args[2], |name| name.as_bytes());
        failure(blamed, &cause)
    })?;
    Ok(cx.reply.ok())
}

fn reset_stats(cx: &mut Engine, _: &Args) -> Outcome {
    cx.stats = Stats::new(cx.stats.startup_memory);
    (cx.db.stats, cx.background.discarded, cx.scripting.scripts.evicted) = Default::default();
    (cx.persistence.save.count, cx.persistence.rewrite.count) = (0, 0);
    Ok(cx.reply.ok())
}

fn rewrite(cx: &mut Engine, _: &Args) -> Outcome {
    require!(
        !cx.settings.is_managed(),
        "ERR The operator writes a managed node's file. Use spec.config in its resource."
    );
    let Some(file) = &cx.config_file else { fail!("ERR The server is running without a config file") };
    settings::rewrite(file, &cx.settings, &cx.acl).map_err(|fault| error!("ERR Rewriting config file: {fault:#}"))?;
    Ok(cx.reply.ok())
}
