use super::{catch_up, follow};
use russet_format::{BloomFamily, Value, dump};
use russet_resp::Frame;
use testkit::{Client, Server};

/// The DUMP of RedisBloom 2.2.15 after `FILL`. The stock server that the other tests run has no Bloom module.
const REDIS_DUMP: &str = "07813016e5a289bef80402060202020502020203047b14ae47e17a743f020804e9862fb2350e2640024040020005083a\
    44208e10d2092102030206047b14ae47e17a643f0209044af7d49edef02840024080020005104049c000c00028001890\
    40c8404c404a0203000e0089478ab997fd867f";
const FILL: &str = "BF.RESERVE k 0.01 3\nBF.MADD k a b c d e a-longer-item => [1 1 1 1 1 1]";

fn payload(client: &mut Client, key: &str) -> Vec<u8> {
    client.call(&["DUMP", key]).as_bytes().unwrap().into()
}

#[test]
fn a_filter_has_the_bits_that_redis_gives_it() {
    let (server, stock) = (Server::russet(""), hex::decode(REDIS_DUMP).unwrap());
    let mut client = server.client();
    client.check(FILL);
    assert_eq!(dump::decode(&payload(&mut client, "k")), dump::decode(&stock));
    client.call(&[&b"RESTORE"[..], b"copy", b"0", &stock]);
    client.check(
        "BF.MEXISTS copy a a-longer-item z => [1 1 0]
         BF.CARD copy => 6
         BF.INFO copy CAPACITY => [9]
         TYPE copy => MBbloom--",
    );
}

#[test]
fn a_filter_is_copied_by_chunks_by_snapshot_and_by_log() {
    let (primary, replica) = (Server::russet("--proto-max-bulk-len 1mb"), Server::russet(""));
    let mut client = primary.client();
    client.check(FILL);
    client.check("BF.INSERT large CAPACITY 300000 ITEMS a b c");
    follow(&replica, &primary);
    // The replica must not grow a filter that its primary refused to grow.
    let items: String = (0..40).map(|item| format!(" {item}")).collect();
    let reply = client.run(&format!("BF.INSERT capped CAPACITY 30 EXPANSION 32768 ITEMS{items}"));
    assert!(reply.ends_with("!ERR problem inserting into filter]"), "{reply}");

    for key in ["k", "large"] {
        let (copy, mut cursor) = (format!("{key}-copy"), "0".to_string());
        while let [Frame::Integer(next @ 1..), Frame::Bulk(chunk)] =
            client.call(&["BF.SCANDUMP", key, &cursor]).as_items().unwrap()
        {
            cursor = next.to_string();
            client.call(&[b"BF.LOADCHUNK", copy.as_bytes(), cursor.as_bytes(), chunk]);
        }
        assert!(payload(&mut client, &copy) == payload(&mut client, key), "{key}");
    }
    catch_up(&replica, &primary);
    for key in ["k", "large", "large-copy", "capped"] {
        assert!(payload(&mut replica.client(), key) == payload(&mut client, key), "{key}");
    }
}

#[test]
fn a_refusal_names_its_cause_and_leaves_no_key() {
    Server::russet("").client().check(
        "BF.RESERVE full 0.001 1 NONSCALING
         BF.ADD full a => 1
         BF.ADD full b => !ERR non scaling filter is full
         BF.RESERVE full 0.1 1 => !ERR item exists
         SET text 1
         BF.ADD text a => !WRONGTYPE...
         BF.RESERVE new 1 10 => !ERR error rate must be in the range...
         BF.RESERVE new 0.1 0 => !ERR capacity must be in the range...
         BF.RESERVE new 1e-300 1073741824 => !ERR Insufficient memory to create filter
         BF.RESERVE new 0.1 10 NONSCALING EXPANSION 2 => !Nonscaling filters cannot expand
         BF.INSERT new NOCREATE ITEMS a => !ERR not found
         BF.LOADCHUNK new 1 junk => !ERR received bad data
         BF.LOADCHUNK full 99999 junk => !ERR invalid offset...
         EXISTS new => 0",
    );
}

#[test]
fn a_filter_in_valkeys_form_keeps_that_form_and_its_items() {
    let (primary, replica) = (Server::russet("--bloom-filter-form valkey"), Server::russet(""));
    follow(&replica, &primary);
    let mut client = primary.client();
    client.check("BF.RESERVE k 0.001 3\nBF.MADD k a b c d e => [1 1 1 1 1]\nBF.ADD made-by-add a");
    catch_up(&replica, &primary);
    for key in ["k", "made-by-add"] {
        let stored = payload(&mut client, key);
        let Ok(Value::Bloom(filter)) = dump::decode(&stored) else { panic!("{key} is no filter") };
        assert!(matches!(filter.family, BloomFamily::Valkey(_)), "{key}");
        assert!(payload(&mut replica.client(), key) == stored, "{key}");
    }
    client.check("DEBUG RELOAD\nBF.MEXISTS k a e z => [1 1 0]\nBF.CARD k => 5");
}
