//! What goes wrong, and what the operator orders meanwhile.

use super::world::{Event, World};
use russet_quorum::cluster::Urgency;

impl World {
    pub fn strike(&mut self) {
        let count = self.nodes.len();
        let index = self.network.random.usize(..count);
        match self.network.random.u8(..21) {
            0..=3 => self.network.disturb(count),
            4 | 5 => self.crash(index),
            6 => self.cut_power(index),
            7 => self.lose_disk(index),
            8 => self.freeze(index),
            9 => self.nodes[index].unix_skew = self.network.random.u64(..1 << 41),
            10..=12 => self.start_most(),
            13 | 14 if self.is_awake(index) => _ = self.process(index).members.hand_over(None),
            15 if self.is_awake(index) => self.process(index).members.order_failover(Urgency::Planned),
            16 => self.accept_losses(),
            _ if self.rules.sharded => {
                let first = self.network.random.usize(..count);
                _ = (0..count).any(|step| self.start_move(index, (first + step) % count));
            }
            _ => {}
        }
    }

    /// A flip is over in milliseconds, which faults at random times would seldom hit.
    pub fn aim_fault_at(&mut self, index: usize) {
        if self.aims_faults && self.network.random.u8(..4) == 0 {
            let delay = self.network.random.u64(..=2 * self.move_pace);
            self.network.after(delay, Event::Strike(index));
        }
    }

    pub fn strike_during_move(&mut self, index: usize) {
        if !self.aims_faults || !self.is_awake(index) {
            return;
        }
        match self.network.random.u8(..8) {
            0 => self.crash(index),
            1 => self.cut_power(index),
            2 => self.freeze(index),
            3 => self.network.disturb(self.nodes.len()),
            4 => _ = self.process(index).members.hand_over(None),
            5 => self.process(index).moves.abort("the data was flushed"),
            _ => _ = self.process(index).moves.cancel_export(),
        }
    }

    fn freeze(&mut self, index: usize) {
        self.nodes[index].frozen_until = self.network.now + self.network.random.u64(..3 * self.rules.timeout);
    }

    fn cut_power(&mut self, index: usize) {
        self.crash(index);
        self.nodes[index].log.lose_unsynced();
        self.forgive_last_copies();
        self.start(index);
    }

    /// The protocol is safe through one such loss. A restore sometimes mistakes the node for a new one.
    fn lose_disk(&mut self, index: usize) {
        if !self.history.allow_lost_disk(index) {
            return;
        }
        self.crash(index);
        self.nodes[index].drop_data();
        self.forgive_last_copies();
        self.nodes[index].stored = None;
        if self.network.random.u8(..3) == 0 {
            self.start(index);
            if self.begin_replay(index) && self.network.random.bool() {
                self.finish_replay(index);
            }
        }
    }

    fn start_most(&mut self) {
        for index in 0..self.nodes.len() {
            if self.network.random.u8(..4) != 0 {
                self.start(index);
            }
        }
    }
}
