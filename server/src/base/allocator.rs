//! jemalloc, with a count of the bytes in use that is cheap enough to read before every command.
#![allow(unsafe_code)]

use russet_store::Compactor;
use std::{
    alloc::{GlobalAlloc, Layout},
    cell::Cell,
    ptr::null_mut,
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicIsize, AtomicU64, Ordering::Relaxed},
    },
};
use tikv_jemalloc_ctl::{background_thread, epoch, stats};
use tikv_jemalloc_sys::MALLOC_ALIGNMENT;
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
    /// Present on a thread that gives way: its count of calls to the allocator.
    static CALLS: Cell<Option<usize>> = const { Cell::new(None) };
}

/// About a tenth of a millisecond's work.
const CALLS_PER_TURN: usize = 2048;

/// Makes this thread yield as it frees. Where it shares a core with the engine, the scheduler would let it run for
/// milliseconds, and dropping a large value has no other place to stop at.
pub fn give_way_while_freeing() {
    CALLS.set(Some(0));
}

pub fn claim_engine_thread() {
    static CLAIMED: AtomicBool = AtomicBool::new(false);
    IS_ENGINE.set(IS_ENGINE.get() || !CLAIMED.swap(true, Relaxed));
    return_free_memory();
}

/// From now on, what the program frees goes back to the system within seconds.
pub fn return_free_memory() {
    // Without its own thread, jemalloc returns free pages only while the program allocates.
    _ = background_thread::write(true);
    // A huge page stays whole for the sake of one value in it.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

#[inline]
pub fn used_memory() -> usize {
    (BY_ENGINE.0.load(Relaxed) + BY_OTHERS.0.load(Relaxed)).max(0) as usize
}

/// What jemalloc really hands out, also in a build where its least alignment is over 8.
#[inline]
fn size_class(size: usize) -> isize {
    let class = russet_store::size_class(size);
    (if class <= 8 { 8 } else { class.next_multiple_of(MALLOC_ALIGNMENT) }) as isize
}

/// What a buffer of this capacity adds to [`used_memory`].
#[inline]
pub fn footprint(capacity: usize) -> usize {
    if capacity == 0 { 0 } else { size_class(capacity) as usize }
}

#[inline]
fn count(bytes: isize) {
    if IS_ENGINE.get() {
        BY_ENGINE.0.store(BY_ENGINE.0.load(Relaxed).wrapping_add(bytes), Relaxed);
    } else {
        count_for_others(bytes);
    }
}

#[inline(never)]
fn count_for_others(bytes: isize) {
    BY_OTHERS.0.fetch_add(bytes, Relaxed);
    CALLS.set(CALLS.get().map(|calls| (calls + 1) % CALLS_PER_TURN));
    if CALLS.get() == Some(CALLS_PER_TURN - 1) {
        std::thread::yield_now();
    }
}

#[inline]
fn counted(pointer: *mut u8, bytes: isize) -> *mut u8 {
    if !pointer.is_null() {
        count(bytes);
    }
    pointer
}

/// jemalloc takes a slow path for a request with an alignment, as all of Lua's have. Up to a cache line none is
/// needed: a block whose size is a multiple of the alignment has it anyway.
#[inline]
fn plain(layout: Layout) -> Layout {
    if (MALLOC_ALIGNMENT + 1..=64).contains(&layout.align()) {
        Layout::from_size_align(layout.pad_to_align().size(), MALLOC_ALIGNMENT).unwrap_or(layout)
    } else {
        layout
    }
}

// SAFETY: every call goes to jemalloc with the same `plain` layout for a block, and counting allocates nothing.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let layout = plain(layout);
        // SAFETY: the caller keeps `alloc`'s contract.
        counted(unsafe { Jemalloc.alloc(layout) }, size_class(layout.size()))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let layout = plain(layout);
        // SAFETY: the caller keeps `alloc_zeroed`'s contract.
        counted(unsafe { Jemalloc.alloc_zeroed(layout) }, size_class(layout.size()))
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let layout = plain(layout);
        count(-size_class(layout.size()));
        // SAFETY: the caller keeps `dealloc`'s contract, and the block came from jemalloc.
        unsafe { Jemalloc.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let size = Layout::from_size_align(size, layout.align()).map_or(size, |new| plain(new).size());
        let layout = plain(layout);
        // SAFETY: the caller keeps `realloc`'s contract, and the block came from jemalloc.
        counted(unsafe { Jemalloc.realloc(pointer, layout, size) }, size_class(size) - size_class(layout.size()))
    }
}

/// jemalloc's own figures, and the kernel's, in bytes.
#[derive(Debug)]
pub struct AllocatorStats {
    pub allocated: usize,
    pub active: usize,
    pub resident: usize,
    pub process_resident: usize,
}

impl AllocatorStats {
    pub fn read() -> Self {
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

/// What jemalloc's pages hold, in bytes.
#[derive(Clone, Copy)]
pub struct Pages {
    pub allocated: usize,
    /// In pages that hold an allocation.
    pub active: usize,
    /// In free pages that the kernel has not got back.
    pub dirty: usize,
}

impl Pages {
    pub fn read() -> Self {
        _ = epoch::advance();
        let [allocated, active, resident, metadata] =
            [stats::allocated::read(), stats::active::read(), stats::resident::read(), stats::metadata::read()]
                .map(|it| it.unwrap_or(0));
        Self { allocated, active, dirty: resident.saturating_sub(active + metadata) }
    }

    pub fn waste(self) -> usize {
        self.active.saturating_sub(self.allocated)
    }
}

/// Changes with each pass, so that each draws other slabs.
static DRAW: AtomicU64 = AtomicU64::new(0);
/// Neighbouring slabs are drawn together, as no address says where its slab starts.
const DRAWN_TOGETHER: usize = 256 << 10;
/// A slab with this share of gaps is always emptied, and one with fewer by a chance in proportion.
const SURE_GAPS_PERCENT: usize = 25;

/// For one pass.
pub fn compactor(pages: Pages) -> Compactor {
    DRAW.store(fastrand::u64(..), Relaxed);
    // SAFETY: jemalloc is the global allocator, so any live allocation is one that the function may be given.
    unsafe { Compactor::new(is_in_sparse_slab, pages.active) }
}

/// jemalloc fills its oldest slabs first, so what is moved out of some slabs fills the gaps of the rest. When every
/// slab has a few gaps, as after evictions, moving a sixth of the data gains three quarters of what moving all would.
///
/// # Safety
/// `start` must be a live allocation of jemalloc's.
unsafe fn is_in_sparse_slab(mut start: *const u8) -> bool {
    static QUERY: LazyLock<Option<[usize; 3]>> = LazyLock::new(|| {
        let mut query = [0; 3];
        tikv_jemalloc_ctl::raw::name_to_mib(b"experimental.utilization.batch_query\0", &mut query).ok().map(|()| query)
    });
    let Some(query) = &*QUERY else { return false };
    let mut answer = [0usize; 3];
    let mut length = size_of_val(&answer);
    let input = (&raw mut start).cast();
    // SAFETY: the control reads one pointer to a live allocation, and writes three words for it.
    let code = unsafe {
        let output = answer.as_mut_ptr().cast();
        let size = size_of::<*const u8>();
        tikv_jemalloc_sys::mallctlbymib(query.as_ptr(), query.len(), output, &mut length, input, size)
    };
    let [free, places, _bytes] = answer;
    let lot = ahash::RandomState::with_seeds(DRAW.load(Relaxed), 1, 2, 3).hash_one(start.addr() / DRAWN_TOGETHER);
    code == 0 && free * 10_000 > places * SURE_GAPS_PERCENT * (1 + lot as usize % 100)
}

/// The thread's cache would hand the place that was just left to the next thing that moves.
pub fn without_cache(work: impl FnOnce()) {
    // SAFETY: the name ends in NUL, and this control takes a bool.
    let enable = |enabled: bool| _ = unsafe { tikv_jemalloc_ctl::raw::write(b"thread.tcache.enabled\0", enabled) };
    enable(false);
    work();
    enable(true);
}

/// Returns free pages to the kernel.
pub fn purge() -> Result<(), i32> {
    // SAFETY: the name ends in NUL, and this control reads and writes nothing. Arena 4096 stands for all arenas.
    let code =
        unsafe { tikv_jemalloc_sys::mallctl(c"arena.4096.purge".as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
    if code == 0 { Ok(()) } else { Err(code) }
}

#[cfg(test)]
mod tests {
    use std::alloc::{Layout, alloc, dealloc, realloc};

    #[test]
    fn blocks_keep_their_alignment() {
        for (size, align) in (1..40_000).step_by(7).zip([16, 32, 64, 128].into_iter().cycle()) {
            let [small, large] = [size, size + 9].map(|size| Layout::from_size_align(size, align).unwrap());
            // SAFETY: no size is zero, and each block is freed with its layout.
            unsafe {
                let blocks = [(); 8].map(|()| alloc(small));
                assert!(blocks.iter().all(|block| block.addr() % align == 0), "{small:?}");
                let blocks = blocks.map(|block| realloc(block, small, large.size()));
                assert!(blocks.iter().all(|block| block.addr() % align == 0), "{large:?}");
                blocks.into_iter().for_each(|block| dealloc(block, large));
            }
        }
    }

    #[test]
    fn sizes_round_up_as_in_jemalloc() {
        for size in (1..5000).chain([1 << 20]) {
            // SAFETY: the size is not zero, and nothing is allocated.
            assert_eq!(super::size_class(size) as usize, unsafe { tikv_jemalloc_sys::nallocx(size, 0) });
        }
    }
}
