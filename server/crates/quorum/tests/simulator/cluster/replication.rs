//! A replica's link to its primary.

use super::{checks, log::Change, world::World};
use russet_quorum::lifecycle::{Phase, PhaseEvent};
use russet_resp::SlotSet;

impl World {
    /// A replica finishes a load, links up, or gets some of its primary's new writes.
    pub fn replicate(&mut self, index: usize) {
        if self.process(index).loading.is_some() {
            return self.finish_load(index);
        }
        let Some(upstream) = &self.process(index).upstream else { return };
        let primary = upstream.primary;
        let old_link = upstream.link;
        if !self.nodes[primary].acts_as_primary() || !self.network.connects(index, primary) {
            return self.set_link(index, None);
        }
        let link = Some((self.nodes[primary].starts, self.nodes[primary].log.id()));
        if old_link != link {
            self.set_link(index, None);
            if !self.is_awake(primary) || !self.synchronize(index, primary) {
                return;
            }
            self.set_link(index, link);
        }
        if self.is_awake(primary) {
            let count = self.network.random.usize(..6);
            self.read_log(index, primary, count);
            if self.network.random.u8(..4) != 0 {
                self.acknowledge(index, primary);
            }
        }
    }

    fn set_link(&mut self, index: usize, link: Option<(u64, u64)>) {
        if let Some(upstream) = &mut self.process(index).upstream {
            upstream.link = link;
        }
    }

    /// PSYNC. Returns whether the log goes on. If not, a snapshot is being loaded.
    fn synchronize(&mut self, index: usize, primary: usize) -> bool {
        let theirs = &self.nodes[primary].log;
        let own = &self.nodes[index].log;
        if self.nodes[index].phase() == Some(Phase::Serving) && theirs.can_continue(own) {
            checks::check_logs_agree(self, index, primary);
            let id = theirs.id();
            if id != own.id() {
                self.nodes[index].log.fork(id);
            }
            return true;
        }
        self.process(index).loading = Some(theirs.clone());
        self.change_phase(index, PhaseEvent::SyncBegan);
        self.acknowledge(index, primary);
        false
    }

    /// Until then, a crash leaves the node with its old files.
    fn finish_load(&mut self, index: usize) {
        if self.network.random.bool() {
            return;
        }
        let Some(mut snapshot) = self.process(index).loading.take() else { return };
        snapshot.fsync();
        self.nodes[index].ever_had.extend(snapshot.contents(&SlotSet::all(), snapshot.end()));
        self.nodes[index].log = snapshot;
        self.nodes[index].has_copy_since = Some(self.network.now);
        self.change_phase(index, PhaseEvent::SyncFinished);
    }

    /// Takes at least `count` changes. One that is far behind takes half of what it lacks.
    fn read_log(&mut self, index: usize, primary: usize, count: usize) {
        let unread = self.nodes[primary].log.since(self.nodes[index].log.end());
        let changes: Vec<_> = unread.iter().copied().take(count.max(unread.len() / 2)).collect();
        for change in changes {
            self.nodes[index].log.append(change);
            if let Change::Own(write) = change {
                self.nodes[index].ever_had.insert(write.number);
            }
        }
    }

    /// The replicas whose links to this node are up at both ends.
    pub fn linked_replicas(&self, primary: usize) -> Vec<usize> {
        let link = Some((self.nodes[primary].starts, self.nodes[primary].log.id()));
        let is_linked = |index: &usize| {
            let upstream = self.nodes[*index].process.as_ref().and_then(|process| process.upstream.as_ref());
            upstream.is_some_and(|upstream| upstream.primary == primary && upstream.link == link)
        };
        (0..self.nodes.len()).filter(is_linked).collect()
    }
}
