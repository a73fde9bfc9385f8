//! A server and its agent on a clock that skips, and a model of the data.

use std::{
    fs::{self, File},
    io::Read,
    path::PathBuf,
    sync::LazyLock,
    thread,
    time::Duration,
};

use russet_archive::Time;
use russet_resp::Frame;
use serde_json::Value;
use testkit::{Client, Process, build_preload, eventually, free_port, http_get};

use crate::rig::{Archive, Clock, Server, agent_status};

pub const COUNTERS: usize = 500;
const REST_BEFORE_MEASURING: Duration = Duration::from_secs(25);

static KILLER: LazyLock<PathBuf> = LazyLock::new(|| {
    build_preload(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/archive/rig/killer.c"), env!("CARGO_TARGET_TMPDIR"))
});

/// A write that is lost or repeated changes its counter for good.
#[derive(Clone)]
pub struct Moment {
    pub time: Time,
    pub counters: Vec<i64>,
}

pub struct Life {
    pub archive: Archive,
    pub server: Server,
    pub random: fastrand::Rng,
    /// It holds for the agents that start from now on.
    pub kills_compaction: bool,
    pub kills: usize,
    clock: Clock,
    client: Client,
    server_id: String,
    agent: Option<Process>,
    status_port: u16,
    counters: Vec<i64>,
}

fn has_running_thread(process: &str) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    threads.any(|thread| {
        // The state follows the thread's id and name.
        let mut start = [0; 32];
        _ = File::open(thread.path().join("stat")).and_then(|mut stat| stat.read(&mut start));
        let state = start.iter().position(|byte| *byte == b')').and_then(|end| start.get(end + 2));
        matches!(state, Some(b'R' | b'D'))
    })
}

impl Life {
    /// It begins so long ago that its clock is right once these seconds have been skipped.
    pub fn begin(seconds: u64) -> Self {
        let clock = Clock::new();
        clock.set(-(seconds as i64));
        let server = Server::start_with_clock(&clock, "--repl-timeout 1000000 --repl-backlog-size 64mb");
        server.run(&(0..COUNTERS).map(|index| format!("SET {index} 0;")).collect::<String>());
        let mut life = Self {
            archive: Archive::in_directory(),
            random: fastrand::Rng::with_seed(365),
            kills_compaction: true,
            kills: 0,
            client: Client::connect(server.port).unwrap(),
            server_id: server.info("process_id"),
            agent: None,
            status_port: free_port(),
            counters: vec![0; COUNTERS],
            server,
            clock,
        };
        life.start_agent();
        eventually("the log is stored", || !life.archived_to().is_null());
        life
    }

    fn start_agent(&mut self) {
        let options = format!("--deployment-id shop --status-address 127.0.0.1:{}", self.status_port);
        let mut command = self.archive.command(&format!("agent {} --to ARCHIVE {options}", self.server.url()));
        self.clock.give_to(&mut command);
        if self.kills_compaction {
            let libraries = std::env::join_paths([&self.clock.environment()[0].1, &*KILLER]).unwrap();
            // Some lives must be long enough for the largest merge, which has 3,600 parts.
            let limit = [100, 1000, 10_000][self.kills % 3];
            command.env("LD_PRELOAD", libraries).env("KILL_AT", self.random.u32(1..limit).to_string());
        }
        self.agent = Some(self.archive.spawn_command(&mut command));
    }

    /// The next step starts another.
    pub fn stop_agent(&mut self) {
        self.await_rest();
        while !self.agent.take().unwrap().stops_cleanly() {
            assert!(self.kills > 0);
            self.start_agent();
            self.await_rest();
        }
    }

    fn await_rest(&mut self) {
        loop {
            let has_died = self.agent.as_mut().map(Process::has_exited);
            if has_died != Some(false) {
                self.kills += usize::from(has_died.is_some());
                self.start_agent();
            }
            let agent = self.agent.as_ref().unwrap().id().to_string();
            if !has_running_thread(&self.server_id) && !has_running_thread(&agent) {
                return;
            }
            thread::sleep(Duration::from_micros(200));
        }
    }

    pub fn pass(&mut self, seconds: u64) {
        self.await_rest();
        // A long skip would time out whatever a look has missed.
        if seconds > 1 {
            self.await_rest();
        }
        self.clock.skip(seconds as i64);
    }

    /// The server then marks the time in its log.
    pub fn wake(&mut self) {
        self.client.call(&["PING"]);
        self.await_rest();
    }

    pub fn write(&mut self) {
        let (index, amount) = (self.random.usize(..COUNTERS), self.random.i64(1..1000));
        self.counters[index] += amount;
        let reply = self.client.call(&["INCRBY", &index.to_string(), &amount.to_string()]);
        assert_eq!(reply, Frame::Integer(self.counters[index]));
    }

    /// The last millisecond before a write was sent, or the one in which it was answered.
    pub fn write_at_a_moment(&mut self, is_before: bool) -> Moment {
        let before = Moment { time: Time(self.clock.now().0 - 1), counters: self.counters.clone() };
        self.write();
        let after = Moment { time: self.clock.now(), counters: self.counters.clone() };
        thread::sleep(Duration::from_millis(2));
        if is_before { before } else { after }
    }

    pub fn archived_to(&self) -> Value {
        agent_status(self.status_port)["archivedTo"].take()
    }

    pub fn expect_health(&self) {
        eventually("the agent is healthy", || {
            let status = agent_status(self.status_port);
            status["error"].is_null() && status["upkeepError"].is_null() && status["holes"] == 0
        });
        eprintln!("{}", agent_status(self.status_port)["usage"]);
    }

    pub fn agent_memory(&self) -> Memory {
        // Idle threads end, and the allocator gives free pages back, by the real clock.
        // A real agent would have had months for that.
        thread::sleep(REST_BEFORE_MEASURING);
        let status = fs::read_to_string(format!("/proc/{}/status", self.agent.as_ref().unwrap().id())).unwrap();
        let field = |name: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            value.trim().trim_end_matches(" kB").parse().unwrap()
        };
        let metrics = http_get(self.status_port, "/metrics").unwrap();
        let heap = metrics.lines().find_map(|line| line.strip_prefix("russet_archive_heap_bytes ")).unwrap();
        Memory { allocated: heap.parse::<f64>().unwrap() as u64 / 1024, resident: field("RssAnon:") }
    }
}

/// In KiB, without the pages of the program.
#[derive(Debug)]
pub struct Memory {
    pub allocated: u64,
    pub resident: u64,
}
