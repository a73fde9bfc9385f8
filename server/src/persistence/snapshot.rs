//! Driving a snapshot. One walk of the keyspace serves every purpose that is waiting when it starts.

use super::{PacedFile, Spool, encoder::Encoder, files, temporary_file, values::expiring_hash_type};
use crate::{allocator::used_memory, engine::Engine};
use anyhow::bail;
use russet_format::rdb::encode;
use russet_store::Batch;
use std::{
    io,
    path::Path,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, TryRecvError},
    },
    time::Duration,
};
use tempfile::TempPath;

/// What the cursor copies in one turn.
const BATCH_WEIGHT: usize = 256 * 1024;
/// The cursor waits while the encoder has this much to do.
const CURSOR_LIMIT: usize = 4 * BATCH_WEIGHT;
/// Writers that would add old values wait while it has this much.
const WRITER_LIMIT: usize = 16 << 20;

pub struct Running {
    /// `None` once the walk is over.
    batches: Option<mpsc::Sender<(Batch, bool)>>,
    outcomes: mpsc::Receiver<[Option<io::Result<()>>; 2]>,
    in_flight: Arc<AtomicUsize>,
    spools: Vec<Weak<Spool>>,
    /// For the RDB file and for the AOF's base.
    paths: [Option<TempPath>; 2],
    dirty: u64,
    /// Its place in the log.
    offset: u64,
}

impl Running {
    pub fn has_followers(&self) -> bool {
        self.spools.iter().any(|spool| spool.strong_count() > 0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.spools
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|spool| spool.end(Err("its snapshot was called off".into())));
    }
}

impl Engine {
    #[inline]
    fn snapshot_backlog(&self) -> usize {
        match &self.persistence.running {
            Some(running) => running.in_flight.load(Relaxed) + self.db.saved_weight(),
            None if self.db.is_copying_slots() => self.move_backlog() + self.db.saved_weight(),
            None => 0,
        }
    }

    #[inline]
    pub fn snapshot_is_congested(&self) -> bool {
        self.snapshot_backlog() > WRITER_LIMIT
    }

    pub fn snapshot_memory(&self) -> usize {
        let spools = self.persistence.running.iter().flat_map(|running| &running.spools).filter_map(Weak::upgrade);
        self.snapshot_backlog() + spools.map(|spool| spool.memory()).sum::<usize>()
    }

    fn snapshot_is_wanted(&self) -> bool {
        self.persistence.save.wanted || self.persistence.rewrite.wanted || self.has_waiting_followers()
    }

    pub fn snapshot_can_advance(&self) -> bool {
        let Some(running) = &self.persistence.running else { return self.snapshot_is_wanted() };
        // The fastest follower sets the pace, unless a file or another snapshot would have to wait for it.
        let paced = running.paths.iter().all(Option::is_none) && !self.snapshot_is_wanted();
        let all_ahead = || running.spools.iter().filter_map(Weak::upgrade).all(|spool| spool.is_ahead());
        running.batches.is_some() && running.in_flight.load(Relaxed) < CURSOR_LIMIT && !(paced && all_ahead())
    }

    pub fn advance_snapshot(&mut self) {
        if self.persistence.running.is_none() && self.snapshot_is_wanted() {
            self.start_snapshot();
        }
        let weight = if self.snapshot_can_advance() { BATCH_WEIGHT } else { 0 };
        let Some(running) = &mut self.persistence.running else { return };
        if running.paths.iter().all(Option::is_none) && !running.has_followers() {
            return self.cancel_snapshot();
        }
        if let Some(batches) = running.batches.as_ref().filter(|_| weight > 0 || self.db.saved_weight() > 0) {
            let (batch, is_last) = self.db.next_batch(weight);
            running.in_flight.fetch_add(batch.weight(), Relaxed);
            _ = batches.send((batch, is_last));
            if is_last {
                running.batches = None;
                self.db.end_snapshot();
            }
        }
        match running.outcomes.try_recv() {
            Ok(outcomes) => self.finish_snapshot(outcomes),
            Err(TryRecvError::Disconnected) => {
                self.finish_snapshot([(); 2].map(|()| Some(Err(io::Error::other("its thread did not run")))))
            }
            Err(TryRecvError::Empty) => {}
        }
    }

    fn start_snapshot(&mut self) {
        let now = self.clock.millis();
        let save = std::mem::take(&mut self.persistence.save.wanted).then(|| temporary_file(Path::new(".")));
        let rewrite = std::mem::take(&mut self.persistence.rewrite.wanted).then(|| self.begin_rewrite());
        let (mut files, mut paths) = ([None, None], [None, None]);
        let jobs =
            [(save, &mut self.persistence.save, "the RDB file"), (rewrite, &mut self.persistence.rewrite, "a new AOF")];
        for (index, (opened, job, what)) in jobs.into_iter().enumerate() {
            match opened {
                Some(Ok((file, path))) => {
                    (files[index], paths[index]) = (Some(Ok(PacedFile::uncached(file))), Some(path));
                    (job.running_since, job.count) = (Some(now), job.count + 1);
                }
                Some(Err(error)) => job.end(Err(error), what, now),
                None => {}
            }
        }
        let header = self.snapshot_header(paths[1].is_some());
        let spools: Vec<_> = self.start_transfers().iter().map(Arc::downgrade).collect();
        let (in_flight, key_delay) =
            (Arc::new(AtomicUsize::new(0)), Duration::from_micros(self.settings.key_save_micros));
        let wake = self.background.wake.clone();
        let (form, spill_limit) = (self.settings.rdb_form, self.settings.spill_limit as u64);
        let encoder = Encoder {
            files,
            spools: spools.clone(),
            in_flight: in_flight.clone(),
            key_delay,
            form,
            access: self.settings.eviction_policy.goes_by_use().then_some(self.db.access),
            spill_limit,
            wake: wake.clone(),
        };
        let ((batches, arrivals), (report, outcomes)) = (mpsc::channel(), mpsc::channel());
        // If the thread does not start, `report` is dropped, and that is seen as a failure.
        _ = std::thread::Builder::new().name("snapshot".into()).spawn(move || {
            _ = encoder.run(header, arrivals).map(|outcome| report.send(outcome));
            wake.wake();
        });
        self.db.begin_snapshot();
        // A log that starts here must say which database it is in.
        self.effects.selected = None;
        self.persistence.running = Some(Running {
            batches: Some(batches),
            outcomes,
            in_flight,
            spools,
            paths,
            dirty: self.db.dirty,
            offset: self.log.end(),
        });
    }

    fn snapshot_header(&mut self, is_aof_base: bool) -> Vec<u8> {
        let has_expiring_fields = (0..self.db.database_count()).any(|db| self.db.size(db).with_expiring_fields > 0);
        let is_replica = self.replication.upstream.is_some();
        // A replica's data is as of its primary's last mark, where there are marks.
        let time =
            if is_replica && self.log.time > 0 { self.log.time } else { self.log.claim_time(self.clock.unix_millis()) };
        let mut fields = vec![
            ("redis-ver", crate::REDIS_VERSION.to_string()),
            ("redis-bits", usize::BITS.to_string()),
            ("ctime", self.clock.unix_seconds().to_string()),
            ("used-mem", used_memory().to_string()),
            ("aof-base", u8::from(is_aof_base).to_string()),
            ("russet-ver", crate::VERSION.to_string()),
            ("russet-time", time.to_string()),
        ];
        if self.log.active {
            let (position, db) = (&self.log.position, if is_replica { self.replication.stream_db } else { 0 });
            fields.extend([("repl-stream-db", db.to_string()), ("repl-id", position.id.clone())]);
            fields.extend([("repl-offset", position.offset.to_string()), ("russet-position", position.to_string())]);
        }
        if self.settings.is_managed() {
            fields.extend([
                ("russet-deployment", self.settings.deployment_id.clone()),
                ("russet-shard", self.settings.shard_name.clone()),
            ]);
        }
        fields.extend(self.slot_fields());
        let mut header = Vec::new();
        encode::header(
            &mut header,
            if has_expiring_fields { expiring_hash_type(self.settings.rdb_form).version } else { encode::BASE_VERSION },
        );
        fields.into_iter().for_each(|(name, value)| encode::aux(&mut header, name, value));
        self.scripting.functions.libraries.values().for_each(|library| encode::function(&mut header, &library.source));
        for (db, size) in (0..self.db.database_count()).map(|db| (db, self.db.size(db))).filter(|it| it.1.keys > 0) {
            encode::select_db(&mut header, db as u32);
            encode::resize_db(&mut header, size.keys as u64, size.expiring as u64);
        }
        header
    }

    fn finish_snapshot(&mut self, [saved, rewritten]: [Option<io::Result<()>>; 2]) {
        let Some(mut running) = self.persistence.running.take() else { return };
        self.db.end_snapshot();
        let now = self.clock.millis();
        if let Some((path, written)) = running.paths[0].take().zip(saved) {
            // A power cut must not leave the RDB file ahead of the AOF, which the next start would refuse.
            if self.persistence.aof.as_ref().and_then(|aof| aof.fsynced()).is_some_and(|synced| synced < running.offset)
            {
                _ = self.sync_aof();
            }
            let outcome = written.and_then(|()| self.install_rdb(path, running.dirty));
            self.persistence.save.end(outcome, "the RDB file", now);
        }
        if let Some((path, written)) = running.paths[1].take().zip(rewritten) {
            let outcome = written.and_then(|()| self.finish_rewrite(path));
            self.persistence.rewrite.end(outcome, "a new AOF", now);
        }
    }

    pub(super) fn install_rdb(&mut self, file: TempPath, dirty: u64) -> io::Result<()> {
        let path = Path::new(&self.settings.rdb_name);
        // Freeing a large file's blocks is slow, and happens at its last close.
        let old = std::fs::File::open(path);
        files::install(file, path)?;
        self.background.runtime.spawn_blocking(move || drop(old));
        (self.persistence.saved_dirty, self.persistence.last_save) = (dirty, self.clock.unix_seconds());
        Ok(())
    }

    pub fn cancel_snapshot(&mut self) {
        self.db.end_snapshot();
        self.persistence.running = None;
        (self.persistence.save.running_since, self.persistence.rewrite.running_since) = (None, None);
    }

    pub(super) fn cancel_rewrite(&mut self) {
        self.persistence.running.iter_mut().for_each(|running| running.paths[1] = None);
        (self.persistence.rewrite.wanted, self.persistence.rewrite.running_since) = (false, None);
    }

    /// Writes the RDB file, the AOF or both, and serves nobody meanwhile.
    pub fn snapshot_now(&mut self, save: bool, rewrite: bool) -> anyhow::Result<()> {
        // A snapshot is of a place in the log, and a transaction's writes so far have none yet.
        self.commit_effects();
        self.persistence.save.wanted |= save;
        self.persistence.rewrite.wanted |= rewrite;
        let is_open = |wanted: bool, job: &super::Job| wanted && (job.wanted || job.running_since.is_some());
        while is_open(save, &self.persistence.save) || is_open(rewrite, &self.persistence.rewrite) {
            if !self.snapshot_can_advance() {
                std::thread::park_timeout(Duration::from_millis(10));
            }
            self.advance_snapshot();
        }
        match (&self.persistence.save.error, &self.persistence.rewrite.error) {
            (Some(error), _) if save => bail!("cannot write the RDB file: {error}"),
            (_, Some(error)) if rewrite => bail!("cannot write the AOF: {error}"),
            _ => Ok(()),
        }
    }
}
