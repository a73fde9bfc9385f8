//! Sending and receiving heartbeats, and telling who is down.

use super::{Heartbeat, Membership, Peer, Record, Status, message::Answer, pace::SMALL_CLUSTER};
use std::collections::BTreeSet;

const MAX_NODES: usize = 1024;
/// How long a forgotten node stays out, which gives time to tell every other node to forget it too.
const BAN_MILLIS: u64 = 60_000;
const RANDOM_RECORDS: usize = 2;
/// Random records are most of what heartbeats cost, so in a large cluster only one in this many has them.
const GOSSIP_RARITY: u8 = 8;

/// How much a record has told that was not known.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Learnt {
    Nothing,
    /// Such as who is in sync, which changes often. A large cluster's view takes too long to derive anew for that.
    Detail,
    Standing,
}

impl Membership {
    /// The heartbeats that are due, each with its recipient's id.
    pub fn outgoing(&mut self) -> Vec<(String, Heartbeat)> {
        let now = self.now;
        self.invited.retain(|id, until| now < *until && !self.peers.contains_key(id));
        let due = self.peers.iter().filter(|(_, peer)| peer.next_beat <= now).map(|(id, _)| id);
        let due: Vec<String> = due.chain(self.invited.keys()).cloned().collect();
        if due.is_empty() {
            return Vec::new();
        }
        let close_pace = self.close_pace();
        let up: Vec<String> = self.peers.keys().filter(|id| self.is_up(id)).cloned().collect();
        let mut messages = Vec::new();
        for id in due {
            let pace = if self.is_distant(&id) { self.distant_pace() } else { close_pace };
            let heartbeat = self.heartbeat(&id, pace.timeout, &up);
            if let Some(peer) = self.peers.get_mut(&id) {
                peer.next_beat = now + self.random.u64(pace.interval * 3 / 4..=pace.interval);
                peer.told = heartbeat.answer.map(|answer| answer.stance).unwrap_or_default();
            }
            messages.push((id, heartbeat));
        }
        messages
    }

    /// It always has the recipient's primary, and a stranger gets every record. Each record comes with that of its
    /// primary, so that no node learns of a demotion without its cause.
    fn heartbeat(&mut self, recipient: &str, timeout: u64, up: &[String]) -> Heartbeat {
        let is_large = self.peers.len() as u64 > SMALL_CLUSTER;
        let gossips = !is_large || self.random.u8(..GOSSIP_RARITY) == 0;
        let chosen = [(); RANDOM_RECORDS].map(|()| self.random.choice(up).filter(|_| gossips));
        self.sequence += 1;
        let peer = self.peers.get(recipient);
        let mut ids: BTreeSet<&String> = chosen.into_iter().flatten().chain([&self.me.id]).collect();
        if let Some(peer) = peer {
            ids.insert(&peer.record.id);
        }
        if peer.is_none_or(|peer| peer.answer.is_none() || !peer.status.has_data && !peer.record.witness) {
            let leaders = self.ownership.keys();
            let siblings = peer.into_iter().flat_map(|peer| self.shard(&peer.record.shard)).map(|it| &it.id);
            // In a large cluster, every record from every node would swamp one that has just started.
            let knows_all = |peer: &Peer| is_large && peer.peer_count >= self.peers.len();
            let needs_all = peer.is_none_or(|peer| self.is_up(recipient) && !knows_all(peer));
            // One that has lost its disk must know who else may lead this node's shard, even if they are down.
            let rivals = self.shard(&self.me.shard).map(|it| &it.id);
            ids.extend(up.iter().chain(leaders).filter(|_| needs_all).chain(siblings).chain(rivals));
        }
        let leaders: Vec<_> = ids.iter().filter_map(|id| self.leader_of(&self.record(id)?.shard)).collect();
        ids.extend(leaders.into_iter().map(|leader| &leader.id));
        let answer = |peer: &Peer| Answer { run: peer.last.0, sent_at: peer.last.2, stance: self.stance(&peer.record) };
        Heartbeat {
            sender: self.me.clone(),
            status: Status { timeout, ..self.status.clone() },
            run: self.run,
            sequence: self.sequence,
            sent_at: self.now,
            meet: peer.is_none(),
            others: ids.into_iter().filter_map(|id| self.peers.get(id)).map(|peer| peer.record.clone()).collect(),
            peer_count: self.peers.len(),
            suspects: self.suspects.clone(),
            answer: peer.filter(|peer| peer.heard_at.is_some()).map(answer),
            is_distant: !self.needs_beats_from(recipient),
        }
    }

    /// Returns whether it held news, so that [`Self::settle`] should run now rather than at the next tick.
    pub fn receive(&mut self, heartbeat: Heartbeat) -> bool {
        let Heartbeat {
            sender,
            status,
            run,
            sequence,
            sent_at,
            meet,
            others,
            peer_count,
            suspects,
            answer,
            is_distant,
        } = heartbeat;
        let (id, now) = (sender.id.clone(), self.now);
        self.banned.retain(|_, until| now < *until);
        let is_welcome = match self.peers.get(&id) {
            Some(peer) => peer.last.0 != run || peer.last.1 < sequence,
            None => id != self.me.id && (self.rules.managed || meet || self.invited.contains_key(&id)),
        };
        if !is_welcome || self.banned.contains_key(&id) {
            return false;
        }
        let answer = answer.filter(|answer| answer.run == self.run);
        // Only a peer that has heard from this run knows to send the whole shard along with this node's old role.
        let me = self.me.id.clone();
        let others = others.into_iter().filter(|record| record.id != me || answer.is_some());
        let learnt = others.fold(self.learn(sender, true), |most, record| self.learn(record, false).max(most));
        let changed = learnt != Learnt::Nothing;
        self.is_unsaved |= changed;
        if learnt == Learnt::Standing {
            self.derive();
        }
        let Some(peer) = self.peers.get_mut(&id) else { return changed };
        let is_new_run = peer.heard_at.is_none() || peer.last.0 != run;
        let is_news = (Status { offset: peer.status.offset, ..status.clone() }) != peer.status
            || answer.map(|it| it.stance) != peer.answer.map(|it| it.stance)
            || suspects != peer.suspects;
        let has_come_close = std::mem::replace(&mut peer.is_distant, is_distant) && !is_distant;
        (peer.status, peer.suspects, peer.answer) = (status, suspects, answer);
        (peer.heard_at, peer.last, peer.peer_count) = (Some(now), (run, sequence, sent_at), peer_count);
        self.consider_vote(&id);
        let stance = self.record(&id).map(|record| self.stance(record));
        let owed = self.peers.get_mut(&id).filter(|peer| is_new_run || has_come_close || Some(peer.told) != stance);
        owed.map(|peer| peer.next_beat = 0).is_some() || changed || is_news
    }

    /// The peer is in the middle of long work, and says only that it lives.
    pub fn receive_pulse(&mut self, id: &str) {
        if let Some(Peer { heard_at: Some(time), .. }) = self.peers.get_mut(id) {
            *time = self.now;
        }
    }

    /// A claim is replaced only by a newer one, so peers remember the role of a node that has lost its own state.
    fn learn(&mut self, record: Record, first_hand: bool) -> Learnt {
        if record.id == self.me.id {
            return if self.learn_of_self(record) { Learnt::Standing } else { Learnt::Nothing };
        }
        let has_room = self.peers.len() < MAX_NODES && !self.banned.contains_key(&record.id);
        let Some(Peer { record: known, .. }) = self.peers.get_mut(&record.id) else {
            if !has_room {
                return Learnt::Nothing;
            }
            self.peers.insert(record.id.clone(), Peer { record, known_since: self.now, ..Peer::default() });
            return Learnt::Standing;
        };
        let is_newer = record.version() > known.version() || (first_hand && record.version() == known.version());
        if is_newer && record != *known {
            let learnt = if record.has_same_standing(known) { Learnt::Detail } else { Learnt::Standing };
            *known = record;
            learnt
        } else if first_hand && record.contact != known.contact {
            known.contact = record.contact;
            Learnt::Detail
        } else {
            Learnt::Nothing
        }
    }

    fn learn_of_self(&mut self, record: Record) -> bool {
        let Some(theirs) = record.claim.filter(|claim| Some(claim.version) > self.me.version()) else { return false };
        // Its shard's last primary may have stepped down for this claim, which is then the only one with the slots.
        let is_needed = theirs.follows.is_none() && theirs.epoch > self.me.epoch();
        match &mut self.me.claim {
            // It has taken a role since it lost its state, and that one must win.
            Some(mine) if (self.status.has_data && !is_needed) || mine.epoch > theirs.epoch => {
                mine.version = theirs.version.saturating_add(1);
            }
            mine => {
                *mine = Some(theirs);
                self.campaign.doubt_own_data(self.now);
            }
        }
        self.tell_everyone();
        true
    }

    /// Lets in the node that answered a MEET, or that a listed address led to.
    pub fn invite(&mut self, id: &str) {
        self.banned.remove(id);
        if id != self.me.id {
            self.invited.insert(id.into(), self.now + self.rules.timeout.max(1000));
        }
    }

    pub fn forget(&mut self, id: &str) {
        self.peers.remove(id);
        self.invited.remove(id);
        self.banned.insert(id.into(), self.now + BAN_MILLIS);
        self.is_unsaved = true;
        self.derive();
    }

    /// Makes a heartbeat to this node due now.
    pub fn tell(&mut self, id: &str) {
        self.peers.get_mut(id).into_iter().for_each(|peer| peer.next_beat = 0);
    }

    pub fn tell_everyone(&mut self) {
        self.peers.values_mut().for_each(|peer| peer.next_beat = 0);
    }

    /// Unlike not being up, this takes a whole timeout of listening.
    pub fn is_suspect(&self, id: &str) -> bool {
        self.peers.get(id).is_some_and(|peer| self.is_silent(peer))
    }

    fn is_silent(&self, peer: &Peer) -> bool {
        let was_silent = self.suspects.binary_search(&peer.record.id).is_ok();
        self.is_overdue(peer, peer.heard_at.unwrap_or(peer.known_since)) && (was_silent || self.has_listened())
    }

    pub(super) fn update_suspects(&mut self) {
        let silent = self.peers.iter().filter(|(_, peer)| self.is_silent(peer)).map(|(id, _)| id.clone());
        let suspects: Vec<String> = silent.collect();
        let fresh = suspects.iter().filter(|id| self.suspects.binary_search(id).is_err());
        let heirs = fresh.filter_map(|id| self.record(id)).flat_map(|record| self.shard(&record.shard));
        heirs.map(|record| record.id.clone()).collect::<Vec<_>>().iter().for_each(|id| self.tell(id));
        self.suspects = suspects;
    }

    /// How many other voters say that this node is silent.
    pub fn failure_reports(&self, id: &str) -> usize {
        let reports = |voter: &&String| self.peers.get(*voter).is_some_and(|it| it.suspects.iter().any(|it| it == id));
        self.voters.iter().filter(reports).filter(|voter| self.is_up(voter)).count()
    }

    pub fn has_failed(&self, id: &str) -> bool {
        self.is_suspect(id) && self.is_majority(self.failure_reports(id) + usize::from(self.is_voter(&self.me.id)))
    }
}
