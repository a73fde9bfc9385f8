//! Carrying out what the phase machine decides: to be a primary, a replica, or a node that must not serve.

use super::{Cluster, Phase, PhaseEvent};
use crate::{
    acl::SYSTEM_USER,
    clients::State,
    engine::{Engine, random_id},
    replication::{Position, Protection, Target},
};
use russet_quorum::{
    cluster::Record,
    lifecycle::{ClaimFacts, PhaseAction},
};
use russet_resp::SLOT_COUNT;

impl Engine {
    /// Takes up the role in the settings or the state file, once the data is loaded.
    pub fn take_role_at_start(&mut self, has_data: bool) -> anyhow::Result<()> {
        if self.settings.sentinel_mode {
            return self.join_bus();
        }
        let me = self.cluster.as_ref().map(|cluster| &cluster.members.me);
        self.lifecycle.on(PhaseEvent::Loaded { me, is_managed: self.settings.is_managed(), has_data });
        let target = self.settings.replica_of.clone().map(Target::at);
        if self.lifecycle.has_data() {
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
        if self.settings.is_managed() {
            return;
        }
        let Some(Cluster { members, .. }) = &mut self.cluster else { return };
        if members.peers.is_empty() && members.me.is_primary() && self.db.key_count() > 0 {
            let is_stray = |slot: &u16| self.db.slot_size(*slot) > 0 && members.owner_of(*slot).is_none();
            members.take_slots(&(0..SLOT_COUNT as u16).filter(is_stray).collect());
        }
    }

    pub fn change_phase(&mut self, event: PhaseEvent) {
        let actions = self.lifecycle.on(event);
        self.carry_out_phase_actions(actions);
    }

    pub(super) fn act_on_claim(&mut self) {
        let Some(Cluster { members, .. }) = &self.cluster else { return };
        let facts = ClaimFacts {
            has_outside_primary: self.settings.outside_primary.is_some(),
            is_persistent: self.settings.append_only || !self.settings.save_rules.is_empty(),
            is_following: self.replication.upstream.is_some(),
        };
        let actions = self.lifecycle.on(PhaseEvent::ClaimStored { members, facts });
        self.carry_out_phase_actions(actions);
    }

    fn carry_out_phase_actions(&mut self, actions: Vec<PhaseAction>) {
        for action in actions {
            self.carry_out_phase_action(action);
        }
        self.refresh_modes();
    }

    fn carry_out_phase_action(&mut self, action: PhaseAction) {
        match action {
            PhaseAction::Lead => self.follow(None),
            PhaseAction::FollowPeer(id) => {
                if let Some(primary) = self.cluster.as_ref().and_then(|cluster| cluster.members.record(&id)) {
                    self.follow(Some(self.target_for(primary)));
                }
            }
            PhaseAction::FollowOutsidePrimary => {
                if let Some(address) = self.settings.outside_primary.clone() {
                    self.follow(Some(Target { is_outside: true, ..Target::at(address) }));
                }
            }
            PhaseAction::ForkLog => {
                if self.log.active {
                    self.fork_log(random_id());
                }
            }
            PhaseAction::RedirectClients => self.send_clients_to_new_primary(),
            PhaseAction::DropRestoredData => {
                log::warn!("Dropping the restored data, because this node's peers already know it in a role");
                self.abandon_replay();
            }
            PhaseAction::ReportLoss => {
                log::warn!("This node is its shard's primary and has no data, so it does not serve");
            }
            PhaseAction::WriteFirstFiles => {
                self.log.restart_at(Position::fresh(0));
                self.want_own_files();
                self.activate_log();
            }
            PhaseAction::ClaimShard(slots) => {
                log::info!("Now the first primary of shard {}", self.settings.shard_name);
                if let Some(Cluster { members, .. }) = &mut self.cluster {
                    members.set_time(self.clock.millis(), self.clock.unix_millis());
                    members.bootstrap(&slots);
                }
            }
        }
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
        if self.lifecycle.phase() != Phase::Serving {
            return;
        }
        for key in self.clients.connected() {
            let client = &self.clients[key];
            if !client.is(State::FOLLOWER) && self.user_name(client) != SYSTEM_USER {
                self.clients[key].state.insert(State::CLOSING);
                self.clients.queue_output(key);
            }
        }
    }

    pub(super) fn note_written_files(&mut self) {
        let jobs = [&self.persistence.save, &self.persistence.rewrite];
        if jobs.iter().all(|job| !job.wanted && job.running_since.is_none() && job.error.is_none()) {
            self.change_phase(PhaseEvent::FilesWritten);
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
