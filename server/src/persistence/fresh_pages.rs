//! Half of a load's time is the kernel's, handing out pages as they are first touched. A second thread touches them
//! ahead: it gets blocks from the engine's allocator, and the engine frees those just before it needs the memory.

use crate::base::allocator::used_memory;
use std::sync::mpsc::{self, Receiver, Sender};

/// jemalloc splits a free block only for something at least a 64th of its size, and its least is a page.
const BLOCK: usize = 128 * 1024;
const BLOCKS_AHEAD: usize = 32;
const PAGE: usize = 4096;

pub struct FreshPages {
    untouched: Sender<Vec<u8>>,
    touched: Receiver<Vec<u8>>,
    /// The memory in use that the blocks freed so far have provided for.
    provided: usize,
}

impl FreshPages {
    pub fn start() -> Self {
        let (untouched, arrivals) = mpsc::channel::<Vec<u8>>();
        let (done, touched) = mpsc::channel();
        // Without the thread, the engine takes its own faults.
        _ = std::thread::Builder::new().name("fresh-pages".into()).spawn(move || {
            for mut block in arrivals {
                block.spare_capacity_mut().iter_mut().step_by(PAGE).for_each(|byte| _ = byte.write(0));
                _ = done.send(block);
            }
        });
        (0..BLOCKS_AHEAD).for_each(|_| _ = untouched.send(Vec::with_capacity(BLOCK)));
        Self { untouched, touched, provided: used_memory() }
    }

    /// Frees as much as memory has grown by. It never waits, so where the thread is behind, the two share the work.
    pub fn supply(&mut self) {
        let wanted = used_memory().saturating_sub(self.provided) / BLOCK;
        self.provided += wanted * BLOCK;
        let ready: Vec<_> = self.touched.try_iter().take(wanted).collect();
        // The new ones come first, or they would be the very blocks that are freed.
        ready.iter().for_each(|_| _ = self.untouched.send(Vec::with_capacity(BLOCK)));
    }
}
