//! Serving the write log to followers.

use super::{Follower, follower::Stage};
use crate::{
    clients::{ClientKey, State},
    engine::{Engine, random_id},
    persistence::Spool,
};
use std::sync::Arc;

const BEAT_MILLIS: u64 = 1000;

impl Engine {
    pub fn followers(&self) -> impl Iterator<Item = (ClientKey, &Follower)> {
        let open = self.replication.followers.iter().filter(|key| !self.clients[**key].is(State::CLOSED));
        open.filter_map(|key| Some((*key, self.clients[*key].follower.as_deref()?)))
    }

    pub fn replicas(&self) -> impl Iterator<Item = (ClientKey, &Follower)> {
        self.followers().filter(|(_, follower)| follower.is_replica())
    }

    /// The host and port at which a replica says that it serves.
    pub fn replica_address(&self, key: ClientKey, follower: &Follower) -> (String, u16) {
        let seen = self.clients[key].addresses.map(|(far, _)| far.ip().to_canonical().to_string());
        (follower.handshake.host.clone().or(seen).unwrap_or_default(), follower.handshake.port)
    }

    pub fn good_replicas(&self) -> usize {
        let is_fresh =
            |follower: &Follower| self.clock.seconds_since(follower.last_ack) <= self.settings.min_replicas_lag;
        self.replicas().filter(|(_, follower)| follower.is_streaming() && is_fresh(follower)).count()
    }

    pub fn activate_log(&mut self) {
        self.log.active = true;
        self.refresh_modes();
    }

    /// Adds writes to the log.
    #[inline]
    pub fn append_to_log(&mut self, bytes: &[u8]) {
        self.log.append(bytes);
        for key in &self.replication.followers {
            if let Some(Follower { copy: Some(copy), stage, handshake, .. }) =
                self.clients[*key].follower.as_deref_mut()
                && !handshake.takes_slots
                && !matches!(stage, Stage::Waiting)
            {
                copy.extend_from_slice(bytes);
            }
        }
    }

    /// Goes on from the log's end under another id. Followers must connect again to learn it.
    pub fn fork_log(&mut self, id: String) {
        self.log.position.fork(id);
        self.replication.protection.is_armed = false;
        self.effects.selected = None;
        self.note_position_in_aof();
        self.drop_followers();
    }

    pub fn drop_followers(&mut self) {
        self.replication.followers.clone().into_iter().for_each(|key| self.clients.close(key));
    }

    pub fn drop_follower(&mut self, key: ClientKey, reason: &str) {
        log::warn!("Dropping follower {}: {reason}", self.addresses_of(&self.clients[key])[0]);
        self.clients.close(key);
    }

    pub fn forget_replication_client(&mut self, key: ClientKey) {
        self.replication.followers.retain(|follower| *follower != key);
        if self.clients[key].is(State::PRIMARY) {
            self.lose_link(key);
        }
    }

    pub fn has_waiting_followers(&self) -> bool {
        self.followers().any(|(_, follower)| matches!(follower.stage, Stage::Waiting))
    }

    /// Gives each follower that waits for a snapshot a spool for the one that starts now.
    pub fn start_transfers(&mut self) -> Vec<Arc<Spool>> {
        let (id, offset, mut spools) = (self.log.position.id.clone(), self.log.end(), Vec::new());
        let earlier = self.followers().filter(|(_, it)| matches!(it.stage, Stage::Transfer { .. })).count();
        for key in self.replication.followers.clone() {
            let follower = self.clients[key].follower.as_mut();
            let Some(follower) = follower.filter(|follower| matches!(follower.stage, Stage::Waiting)) else { continue };
            let mark = follower.handshake.takes_eof_mark.then(random_id);
            let spool = Arc::new(Spool::beside(earlier + spools.len(), mark.is_some()));
            (follower.stage, follower.offset) =
                (Stage::Transfer { spool: spool.clone(), announced: false, mark }, offset);
            spools.push(spool);
            if follower.copy.is_none() {
                self.push_to(key, |reply| reply.status(format!("FULLRESYNC {id} {offset}")));
            }
        }
        spools
    }

    #[inline]
    pub fn queue_followers(&mut self) {
        for index in 0..self.replication.followers.len() {
            let key = self.replication.followers[index];
            if self.clients[key].follower.as_ref().is_some_and(|it| it.is_syncing() || it.unsent(&self.log) > 0) {
                self.clients.queue_output(key);
                self.enforce_output_limit(key);
                self.count_memory(key);
            }
        }
    }

    pub fn trim_log(&mut self) {
        let readers = self.followers().filter_map(|(_, follower)| follower.needs_from());
        let readers = readers.chain(self.persistence.aof.as_ref().map(|aof| aof.written));
        self.log
            .forget_before(readers.fold(self.log.end().saturating_sub(self.settings.backlog_size as u64), u64::min));
    }

    pub fn request_acknowledgements(&mut self) {
        let wanted = std::mem::take(&mut self.replication.wants_acknowledgements);
        if wanted && self.effects.enabled && !self.pause.for_handover && self.replicas().next().is_some() {
            self.log.append(b"*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n");
        }
    }

    pub fn followers_have_everything(&self) -> bool {
        let confirms = |follower: &Follower| follower.is_replica() && follower.copy.is_none() && self.effects.enabled;
        let is_behind = |follower: &Follower| {
            follower.unsent(&self.log) > 0 || (confirms(follower) && follower.acknowledged < self.log.end())
        };
        !self.followers().any(|(_, follower)| follower.is_streaming() && is_behind(follower))
    }

    pub fn tend_followers(&mut self) {
        let now = self.clock.millis();
        let is_beat = now >= self.replication.next_beat;
        if is_beat {
            self.replication.next_beat = now + BEAT_MILLIS;
            if self.effects.enabled
                && !self.pause.stops_log()
                && self.followers().any(|(_, it)| it.needs_from().is_some())
            {
                self.log.beat(self.db.now);
            }
        }
        for key in self.replication.followers.clone() {
            let client = &self.clients[key];
            let silent = self.clock.seconds_since(client.last_active) > self.settings.replication_timeout;
            match client.follower.as_deref().filter(|_| !client.is(State::CLOSED)) {
                Some(Follower { stage: Stage::Done, .. }) if !silent => {
                    self.clients[key].state.insert(State::CLOSING);
                    self.clients.queue_output(key);
                }
                Some(Follower { stage: Stage::Waiting | Stage::Transfer { announced: false, .. }, .. }) if is_beat => {
                    self.push_to(key, |reply| reply.raw(b"\n"));
                }
                Some(follower) if silent && (follower.copy.is_none() || follower.is_syncing()) => {
                    self.drop_follower(key, "it has been silent for repl-timeout");
                }
                _ => {}
            }
        }
    }
}
