//! The log's recent bytes, in blocks that the AOF and every follower read in place.

use std::collections::VecDeque;

const BLOCK: usize = 64 * 1024;

pub struct Backlog {
    /// All but the last are full.
    blocks: VecDeque<Vec<u8>>,
    /// The offset of the first byte.
    start: u64,
}

impl Backlog {
    pub fn starting_at(start: u64) -> Self {
        Self { blocks: VecDeque::new(), start }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn memory(&self) -> usize {
        self.blocks.len() * BLOCK
    }

    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) {
        match self.blocks.back_mut() {
            _ if bytes.is_empty() => {}
            Some(last) if last.len() + bytes.len() <= BLOCK => last.extend_from_slice(bytes),
            _ => self.append_across_blocks(bytes),
        }
    }

    #[cold]
    fn append_across_blocks(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match self.blocks.back_mut() {
                Some(last) if last.len() < BLOCK => {
                    let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK - last.len()));
                    last.extend_from_slice(fitting);
                    bytes = rest;
                }
                _ => self.blocks.push_back(Vec::with_capacity(BLOCK)),
            }
        }
    }

    #[inline]
    pub fn read(&self, offset: u64) -> &[u8] {
        let Some(distance) = offset.checked_sub(self.start) else { return &[] };
        let block = self.blocks.get(distance as usize / BLOCK);
        block.and_then(|block| block.get(distance as usize % BLOCK..)).unwrap_or_default()
    }

    /// `offset` must not be past the end.
    #[inline]
    pub fn forget_before(&mut self, offset: u64) {
        while self.start + BLOCK as u64 <= offset {
            self.blocks.pop_front();
            self.start += BLOCK as u64;
        }
    }
}
