use super::{catch_up, compare::Family, follow};
use fastrand::Rng;
use russet_resp::Frame;
use testkit::{Server, has, show};

/// Facts of Redis's own tree.
const LEFT_OUT: [&str; 1] = ["radix-tree"];

fn word(random: &mut Rng, name: &str, step: usize) -> String {
    let ms = step / 8;
    let old = ms.saturating_sub(random.usize(..12));
    match (name, random.u8(..8)) {
        ("new", 0) => format!("{ms}-{}", random.u8(..3)),
        ("new", _) => format!("{ms}-*"),
        ("id", 0) => old.to_string(),
        ("id", _) => format!("{old}-{}", random.u8(..2)),
        ("bound", 0..3) => format!("({old}"),
        ("bound", _) => old.to_string(),
        ("group", choice) => format!("g{}", choice % 2),
        ("consumer", choice) => format!("c{}", choice % 3),
        // Never below what a group has read, which a replica would correct and a primary would not.
        ("added", _) => step.to_string(),
        ("length", _) => random.u8(..25).to_string(),
        (_, choice) => choice.to_string(),
    }
}

/// Blanks what depends on the clock.
fn normalise(command: &str, reply: &mut Frame) {
    let is_left_out =
        |name: &Frame| LEFT_OUT.iter().any(|start| name.as_str().is_some_and(|name| name.starts_with(start)));
    match reply {
        Frame::Integer(time @ 1_000_000_000_000..) => *time = 0,
        Frame::Map(pairs) => {
            let mut flat = Frame::Array(pairs.drain(..).flat_map(<[Frame; 2]>::from).collect());
            normalise(command, &mut flat);
            *reply = Frame::Array(vec![Frame::Status("map".into()), flat]);
        }
        Frame::Array(items) => {
            while let Some(index) = items.iter().position(is_left_out) {
                items.drain(index..index + 2);
            }
            for index in 1..items.len() {
                let is_idle =
                    matches!(items[index - 1].as_str(), Some("idle" | "inactive")) || command.starts_with("XPENDING");
                if let (Frame::Integer(idle @ 0..), true) = (&mut items[index], is_idle && (index == 2 || index > 4)) {
                    *idle /= 100_000;
                }
            }
            items.iter_mut().for_each(|item| normalise(command, item));
        }
        _ => {}
    }
}

#[test]
fn streams_agree_with_redis() {
    Family {
        patterns: &[
            "XADD %key %new f %n [g_%n]",
            "XADD %key %new f %n",
            "XADD %key %new f %n",
            "XADD %key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] MAXLEN_%length|MAXLEN_~_%length|MINID_=_%id %new f %n",
            "XTRIM %key MAXLEN_%length|MAXLEN_~_%length|MINID_%id|MINID_~_%id [LIMIT_%n|DELREF|ACKED]",
            "XDEL %key %id [%id]",
            "XDELEX_%key|XACKDEL_%key_%group [KEEPREF|DELREF|ACKED] IDS 1_%id|2_%id_%id",
            "XSETID %key %id [ENTRIESADDED_%added] [MAXDELETEDID_%id]",
            "XLEN|XINFO_STREAM|XINFO_GROUPS %key",
            "XINFO STREAM %key FULL [COUNT_%n]",
            "XINFO CONSUMERS %key %group",
            "XRANGE|XREVRANGE %key -|+|%bound|%id -|+|%bound|%id [COUNT_%n]",
            "XREAD [COUNT_%n] STREAMS %key_%id|%key_+|%key_%key_$_%id|%key_>",
            "XGROUP CREATE|SETID %key %group $|0|%id [MKSTREAM|ENTRIESREAD_%n]",
            "XGROUP DESTROY_%key_%group|CREATECONSUMER_%key_%group_%consumer|DELCONSUMER_%key_%group_%consumer",
            "XGROUP CREATE %key %group 0",
            "XREADGROUP GROUP %group %consumer [COUNT_%n] STREAMS %key >",
            "XREADGROUP GROUP %group %consumer COUNT %n [NOACK] STREAMS %key_>|%key_0|%key_%key_>_%id|%key_$",
            "XACK %key %group %id [%id]",
            "XPENDING %key %group [-_+_%n|%bound_+_9_%consumer|IDLE_100000_-_+_9]",
            "XCLAIM %key %group %consumer 0|100000 %id %id [IDLE_200000] [RETRYCOUNT_%n] [FORCE] [JUSTID] [LASTID_%id]",
            "XAUTOCLAIM %key %group %consumer 0|100000 -|%bound [COUNT_%n] [JUSTID]",
        ],
        word,
        normalise,
        setting: "--stream-node-max-entries 4",
        inspection: "XINFO STREAM KEY FULL COUNT 0",
    }
    .compare();
}

#[test]
fn blocked_readers_are_served_in_turn_and_told_when_their_group_goes() {
    let server = Server::russet("");
    let mut writer = server.client();
    writer.check("XADD s 1 f old\nXGROUP CREATE s g $");
    let grouped = "XREADGROUP GROUP g c BLOCK 0 STREAMS s >";
    let mut readers = [grouped, grouped, "XREAD BLOCK 0 STREAMS s $"].map(|line| {
        let (mut reader, waiting) = (server.client(), server.info("blocked_clients").parse::<u8>().unwrap());
        reader.send_line(line);
        server.await_info("blocked_clients", &(waiting + 1).to_string());
        reader
    });
    writer.check("XADD s 2 f new\nXPENDING s g => [1 2-0 2-0 [[c 1]]]\nDEL s");
    let [first, second, plain] = readers.each_mut().map(|reader| show(&reader.receive()));
    assert_eq!([first, plain], ["[[s [[2-0 [f new]]]]]"; 2]);
    assert!(second.starts_with("!NOGROUP"), "{second}");
}

#[test]
fn generated_ids_and_delivery_times_survive_a_restart() {
    let mut server = Server::russet("--appendonly yes --appendfsync always --stream-node-max-entries 3");
    let mut client = server.client();
    client.check("XGROUP CREATE s g $ MKSTREAM");
    client.check(&"XADD s MAXLEN ~ 7 * f v\nXREADGROUP GROUP g c STREAMS s >\n".repeat(20));
    client.check("XAUTOCLAIM s g d 0 - COUNT 15");
    let state = |server: &Server| {
        let full = server.run("XINFO STREAM s FULL COUNT 0");
        full[full.find("last-generated-id").unwrap()..full.find("consumers").unwrap()].to_string()
    };
    let before = state(&server);
    server.kill();
    server.options = "--appendonly yes".into();
    server.start();
    assert_eq!(state(&server), before);
}

#[test]
fn a_newer_stock_primarys_log_is_followed() {
    if !has("redis-server") {
        return;
    }
    let (primary, replica) =
        (Server::new("redis-server", "--repl-diskless-sync-delay 0").started(), Server::russet(""));
    follow(&replica, &primary);
    primary.client().check(
        "XADD s IDMP producer 1 * f v
         XADD s IDMP producer 1 * f v
         XADD s IDMPAUTO producer MAXLEN ~ 5 LIMIT 9 * f w
         XCFGSET s IDMP-DURATION 50
         XGROUP CREATE s g 0
         XREADGROUP GROUP g c STREAMS s >",
    );
    let id = primary.run("XREVRANGE s + - COUNT 1").trim_start_matches('[').split(' ').next().unwrap().to_string();
    primary.client().check(&format!("XNACK s g SILENT IDS 1 {id} => 1"));
    catch_up(&replica, &primary);
    for line in ["XRANGE s - +", &format!("XPENDING s g {id} + 9")] {
        assert_eq!(replica.run(line), primary.run(line));
    }
}

/// Runs lines on Russet and on Redis, whose ids are their own, and compares the shapes of the replies.
fn check_on_both(lines: &str) {
    let programs = [crate::RUSSET, "redis-server"].into_iter().filter(|program| has(program));
    programs.for_each(|program| Server::new(program, "").started().client().check(lines));
}

#[test]
fn a_producers_message_is_added_once() {
    check_on_both(
        "XADD s IDMP one first * f v
         XADD s IDMP one first * f other
         XADD s IDMP two first * f v
         XADD s IDMPAUTO one * f v g w
         XADD s IDMPAUTO one * g w f v
         XLEN s => 3
         XADD s IDMP one first 9-9 f v => !ERR...
         XCFGSET s IDMP-MAXSIZE 1 => OK
         XADD s IDMP one first * f v
         XADD s IDMP one second * f v
         XADD s IDMP one first * f v
         XLEN s => 6
         XCFGSET s IDMP-DURATION 0 => !ERR...
         XCFGSET none IDMP-DURATION 5 => !ERR no such key",
    );
}

#[test]
fn producers_are_remembered_through_a_restart_a_copy_and_a_payload() {
    require!("redis-server");
    let (mut russet, redis) = (Server::russet("--appendonly yes"), Server::new("redis-server", "").started());
    let adds = ["XADD s IDMP one first * f v", "XADD s IDMPAUTO two * a 1 bb 22"];
    let ids = adds.map(|add| russet.run(add));
    let repeats_add_nothing = |server: &Server| assert_eq!(adds.map(|add| server.run(add)), ids);
    for last_step in ["PING", "DEBUG RELOAD", "BGREWRITEAOF"] {
        russet.run(last_step);
        russet.await_info("aof_rewrite_in_progress", "0");
        russet.kill();
        russet.start();
        repeats_add_nothing(&russet);
    }
    for (from, to) in [(&russet, &redis), (&redis, &russet)] {
        let payload = from.client().call(&["DUMP", "s"]);
        to.client().call(&[b"RESTORE", &b"s"[..], b"0", payload.as_bytes().unwrap(), b"REPLACE"]);
        repeats_add_nothing(to);
    }
    let replica = Server::russet("");
    follow(&replica, &russet);
    replica.run("REPLICAOF NO ONE");
    repeats_add_nothing(&replica);
}

#[test]
fn a_reader_claims_idle_entries_before_new_ones_and_waits_for_them() {
    check_on_both(
        "XADD s 1 f a
         XADD s 2 f b
         XGROUP CREATE s g 0
         XREADGROUP GROUP g first COUNT 1 STREAMS s >
         XREADGROUP GROUP g second CLAIM 100000 STREAMS s > => [[s [[2-0 [f b] 0 0]]]]
         XCLAIM s g first 0 1-0 IDLE 99700 JUSTID
         XREADGROUP GROUP g third BLOCK 0 CLAIM 100000 STREAMS s > => [[s [[1-0 [f a] 100...
         XPENDING s g => [2 1-0 2-0 [[second 1] [third 1]]]
         XREADGROUP GROUP g third CLAIM -1 STREAMS s > => !ERR...",
    );
}

#[test]
fn a_released_entry_is_pending_with_no_consumer() {
    check_on_both(
        "XADD s 1 f a
         XADD s 2 f b
         XGROUP CREATE s g 0
         XREADGROUP GROUP g first STREAMS s >
         XNACK s g FAIL IDS 1 1-0 => 1
         XPENDING s g => [2 1-0 2-0 [[first 1]]]
         XINFO GROUPS s => [[name g consumers 1 pending 2...
         XAUTOCLAIM s g second 100000 0 JUSTID => [0-0 [1-0] []]",
    );
}
