//! Making the engine what its claim says: a primary, a replica, or a node that must not serve.

use super::{Cluster, Phase};
use crate::{
    acl::SYSTEM_USER,
    clients::State,
    engine::{Engine, random_id},
    replication::{Position, Protection, Target},
};
use russet_quorum::cluster::Record;
use russet_resp::{SLOT_COUNT, SlotSet};

impl Engine {
    /// Takes up the role in the settings or the state file, once the data is loaded.
    pub fn take_role_at_start(&mut self, has_data: bool) -> anyhow::Result<()> {
        if self.settings.sentinel_mode {
            return self.join_bus();
        }
        let me = self.cluster.as_ref().map(|cluster| &cluster.members.me);
        let (has_role, leads) = (me.is_none_or(|me| me.claim.is_some()), me.is_some_and(Record::is_primary));
        self.phase = match (has_role, has_data || !self.settings.is_managed()) {
            (true, true) if leads => Phase::Recovering,
            (true, true) => Phase::Serving,
            (false, true) => Phase::Replayed,
            (_, false) => Phase::Fenced,
        };
        let target = self.settings.replica_of.clone().map(Target::at);
        if matches!(self.phase, Phase::Serving | Phase::Recovering) {
            // A primary among peers forks its log only once it is sure to stay one.
            self.resume_persistence(me.is_some() || target.is_some())?;
        }
        if self.cluster.is_none() && target.is_none() {
            self.replication.protection = Protection::armed(self.clock.tick() / 1000);
        }
        self.follow(target);
        self.log.active |= self.settings.is_managed();
        self.claim_slots_of_loaded_keys();
        self.refresh_modes();
        self.join_bus()
    }

    /// As in Redis, a new cluster node that is given a data file owns the slots of its keys.
    fn claim_slots_of_loaded_keys(&mut self) {
        let Some(Cluster { members, .. }) = self.cluster.as_mut().filter(|_| !self.settings.is_managed()) else {
            return;
        };
        if members.peers.is_empty() && members.me.is_primary() && self.db.key_count() > 0 {
            let is_stray = |slot: &u16| self.db.slot_size(*slot) > 0 && members.owner_of(*slot).is_none();
            members.take_slots(&(0..SLOT_COUNT as u16).filter(is_stray).collect());
        }
    }

    pub(super) fn act_on_claim(&mut self) {
        let Some(Cluster { members, .. }) = self.cluster.as_ref().filter(|it| it.members.me.claim.is_some()) else {
            return;
        };
        let (is_primary, is_recovering) = (members.me.is_primary(), members.is_recovering());
        let target = match members.me.follows() {
            Some(id) => members.record(id).map(|primary| self.target_for(primary)),
            None => self.settings.outside_primary.clone().map(|it| Target { is_outside: true, ..Target::at(it) }),
        };
        let keeps_nothing = !self.settings.append_only && self.settings.save_rules.is_empty();
        let has_no_slots = self.settings.cluster_enabled && members.me.claim.iter().all(|it| it.slots.is_empty());
        let starts_empty = (keeps_nothing || has_no_slots) && members.is_beyond_recovery();
        match self.phase {
            Phase::Bootstrapping => return,
            Phase::Replaying | Phase::Replayed => {
                log::warn!("Dropping the restored data, because this node's peers already know it in a role");
                return self.abandon_replay();
            }
            Phase::Serving | Phase::Recovering if is_recovering => {
                self.phase = Phase::Recovering;
                return self.refresh_modes();
            }
            Phase::Recovering => {
                self.phase = Phase::Serving;
                if is_primary && target.is_none() && self.log.active {
                    self.fork_log(random_id());
                }
            }
            Phase::Serving => {}
            _ if !is_primary || target.is_some() => self.phase = Phase::Syncing,
            _ if starts_empty => return self.begin_bootstrap(SlotSet::default()),
            Phase::Lost => {}
            _ => {
                log::warn!("This node is its shard's primary and has no data, so it does not serve");
                self.phase = Phase::Lost;
            }
        }
        if !is_primary && self.replication.upstream.is_none() && target.is_some() {
            self.send_clients_to_new_primary();
        }
        if is_primary || target.is_some() {
            self.follow(target);
        }
        self.refresh_modes();
    }

    pub(super) fn target_for(&self, node: &Record) -> Target {
        let port = node.contact.port_for(self.settings.tls_replication);
        Target { node: Some(node.id.clone()), ..Target::at((node.contact.host.clone(), port)) }
    }

    /// A cluster has MOVED for this. Other clients look for the primary only when they connect.
    fn send_clients_to_new_primary(&mut self) {
        if self.settings.cluster_enabled {
            return self.end_waits_on_lost_slots();
        }
        for key in self.clients.connected() {
            let client = &self.clients[key];
            if !client.is(State::FOLLOWER) && self.user_name(client) != SYSTEM_USER && self.phase == Phase::Serving {
                self.clients[key].state.insert(State::CLOSING);
                self.clients.queue_output(key);
            }
        }
    }

    /// Starts to make this node, with the data that it has, its shard's primary.
    pub(super) fn begin_bootstrap(&mut self, slots: SlotSet) {
        self.follow(None);
        self.cluster.iter_mut().for_each(|cluster| cluster.bootstrap = Some(slots.clone()));
        self.log.restart_at(Position::fresh(0));
        self.phase = Phase::Bootstrapping;
        self.want_own_files();
        self.activate_log();
    }

    pub(super) fn finish_bootstrap(&mut self) {
        let is_stored = [&self.persistence.save, &self.persistence.rewrite]
            .iter()
            .all(|job| !job.wanted && job.running_since.is_none() && job.error.is_none());
        if let Some(cluster) = self.cluster.as_mut().filter(|_| is_stored && self.phase == Phase::Bootstrapping) {
            log::info!("Now the first primary of shard {}", self.settings.shard_name);
            cluster.members.set_time(self.clock.millis(), self.clock.unix_millis());
            cluster.members.bootstrap(&cluster.bootstrap.take().unwrap_or_default());
            self.phase = Phase::Serving;
        }
    }

    /// Starts to hand over to the fullest replica that is linked. Returns whether there is one.
    pub fn hand_over_before_stopping(&mut self) -> bool {
        self.change_members(|members| members.hand_over(None).is_some()) == Some(true) && self.is_handing_over()
    }

    /// From a Sentinel. Returns whether the primary has a replica to hand over to.
    pub fn ask_for_handover(&mut self) -> bool {
        let Some(primary) = self.cluster.as_ref().and_then(Cluster::primary).map(|it| it.id.clone()) else {
            return false;
        };
        self.change_members(|members| members.ask_for_handover(&primary)) == Some(true)
    }

    /// Whether a handover can still succeed, or the new primary still lacks the lease that this node's vote may give it.
    pub fn is_handing_over(&self) -> bool {
        let Some(Cluster { members, bus, .. }) = &self.cluster else { return false };
        let is_there = |id: &str| id == members.me.id || bus.is_connected(id);
        let successor =
            members.heir().or(members.leader().filter(|it| it.id != members.me.id && !members.is_committed(it)));
        successor.is_some_and(|successor| is_there(&successor.id))
            && members.is_majority(members.voters().filter(|id| is_there(id)).count())
    }
}
