//! The source's side of a move.

use super::{Progress, Report, encode::Encoder, functions::SentLibraries};
use crate::{
    args::{ArgList, owned},
    clients::{ClientKey, State},
    cluster::Cluster,
    engine::Engine,
    net::Dialled,
    persistence::Spool,
    replication::{Follower, LogReader, Unit},
    table::{self, Flags},
};
use russet_resp::{Limits, RequestParser, SlotSet, key_slot};
use russet_store::Batch;
use std::sync::{
    Arc, Weak,
    atomic::{AtomicUsize, Ordering::Relaxed},
    mpsc::{self, TryRecvError},
};

const BATCH_WEIGHT: usize = 256 * 1024;
const CURSOR_LIMIT: usize = 4 * BATCH_WEIGHT;
/// The slots close once the target answers within this time, which then bounds the pause, or after this many tries.
const QUICK_MILLIS: u64 = 10;
const ROUNDS: u64 = 10;
/// A target that has not taken closed slots by then is cut off, which makes it decline.
const FLIP_MILLIS: u64 = 1500;

pub struct Export {
    pub report: Report,
    pub fault: Option<String>,
    pub is_cancelled: bool,
    stage: Stage,
    /// The id of the connection to the target.
    client: u64,
    /// How far the write log has been looked through.
    read: u64,
    reader: LogReader,
    libraries: SentLibraries,
}

enum Stage {
    /// For a running snapshot to end.
    Queued,
    Connecting(mpsc::Receiver<anyhow::Result<Dialled>>),
    Copying {
        batches: mpsc::Sender<(Batch, bool)>,
        in_flight: Arc<AtomicUsize>,
        spool: Weak<Spool>,
    },
    CatchingUp {
        round: u64,
        since: u64,
    },
    Offered {
        since: u64,
        is_sent: bool,
    },
}

impl Export {
    pub fn new(report: Report) -> Self {
        let (stage, reader) = (Stage::Queued, LogReader::default());
        Self {
            report,
            fault: None,
            is_cancelled: false,
            stage,
            client: 0,
            read: 0,
            reader,
            libraries: SentLibraries::default(),
        }
    }

    pub fn can_stop(&self) -> bool {
        !matches!(self.stage, Stage::Offered { is_sent: true, .. })
    }

    fn can_copy(&self) -> bool {
        matches!(&self.stage, Stage::Copying { in_flight, spool, .. }
            if in_flight.load(Relaxed) < CURSOR_LIMIT && spool.upgrade().is_some_and(|spool| !spool.is_ahead()))
    }
}

impl Engine {
    fn export(&self) -> Option<&Export> {
        self.moves()?.export.as_ref()
    }

    /// The keyspace has one snapshot at a time, so the others wait for a move's.
    pub fn move_has_the_snapshot(&self) -> bool {
        self.export().is_some_and(|export| matches!(export.stage, Stage::Connecting(_) | Stage::Copying { .. }))
    }

    /// The weight of the batches that a move's encoder has yet to write.
    pub fn move_backlog(&self) -> usize {
        match self.export().map(|export| &export.stage) {
            Some(Stage::Copying { in_flight, .. }) => in_flight.load(Relaxed),
            _ => 0,
        }
    }

    pub fn move_can_advance(&self) -> bool {
        self.export()
            .is_some_and(|it| it.can_copy() || matches!(it.stage, Stage::Queued) && !self.persistence.is_busy())
    }

    pub(super) fn advance_export(&mut self) {
        let Some(mut export) = self.moves_mut().and_then(|moves| moves.export.take()) else { return };
        let (progress, error) = match self.step_export(&mut export) {
            Ok(false) => {
                if let Some(moves) = self.moves_mut() {
                    moves.export = Some(export);
                }
                return;
            }
            Ok(true) => (Progress::Done, String::new()),
            Err(_) if export.is_cancelled => (Progress::Cancelled, String::new()),
            Err(error) => (Progress::Failed, error),
        };
        if self.db.is_copying_slots() {
            self.db.end_snapshot();
        }
        self.clients.by_id(export.client).into_iter().for_each(|key| self.clients.close(key));
        if matches!(export.stage, Stage::Offered { is_sent: false, .. }) {
            self.change_members(|members| members.withdraw());
        }
        self.moves_mut().into_iter().for_each(|moves| moves.record(export.report.clone(), progress, error.clone()));
    }

    /// Returns whether the slots have moved.
    fn step_export(&mut self, export: &mut Export) -> Result<bool, String> {
        let (now, Some(cluster)) = (self.clock.millis(), &self.cluster) else { return Ok(false) };
        let (members, slots) = (&cluster.members, &export.report.slots);
        if let Stage::Offered { since, is_sent: true } = export.stage {
            return self.await_answer(export, since);
        }
        export.fault.take().map_or(Ok(()), Err)?;
        export.report.check_roles(members)?;
        if !slots.difference(&cluster.routes.shard).is_empty() {
            return Err("this shard no longer owns the slots".into());
        }
        let offer = members.me.offer().filter(|_| members.is_committed(&members.me)).cloned();
        match &export.stage {
            Stage::Queued if self.persistence.is_busy() => {}
            Stage::Queued => export.stage = Stage::Connecting(self.connect_to_target(&export.report)?),
            Stage::Connecting(outcome) => match outcome.try_recv() {
                Ok(link) => {
                    link.and_then(|link| self.begin_copy(export, link)).map_err(|error| format!("{error:#}"))?
                }
                Err(TryRecvError::Empty) => {}
                Err(error) => return Err(error.to_string()),
            },
            Stage::Copying { batches, in_flight, .. } => {
                if !self.db.is_copying_slots() {
                    return Err("a foreground save took the place of its snapshot".into());
                }
                let weight = if export.can_copy() { BATCH_WEIGHT } else { 0 };
                if weight > 0 || self.db.saved_weight() > 0 {
                    let (batch, is_last) = self.db.next_batch(weight);
                    in_flight.fetch_add(batch.weight(), Relaxed);
                    batches.send((batch, is_last)).map_err(|_| "the connection to the target was lost")?;
                    if is_last {
                        self.db.end_snapshot();
                        export.stage = Stage::CatchingUp { round: 1, since: now };
                        self.forward_writes(export, "#sync 1\r\n")?;
                    }
                }
                self.forward_writes(export, "")?;
            }
            &Stage::CatchingUp { round, since } => {
                if self.forward_writes(export, "")?.acknowledged < round || self.pause.holds_writes() {
                    return Ok(false);
                }
                if now - since > QUICK_MILLIS && round < ROUNDS {
                    export.stage = Stage::CatchingUp { round: round + 1, since: now };
                    self.forward_writes(export, &format!("#sync {}\r\n", round + 1))?;
                    return Ok(false);
                }
                (export.stage, export.report.progress) =
                    (Stage::Offered { since: now, is_sent: false }, Progress::Flipping);
                // The target makes the last writes safe while the offer is being stored.
                self.forward_writes(export, &format!("#sync {}\r\n", round + 1))?;
                self.send_output();
                self.change_members(|members| members.offer(&export.report.slots, &export.report.shard));
                return self.step_export(export);
            }
            &Stage::Offered { since, .. } => match offer {
                Some(offer) => {
                    let epoch = offer.slots.iter().next().map_or(0, |(_, epoch)| epoch);
                    self.forward_writes(export, &format!("#offer {} {epoch}\r\n", offer.id))?;
                    export.stage = Stage::Offered { since, is_sent: true };
                }
                None if now - since > FLIP_MILLIS => return Err("too few nodes confirmed the offer".into()),
                None => _ = self.forward_writes(export, "")?,
            },
        }
        Ok(false)
    }

    /// Once the offer is sent, only the membership can tell whether the slots have moved.
    fn await_answer(&mut self, export: &mut Export, since: u64) -> Result<bool, String> {
        let Some(Cluster { members, routes, .. }) = &self.cluster else { return Ok(false) };
        if members.me.offer().is_some() {
            let stuck = self.clients.by_id(export.client).filter(|_| self.clock.millis() - since > FLIP_MILLIS);
            stuck.into_iter().for_each(|key| self.clients.close(key));
            return Ok(false);
        }
        let is_gone = members.me.is_primary() && routes.shard.intersection(&export.report.slots).is_empty();
        let fault = export.report.check_roles(members).err().or(export.fault.take());
        if is_gone { Ok(true) } else { Err(fault.unwrap_or("the target did not take the slots in time".into())) }
    }

    fn connect_to_target(&self, report: &Report) -> Result<mpsc::Receiver<anyhow::Result<Dialled>>, String> {
        let members = &self.cluster.as_ref().ok_or("there is no cluster")?.members;
        let target = self.target_for(members.record(&report.node).ok_or("the target is unknown")?);
        let mut approach = self.approach(&target).map_err(|error| format!("{error:#}"))?;
        let slots = report.slots.to_string();
        approach.required.push(owned(&[b"RUSSET", b"IMPORT", members.me.id.as_bytes(), slots.as_bytes()]));
        approach.timeout = approach.timeout.min(std::time::Duration::from_millis(members.rules.timeout));
        self.background
            .in_thread("move", move || Ok(approach.connect()?.into_inner()))
            .map_err(|error| error.to_string())
    }

    fn begin_copy(&mut self, export: &mut Export, link: Dialled) -> anyhow::Result<()> {
        anyhow::ensure!(!self.persistence.is_busy(), "another snapshot began");
        let (spool, in_flight, (batches, arrivals)) = (Arc::new(Spool::new(true)), Arc::default(), mpsc::channel());
        let encoder = Encoder {
            spool: Arc::downgrade(&spool),
            spill_limit: self.settings.spill_limit as u64,
            in_flight: Arc::clone(&in_flight),
            wake: self.background.wake.clone(),
        };
        self.background.in_thread("move", move || encoder.run(arrivals))?;
        let key = self.add_client(link.into_socket()?)?;
        export.stage = Stage::Copying { batches, in_flight, spool: Arc::downgrade(&spool) };
        let client = &mut self.clients[key];
        client.follower = Some(Box::new(Follower::for_slots(spool, self.clock.millis())));
        client.state.insert(State::FOLLOWER | State::REPLY_OFF | State::AUTHENTICATED);
        self.replication.followers.push(key);
        (export.client, export.read) = (client.id, self.log.end());
        self.activate_log();
        Ok(self.db.begin_snapshot_of(&export.report.slots))
    }

    /// Queues the log's new writes to the slots, and then `note`.
    fn forward_writes(&mut self, export: &mut Export, note: &str) -> Result<&Follower, String> {
        let key: Option<ClientKey> = self.clients.by_id(export.client);
        let follower = key.and_then(|key| self.clients[key].follower.as_deref_mut());
        let follower =
            follower.ok_or("the connection to the target was lost, or its writes passed the output limit")?;
        let queue = follower.copy.get_or_insert_default();
        while let bytes @ [_, ..] = self.log.read(export.read) {
            export.read += bytes.len() as u64;
            export.reader.feed(bytes);
            while let Some(Unit::Commands(unit)) = export.reader.next_unit().map_err(|fault| fault.to_string())? {
                pick_writes(unit, &export.report.slots, queue)?;
            }
        }
        if export.read != self.log.end() {
            return Err("the write log was cut".into());
        }
        export.libraries.catch_up(&self.scripting.functions.libraries, queue);
        queue.extend_from_slice(note.as_bytes());
        Ok(follower)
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
