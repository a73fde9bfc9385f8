//! The settings that a node starts with. An edit of `spec.config` must not keep a node from coming back.

use crate::{
    Instance, Settings,
    members::Situation,
    settings::{OUTPUT_LIMITS, START_ONLY, Wanted},
};

pub(crate) fn starting_settings(now: &Situation, wanted: &Wanted) -> Wanted {
    Wanted { server: proven(now, &wanted.server, false), sentinel: proven(now, &wanted.sentinel, true) }
}

/// `wanted`, with the earlier value of each setting that no running server has taken.
///
/// A setting that needs a restart can be tried only by one, so it is held back only once a node has failed with it.
fn proven(now: &Situation, wanted: &Settings, of_sentinels: bool) -> Settings {
    let members = now.members.iter().filter(|id| id.is_sentinel() == of_sentinels);
    let instances: Vec<&Instance> = members.filter_map(|id| now.world.instance(*id)).collect();
    let running = || instances.iter().filter(|instance| instance.server.is_ok());
    let mut settings = wanted.clone();
    let Some(example) = running().next() else { return settings };
    for name in now.deployment.spec.config.keys() {
        let has_it = |instance: &&Instance| instance.settings.get(name) == wanted.get(name);
        let needs_restart = START_ONLY.contains(&name.as_str()) || name == OUTPUT_LIMITS;
        let has_failed = instances.iter().any(|instance| instance.failure.is_some() && has_it(instance));
        if !running().any(has_it) && (has_failed || !needs_restart) {
            settings.copy(name, &example.settings);
        }
    }
    settings
}
