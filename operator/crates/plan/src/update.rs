//! Brings running nodes to the spec: live where a server allows it, and otherwise by one restart at a time.

use russet_api::Deployment;
use russet_client::NodeState;

use crate::{Instance, NodeId, Settings, Step, World, settings::MAX_MEMORY};

pub(crate) fn steps(deployment: &Deployment, world: &World, members: &[NodeId], wanted: &Settings) -> Vec<Step> {
    let (mut steps, mut waiting) = (Vec::new(), Vec::new());
    for (node, instance) in members.iter().filter_map(|&id| Some((id, world.instance(id)?))) {
        match restart_reason(instance, wanted) {
            Some(why) if serves_nothing(instance) => steps.push(Step::Restart { node, why }),
            Some(why) => waiting.push((node, why)),
            None => steps.extend(configure(node, instance, wanted)),
        }
    }
    let is_well = |id: &NodeId| {
        world.instance(*id).is_some_and(|it| it.routed && it.server.as_ref().is_ok_and(|it| it.is_in_sync()))
    };
    if deployment.status.formed && members.iter().all(is_well) {
        // Every replica goes before any primary, so that a bad change stops where it does least harm.
        let next = waiting.into_iter().min_by_key(|(id, _)| world.server(*id).map(|it| (it.is_primary(), it.offset)));
        steps.extend(next.map(|(node, why)| Step::Restart { node, why }));
    }
    steps
}

fn restart_reason(instance: &Instance, wanted: &Settings) -> Option<String> {
    if instance.outdated {
        return Some("its spec has changed".into());
    }
    let may_mend = instance.failure.is_some() && instance.settings != *wanted;
    instance.settings.restart_reason(wanted).or_else(|| may_mend.then(|| "its settings have changed".into()))
}

/// Silence proves nothing: a server that was not reached may be serving clients.
fn serves_nothing(instance: &Instance) -> bool {
    match &instance.server {
        Ok(server) => matches!(server.state, NodeState::Fenced | NodeState::Lost | NodeState::Syncing),
        Err(_) => instance.pending || instance.failure.is_some(),
    }
}

fn configure(node: NodeId, instance: &Instance, wanted: &Settings) -> Option<Step> {
    let server = instance.server.as_ref().ok()?;
    let mut changes = instance.settings.changes(wanted);
    // A maxmemory raised by hand would end with the pod killed for memory.
    let max_memory = wanted.get(MAX_MEMORY)?;
    if changes.is_empty() && server.max_memory.to_string() != max_memory {
        changes.push((MAX_MEMORY.into(), max_memory.into()));
    }
    (!changes.is_empty()).then_some(Step::Configure { node, changes })
}
