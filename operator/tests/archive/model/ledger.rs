//! Every write that was made, with its time and the data after it.

use std::{
    ops::{Range, RangeInclusive},
    thread::sleep,
    time::Duration,
};

use fastrand::Rng;
use russet_archive::Time;
use russet_resp::Frame;
use testkit::{eventually, number_from_env};

use super::data::{Group, show};
use crate::rig::{Archive, Server};

pub const GROUPS: usize = 12;

pub struct Ledger {
    pub random: Rng,
    /// While it is not, no key gets a time to live, as that would be counted from the wrong time.
    pub is_clock_sound: bool,
    has_bloom: bool,
    /// For each group: when each write was sent and answered, and the group after it.
    writes: Vec<Vec<(Time, Time, Group)>>,
}

pub fn words(commands: &str, group: usize) -> Vec<Vec<String>> {
    let commands = commands.replace('#', &format!("{{{group}}}"));
    commands.split(';').map(|line| line.split(' ').map(String::from).collect()).collect()
}

impl Ledger {
    pub fn new(has_bloom: bool) -> Self {
        let writes = vec![vec![(Time(0), Time(0), Group::default())]; GROUPS];
        Self { random: Rng::with_seed(number_from_env("RUSSET_SEED", 1)), is_clock_sound: true, has_bloom, writes }
    }

    pub fn write(&mut self, nodes: &[Server], count: usize) {
        for _ in 0..count {
            let index = self.random.usize(..GROUPS);
            self.write_as("ledger", nodes, index);
        }
    }

    /// It goes to whichever node takes it. No connection breaks while this runs, so a failure is a refusal.
    pub fn write_as(&mut self, client: &str, nodes: &[Server], index: usize) {
        let (mut group, mut sent) = (self.present(index).clone(), Time(0));
        group.write(&mut self.random, self.has_bloom, self.is_clock_sound, |commands| {
            let mut reply = None;
            let commands = words(&format!("CLIENT SETNAME {client};{commands}"), index);
            eventually("a node takes the write", || {
                reply = nodes.iter().find_map(|node| {
                    sent = Time::now();
                    node.send(&commands).ok()?.pop().filter(|reply| !matches!(reply, Frame::Error(_)))
                });
                reply.is_some()
            });
            show(&reply.unwrap())
        });
        self.note(index, sent, group);
        sleep(Duration::from_millis(self.random.u64(2..6)));
    }

    /// For a change that began at `sent`, and has just ended.
    pub fn note(&mut self, index: usize, sent: Time, group: Group) {
        self.writes[index].push((sent, Time::now(), group));
    }

    pub fn present(&self, index: usize) -> &Group {
        &self.writes[index].last().unwrap().2
    }

    pub fn every_state(&self, index: usize) -> impl Iterator<Item = &Group> {
        self.writes[index].iter().map(|(.., group)| group)
    }

    /// What a group may have held at that time.
    pub fn allowed(&self, index: usize, time: Time, lateness: u64) -> Vec<&Group> {
        let writes = &self.writes[index];
        let first = writes.iter().rposition(|(_, answered, _)| answered.0 + lateness <= time.0).unwrap();
        let last = writes.iter().rposition(|(sent, ..)| *sent <= time).unwrap();
        writes[first..=last].iter().map(|(.., group)| group).collect()
    }

    pub fn readings(&self, group: &Group) -> Vec<(&'static str, String)> {
        group.readings(self.has_bloom)
    }

    /// One that the archive has.
    pub fn random_target(&mut self, windows: &[(Time, Time)], unsure: &[Range<Time>]) -> Time {
        loop {
            let time = self.random_time(&(windows[0].0..=windows[windows.len() - 1].1));
            let is_listed = windows.iter().any(|(from, to)| (*from..=*to).contains(&time));
            if is_listed && !unsure.iter().any(|it| it.contains(&time)) {
                return time;
            }
        }
    }

    /// Half of them are at a write, or a millisecond from one.
    pub fn random_time(&mut self, span: &RangeInclusive<Time>) -> Time {
        let writes = &self.writes[self.random.usize(..GROUPS)];
        let near = writes[self.random.usize(1..writes.len())].1.0 + self.random.u64(..3) - 1;
        Time(if self.random.bool() { near } else { self.random.u64(span.start().0..=span.end().0) })
    }

    /// Returns whether only one state was allowed for that time.
    pub fn assert_state(&self, target: &Server, time: Time, lateness: u64) -> bool {
        let mut is_exact = true;
        for index in 0..GROUPS {
            let replies = |group: &Group| self.readings(group).into_iter().map(|it| it.1).collect::<Vec<_>>();
            let questions: Vec<_> = self.readings(&Group::default()).into_iter().map(|it| it.0).collect();
            let found: Vec<_> = target.send(&words(&questions.join(";"), index)).unwrap().iter().map(show).collect();
            let allowed: Vec<_> = self.allowed(index, time, lateness).into_iter().map(replies).collect();
            assert!(allowed.contains(&found), "group {index} at {time}:\n{found:?}\nis none of\n{allowed:#?}");
            is_exact &= allowed.len() == 1;
        }
        is_exact
    }

    pub fn check(
        &mut self,
        archive: &Archive,
        target: &Server,
        windows: &[(Time, Time)],
        lateness: u64,
        unsure: &[Range<Time>],
    ) {
        sleep(Duration::from_secs(1));
        let count = number_from_env("RUSSET_TARGETS", 10);
        let mut exact = 0;
        for _ in 0..count {
            let time = self.random_target(windows, unsure);
            target.run("FLUSHALL");
            archive.run(&format!("restore ARCHIVE --time {time} --into {}", target.url()));
            exact += usize::from(self.assert_state(target, time, lateness));
        }
        let writes: usize = self.writes.iter().map(|writes| writes.len() - 1).sum();
        eprintln!(
            "{writes} writes, {} windows, {count} targets, of which {exact} allowed only one state",
            windows.len()
        );
    }
}
