//! Heartbeats from the bus, a line each, as a node takes them in once their signatures are checked.

use crate::samples;
use russet_quorum::{
    cluster::{Decoder, Encoded, Encoder, Local, Membership, Record, Rules, Stored},
    sentinel::{Hello, Report},
};
use std::sync::LazyLock;

const MILLIS_PER_MESSAGE: u64 = 700;

/// Two shards of two nodes.
static RECORDS: LazyLock<Vec<Record>> = LazyLock::new(|| {
    let states = samples::under(samples::LOCAL, "node-state.json").into_iter().take(4);
    let own = |state: Vec<u8>| serde_json::from_slice::<serde_json::Value>(&state).unwrap()["me"].take();
    states.map(|state| serde_json::from_value(own(state)).unwrap()).collect()
});

fn node(index: usize) -> Membership {
    let mut peers = RECORDS.clone();
    let stored = Stored { me: peers.remove(index), peers, is_informed: true, ..Stored::default() };
    let rules = Rules {
        managed: true,
        sharded: true,
        timeout: 1000,
        validity: 10_000,
        may_stand: true,
        synchronous: true,
        min_copies: 1,
        keeps_log: true,
        council_reach: 2,
    };
    Membership::new(stored, rules, index as u64, 0)
}

fn settle(node: &mut Membership, step: usize) {
    let now = step as u64 * MILLIS_PER_MESSAGE;
    node.set_time(now, now);
    node.settle(Some(Local { has_data: true, offset: 100, ..Local::default() }));
}

pub fn run(input: &[u8]) -> bool {
    _ = Decoder::default().decode(Encoded::Delta(input.into()));
    let mut nodes = [node(0), node(1)];
    let mut encoder = Encoder::default();
    let mut decoder = Decoder::default();
    let mut is_sound = Report::parse(&String::from_utf8_lossy(input)).is_some();
    for (step, line) in input.split(|byte| *byte == b'\n').enumerate() {
        is_sound |= String::from_utf8_lossy(line).parse::<Hello>().is_ok();
        let Ok(heartbeat) = Decoder::default().decode(Encoded::Whole(line)) else { continue };
        decoder.decode(encoder.encode(line)).expect("a heartbeat survives its compression");
        for node in &mut nodes {
            is_sound |= node.receive(heartbeat.clone());
            settle(node, step);
            node.outgoing();
        }
    }
    is_sound
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut nodes: Vec<_> = (0..RECORDS.len()).map(node).collect();
    let mut lines = Vec::new();
    for step in 0..4 {
        for sender in 0..nodes.len() {
            settle(&mut nodes[sender], step);
            for (to, heartbeat) in nodes[sender].outgoing() {
                lines.push(serde_json::to_vec(&heartbeat).unwrap());
                nodes[RECORDS.iter().position(|record| record.id == to).unwrap()].receive(heartbeat);
            }
        }
    }
    let id = "a".repeat(40);
    let report = format!("run_id:{id}\r\nrole:master\r\nslave0:ip=10.0.0.2,port=6379,state=online,offset=5,lag=0\r\n");
    let hello = format!("10.0.0.9,26379,{id},3,queue,10.0.0.1,6379,2");
    lines.chunks(2).map(|pair| pair.join(&b'\n')).chain([report.into(), hello.into()]).collect()
}
