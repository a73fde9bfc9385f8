//! Telling snapshots and the write log which slots the shard holds.

use super::Cluster;
use crate::engine::Engine;
use russet_resp::encode_command;

/// The start of the one-argument PING that says which slots the shard holds from there on.
pub const HOLDINGS_NOTE: &str = "slots ";

impl Engine {
    /// What a snapshot says of its slots.
    pub fn slot_fields(&self) -> Vec<(&'static str, String)> {
        let Some(cluster) = self.cluster.as_ref().filter(|_| self.settings.cluster_enabled) else { return Vec::new() };
        let leader = cluster.members.leader().unwrap_or(&cluster.members.me);
        let claimed = leader.claim.as_ref().map(|claim| claim.slots.clone()).unwrap_or_default();
        let holdings = match self.lifecycle.bootstrap_slots() {
            Some(slots) => claimed.with(slots, 1),
            None => self.log.holdings.clone().unwrap_or(claimed),
        };
        let epoch = leader.epoch().to_string();
        vec![
            ("russet-slots", holdings.slots().to_string()),
            ("russet-epoch", epoch),
            ("russet-holdings", holdings.into()),
        ]
    }

    pub(super) fn note_holdings(&mut self) {
        let Some(Cluster { members, leftovers, routes, .. }) =
            self.cluster.as_mut().filter(|_| self.settings.cluster_enabled)
        else {
            return;
        };
        let has_lost_slots =
            !std::mem::replace(&mut leftovers.served, routes.shard.clone()).difference(&routes.shard).is_empty();
        let may_log = members.is_committed(&members.me) && self.effects.enabled && !self.pause.for_handover;
        let holdings = members.me.claim.as_ref().map(|claim| &claim.slots);
        if let Some(holdings) = holdings.filter(|_| may_log && holdings != self.log.holdings.as_ref()) {
            let mut note = Vec::new();
            encode_command(&mut note, &["PING", &format!("{HOLDINGS_NOTE}{holdings}")]);
            self.log.mark(self.clock.unix_millis());
            self.log.append(&note);
            self.log.holdings = Some(holdings.clone());
        }
        if has_lost_slots {
            self.end_waits_on_lost_slots();
        }
    }
}
