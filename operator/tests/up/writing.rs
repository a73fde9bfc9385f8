//! A ledger that writes from a thread of its own while a test changes the deployment.

#[path = "../../../e2e/ledger/ledger.rs"]
mod ledger;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

pub use ledger::{Ledger, Report, Route};

use crate::rig::Up;

impl Up {
    /// It starts from the node that is `node` ports after the first.
    pub fn ledger(&self, node: u16, route: Route) -> Ledger {
        let prefix = format!("ledger{}:", fastrand::u32(..));
        Ledger {
            seed: self.endpoint(node),
            route,
            password_file: None,
            writes_per_connection: usize::MAX,
            between_writes: Duration::from_millis(5),
            reply_timeout: Duration::from_secs(5),
            prefix,
        }
    }
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Ledger {
    /// No write that is acknowledged meanwhile may be lost.
    #[track_caller]
    pub fn during(&self, change: impl FnOnce()) -> Report {
        let (stop, runtime) =
            (AtomicBool::new(false), tokio::runtime::Builder::new_current_thread().enable_all().build());
        let report = thread::scope(|scope| {
            let (writer, guard) = (scope.spawn(|| runtime.unwrap().block_on(self.run(&stop))), StopOnDrop(&stop));
            change();
            drop(guard);
            writer.join().unwrap().unwrap()
        });
        println!("{report:?}");
        assert!(report.acknowledged > 0 && report.lost == 0, "{report:?}");
        report
    }
}
