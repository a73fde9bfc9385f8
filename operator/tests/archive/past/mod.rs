//! Reading, comparing and reverting the past. The model has these at random moments too.

mod history;
mod long_log;
mod revert;
mod serve;

use std::{thread::sleep, time::Duration};

use russet_archive::Time;
use serde_json::Value;
use testkit::{Process, REDIS, VALKEY, has};

use crate::rig::{Archive, RUSSET, Server};

/// A server that is being archived.
struct Shop {
    archive: Archive,
    server: Server,
    is_russet: bool,
    archiver: Process,
}

impl Shop {
    fn new(program: &'static str, options: &str) -> Self {
        let (archive, server) = (Archive::in_directory(), Server::start(program, options));
        Self { archiver: archive.follow(&server, ""), archive, server, is_russet: program == RUSSET }
    }

    /// A time that is after every write so far, and before every later one.
    fn moment(&self) -> Time {
        sleep(Duration::from_millis(if self.is_russet { 2 } else { 1100 }));
        let time = Time::now();
        sleep(Duration::from_millis(2));
        time
    }

    fn await_archive(&self) {
        self.archive.await_time(self.moment());
    }
}

fn programs() -> Vec<&'static str> {
    [RUSSET].into_iter().chain([REDIS, VALKEY].into_iter().filter(|peer| has(peer))).collect()
}

/// One field of each item of a list, as text.
fn column(list: &Value, field: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    list.as_array().unwrap().iter().map(|item| text(&item[field])).collect()
}
