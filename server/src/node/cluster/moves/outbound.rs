//! The source's end of a move: its connection, its snapshot and its forwarded writes.

use super::{encode::Encoder, functions::SentLibraries};
use crate::{
    base::Spool,
    core::Core,
    log::{LogReader, Unit},
    net::Dialled,
    node::replication::{Approach, Followers},
    session::{
        Sessions,
        clients::{Clients, Follower, State},
    },
};
use anyhow::{Context, anyhow, bail, ensure};
use russet_commands::{
    args::{ArgList, is},
    table::{Flags, Table},
};
use russet_protocol::MoveNote;
use russet_resp::{Limits, RequestParser, SlotSet, encode_command, key_slot, parse_integer};
use russet_store::{Batch, Keyspace};
use std::sync::{
    Arc, Weak,
    atomic::{AtomicUsize, Ordering::Relaxed},
    mpsc::{self, TryRecvError},
};

const BATCH_WEIGHT: usize = 256 * 1024;
const CURSOR_LIMIT: usize = 4 * BATCH_WEIGHT;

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
    selection: Selection,
    libraries: SentLibraries,
}

/// The database that the log is in, and the one that the target's connection is in.
#[derive(Default)]
struct Selection {
    logged: i64,
    sent: i64,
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

impl Outbound {
    pub fn dial(core: &Core, approach: Approach, slots: SlotSet) -> anyhow::Result<Self> {
        let dialling = core.background.in_thread("move", move || Ok(approach.connect()?.into_inner()))?;
        Ok(Self { slots, dialling: Some(dialling), ..Self::default() })
    }

    /// The connection, once it is open.
    pub fn poll_dialling(&self) -> anyhow::Result<Option<Dialled>> {
        match self.dialling.as_ref().context("the target is not being dialled")?.try_recv() {
            Ok(link) => link.map(Some),
            Err(TryRecvError::Empty) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn begin_copy(
        &mut self,
        sessions: &mut Sessions,
        core: &mut Core,
        followers: &mut Followers,
        link: Dialled,
    ) -> anyhow::Result<()> {
        let spool = Arc::new(Spool::new(0, true));
        let (batches, arrivals) = mpsc::channel();
        let encoding = Encoding { batches, in_flight: Arc::default(), spool: Arc::downgrade(&spool) };
        let encoder = Encoder {
            spool: Arc::downgrade(&spool),
            spill_limit: core.settings.spill_limit as u64,
            in_flight: Arc::clone(&encoding.in_flight),
            wake: core.background.waker(),
        };
        core.background.in_thread("move", move || encoder.run(arrivals))?;

        let key = sessions.add_client(core, link.into_socket()?)?;
        sessions.clients[key].state.insert(State::AUTHENTICATED);
        followers.add(&mut sessions.clients, key, Follower::for_slots(spool, core.clock.millis()));
        self.dialling = None;
        self.encoding = Some(encoding);
        self.client = sessions.clients[key].id;
        self.read = core.log.end();
        core.log.activate();
        core.log.select_again();
        core.db.begin_snapshot_of(&self.slots);
        Ok(())
    }

    /// The weight of the batches that the encoder has yet to write.
    pub fn in_flight(&self) -> usize {
        self.encoding.as_ref().map_or(0, |encoding| encoding.in_flight.load(Relaxed))
    }

    pub fn can_copy(&self) -> bool {
        self.encoding.as_ref().is_some_and(Encoding::has_room)
    }

    /// Sends the encoder the next keys. Returns whether they were the last.
    pub fn copy_batch(&mut self, keyspace: &mut Keyspace) -> anyhow::Result<bool> {
        ensure!(keyspace.is_copying_slots(), "a foreground save took the place of its snapshot");
        let encoding = self.encoding.as_ref().context("the snapshot has no encoder")?;
        let weight = if encoding.has_room() { BATCH_WEIGHT } else { 0 };
        if weight == 0 && keyspace.saved_weight() == 0 {
            return Ok(false);
        }
        let (batch, is_last) = keyspace.next_batch(weight);
        encoding.in_flight.fetch_add(batch.weight(), Relaxed);
        encoding.batches.send((batch, is_last)).map_err(|_| anyhow!("the connection to the target was lost"))?;
        if is_last {
            keyspace.end_snapshot();
            self.encoding = None;
        }
        Ok(is_last)
    }

    /// Queues the log's new writes to the slots, and then `note`. Returns the last round that the target has answered.
    pub fn forward_writes(
        &mut self,
        sessions: &mut Sessions,
        core: &Core,
        note: Option<MoveNote>,
    ) -> anyhow::Result<u64> {
        let key = sessions.clients.by_id(self.client);
        let follower = key.and_then(|key| sessions.clients[key].follower.as_deref_mut());
        let follower =
            follower.context("the connection to the target was lost, or its writes passed the output limit")?;
        let queue = follower.copy.get_or_insert_default();
        while let bytes @ [_, ..] = core.log.read(self.read) {
            self.read += bytes.len() as u64;
            self.reader.feed(bytes);
            while let Some(Unit::Commands(unit)) = self.reader.next_unit()? {
                pick_writes(core.table, unit, &self.slots, &mut self.selection, queue)?;
            }
        }
        ensure!(self.read == core.log.end(), "the write log was cut");
        self.libraries.catch_up(sessions.libraries.by_name(), queue);
        if let Some(note) = note {
            queue.extend_from_slice(note.encode().as_bytes());
        }
        Ok(follower.acknowledged)
    }

    pub fn disconnect(&mut self, clients: &mut Clients, keyspace: &mut Keyspace) {
        if keyspace.is_copying_slots() {
            keyspace.end_snapshot();
        }
        if let Some(key) = clients.by_id(self.client) {
            clients.close(key);
        }
        *self = Self::default();
    }
}

/// The target serves nothing of these slots until the end, so a transaction need not reach it as one.
fn pick_writes(
    table: &Table,
    mut unit: &[u8],
    slots: &SlotSet,
    selection: &mut Selection,
    picked: &mut Vec<u8>,
) -> anyhow::Result<()> {
    let mut parser = RequestParser::default();
    while let Ok(Some(length)) = parser.parse(unit, &Limits::LOG) {
        let args: ArgList = parser.arguments(unit).collect();
        if let [name, db] = args[..]
            && is(name, "select")
        {
            selection.logged = parse_integer(db).context("the write log selects no database")?;
        } else if let Some(row) = table.lookup(&args).ok().filter(|row| row.is(Flags::WRITE | Flags::MAY_REPLICATE)) {
            let keys = row.find_keys(&args);
            match keys.iter().filter(|(index, _)| slots.contains(key_slot(args[*index]))).count() {
                _ if row.is(Flags::PUBSUB) => {}
                0 => {}
                inside if inside == keys.len() => {
                    if selection.sent != selection.logged {
                        selection.sent = selection.logged;
                        encode_command(picked, &["SELECT", &selection.sent.to_string()]);
                    }
                    picked.extend_from_slice(&unit[..length]);
                }
                _ => bail!("a '{}' touched both moving and staying slots", row.name),
            }
        }
        unit = &unit[length..];
    }
    Ok(())
}
