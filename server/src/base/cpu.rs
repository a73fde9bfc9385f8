//! The processor time that the server has used.
#![allow(unsafe_code)]

use rustix::time::{ClockId, clock_gettime};
use std::{mem::MaybeUninit, time::Duration};

pub struct Usage {
    pub system: Duration,
    pub user: Duration,
}

/// The time that this thread has run for, which leaves out its waits for the disk or for a core.
pub fn thread_micros() -> u64 {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default().as_micros() as u64
}

/// That of all threads. rustix has no `getrusage`, and nothing else tells the two kinds of time apart so finely.
pub fn process_usage() -> Usage {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to a whole `rusage`, for which zeros are a valid value if the call fails.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Usage { system: duration(usage.ru_stime), user: duration(usage.ru_utime) }
}
