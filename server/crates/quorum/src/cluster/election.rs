//! Changing a shard's primary. Failover, handover and a primary that came back with less all end in an election.

use super::{Claim, Membership, Record, message::Candidacy};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// How long a primary pauses writes for a handover, and how long a replica asks for one.
const HANDOVER_MILLIS: u64 = 5000;
const BALLOT_MILLIS: u64 = 1500;
/// How long a witness asks for a handover. One that fails outlasts this, and so is not begun again.
const ASKING_MILLIS: u64 = 3000;
/// The head start that a replica gives to each one that has more of the log.
const RANK_MILLIS: u64 = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    pub epoch: u64,
    pub node: String,
}

/// The options of CLUSTER FAILOVER.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// With the primary's help, which loses no write.
    Planned,
    /// Without the primary.
    Force,
    /// Without votes.
    Takeover,
}

#[derive(Default)]
pub struct Campaign {
    /// When a primary began to ask whether its replicas have more than it does.
    recovering_since: Option<u64>,
    /// When it was last linked to its primary.
    linked_at: Option<u64>,
    /// Since when it has had a reason to stand.
    ready_since: Option<u64>,
    ballot_ends: u64,
    rests_until: u64,
    /// A user's order, or a primary's handover, and when each lapses.
    order: Option<(Urgency, u64)>,
    handover: Option<(String, u64)>,
    /// Nodes that cannot be reached are no longer waited for.
    pub(super) accepts_loss: bool,
    /// When a user made it primary without votes, until enough voters have confirmed it since.
    pub(super) forced_at: Option<u64>,
}

impl Campaign {
    pub(super) fn at_start(is_primary: bool, now: u64) -> Self {
        Self { recovering_since: is_primary.then_some(now), ..Self::default() }
    }

    pub(super) fn doubt_own_data(&mut self, now: u64) {
        self.recovering_since = Some(now);
    }
}

impl Membership {
    /// Whether this is a primary that has started again, and cannot yet tell that no replica has more.
    pub fn is_recovering(&self) -> bool {
        self.me.is_primary() && self.campaign.recovering_since.is_some()
    }

    /// Whether a role is about to change, so that [`Self::settle`] should see each new offset.
    pub fn is_hurried(&self) -> bool {
        self.leader().is_some_and(|leader| self.status_of(&leader.id).yields_to.as_ref() == Some(&self.me.id))
    }

    fn progress(&self, node: &Record) -> (u64, u64) {
        (node.epoch(), self.status_of(&node.id).offset)
    }

    /// The replicas of this shard that are up and have data, the fullest first.
    pub(super) fn heirs(&self) -> Vec<&Record> {
        let is_fit = |it: &&Record| it.follows().is_some() && self.is_up(&it.id) && self.status_of(&it.id).has_data;
        let mut heirs: Vec<_> = self.shard(&self.me.shard).filter(is_fit).collect();
        heirs.sort_by_key(|heir| (Reverse(self.progress(heir)), &heir.id));
        heirs
    }

    fn has_heir_in_step(&self) -> bool {
        let is_in_step = |heir: &&Record| match self.leader().filter(|leader| leader.in_sync().is_some()) {
            Some(leader) => self.is_in_sync(leader, &heir.id),
            None => self.status_of(&heir.id).in_step,
        };
        self.campaign.accepts_loss || self.heirs().iter().any(is_in_step)
    }

    /// The nodes that may hold the shard's newest data, while it has no primary for want of them.
    pub fn awaited(&self) -> Vec<&Record> {
        if self.is_recovering() && self.me.in_sync().is_some() {
            let absent = self.other_members().filter(|id| !self.is_up(id)).filter_map(|id| self.record(id));
            return absent.filter(|_| !self.campaign.accepts_loss && !self.has_heard_from_members()).collect();
        }
        let is_stuck = self.leader().is_some_and(|leader| {
            self.is_suspect(&leader.id) || (self.is_up(&leader.id) && !self.status_of(&leader.id).has_data)
        });
        let absent = self.shard(&self.me.shard).filter(|node| node.claim.is_some() && !self.is_up(&node.id));
        absent.filter(|_| is_stuck && !self.has_heir_in_step()).collect()
    }

    /// Stops waiting for absent nodes. Returns whether any node that is up has data.
    pub fn accept_loss(&mut self) -> bool {
        let has_heir = !self.heirs().is_empty();
        if has_heir && self.me.follows().is_some() {
            self.order_failover(Urgency::Force);
        }
        self.campaign.accepts_loss = (has_heir || self.status.has_data) && self.me.is_primary();
        has_heir
    }

    /// Whether this is a primary without data, and no replica can have any.
    pub fn is_beyond_recovery(&self) -> bool {
        let is_empty = |node: &Record| self.is_up(&node.id) && !self.status_of(&node.id).has_data;
        let lacks_data = self.me.is_primary() && !self.status.has_data;
        lacks_data && self.replicas_of(&self.me).all(is_empty) && self.remembers_own_claim()
    }

    /// Makes this node its shard's primary, with these slots besides those that it has.
    pub fn bootstrap(&mut self, slots: &russet_resp::SlotSet) {
        let epoch = self.current_epoch().saturating_add(1);
        self.change_claim(|claim| {
            claim.follows = None;
            claim.epoch = epoch;
            claim.in_sync = None;
        });
        let held = self.me.claim.as_ref().map(|claim| claim.slots.slots()).unwrap_or_default();
        self.take_slots(&slots.difference(&held));
        self.campaign = Campaign::default();
    }

    /// Leaves this node's shard for that of another primary.
    pub fn replicate(&mut self, primary: &str) {
        let Some(shard) = self.record(primary).map(|record| record.shard.clone()) else { return };
        if shard != self.me.shard {
            (self.me.shard, self.campaign) = (shard, Campaign::default());
            self.change_claim(|claim| *claim = Claim { follows: Some(primary.into()), ..Claim::default() });
        }
    }

    pub fn order_failover(&mut self, urgency: Urgency) {
        (self.campaign.order, self.campaign.rests_until) = (Some((urgency, self.now + HANDOVER_MILLIS)), 0);
    }

    /// Lets this primary take writes with the voters that it can reach, until a majority is back.
    pub fn serve_without_majority(&mut self) {
        self.campaign.forced_at = Some(self.now);
    }

    /// Starts to hand over to this replica, or to the fullest one. Returns the heir, if one is linked.
    pub fn hand_over(&mut self, wanted: Option<&str>) -> Option<&Record> {
        if self.campaign.handover.is_none() && self.me.is_primary() && !self.keeps_office {
            let is_fit = |heir: &&Record| {
                let status = self.status_of(&heir.id);
                status.linked && wanted.map_or(status.may_stand, |wanted| wanted == heir.id)
            };
            let heir = self.heirs().into_iter().find(is_fit)?.id.clone();
            self.campaign.handover = Some((heir, self.now + HANDOVER_MILLIS));
        }
        self.heir()
    }

    /// For a witness. Returns whether that primary has a replica which could take over.
    pub fn ask_for_handover(&mut self, primary: &str) -> bool {
        let is_fit = |heir: &Record| {
            self.is_up(&heir.id) && self.status_of(&heir.id).linked && self.status_of(&heir.id).may_stand
        };
        let epoch = self.record(primary).filter(|it| self.replicas_of(it).any(is_fit)).map(Record::epoch);
        (self.status.ends_epoch, self.campaign.order) =
            (epoch, epoch.map(|_| (Urgency::Planned, self.now + ASKING_MILLIS)));
        self.tell_everyone();
        epoch.is_some()
    }

    /// Whether what this node ordered or asked for can still replace that primary.
    pub fn is_order_open(&self, primary: &Record) -> bool {
        let is_yielding = self.is_up(&primary.id) && self.status_of(&primary.id).yields_to.is_some();
        self.campaign.order.is_some() || self.status.candidacy.is_some() || is_yielding
    }

    /// Whether enough voters are up to elect this primary's successor.
    pub fn can_elect(&self, primary: &Record) -> bool {
        self.can_replace(primary, |id| self.is_up(id))
    }

    /// The replica to which a handover is under way.
    pub fn heir(&self) -> Option<&Record> {
        self.record(&self.campaign.handover.as_ref()?.0)
    }

    pub(super) fn follow_leader(&mut self) {
        if self.me.claim.is_none() && self.peers.values().all(|peer| peer.answer.is_none()) {
            return;
        }
        let followed = self.me.follows().and_then(|id| self.record(id));
        if let Some(moved) = followed.filter(|it| it.shard != self.me.shard).and_then(|it| self.leader_of(&it.shard)) {
            return self.replicate(&moved.id.clone());
        }
        let Some(leader) = self.leader().map(|leader| leader.id.clone()) else { return };
        if !self.me.witness && leader != self.me.id && self.me.follows() != Some(&leader) {
            // A primary that served until now is as good as a replica that was linked until now.
            let linked_at = if self.status.committed.is_some() && !self.is_recovering() && self.status.has_data {
                Some(self.now)
            } else {
                self.campaign.linked_at
            };
            self.campaign = Campaign { linked_at, ..Campaign::default() };
            self.status.candidacy = None;
            self.change_claim(|claim| *claim = Claim { follows: Some(leader), epoch: claim.epoch, ..Claim::default() });
        }
    }

    pub(super) fn note_link(&mut self, linked_to: Option<&str>) {
        self.status.linked = linked_to.is_some() && linked_to == self.me.follows() && self.status.has_data;
        if self.status.linked {
            self.campaign.linked_at = Some(self.now);
            if let Some(epoch) = self.leader().map(Record::epoch).filter(|epoch| *epoch > self.me.epoch()) {
                self.change_claim(|claim| claim.epoch = epoch);
            }
        }
        self.status.in_step = self.campaign.linked_at.is_some_and(|time| self.now - time <= self.rules.validity);
    }

    pub(super) fn campaign(&mut self) {
        let now = self.now;
        self.campaign.order.take_if(|(_, until)| *until <= now);
        self.status.ends_epoch.take_if(|_| self.campaign.order.is_none());
        self.campaign.handover.take_if(|(_, until)| *until <= now);
        self.status.yields_to = if self.me.is_primary() { self.choose_heir() } else { None };
        let order = self.campaign.order.map(|(urgency, _)| urgency).filter(|_| self.me.follows().is_some());
        self.status.wants_handover = order == Some(Urgency::Planned);
        if order == Some(Urgency::Takeover) {
            self.take_office(self.next_epoch());
            return self.serve_without_majority();
        }
        let delay = if order == Some(Urgency::Force) { Some(0) } else { self.delay_before_standing() };
        self.campaign.ready_since = delay.map(|_| self.campaign.ready_since.unwrap_or(now));
        let is_due = delay.zip(self.campaign.ready_since).is_some_and(|(delay, since)| now - since >= delay);
        if self.status.candidacy.is_none() && is_due && now >= self.campaign.rests_until {
            let epoch = self.next_epoch();
            self.votes.insert(self.me.shard.clone(), Vote { epoch, node: self.me.id.clone() });
            self.status.candidacy = Some(Candidacy { epoch, endorsed: order == Some(Urgency::Force) });
            (self.campaign.ballot_ends, self.is_unsaved) = (now + BALLOT_MILLIS.max(self.rules.timeout / 4), true);
        }
        self.count_votes();
    }

    fn choose_heir(&mut self) -> Option<String> {
        if let Some(since) = self.campaign.recovering_since {
            // One that is still a primary may have a lease, which this node gave while it had forgotten its own role.
            let has_answered = |replica: &Record| self.is_up(&replica.id) && !replica.is_primary();
            let all_answered = self.replicas_of(&self.me).all(has_answered);
            if !all_answered && self.now - since <= self.rules.timeout {
                return None;
            }
            if !self.campaign.accepts_loss && !self.has_heard_from_members() {
                return None;
            }
            // Another shard's data, with epoch 0, is no copy of this one's.
            let has_more = |heir: &&Record| match (self.status.has_data, self.status.offset) {
                (false, _) => self.awaited().is_empty(),
                (true, 0) => heir.epoch() > 0 && self.status_of(&heir.id).offset > 0,
                (true, _) => self.progress(heir) > self.progress(&self.me),
            };
            let heir = match self.fullest_member() {
                Some(member) => Some(member)
                    .filter(|it| !self.status.has_data || self.status_of(&it.id).offset > self.status.offset),
                None => self.heirs().into_iter().find(|heir| self.may_inherit(&heir.id)).filter(has_more),
            };
            let heir = heir.map(|heir| heir.id.clone());
            if heir.is_some() || !self.status.has_data {
                return heir;
            }
            self.campaign.recovering_since = None;
        }
        let asking = self.heirs().into_iter().find(|heir| self.status_of(&heir.id).wants_handover);
        if let Some(heir) = asking.map(|heir| heir.id.clone()) {
            self.hand_over(Some(&heir));
        } else if self.peers.iter().any(|(id, it)| it.status.ends_epoch == Some(self.me.epoch()) && self.is_up(id)) {
            self.hand_over(None);
        }
        self.heir().map(|heir| heir.id.clone())
    }

    /// The highest epoch in which any node is known to have voted in this shard.
    fn last_ballot(&self) -> u64 {
        let answers = self.peers.values().filter_map(|peer| peer.answer).map(|answer| answer.stance.voted_in);
        answers.fold(self.stance(&self.me).voted_in, u64::max)
    }

    fn next_epoch(&self) -> u64 {
        self.current_epoch().max(self.last_ballot()).saturating_add(1)
    }

    /// `None` when this node has no reason to stand.
    fn delay_before_standing(&self) -> Option<u64> {
        let leader = self.leader().filter(|_| self.status.has_data && self.me.claim.is_some())?;
        let theirs = self.status_of(&leader.id);
        if leader.id == self.me.id {
            // Voters that backed a replica which did not win confirm this primary again only in a later epoch.
            let is_outvoted = self.last_ballot() > self.me.epoch() && theirs.yields_to.is_none();
            return (is_outvoted && self.can_elect(leader) && !self.is_recovering()).then_some(BALLOT_MILLIS / 3);
        }
        if self.is_up(&leader.id) {
            return (self.is_hurried() && self.status.offset >= theirs.offset).then_some(0);
        }
        let is_willing = |heir: &&Record| self.status_of(&heir.id).may_stand && self.may_succeed(leader, &heir.id);
        let willing = self.heirs().into_iter().filter(is_willing);
        let rank = willing.into_iter().position(|heir| heir.id == self.me.id)? as u64;
        (self.has_failed(&leader.id) && self.has_heir_in_step()).then_some(rank * RANK_MILLIS)
    }

    fn count_votes(&mut self) {
        let Some(Candidacy { epoch, endorsed }) = self.status.candidacy else { return };
        let backs = |id: &str| {
            let stance = self.peers.get(id).map_or(Some(self.stance(&self.me)), |it| it.answer.map(|it| it.stance));
            stance.is_some_and(|stance| stance.voted_for_you && stance.voted_in == epoch)
        };
        // The votes have brought the voters' records of the primary, which may no longer have this node in sync.
        let has_won = |leader: &Record| {
            let is_heir = !self.is_up(&leader.id) && self.may_succeed(leader, &self.me.id);
            self.can_replace(leader, backs) && (endorsed || backs(&leader.id) || is_heir)
        };
        let leader = self.leader().filter(|leader| leader.epoch() < epoch);
        if leader.is_none() || !backs(&self.me.id) || self.now >= self.campaign.ballot_ends {
            self.status.candidacy = None;
            self.campaign.rests_until = self.now + self.random.u64(..BALLOT_MILLIS);
        } else if leader.is_some_and(has_won) {
            self.take_office(epoch);
        } else {
            let endorsed = endorsed || leader.is_some_and(|leader| leader.id != self.me.id && backs(&leader.id));
            self.status.candidacy = Some(Candidacy { epoch, endorsed });
        }
    }

    fn take_office(&mut self, epoch: u64) {
        let inherited = self.leader().and_then(|leader| leader.claim.clone()).unwrap_or_default();
        let in_sync = if self.me.is_primary() { inherited.in_sync.clone() } else { self.inherited_set() };
        self.campaign = Campaign::default();
        (self.status.candidacy, self.status.wants_handover, self.status.linked) = (None, false, false);
        self.change_claim(|claim| *claim = Claim { epoch, in_sync, ..inherited });
    }

    fn steps_down_for(&self, id: &str) -> bool {
        let has_all = self.status_of(id).offset >= self.status.offset;
        // One that has lost its disk may have learnt of a later claim of its own since it chose.
        let is_fit = !self.is_recovering() || self.may_inherit(id);
        self.status.yields_to.as_deref() == Some(id) && has_all && is_fit && self.has_nothing_in_flight()
    }

    pub(super) fn consider_vote(&mut self, id: &str) {
        let (Some(node), Some(candidacy)) = (self.record(id), self.status_of(id).candidacy) else { return };
        let last = self.votes.get(&node.shard);
        let latest = self.shard(&node.shard).map(Record::epoch).chain(last.map(|vote| vote.epoch)).max();
        let leader = self.leader_of(&node.shard).filter(|leader| leader.id != id);
        let leader_is_out = leader.is_none_or(|leader| {
            let steps_down = leader.id == self.me.id && self.steps_down_for(id);
            candidacy.endorsed || steps_down || self.is_suspect(&leader.id)
        });
        // The last node that it voted for may have won, and be serving.
        let rival = last.filter(|vote| vote.node != id && vote.epoch > leader.map_or(node.epoch(), Record::epoch));
        let rival_is_out = rival.is_none_or(|Vote { node: rival, .. }| {
            let has_withdrawn = self.is_up(rival) && self.status_of(rival).candidacy.is_none();
            has_withdrawn || self.is_suspect(rival) || self.record(rival).is_none()
        });
        let is_informed = candidacy.endorsed || leader.is_none_or(|leader| self.remembers(leader));
        if Some(candidacy.epoch) > latest && leader_is_out && rival_is_out && is_informed {
            self.votes.insert(node.shard.clone(), Vote { epoch: candidacy.epoch, node: id.into() });
            self.is_unsaved = true;
        }
    }
}
