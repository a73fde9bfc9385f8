//! What one node's heartbeats come to on the bus.

use russet_quorum::cluster::{Encoded, Encoder, Heartbeat};
use std::collections::BTreeMap;

/// A frame's length, kind and HMAC.
const FRAMING: usize = 4 + 1 + 32;

#[derive(Default)]
pub struct Meter {
    pub heartbeats: usize,
    pub bytes: usize,
    connections: BTreeMap<usize, Encoder>,
}

impl Meter {
    pub fn count(&mut self, recipient: usize, heartbeat: &Heartbeat) {
        let json = serde_json::to_vec(heartbeat).unwrap();
        let length = match self.connections.entry(recipient).or_default().encode(&json) {
            Encoded::Whole(json) => json.len(),
            Encoded::Delta(delta) => delta.len(),
        };
        self.heartbeats += 1;
        self.bytes += FRAMING + length;
    }
}
