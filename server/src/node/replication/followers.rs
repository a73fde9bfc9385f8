//! Replicas, archivers, and anything else that reads this node's log.

use crate::{
    base::{Spool, random_id},
    core::Core,
    log::WriteLog,
    session::clients::{Client, ClientKey, Clients, Follower, Stage, State},
};
use russet_quorum::cluster::Acknowledgement;
use std::sync::Arc;

const BEAT_MILLIS: u64 = 1000;
/// No client waits for an archiver, and waking it in every turn would cost more than all its other work.
const ARCHIVER_BATCH_MILLIS: u64 = 3;

#[derive(Default)]
pub struct Followers {
    keys: Vec<ClientKey>,
    /// Something waits for replicas, so they should say now how far they are.
    wants_acknowledgements: bool,
    next_beat: u64,
    /// When archivers may next be sent the log, and whether any of it waits for that.
    next_batch: u64,
    has_batch: bool,
}

/// The host and port at which a replica says that it serves.
pub fn replica_address(client: &Client, follower: &Follower) -> (String, u16) {
    let seen = client.addresses.map(|(far, _)| far.ip().to_canonical().to_string());
    (follower.handshake.host.clone().or(seen).unwrap_or_default(), follower.handshake.port)
}

impl Followers {
    pub fn all<'a>(&'a self, clients: &'a Clients) -> impl Iterator<Item = (&'a Client, &'a Follower)> {
        let open = self.keys.iter().map(|key| &clients[*key]).filter(|client| !client.is(State::CLOSED));
        open.filter_map(|client| Some((client, client.follower.as_deref()?)))
    }

    pub fn replicas<'a>(&'a self, clients: &'a Clients) -> impl Iterator<Item = (&'a Client, &'a Follower)> {
        self.all(clients).filter(|(_, follower)| follower.is_replica())
    }

    pub fn streaming_replicas<'a>(&'a self, clients: &'a Clients) -> impl Iterator<Item = (&'a Client, &'a Follower)> {
        self.replicas(clients).filter(|(_, follower)| follower.is_streaming())
    }

    pub fn has_replicas(&self, clients: &Clients) -> bool {
        self.replicas(clients).next().is_some()
    }

    /// Those within `min-replicas-max-lag`.
    pub fn good_replicas(&self, clients: &Clients, core: &Core) -> usize {
        let is_fresh =
            |follower: &Follower| core.clock.seconds_since(follower.last_ack) <= core.settings.min_replicas_lag;
        self.streaming_replicas(clients).filter(|(_, follower)| is_fresh(follower)).count()
    }

    /// How many replicas have the log up to `offset`: applied, or with `on_disk` synced.
    pub fn copies_of(&self, clients: &Clients, offset: u64, on_disk: bool) -> usize {
        let reached = |follower: &Follower| if on_disk { follower.fsynced } else { Some(follower.acknowledged) };
        self.streaming_replicas(clients).filter(|(_, follower)| reached(follower) >= Some(offset)).count()
    }

    /// What the replicas that may be in the in-sync set have said.
    pub fn acknowledgements<'a>(&'a self, clients: &'a Clients) -> impl Iterator<Item = Acknowledgement<'a>> {
        self.replicas(clients).filter_map(|(_, follower)| {
            let (id, run) = follower.handshake.member.as_ref()?;
            Some(Acknowledgement { id, run: *run, offset: follower.is_streaming().then_some(follower.acknowledged) })
        })
    }

    /// Replicas must also have confirmed it, where this node `can_ask` them to.
    pub fn have_everything(&self, clients: &Clients, log: &WriteLog, can_ask: bool) -> bool {
        let is_behind = |follower: &Follower| {
            let must_confirm = can_ask && follower.is_replica() && follower.copy.is_none();
            follower.unsent(log) > 0 || (must_confirm && follower.acknowledged < log.end())
        };
        !self.all(clients).any(|(_, follower)| follower.is_streaming() && is_behind(follower))
    }

    /// The offset from which the log must be kept.
    pub fn oldest_needed(&self, clients: &Clients) -> Option<u64> {
        self.all(clients).filter_map(|(_, follower)| follower.needs_from()).min()
    }

    pub fn any_awaits_snapshot(&self, clients: &Clients) -> bool {
        self.all(clients).any(|(_, follower)| matches!(follower.stage, Stage::Waiting))
    }

    pub fn add(&mut self, clients: &mut Clients, key: ClientKey, follower: Follower) {
        // A replica whose machine went down has left a link that may look open for a minute.
        if let Some((id, _)) = &follower.handshake.member {
            for &old in &self.keys {
                let member = clients[old].follower.as_ref().and_then(|it| it.handshake.member.as_ref());
                if member.is_some_and(|(other, _)| other == id) {
                    clients.close(old);
                }
            }
        }
        clients[key].follower = Some(Box::new(follower));
        // A reply to anything that it sends would corrupt its stream.
        clients[key].state.insert(State::FOLLOWER | State::REPLY_OFF);
        self.keys.push(key);
    }

    pub fn forget(&mut self, key: ClientKey) {
        self.keys.retain(|follower| *follower != key);
    }

    /// After a time in which it was not told of clients that left.
    pub fn forget_departed(&mut self, clients: &Clients) {
        self.keys.retain(|key| clients.get(*key).is_some_and(|client| client.follower.is_some()));
    }

    pub fn drop_all(&self, clients: &mut Clients) {
        for key in &self.keys {
            clients.close(*key);
        }
    }

    /// Gives each follower that waits for a snapshot a spool for the one that starts now.
    pub fn start_transfers(&self, clients: &mut Clients, core: &mut Core) -> Vec<Arc<Spool>> {
        // The writes so far are in the snapshot, so those who start from it must not get them.
        self.hand_out_copies(clients, &mut core.log);
        let offset = core.log.end();
        let announcement = format!("FULLRESYNC {} {offset}", core.log.position().id);
        let earlier = self.all(clients).filter(|(_, it)| matches!(it.stage, Stage::Transfer { .. })).count();
        let mut spools = Vec::new();
        for &key in &self.keys {
            let Some(follower @ Follower { stage: Stage::Waiting, .. }) = clients[key].follower.as_deref_mut() else {
                continue;
            };
            let mark = follower.handshake.takes_eof_mark.then(random_id);
            let spool = Arc::new(Spool::new(earlier + spools.len(), mark.is_some()));
            follower.stage = Stage::Transfer { spool: spool.clone(), announced: false, mark };
            follower.offset = offset;
            spools.push(spool);
            if follower.copy.is_none() {
                clients.push_to(core, key, |reply| reply.status(&announcement));
            }
        }
        self.hand_out_copies(clients, &mut core.log);
        spools
    }

    /// Passes the latest writes to the clients of plain SYNC, and has the log gather more while there are any.
    #[inline]
    pub fn hand_out_copies(&self, clients: &mut Clients, log: &mut WriteLog) {
        let writes = log.take_copy(self.all(clients).any(|(_, follower)| follower.takes_copy_of_writes()));
        if writes.is_empty() {
            return;
        }
        for &key in &self.keys {
            if !clients[key].is(State::CLOSED)
                && let Some(follower) = &mut clients[key].follower
                && follower.takes_copy_of_writes()
            {
                follower.copy.get_or_insert_default().extend_from_slice(&writes);
            }
        }
    }

    #[inline]
    pub fn queue_output(&mut self, clients: &mut Clients, core: &mut Core) {
        self.hand_out_copies(clients, &mut core.log);
        let now = core.clock.millis();
        let is_batch_due = now >= self.next_batch;
        self.has_batch = false;
        for &key in &self.keys {
            let is_owed = |it: &&Follower| it.is_syncing() || it.unsent(&core.log) > 0 || it.is_owed_news(core);
            let Some(follower) = clients[key].follower.as_deref().filter(is_owed) else { continue };
            if follower.handshake.is_archiver && follower.is_streaming() {
                if !is_batch_due {
                    self.has_batch = true;
                    continue;
                }
                self.next_batch = now + ARCHIVER_BATCH_MILLIS;
            }
            clients.queue_output(key);
            clients.enforce_output_limit(core, key);
            clients.count_memory(core, key);
        }
    }

    pub fn batch_deadline(&self) -> Option<u64> {
        self.has_batch.then_some(self.next_batch)
    }

    pub fn end_batch(&mut self) {
        self.next_batch = 0;
    }

    pub fn want_acknowledgements(&mut self) {
        self.wants_acknowledgements = true;
    }

    /// Asks for them if they are wanted. The request is a part of the log, so only one that `may_append` can.
    pub fn request_acknowledgements(&mut self, clients: &Clients, log: &mut WriteLog, may_append: bool) {
        if std::mem::take(&mut self.wants_acknowledgements) && may_append && self.has_replicas(clients) {
            log.append_signals(b"*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n");
        }
    }

    /// Keeps the links alive, and drops those that are done or silent.
    pub fn tick(&mut self, clients: &mut Clients, core: &mut Core, may_append: bool) {
        let now = core.clock.millis();
        let is_beat = now >= self.next_beat;
        if is_beat {
            self.next_beat = now + BEAT_MILLIS;
            if may_append && self.oldest_needed(clients).is_some() {
                core.log.beat(core.db.now);
                if core.settings.read_only {
                    core.log.note_read_only();
                }
            }
        }
        for &key in &self.keys {
            let client = &clients[key];
            let is_silent = core.clock.seconds_since(client.last_active) > core.settings.replication_timeout;
            match client.follower.as_deref() {
                _ if client.is(State::CLOSED) => {}
                Some(Follower { stage: Stage::Done, .. }) if !is_silent => clients.close_after_output(key),
                Some(Follower { stage: Stage::Waiting | Stage::Transfer { announced: false, .. }, .. }) if is_beat => {
                    clients.push_to(core, key, |reply| reply.raw(b"\n"));
                }
                Some(follower) if is_silent && (follower.copy.is_none() || follower.is_syncing()) => {
                    clients.drop_follower(core, key, "it has been silent for repl-timeout");
                }
                _ => {}
            }
        }
    }
}
