//! Bad input on the ports beside the clients': the bus, a Sentinel's, and the health port.

use crate::RUSSET;
use fastrand::Rng;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use std::{
    io::{Read, Write},
    net::TcpStream,
};
use testkit::{Server, free_port, http_exchange, show};

/// A peer on a bus that has no secret.
struct Peer {
    stream: TcpStream,
    keyed: Hmac<Sha256>,
    frames: u64,
}

impl Peer {
    fn join(port: u16, id: &str) -> Self {
        let (mut stream, mut greeting) = (TcpStream::connect(("127.0.0.1", port + 10_000)).unwrap(), [0; 28]);
        stream.write_all(&[&b"russet-bus/2"[..], &[7; 16]].concat()).unwrap();
        stream.read_exact(&mut greeting).unwrap();
        let keyed = Hmac::<Sha256>::new_from_slice(b"/").unwrap().chain_update([7; 16]).chain_update(&greeting[12..]);
        let mut peer = Self { stream, keyed, frames: 0 };
        peer.send(id.as_bytes());
        peer
    }

    fn send(&mut self, payload: &[u8]) {
        self.frames += 1;
        let tag = self.keyed.clone().chain_update(self.frames.to_be_bytes()).chain_update(payload).finalize();
        _ = self.stream.write_all(&[&(payload.len() as u32).to_be_bytes(), payload, &tag.into_bytes()].concat());
    }
}

/// A heartbeat of the right shape, with any values. `ids` are the sender's, the recipient's and another.
fn heartbeat(random: &mut Rng, ids: [&str; 3], sequence: u64) -> Value {
    let number = |random: &mut Rng| random.choice([0, 1, 2, 1 << 62, u64::MAX - 1, u64::MAX]).unwrap();
    let id = |random: &mut Rng| random.choice([ids[0], ids[1], ids[2], "", "é"]).unwrap();
    let maybe = |random: &mut Rng, value: Value| if random.bool() { value } else { Value::Null };
    let record = |random: &mut Rng, own: &str| {
        let slots = format!("{}@{}", random.choice(["0-9", "5", "16383"]).unwrap(), number(random));
        let offer = json!({"id": number(random), "to": id(random), "slots": slots});
        let (follows, slot) = (json!(id(random)), random.choice(["0", "16384", "65535"]).unwrap());
        let claim = json!({
            "version": number(random), "epoch": number(random), "follows": maybe(random, follows), "slots": slots,
            "offer": maybe(random, offer), "marks": {slot: {"Migrating": id(random)}}, "electorates": [[id(random)], []],
        });
        let contact = json!({"host": "127.0.0.1", "port": 0, "bus_port": 0});
        json!({"id": own, "shard": id(random), "witness": random.bool(), "contact": contact, "claim": maybe(random, claim)})
    };
    let (candidacy, heir, other) =
        (json!({"epoch": number(random), "endorsed": random.bool()}), json!(id(random)), id(random));
    let stance = json!({"version": number(random), "confirms": number(random), "voted_in": number(random), "voted_for_you": true});
    json!({
        "sender": record(random, ids[0]), "others": [record(random, other)], "suspects": [id(random)],
        "run": 1, "sequence": sequence, "sent_at": number(random), "meet": true, "peer_count": number(random),
        "answer": {"run": number(random), "sent_at": number(random), "stance": stance},
        "status": {
            "has_data": random.bool(), "offset": number(random), "linked": random.bool(), "in_step": random.bool(),
            "may_stand": true, "candidacy": maybe(random, candidacy), "wants_handover": false, "ends_epoch": null,
            "yields_to": maybe(random, heir), "committed": number(random), "importing": id(random),
        },
    })
}

#[test]
fn the_bus_survives_any_message() {
    let server = Server::russet("--cluster-enabled yes");
    server.client().check("CLUSTER ADDSLOTSRANGE 0 99");
    let (own, stranger, mut random) = (server.run("CLUSTER MYID"), "a".repeat(40), Rng::with_seed(1));
    let (mut peer, mut client) = (Peer::join(server.port, &stranger), server.client());
    for sequence in 1..400 {
        let message = heartbeat(&mut random, [&stranger, &own, &"b".repeat(40)], sequence);
        peer.send(format!("H{message}").as_bytes());
        for question in ["CLUSTER NODES", "CLUSTER SHARDS", "CLUSTER SLOTS", "CLUSTER INFO", "INFO russet"] {
            assert!(!client.run(question).starts_with('!'), "{question} after {message}");
        }
    }
    assert!(client.run("CLUSTER NODES").contains(&stranger));
    for payload in [&b""[..], b"H", b"H{}", b"P", b"P\xff\xff\xff\xffx", &[b'H'; 100_000], "H[".repeat(9999).as_bytes()]
    {
        Peer::join(server.port, &stranger).send(payload);
    }
    let mut greedy = Peer::join(server.port, &stranger).stream;
    greedy.write_all(&u32::MAX.to_be_bytes()).unwrap();
    assert!((0..200).any(|_| greedy.write_all(&[0; 1 << 20]).is_err()), "it reads a message of any length");
    client.check("PING => PONG");
}

#[test]
fn a_sentinel_survives_any_arguments() {
    let watched = Server::russet("");
    let sentinel = Server::new(RUSSET, "sentinel.conf --sentinel");
    std::fs::write(sentinel.path("sentinel.conf"), format!("sentinel monitor m 127.0.0.1 {} 1\n", watched.port))
        .unwrap();
    let (mut sentinel, port, id) = (sentinel.started(), watched.port.to_string(), "a".repeat(40));
    let numbers =
        ["0", "1", "-1", "65536", "999999999999999999", "9223372036854775807", "18446744073709551615", "", "é"];
    let mut client = sentinel.client();
    for number in numbers {
        let mut requests = vec![vec!["SENTINEL", "IS-MASTER-DOWN-BY-ADDR", "127.0.0.1", &port, number, &id]];
        let options = ["quorum", "down-after-milliseconds", "failover-timeout", "parallel-syncs", "auth-pass"];
        requests.extend(options.map(|option| vec!["SENTINEL", "SET", "m", option, number]));
        let hello = format!("127.0.0.1,{port},{id},{number},m,127.0.0.1,{port},{number}");
        requests.push(vec!["PUBLISH", "__sentinel__:hello", &hello]);
        let named = ["MASTER", "REPLICAS", "SENTINELS", "CKQUORUM", "FAILOVER", "RESET", "REMOVE"];
        requests.extend(named.map(|name| vec!["SENTINEL", name, number]));
        requests.extend(named[..5].iter().map(|name| vec!["SENTINEL", name, "m"]));
        requests.extend(["TAKEOVER", "HANDOVER", "ACCEPT-LOSS", "CANCEL-MOVE"].map(|name| vec!["RUSSET", name]));
        requests.extend([vec!["RUSSET", "IMPORT", number, number], vec!["INFO", "everything"], vec!["ROLE"]]);
        requests.iter().for_each(|request| _ = client.call(request));
        // Time for it to act on them.
        std::thread::sleep(std::time::Duration::from_millis(120));
    }
    assert_eq!(show(&client.call(&["PING"])), "PONG");
    sentinel.kill();
    sentinel.start();
}

#[test]
fn the_health_port_refuses_a_body_at_once() {
    let port = free_port();
    let server = Server::russet(&format!("--health-port {port}"));
    let reply = http_exchange(port, "POST /ready HTTP/1.1\r\nContent-Length: 100000000000000\r\n\r\n").unwrap();
    assert!(reply.starts_with("HTTP/1.1 413"), "{reply}");
    server.client().check("PING => PONG");
}
