//! Pointing every other server at the primary.

use super::{Address, Context, Group, Instance, Request, group::BEAT_MILLIS};

/// Long enough to hear of a newer configuration, in which that server may be right.
const PATIENCE_MILLIS: u64 = 4 * BEAT_MILLIS;

impl Group {
    fn follows_primary(&self, instance: &Instance) -> bool {
        instance.report.as_ref().is_some_and(|report| report.follows.as_ref() == Some(&self.primary))
    }

    pub(super) fn is_linked_to_primary(&self, instance: &Instance) -> bool {
        self.follows_primary(instance) && instance.report.as_ref().is_some_and(|report| report.is_linked)
    }

    pub(super) fn repair(&mut self, cx: &mut Context) {
        let (now, is_leader) = (cx.now, self.is_finishing_failover());
        let is_current = |it: &Instance| !it.health.is_down && now - it.reported_at <= 2 * BEAT_MILLIS;
        let primary = self.instances.get(&self.primary).filter(|it| is_current(it)).and_then(|it| it.report.as_ref());
        let Some(primary) = primary.filter(|it| it.follows.is_none() && (is_leader || self.failover.is_none())) else {
            return;
        };
        let is_syncing = |it: &Instance| it.told_at.is_some() && is_current(it) && !self.is_linked_to_primary(it);
        let syncing = self.replicas().filter(|(_, instance)| is_syncing(instance)).count();
        let mut room = self.policy.parallel_syncs.saturating_sub(syncing);
        let mut strays: Vec<(Address, &'static str)> = Vec::new();
        for (address, instance) in self.replicas().filter(|(_, it)| is_current(it) && !self.follows_primary(it)) {
            // Two names can lead to one server.
            let Some(report) = instance.report.as_ref().filter(|report| report.run_id != primary.run_id) else {
                continue;
            };
            let leads = report.follows.is_none();
            // Replicas are the leader's to move, a few at a time, unless it has failed to.
            let follows_old = report.follows.as_ref().is_some_and(|old| self.instances.contains_key(old));
            let patience =
                if follows_old { self.policy.failover_timeout.max(PATIENCE_MILLIS) } else { PATIENCE_MILLIS };
            let is_due = match instance.told_at {
                Some(time) if now - time < PATIENCE_MILLIS => false,
                told_at if is_leader => {
                    leads || told_at.is_some() || room.checked_sub(1).inspect(|left| room = *left).is_some()
                }
                _ => now - instance.role_since > patience,
            };
            let event = if is_leader {
                "+slave-reconf-sent"
            } else if leads {
                "+convert-to-slave"
            } else {
                "+fix-slave-config"
            };
            strays.extend(is_due.then(|| (address.clone(), event)));
        }
        for (address, event) in strays {
            cx.announce(event, self.subject(&address));
            self.send(cx, &address, Request::Follow(Some(self.primary.clone())));
            self.instances.entry(address).or_default().told_at = Some(now);
        }
    }
}
