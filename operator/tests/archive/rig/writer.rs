use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use russet_resp::Frame;
use testkit::eventually;

use super::Server;

/// Runs `work` while a client sets `busy:1`, `busy:2` and so on, each with an INCR of `busy`. Returns how many of
/// them were acknowledged.
pub fn while_writing<T>(server: &Server, work: impl FnOnce() -> T) -> (T, u64) {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let (is_done, has_begun) = (AtomicBool::new(false), AtomicBool::new(false));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut count = 0;
            while !is_done.load(Relaxed) {
                count += 1;
                let replies = server.run_all(&format!("MULTI;SET busy:{count} 1;INCR busy;EXEC"));
                assert!(matches!(replies[3].as_items(), Some([_, Frame::Integer(_)])));
                has_begun.store(true, Relaxed);
                thread::sleep(std::time::Duration::from_millis(2));
            }
            count
        });
        let done = SetOnDrop(&is_done);
        eventually("the client writes", || has_begun.load(Relaxed));
        let outcome = work();
        drop(done);
        (outcome, writer.join().unwrap())
    })
}

/// The numbers of the `busy:` keys that a server has, in order.
pub fn busy_keys(server: &Server) -> Vec<u64> {
    let keys = server.run("KEYS busy:*");
    let mut numbers: Vec<u64> =
        keys.as_items().unwrap().iter().map(|it| it.as_str().unwrap()[5..].parse().unwrap()).collect();
    numbers.sort();
    numbers
}
