//! A snapshot's bytes between the thread that encodes them and one follower's socket. What a slow follower has not
//! taken goes to an unnamed file, so that it holds up neither the other users of the snapshot nor memory.

use super::files::SYNC_BYTES;
use std::{
    collections::VecDeque,
    fs::File,
    io,
    os::unix::fs::FileExt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

const MEMORY_LIMIT: usize = 4 << 20;
/// Any further ones use their file alone, so that memory does not grow with the number of followers.
const SPOOLS_WITH_MEMORY: usize = 4;
const READ_SIZE: u64 = 256 * 1024;

pub enum Piece {
    Bytes(Vec<u8>),
    Later,
    End,
}

pub struct Spool {
    /// Whether the follower takes bytes before the total is known.
    streams: bool,
    memory_limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// These come before anything in the file.
    pieces: VecDeque<Vec<u8>>,
    in_memory: usize,
    file: Option<Arc<File>>,
    file_read: u64,
    file_written: u64,
    total: u64,
    end: Option<Result<(), String>>,
}

impl Spool {
    /// A spool for a follower that joins this many others.
    pub fn new(others: usize, streams: bool) -> Self {
        let memory_limit = if others < SPOOLS_WITH_MEMORY { MEMORY_LIMIT } else { 0 };
        Self { streams, memory_limit, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The file may take `limit` bytes, unless that is 0, and never more than it leaves free on its disk.
    pub fn write(&self, bytes: &[u8], limit: u64) -> io::Result<()> {
        let mut state = self.state();
        state.total += bytes.len() as u64;
        if state.file_read == state.file_written && state.in_memory < self.memory_limit {
            state.in_memory += bytes.len();
            return Ok(state.pieces.push_back(bytes.to_vec()));
        }
        let file = state.file.clone().map_or_else(|| tempfile::tempfile_in(".").map(Arc::new), Ok)?;
        if state.file_read == state.file_written {
            state.file_read = 0;
            state.file_written = 0;
        }
        let offset = state.file_written;
        let end = state.file_written + bytes.len() as u64;
        state.file = Some(file.clone());
        // The engine must not wait on the disk for this lock.
        drop(state);
        let disk = rustix::fs::fstatvfs(&*file)?;
        if (1..end).contains(&limit) {
            return Err(io::Error::other(format!("it would pass repl-snapshot-spill-limit, {limit} bytes")));
        } else if end > disk.f_bavail.saturating_mul(disk.f_frsize) {
            return Err(io::Error::other(format!("its {end} bytes would take over half of the free space")));
        }
        file.write_all_at(bytes, offset)?;
        if offset / SYNC_BYTES as u64 != end / SYNC_BYTES as u64 {
            file.sync_data()?;
        }
        self.state().file_written += bytes.len() as u64;
        Ok(())
    }

    /// The first call counts.
    pub fn end(&self, outcome: Result<(), String>) {
        self.state().end.get_or_insert(outcome);
    }

    /// Its length, once it is whole.
    pub fn total(&self) -> io::Result<Option<u64>> {
        let state = self.state();
        state.end.clone().transpose().map(|end| end.map(|()| state.total)).map_err(io::Error::other)
    }

    pub fn take(&self) -> io::Result<Piece> {
        let mut state = self.state();
        let ended = state.end.clone().transpose().map_err(io::Error::other)?.is_some();
        if let Some(piece) = state.pieces.pop_front() {
            state.in_memory -= piece.len();
            return Ok(Piece::Bytes(piece));
        }
        let mut piece = vec![0; (state.file_written - state.file_read).min(READ_SIZE) as usize];
        let file = match &state.file {
            Some(file) if !piece.is_empty() => file,
            _ if ended => return Ok(Piece::End),
            _ => return Ok(Piece::Later),
        };
        file.read_exact_at(&mut piece, state.file_read)?;
        state.file_read += piece.len() as u64;
        Ok(Piece::Bytes(piece))
    }

    pub fn memory(&self) -> usize {
        self.state().in_memory
    }

    /// Whether the follower has enough to go on with.
    pub fn is_ahead(&self) -> bool {
        let state = self.state();
        self.streams && (state.in_memory >= MEMORY_LIMIT / 2 || state.file_read < state.file_written)
    }
}
