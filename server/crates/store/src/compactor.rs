//! Moving allocations out of pages that are partly empty, so that the allocator can return those pages.
#![allow(unsafe_code)]

use crate::thin::{SharedBytes, ThinBytes};
use std::collections::VecDeque;
use triomphe::Arc;

/// Classes of a table, or chunks of a deque, that one call visits.
pub(crate) const STEP: usize = 64;
const PAGE: usize = 4096;
/// Larger allocations have too few neighbours for a page's verdict to be worth keeping.
const LARGEST_REMEMBERED: usize = PAGE / 4;

/// Something that keeps one heap allocation alive.
///
/// # Safety
/// `start` gives the address of that allocation, or `None` when nothing is allocated.
pub unsafe trait Allocation {
    fn start(&self) -> Option<*const u8>;
    fn size(&self) -> usize;
}

// SAFETY: a vector with capacity points at the start of its allocation.
unsafe impl Allocation for Vec<u8> {
    fn start(&self) -> Option<*const u8> {
        (self.capacity() > 0).then_some(self.as_ptr())
    }

    fn size(&self) -> usize {
        self.capacity()
    }
}

// SAFETY: a box of something with a size points at the start of its allocation.
unsafe impl<T> Allocation for Box<T> {
    fn start(&self) -> Option<*const u8> {
        (size_of::<T>() > 0).then_some(std::ptr::from_ref(&**self).cast())
    }

    fn size(&self) -> usize {
        size_of::<T>()
    }
}

// SAFETY: `heap_ptr` is the start of the allocation, which always holds a count.
unsafe impl<T> Allocation for Arc<T> {
    fn start(&self) -> Option<*const u8> {
        Some(self.heap_ptr().cast())
    }

    fn size(&self) -> usize {
        size_of::<T>()
    }
}

// SAFETY: `address` is the start of the allocation, which always holds a length.
unsafe impl Allocation for ThinBytes {
    fn start(&self) -> Option<*const u8> {
        Some(self.address())
    }

    fn size(&self) -> usize {
        self.len()
    }
}

// SAFETY: as for ThinBytes.
unsafe impl Allocation for SharedBytes {
    fn start(&self) -> Option<*const u8> {
        Some(self.address())
    }

    fn size(&self) -> usize {
        self.len()
    }
}

/// Decides what to move, and counts it. To move something is to copy it and drop the original.
pub struct Compactor {
    is_in_sparse_page: unsafe fn(*const u8) -> bool,
    /// Asking the allocator is most of a pass's cost, so each page is asked about once. An entry is a mark of the
    /// page, and the verdict in its lowest bit. A mistake costs only a needless move or a missed one.
    verdicts: Vec<u8>,
    pub visited: u64,
    pub visited_bytes: usize,
    pub moved: u64,
    pub moved_bytes: usize,
}

impl Compactor {
    /// # Safety
    /// `is_in_sparse_page` must be safe to call with the start of any live allocation of the global allocator.
    pub unsafe fn new(is_in_sparse_page: unsafe fn(*const u8) -> bool, heap_bytes: usize) -> Self {
        let verdicts = vec![0; (heap_bytes / PAGE).next_power_of_two()];
        Self { is_in_sparse_page, verdicts, visited: 0, visited_bytes: 0, moved: 0, moved_bytes: 0 }
    }

    #[cfg(test)]
    pub(crate) fn of_everything() -> Self {
        // SAFETY: the function does not look at its argument.
        unsafe { Self::new(|_| true, 0) }
    }

    fn is_sparse(&mut self, allocation: &impl Allocation) -> bool {
        let Some(start) = allocation.start() else { return false };
        // SAFETY: by `Allocation`'s contract the address is of a live allocation, as `new` requires.
        let ask = || unsafe { (self.is_in_sparse_page)(start) };
        if allocation.size() > LARGEST_REMEMBERED {
            return ask();
        }
        let page = start.addr() / PAGE;
        let mark = ((page >> self.verdicts.len().ilog2()) as u8) << 2 | 2;
        let place = page & (self.verdicts.len() - 1);
        if self.verdicts[place] & !1 != mark {
            self.verdicts[place] = mark | u8::from(ask());
        }
        self.verdicts[place] & 1 == 1
    }

    pub(crate) fn should_move(&mut self, allocation: &impl Allocation) -> bool {
        let moves = self.is_sparse(allocation);
        self.visited += 1;
        self.visited_bytes += allocation.size();
        self.moved += u64::from(moves);
        self.moved_bytes += if moves { allocation.size() } else { 0 };
        moves
    }

    pub(crate) fn bytes(&mut self, bytes: &mut Vec<u8>) {
        if self.should_move(bytes) {
            *bytes = bytes.clone();
        }
    }

    pub(crate) fn boxed<T: Default>(&mut self, boxed: &mut Box<T>) {
        if self.should_move(boxed) {
            let mut moved = Box::default();
            std::mem::swap(&mut *moved, &mut **boxed);
            *boxed = moved;
        }
    }

    /// Visits some chunks from `cursor` on, passing over those that a snapshot shares. Returns the next cursor, or 0.
    pub(crate) fn chunks<T: Clone>(
        &mut self,
        chunks: &mut VecDeque<Arc<T>>,
        cursor: u64,
        visit: impl Fn(&mut T, &mut Self),
    ) -> u64 {
        for chunk in chunks.iter_mut().skip(cursor as usize).take(STEP).filter(|chunk| chunk.is_unique()) {
            if self.should_move(chunk) {
                *chunk = Arc::new(T::clone(chunk));
            }
            visit(Arc::make_mut(chunk), self);
        }
        Some(cursor + STEP as u64).filter(|next| *next < chunks.len() as u64).unwrap_or(0)
    }
}
