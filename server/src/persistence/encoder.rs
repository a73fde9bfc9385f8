//! The thread that turns a snapshot's batches into RDB, for every file and follower that shares it.

use crate::base::{Spool, Wake, files::PacedFile};
use russet_commands::values::{Out, RdbForm};
use russet_format::rdb::{Checksum, Compressor, encode};
use russet_store::{AccessPolicy, Batch};
use std::{
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::Receiver,
    },
    time::{Duration, SystemTime},
};

pub struct Encoder {
    /// For the RDB file and for the AOF's base. One that fails stays an error, and the rest go on.
    pub files: [Option<io::Result<PacedFile>>; 2],
    /// A follower that leaves drops its spool.
    pub spools: Vec<Weak<Spool>>,
    /// The weight of the batches that are sent and not yet written.
    pub in_flight: Arc<AtomicUsize>,
    pub key_delay: Duration,
    pub form: RdbForm,
    pub compresses: bool,
    /// Present where eviction goes by use, so that a restart or a replica need not guess at it.
    pub access: Option<AccessPolicy>,
    /// The most that one follower's spool may keep on disk.
    pub spill_limit: u64,
    pub wake: Wake,
}

impl Encoder {
    /// Each batch comes with whether it is the last. Returns how each file fared, or `None` if the batches stop early.
    pub fn run(mut self, mut bytes: Vec<u8>, batches: Receiver<(Batch, bool)>) -> Option<[Option<io::Result<()>>; 2]> {
        let mut checksum = Checksum::default();
        let mut db = None;
        let key_delay = self.key_delay;
        let form = self.form;
        let mut compressor = self.compresses.then(Compressor::default);
        loop {
            let (batch, is_last) = batches.recv().ok()?;
            let in_flight = self.in_flight.clone();
            // A second on, as a use that seems to be in the future would be taken for the oldest of all.
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64 + 1000;
            let usage = self.access.map(|policy| (policy, now));
            let mut drain = |bytes: &mut Vec<u8>| {
                checksum.update(bytes);
                self.write(bytes);
                bytes.clear();
            };
            let mut out = Out { bytes: &mut bytes, drain: &mut drain, compressor: compressor.as_mut() };
            for record in batch.records() {
                if db.replace(record.db) != Some(record.db) {
                    encode::select_db(out.bytes, record.db as u32);
                }
                out.record(&record, form, usage);
                if !key_delay.is_zero() && Arc::strong_count(&in_flight) > 2 {
                    std::thread::sleep(key_delay);
                }
            }
            let weight = batch.weight();
            drop(batch);
            in_flight.fetch_sub(weight, Relaxed);
            self.wake.wake();
            if is_last {
                break;
            }
            // The engine may be waiting for this core.
            std::thread::yield_now();
        }
        encode::footer(&mut bytes, checksum);
        self.write(&bytes);
        self.spools.iter().filter_map(Weak::upgrade).for_each(|spool| spool.end(Ok(())));
        self.wake.wake();
        Some(self.files.map(|file| file.map(|file| file?.finish())))
    }

    fn write(&mut self, bytes: &[u8]) {
        for file in self.files.iter_mut().flatten() {
            if let Ok(Err(error)) = file.as_mut().map(|file| file.write(bytes)) {
                *file = Err(error);
            }
        }
        self.spools.retain(|spool| {
            let Some(spool) = spool.upgrade() else { return false };
            spool
                .write(bytes, self.spill_limit)
                .map_err(|error| spool.end(Err(format!("cannot spill its snapshot to disk: {error}"))))
                .is_ok()
        });
        if !self.spools.is_empty() {
            self.wake.wake();
        }
    }
}
