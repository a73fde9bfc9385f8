//! Carrying out the phase machine's actions, and giving it the operator's orders.

use super::{
    checks,
    log::{Change, Log, Write},
    node::{Upstream, index_of},
    world::World,
};
use russet_quorum::cluster::Membership;
use russet_quorum::lifecycle::{ClaimFacts, Phase, PhaseAction, PhaseEvent};

impl World {
    pub fn change_phase(&mut self, index: usize, event: PhaseEvent) {
        let lifecycle = &mut self.process(index).lifecycle;
        let before = lifecycle.phase();
        let actions = lifecycle.on(event);
        self.carry_out_phase_actions(index, before, actions);
    }

    /// Returns whether the phase or the role has changed.
    pub fn act_on_claim(&mut self, index: usize) -> bool {
        let is_persistent = self.is_persistent;
        let process = self.process(index);
        let before = process.lifecycle.phase();
        let was_following = process.upstream.is_some();
        let facts = ClaimFacts { has_outside_primary: false, is_persistent, is_following: was_following };
        let actions = process.lifecycle.on(PhaseEvent::ClaimStored { members: &process.members, facts });
        if actions.contains(&PhaseAction::WriteFirstFiles) {
            checks::check_unordered_start(self, index);
        }
        self.carry_out_phase_actions(index, before, actions);
        let process = self.process(index);
        process.lifecycle.phase() != before || process.upstream.is_some() != was_following
    }

    fn carry_out_phase_actions(&mut self, index: usize, before: Phase, actions: Vec<PhaseAction>) {
        let phase = self.process(index).lifecycle.phase();
        if phase != before {
            self.tally.count(phase.name());
        }
        for action in actions {
            match action {
                PhaseAction::Lead => {
                    if self.process(index).upstream.take().is_some() {
                        self.fork_log(index);
                    }
                }
                PhaseAction::FollowPeer(id) => {
                    let primary = index_of(&id);
                    self.process(index).held.clear();
                    let upstream = &mut self.process(index).upstream;
                    if upstream.as_ref().is_none_or(|upstream| upstream.primary != primary) {
                        *upstream = Some(Upstream { primary, link: None });
                    }
                }
                PhaseAction::FollowOutsidePrimary => panic!("no node has a primary outside"),
                PhaseAction::ForkLog => self.fork_log(index),
                PhaseAction::DropRestoredData => self.nodes[index].drop_data(),
                PhaseAction::WriteFirstFiles => {
                    checks::check_no_copy_is_given_up(self, index);
                    self.nodes[index].log = Log::fresh(self.network.random.u64(..));
                    self.process(index).is_writing_first_files = true;
                }
                PhaseAction::ClaimShard(slots) => self.process(index).members.bootstrap(&slots),
                PhaseAction::RedirectClients | PhaseAction::ReportLoss => {}
            }
        }
    }

    fn fork_log(&mut self, index: usize) {
        self.nodes[index].log.fork(self.network.random.u64(..));
    }

    /// It takes a few ticks.
    pub fn finish_first_files(&mut self, index: usize) {
        if self.process(index).is_writing_first_files && self.network.random.bool() {
            self.process(index).is_writing_first_files = false;
            self.nodes[index].has_copy_since = Some(self.network.now);
            self.change_phase(index, PhaseEvent::FilesWritten);
        }
    }

    /// Starts a restore into this node, if it takes one. Returns whether it did.
    pub fn begin_replay(&mut self, index: usize) -> bool {
        let process = self.process(index);
        if process.lifecycle.check_replay(false, process.loading.is_some()).is_err() {
            return false;
        }
        self.nodes[index].drop_data();
        self.change_phase(index, PhaseEvent::ReplayBegan);
        self.nodes[index].log.append(Change::Imported(Write { slot: 0, number: self.network.random.u64(..) }));
        true
    }

    pub fn finish_replay(&mut self, index: usize) {
        if self.nodes[index].phase() == Some(Phase::Replaying) {
            self.change_phase(index, PhaseEvent::ReplayFinished { is_replay_only: false });
        }
    }

    /// What the operator does for a new deployment. Some shards are restored first.
    pub fn form(&mut self) {
        self.start_all();
        self.run_for(500);
        for shard in 0..self.shard_count {
            let first = self.nodes_of(shard)[0];
            if self.network.random.bool() {
                assert!(self.begin_replay(first), "a new node refused a restore");
                self.run_for(200);
                self.finish_replay(first);
            }
            let slots = self.first_slots(shard);
            let process = self.process(first);
            assert_eq!(process.lifecycle.check_bootstrap(&process.members, &slots), Ok(()));
            self.change_phase(first, PhaseEvent::BootstrapOrdered(slots));
        }
    }

    /// What a user does for a shard whose every copy in sync is gone.
    pub fn accept_losses(&mut self) {
        for index in 0..self.nodes.len() {
            if !self.is_awake(index) {
                continue;
            }
            let process = self.process(index);
            if !has_no_copy_in_sync(&process.members) || process.lifecycle.check_accept_loss(&process.members).is_err()
            {
                continue;
            }
            let has_heir = process.members.accept_loss();
            self.settle(index);
            if !has_heir {
                self.change_phase(index, PhaseEvent::LossAccepted);
            }
        }
    }
}

fn has_no_copy_in_sync(members: &Membership) -> bool {
    let me = &members.me;
    let is_listed = |id: &str| me.in_sync().is_none_or(|set| set.contains_key(id));
    let is_no_use = |id: &str| members.is_up(id) && !(members.status_of(id).has_data && is_listed(id));
    me.is_primary() && !members.status.has_data && members.replicas_of(me).all(|replica| is_no_use(&replica.id))
}
