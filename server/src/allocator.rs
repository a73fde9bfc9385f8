//! jemalloc, with a count of the bytes in use that is cheap enough to read before every command.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout},
    cell::Cell,
    sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed},
};
use tikv_jemallocator::Jemalloc;

struct Allocator;

/// `maxmemory` goes by its count, so every program that carries the server gets it.
#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

#[repr(align(128))]
struct Counter(AtomicIsize);

/// One thread writes this one, so it needs no locked instruction.
static BY_ENGINE: Counter = Counter(AtomicIsize::new(0));
static BY_OTHERS: Counter = Counter(AtomicIsize::new(0));

thread_local! {
    static IS_ENGINE: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn claim_engine_thread() {
    static CLAIMED: AtomicBool = AtomicBool::new(false);
    IS_ENGINE.set(IS_ENGINE.get() || !CLAIMED.swap(true, Relaxed));
}

#[inline]
pub(crate) fn used_memory() -> usize {
    (BY_ENGINE.0.load(Relaxed) + BY_OTHERS.0.load(Relaxed)).max(0) as usize
}

/// What jemalloc really hands out: multiples of 16, and then four sizes in each doubling.
#[inline]
fn size_class(size: usize) -> isize {
    let step = if size <= 8 { 8 } else { (1 << (size - 1).ilog2().saturating_sub(2)).max(16) };
    size.next_multiple_of(step) as isize
}

#[inline]
fn count(bytes: isize) {
    if IS_ENGINE.get() {
        BY_ENGINE.0.store(BY_ENGINE.0.load(Relaxed).wrapping_add(bytes), Relaxed);
    } else {
        BY_OTHERS.0.fetch_add(bytes, Relaxed);
    }
}

#[inline]
fn counted(pointer: *mut u8, bytes: isize) -> *mut u8 {
    if !pointer.is_null() {
        count(bytes);
    }
    pointer
}

// SAFETY: every call goes to jemalloc unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps `alloc`'s contract.
        counted(unsafe { Jemalloc.alloc(layout) }, size_class(layout.size()))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps `alloc_zeroed`'s contract.
        counted(unsafe { Jemalloc.alloc_zeroed(layout) }, size_class(layout.size()))
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-size_class(layout.size()));
        // SAFETY: the caller keeps `dealloc`'s contract, and the block came from jemalloc.
        unsafe { Jemalloc.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps `realloc`'s contract, and the block came from jemalloc.
        counted(unsafe { Jemalloc.realloc(pointer, layout, size) }, size_class(size) - size_class(layout.size()))
    }
}

/// jemalloc's own figures, and the kernel's, in bytes.
#[derive(Debug)]
pub(crate) struct AllocatorStats {
    pub allocated: usize,
    pub active: usize,
    pub resident: usize,
    pub process_resident: usize,
}

impl AllocatorStats {
    pub fn read() -> Self {
        use tikv_jemalloc_ctl::{epoch, stats};
        _ = epoch::advance();
        let [allocated, active, resident] =
            [stats::allocated::read(), stats::active::read(), stats::resident::read()].map(|it| it.unwrap_or(0));
        Self {
            allocated,
            active,
            resident,
            process_resident: memory_stats::memory_stats().map_or(resident, |it| it.physical_mem),
        }
    }
}

/// Returns free pages to the kernel.
pub(crate) fn purge() -> Result<(), i32> {
    use std::ptr::null_mut;
    // SAFETY: the name ends in NUL, and this control reads and writes nothing. Arena 4096 stands for all arenas.
    let code =
        unsafe { tikv_jemalloc_sys::mallctl(c"arena.4096.purge".as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
    if code == 0 { Ok(()) } else { Err(code) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_round_up_as_in_jemalloc() {
        let sizes = [1, 8, 9, 17, 38, 128, 129, 161, 257, 4097, 1 << 20].map(super::size_class);
        assert_eq!(sizes, [8, 8, 16, 32, 48, 128, 160, 192, 320, 5120, 1 << 20]);
    }
}
