//! Replies on their way out.

use super::holds::Holds;
use crate::{base::allocator::footprint, net::Socket};
use std::{
    collections::VecDeque,
    io::{self, IoSlice},
};

const CHUNK: usize = 64 * 1024;
const CHUNKS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Output {
    /// Full chunks, so that a slow client's backlog is never one huge allocation.
    sealed: VecDeque<Vec<u8>>,
    sealed_bytes: usize,
    sealed_memory: usize,
    pub(super) tail: Vec<u8>,
    /// How much of the first chunk, or else of the tail, is sent.
    sent: usize,
    /// All that has ever been sent.
    total_sent: u64,
    pub holds: Holds,
    /// Whether requests that waited for the client to read are about to run.
    pub(super) resumes: bool,
}

impl Output {
    #[inline]
    pub fn len(&self) -> usize {
        (self.sealed_bytes + self.tail.len()).saturating_sub(self.sent)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn chunks(&self) -> usize {
        self.sealed.len()
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.sealed_memory + footprint(self.tail.capacity())
    }

    #[inline]
    pub(super) fn seal_if_full(&mut self) {
        if self.tail.len() >= CHUNK {
            self.tail.shrink_to_fit();
            self.sealed_bytes += self.tail.len();
            self.sealed_memory += footprint(self.tail.capacity());
            self.sealed.push_back(std::mem::take(&mut self.tail));
        }
    }

    /// `present` is where the last write ends in the log.
    #[inline]
    pub(super) fn update_holds(&mut self, present: u64, committed: u64) {
        self.holds.update(self.total_sent + self.len() as u64, present, committed);
    }

    #[inline]
    pub fn is_held(&self) -> bool {
        self.holds.first_held().is_some()
    }

    /// Sends all that is not held, or fails with `WouldBlock`.
    #[inline]
    pub fn send(&mut self, socket: &mut Socket, written: &mut u64) -> io::Result<()> {
        let first_held = self.holds.first_held().unwrap_or(u64::MAX);
        while !self.is_empty() && self.total_sent < first_held {
            let chunk = &self.sealed.front().unwrap_or(&self.tail)[self.sent..];
            let count = if self.sealed.is_empty() || self.is_held() {
                socket.write(&chunk[..(first_held - self.total_sent).min(chunk.len() as u64) as usize])?
            } else {
                let later = self.sealed.iter().skip(1).chain([&self.tail]).map(Vec::as_slice);
                let chunks: Vec<_> = [chunk].into_iter().chain(later).take(CHUNKS_AT_ONCE).map(IoSlice::new).collect();
                socket.write_vectored(&chunks)?
            };
            self.total_sent += count as u64;
            *written += count as u64;
            self.sent += count;
            while let Some(chunk) = self.sealed.pop_front_if(|chunk| chunk.len() <= self.sent) {
                self.sent -= chunk.len();
                self.sealed_bytes -= chunk.len();
                self.sealed_memory -= footprint(chunk.capacity());
            }
            if self.sealed.is_empty() && self.sent == self.tail.len() {
                self.sent = 0;
                self.tail.clear();
            }
        }
        Ok(())
    }
}
