//! The source's connection, snapshot and forwarded writes.

use super::{encode::Encoder, functions::SentLibraries, log_outcome};
use crate::{
    args::{ArgList, owned},
    clients::State,
    cluster::Cluster,
    engine::Engine,
    net::Dialled,
    persistence::Spool,
    replication::{Follower, LogReader, Unit},
    table::{self, Flags},
};
use russet_protocol::MoveNote;
use russet_quorum::moves::{ExportAction, ExportEvent, Moves};
use russet_resp::{Limits, RequestParser, SlotSet, key_slot};
use russet_store::Batch;
use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, TryRecvError},
    },
    time::Duration,
};

const BATCH_WEIGHT: usize = 256 * 1024;
const CURSOR_LIMIT: usize = 4 * BATCH_WEIGHT;

/// What an action leads to: the event that answers it, if any, or the reason why it failed.
type Answer = Result<Option<ExportEvent>, String>;

/// The means of the running export.
#[derive(Default)]
pub struct Outbound {
    slots: SlotSet,
    dialling: Option<mpsc::Receiver<anyhow::Result<Dialled>>>,
    encoding: Option<Encoding>,
    /// The id of the connection to the target.
    client: u64,
    /// How far the write log has been looked through.
    read: u64,
    reader: LogReader,
    libraries: SentLibraries,
}

/// The way to the thread that encodes the snapshot.
struct Encoding {
    /// Each batch goes with whether it is the last.
    batches: mpsc::Sender<(Batch, bool)>,
    in_flight: Arc<AtomicUsize>,
    spool: Weak<Spool>,
}

impl Encoding {
    fn has_room(&self) -> bool {
        self.in_flight.load(Relaxed) < CURSOR_LIMIT && self.spool.upgrade().is_some_and(|spool| !spool.is_ahead())
    }
}

impl Engine {
    fn encoding(&self) -> Option<&Encoding> {
        self.cluster.as_ref()?.outbound.encoding.as_ref()
    }

    /// The keyspace has one snapshot at a time, so the others wait for a move's.
    pub fn move_has_the_snapshot(&self) -> bool {
        self.moves().is_some_and(Moves::has_snapshot)
    }

    /// The weight of the batches that a move's encoder has yet to write.
    pub fn move_backlog(&self) -> usize {
        self.encoding().map_or(0, |encoding| encoding.in_flight.load(Relaxed))
    }

    pub fn move_can_advance(&self) -> bool {
        let can_start = self.moves().is_some_and(Moves::awaits_snapshot) && !self.persistence.is_busy();
        can_start || self.encoding().is_some_and(Encoding::has_room)
    }

    pub(super) fn advance_export(&mut self) {
        let mut next = self.export_poll();
        while let Some(event) = next.take()
            && let Some(Cluster { moves, members, .. }) = &mut self.cluster
        {
            for action in moves.on_export(event, members, self.clock.millis()) {
                match self.carry_out_export(action) {
                    Ok(answer) => next = answer,
                    Err(reason) => {
                        next = Some(ExportEvent::Failed(reason));
                        break;
                    }
                }
            }
        }
    }

    fn export_poll(&self) -> Option<ExportEvent> {
        let owned = self.cluster.as_ref()?.routes.shard.clone();
        Some(ExportEvent::Poll { owned, can_snapshot: !self.persistence.is_busy() })
    }

    fn carry_out_export(&mut self, action: ExportAction) -> Answer {
        match action {
            ExportAction::Connect { node, slots } => self.connect_to_target(&node, slots)?,
            ExportAction::CheckConnection => return self.check_target_connection(),
            ExportAction::Copy => return self.copy_batch(),
            ExportAction::Forward => {
                let acknowledged = self.forward_writes(None)?;
                return Ok(Some(ExportEvent::Forwarded { acknowledged, writes_are_held: self.pause.holds_writes() }));
            }
            ExportAction::Send(note) => {
                self.forward_writes(Some(note))?;
                return Ok(Some(ExportEvent::Sent(note)));
            }
            ExportAction::Offer { slots, to } => {
                // Storing the offer takes a while, in which the target can work on what is queued.
                self.send_output();
                self.change_members(|members| members.offer(&slots, &to));
                return Ok(self.export_poll());
            }
            ExportAction::Disconnect => self.disconnect_from_target(),
            ExportAction::Withdraw => _ = self.change_members(|members| members.withdraw()),
            ExportAction::Ended(ended) => log_outcome(&ended),
        }
        Ok(None)
    }

    fn outbound(&mut self) -> Result<&mut Outbound, String> {
        Ok(&mut self.cluster.as_mut().ok_or("there is no cluster")?.outbound)
    }

    fn connect_to_target(&mut self, node: &str, slots: SlotSet) -> Result<(), String> {
        let members = &self.cluster.as_ref().ok_or("there is no cluster")?.members;
        let target = self.target_for(members.record(node).ok_or("the target is unknown")?);
        let mut approach = self.approach(&target).map_err(|error| format!("{error:#}"))?;
        approach.required.push(owned(&[b"RUSSET", b"IMPORT", members.me.id.as_bytes(), slots.to_string().as_bytes()]));
        approach.timeout = approach.timeout.min(Duration::from_millis(members.rules.timeout));
        let dialling = self.background.in_thread("move", move || Ok(approach.connect()?.into_inner()));
        let dialling = dialling.map_err(|error| error.to_string())?;
        *self.outbound()? = Outbound { slots, dialling: Some(dialling), ..Outbound::default() };
        Ok(())
    }

    fn check_target_connection(&mut self) -> Answer {
        let dialling = self.outbound()?.dialling.as_ref().ok_or("the target is not being dialled")?;
        let link = match dialling.try_recv() {
            Ok(link) => link,
            Err(TryRecvError::Empty) => return Ok(None),
            Err(error) => return Err(error.to_string()),
        };
        let slots = self.outbound()?.slots.clone();
        let outbound = link.and_then(|link| self.begin_copy(link, slots)).map_err(|error| format!("{error:#}"))?;
        *self.outbound()? = outbound;
        Ok(Some(ExportEvent::Connected))
    }

    fn begin_copy(&mut self, link: Dialled, slots: SlotSet) -> anyhow::Result<Outbound> {
        anyhow::ensure!(!self.persistence.is_busy(), "another snapshot began");
        let spool = Arc::new(Spool::new(true));
        let (batches, arrivals) = mpsc::channel();
        let encoding = Encoding { batches, in_flight: Arc::default(), spool: Arc::downgrade(&spool) };
        let encoder = Encoder {
            spool: Arc::downgrade(&spool),
            spill_limit: self.settings.spill_limit as u64,
            in_flight: Arc::clone(&encoding.in_flight),
            wake: self.background.wake.clone(),
        };
        self.background.in_thread("move", move || encoder.run(arrivals))?;
        let key = self.add_client(link.into_socket()?)?;
        let client = &mut self.clients[key];
        client.follower = Some(Box::new(Follower::for_slots(spool, self.clock.millis())));
        client.state.insert(State::FOLLOWER | State::REPLY_OFF | State::AUTHENTICATED);
        self.replication.followers.push(key);
        let outbound = Outbound {
            slots,
            encoding: Some(encoding),
            client: client.id,
            read: self.log.end(),
            ..Outbound::default()
        };
        self.activate_log();
        self.db.begin_snapshot_of(&outbound.slots);
        Ok(outbound)
    }

    fn copy_batch(&mut self) -> Answer {
        if !self.db.is_copying_slots() {
            return Err("a foreground save took the place of its snapshot".into());
        }
        let outbound = &mut self.cluster.as_mut().ok_or("there is no cluster")?.outbound;
        let encoding = outbound.encoding.as_ref().ok_or("the snapshot has no encoder")?;
        let weight = if encoding.has_room() { BATCH_WEIGHT } else { 0 };
        if weight > 0 || self.db.saved_weight() > 0 {
            let (batch, is_last) = self.db.next_batch(weight);
            encoding.in_flight.fetch_add(batch.weight(), Relaxed);
            encoding.batches.send((batch, is_last)).map_err(|_| "the connection to the target was lost")?;
            if is_last {
                self.db.end_snapshot();
                outbound.encoding = None;
                return Ok(Some(ExportEvent::Copied));
            }
        }
        self.forward_writes(None)?;
        Ok(None)
    }

    /// Queues the log's new writes to the slots, and then `note`. Returns the last round that the target has answered.
    fn forward_writes(&mut self, note: Option<MoveNote>) -> Result<u64, String> {
        let outbound = &mut self.cluster.as_mut().ok_or("there is no cluster")?.outbound;
        let key = self.clients.by_id(outbound.client);
        let follower = key.and_then(|key| self.clients[key].follower.as_deref_mut());
        let follower =
            follower.ok_or("the connection to the target was lost, or its writes passed the output limit")?;
        let queue = follower.copy.get_or_insert_default();
        while let bytes @ [_, ..] = self.log.read(outbound.read) {
            outbound.read += bytes.len() as u64;
            outbound.reader.feed(bytes);
            while let Some(Unit::Commands(unit)) = outbound.reader.next_unit().map_err(|fault| fault.to_string())? {
                pick_writes(unit, &outbound.slots, queue)?;
            }
        }
        if outbound.read != self.log.end() {
            return Err("the write log was cut".into());
        }
        outbound.libraries.catch_up(&self.scripting.functions.libraries, queue);
        if let Some(note) = note {
            queue.extend_from_slice(note.encode().as_bytes());
        }
        Ok(follower.acknowledged)
    }

    fn disconnect_from_target(&mut self) {
        let Some(cluster) = &mut self.cluster else { return };
        let outbound = std::mem::take(&mut cluster.outbound);
        if self.db.is_copying_slots() {
            self.db.end_snapshot();
        }
        if let Some(key) = self.clients.by_id(outbound.client) {
            self.clients.close(key);
        }
    }
}

/// The target serves nothing of these slots until the end, so a transaction need not reach it as one.
fn pick_writes(mut unit: &[u8], slots: &SlotSet, picked: &mut Vec<u8>) -> Result<(), String> {
    let mut parser = RequestParser::default();
    while let Ok(Some(length)) = parser.parse(unit, &Limits::LOG) {
        let args: ArgList = parser.arguments(unit).collect();
        if let Some(row) = table::lookup(&args).ok().filter(|row| row.is(Flags::WRITE | Flags::MAY_REPLICATE)) {
            let keys = row.find_keys(&args);
            match keys.iter().filter(|(index, _)| slots.contains(key_slot(args[*index]))).count() {
                _ if row.is(Flags::PUBSUB) => {}
                0 => {}
                inside if inside == keys.len() => picked.extend_from_slice(&unit[..length]),
                _ => return Err(format!("a '{}' touched both moving and staying slots", row.name)),
            }
        }
        unit = &unit[length..];
    }
    Ok(())
}
