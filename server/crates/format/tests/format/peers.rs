//! Stock servers write files and payloads for us to read, and read ours.

use crate::{Keys, by_hand, decode};
use russet_format::{
    Value,
    aof::Manifest,
    dump,
    rdb::{Checksum, encode},
};
use russet_resp::Frame;
use std::fs;
use testkit::{Client, REDIS, Server, VALKEY, has, note_missing};

struct Peer {
    client: Client,
    server: Server,
}

impl Peer {
    /// `None` when the program is not installed.
    fn start(program: &'static str, options: &str, rdb: Option<&[u8]>) -> Option<Self> {
        if !has(program) {
            return None;
        }
        let mut server = Server::new(program, options);
        if let Some(rdb) = rdb {
            fs::write(server.path("dump.rdb"), rdb).unwrap();
        }
        server.start();
        Some(Self { client: server.client(), server })
    }

    fn run(&mut self, line: &str) -> Frame {
        let reply = self.client.call(&line.split(' ').collect::<Vec<_>>());
        assert!(!matches!(reply, Frame::Error(_)), "{line}: {reply:?}");
        reply
    }

    fn knows(&mut self, command: &str) -> bool {
        self.run(&format!("COMMAND INFO {command}")) != Frame::Array(vec![Frame::Null])
    }

    fn save(&mut self) -> Vec<u8> {
        self.run("SAVE");
        fs::read(self.server.path("dump.rdb")).unwrap()
    }
}

fn fill(peer: &mut Peer) {
    let mut items: Vec<_> = (0..63).flat_map(|bits| [1i64 << bits, -(1 << bits) - 1]).map(|n| n.to_string()).collect();
    items.extend([1, 63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379].map(|length| "x".repeat(length)));
    for (index, item) in items.iter().enumerate() {
        let small = index % 8;
        peer.run(&format!("SET string{index} {item} PXAT 4102444800123"));
        for suffix in [String::new(), small.to_string(), format!("-{index}")] {
            peer.run(&format!("RPUSH list{suffix} {item} text"));
            peer.run(&format!("SADD set{suffix} {item}"));
            peer.run(&format!("ZADD zset{suffix} {index}.25 {item} -inf low 3 whole"));
            peer.run(&format!("HSET hash{suffix} {item} {index} other {item}"));
        }
        peer.run(&format!("XADD stream {}-{} name{} {item}", index + 1, 1000 - index, small / 7));
    }
    let rest = "SADD words a b 1;XDEL stream 3-998;XGROUP CREATE stream group 0;XGROUP CREATE stream late $;\
                XREADGROUP GROUP group reader COUNT 5 STREAMS stream >;XGROUP CREATECONSUMER stream group idle;\
                XGROUP CREATE empty group $ MKSTREAM;SELECT 5;SET elsewhere 1;SELECT 0";
    rest.split(';').for_each(|line| drop(peer.run(line)));
}

fn rewrite(keys: &Keys) -> Vec<u8> {
    let values: Vec<_> = keys.values().map(|(_, payload)| dump::decode(payload).unwrap()).collect();
    let mut out = Vec::new();
    encode::header(&mut out, values.iter().map(|value| encode::type_for(value, u16::MAX).version).max().unwrap());
    for (((db, name), (expires_at, _)), value) in keys.iter().zip(&values) {
        encode::select_db(&mut out, *db);
        encode::key(&mut out, name, *expires_at, value);
    }
    encode::footer(&mut out, Checksum::default());
    out
}

#[test]
fn files_and_payloads_go_both_ways() {
    let options = ["", "--rdbcompression no --maxmemory-policy allkeys-lfu", "--maxmemory-policy allkeys-lru"];
    for (program, options) in [REDIS, VALKEY].into_iter().flat_map(|p| options.map(|o| (p, o))) {
        let Some(mut source) = Peer::start(program, options, None) else { continue };
        fill(&mut source);
        let keys = decode(&source.save(), 3).unwrap();
        let mut copy = Peer::start(program, "--sanitize-dump-payload yes", Some(&rewrite(&keys))).unwrap();
        for question in ["DEBUG DIGEST", "XINFO GROUPS stream", "XREVRANGE stream + -", "PEXPIRETIME string0"] {
            assert_eq!(copy.run(question), source.run(question), "{program} {options}: {question}");
        }
        assert_eq!(decode(&copy.save(), 4096).unwrap(), keys);
        for name in ["string0", "list", "set", "set0", "zset", "zset1", "hash", "hash1", "stream"] {
            let theirs = source.run(&format!("DUMP {name}"));
            let ours = dump::encode(&dump::decode(theirs.as_bytes().unwrap()).unwrap());
            assert_eq!(copy.client.call(&[b"RESTORE", name.as_bytes(), b"0", &ours, b"REPLACE"]).as_str(), Some("OK"));
            source.run(&format!("PERSIST {name}"));
        }
        assert_eq!(copy.run("DEBUG DIGEST"), source.run("DEBUG DIGEST"));
    }
}

#[test]
fn field_expiry_is_read_from_both_peers_and_written_for_redis() {
    for program in [REDIS, VALKEY] {
        let Some(mut source) = Peer::start(program, "", None) else { continue };
        if !source.knows("HPEXPIREAT") {
            note_missing(&format!("a {program} with field expiry"));
            continue;
        }
        for (name, value) in [("small", "v".to_owned()), ("large", "v".repeat(100))] {
            source.run(&format!("HSET {name} a {value} b 2 c 3"));
            source.run(&format!("HPEXPIREAT {name} 4102444800500 FIELDS 1 a"));
            source.run(&format!("HPEXPIREAT {name} 4102444800000 FIELDS 1 c"));
        }
        let keys = decode(&source.save(), 1).unwrap();
        assert_eq!(keys.len(), 2);
        for (_, payload) in keys.values() {
            let Ok(Value::Hash(fields)) = dump::decode(payload) else { panic!("not a hash") };
            let times: Vec<_> = fields.iter().map(|field| field.expires_at).collect();
            assert_eq!(times, [Some(4102444800500), None, Some(4102444800000)]);
        }
        if program == REDIS {
            let mut copy = Peer::start(program, "", Some(&rewrite(&keys))).unwrap();
            assert_eq!(decode(&copy.save(), 1).unwrap(), keys);
        }
    }
}

#[test]
fn released_stream_entries_stay_pending() {
    let Some(mut source) = Peer::start(REDIS, "", None) else { return };
    if !source.knows("XNACK") {
        return note_missing("a redis-server with XNACK");
    }
    let lines = "XADD s 1-1 a b;XADD s IDMP producer first * a c;XGROUP CREATE s g 0;\
                 XREADGROUP GROUP g reader STREAMS s >;XNACK s g FAIL IDS 1 1-1";
    lines.split(';').for_each(|line| drop(source.run(line)));
    let mut copy = Peer::start(REDIS, "", Some(&rewrite(&decode(&source.save(), 1).unwrap()))).unwrap();
    let claim = "XAUTOCLAIM s g heir 3600000 0";
    assert_eq!(copy.run(claim), source.run(claim));
    assert_eq!(copy.run("XPENDING s g"), source.run("XPENDING s g"));
}

#[test]
fn old_encodings_mean_what_they_mean_to_redis() {
    let records = by_hand::old_values().into_iter().zip(b'a'..);
    let records: Vec<u8> = records.flat_map(|(value, name)| [&[value[0], 1, name], &value[1..]].concat()).collect();
    let file = by_hand::file(&records);
    let keys = decode(&file, 1).unwrap();
    assert_eq!(keys.len(), 7);
    let Some(mut peer) = Peer::start(REDIS, "", Some(&file)) else { return };
    assert_eq!(decode(&peer.save(), 1).unwrap(), keys);
}

#[test]
fn a_peers_aof_manifest_and_base_are_read() {
    for program in [REDIS, VALKEY] {
        let Some(peer) = Peer::start(program, "--appendonly yes", None) else { continue };
        let read = |name: &str| fs::read(peer.server.path("appendonlydir").join(name)).unwrap();
        let text = read(&Manifest::file_name("appendonly.aof"));
        let manifest = Manifest::parse(&text).unwrap();
        assert_eq!(manifest.to_string().as_bytes(), text);
        assert_eq!(manifest.base, Some(Manifest::default().next_base("appendonly.aof")));
        assert_eq!(decode(&read(&manifest.base.unwrap().name), 1), Ok(Keys::new()));
    }
}
