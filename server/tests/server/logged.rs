//! What the write log holds, and what can be told of a stock server's log without applying it.

use russet_resp::{Frame, encode_command};
use russet_server::check_logged;
use testkit::{Client, Server, has, show};

#[test]
fn a_scripts_writes_follow_a_note_of_what_it_read() {
    let server = Server::russet("");
    let mut follower = server.client();
    follower.check("REPLCONF capa archiver\nPSYNC ? -1 => FULLRESYNC...");
    follower.receive_snapshot();
    server.client().check(
        r#"EVAL "redis.call('get', 'key') redis.call('get', 'key') redis.call('set', 'ab', 1)" 0
        EVAL "redis.call('get', 'unwritten')" 0
        SET plain 1
        MULTI
        EVAL "redis.call('get', 'unwritten')" 0
        EVAL "redis.call('select', 3) redis.call('incr', 'n')" 0
        INCR m
        EXEC
        EVAL "redis.call('dbsize') redis.call('incr', 'm')" 0
        EVAL "for i = 1, 500 do redis.call('get', 'key' .. i) end redis.call('incr', 'm')" 0
        SET last 1"#,
    );
    let (mut second, mut noted_second, mut named_second, mut log) = (0, 0, 0, String::new());
    while !log.ends_with("[SET last 1]") {
        let command = show(&follower.receive());
        let mark = command.strip_prefix("[PING ").and_then(|mark| mark.trim_end_matches(']').parse::<u64>().ok());
        match mark {
            Some(time) => second = time / 1000,
            None if command == "[PING noting reads]" => noted_second = second,
            None if command == "[PING by default]" => named_second = second,
            None => {
                assert_eq!([noted_second, named_second], [second; 2], "{command}");
                log += &command;
            }
        }
    }
    let expected = [
        "[SELECT 0][PING reads 0:6b6579 0:6162][SET ab 1]",
        "[SET plain 1]",
        "[PING reads 3:6e][MULTI][SELECT 3][incr n][SELECT 0][INCR m][EXEC]",
        "[PING reads *][incr m]",
        "[PING reads *][incr m]",
        "[SET last 1]",
    ];
    assert_eq!(log.to_lowercase(), expected.concat().to_lowercase());
}

#[test]
fn check_logged_names_what_russet_lacks() {
    let check = |line: &str| check_logged(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>());
    for line in ["PING", "PING 1", "SELECT 3", "MULTI", "EXEC", "REPLCONF GETACK *", "PUBLISH a b", "SCRIPT LOAD x"] {
        assert_eq!(check(line), Ok(()));
    }
    for line in ["SET ifdeq ifdeq PXAT 1", "ZUNIONSTORE count 1 count", "ZADD z inf a", "XADD s MAXLEN = 1 1-1 a b"] {
        assert_eq!(check(line), Ok(()));
    }
    let lacking = [
        ("VADD a VALUES 1 1 b", "'VADD'"),
        ("MSETEX 1 a b NEWER", "'MSETEX' with NEWER"),
        ("CLUSTER FLUSHSLOT 1", "'CLUSTER FLUSHSLOT'"),
        ("SET a", "'SET'"),
        ("GET a", "not a write"),
        ("BITOP NAND a b c", "'BITOP' with NAND"),
        ("SET a b IFGT 1", "'SET' with IFGT"),
        ("ZUNIONSTORE a 1 b WEIGHTS 1 AGGREGATE mean", "with AGGREGATE MEAN"),
        ("XADD s NEWER 1-1 a b", "with NEWER"),
        ("RESTORE a 0 payload", "payload"),
    ];
    for (line, named) in lacking {
        assert!(check(line).is_err_and(|fault| fault.contains(named)), "{line}: {:?}", check(line));
    }
    assert!(check_logged(&[]).is_err());
}

fn text_of(argument: &Frame, field: &str) -> Option<String> {
    argument.field(field).map(show)
}

fn parts_of(argument: &Frame) -> &[Frame] {
    argument.field("arguments").and_then(Frame::as_items).unwrap_or_default()
}

/// Ways to spell a list of documented arguments: the shortest first, and then one for each option or choice.
fn spellings(arguments: &[Frame]) -> Vec<Vec<String>> {
    let is_optional = |argument: &Frame| text_of(argument, "flags").is_some_and(|flags| flags.contains("optional"));
    let each: Vec<Vec<Vec<String>>> = arguments
        .iter()
        .map(|argument| is_optional(argument).then(Vec::new).into_iter().chain(spellings_of_one(argument)).collect())
        .collect();
    let with = |changed: usize, choice: usize| -> Vec<String> {
        let chosen = each.iter().enumerate().map(|(index, all)| &all[if index == changed { choice } else { 0 }]);
        chosen.flatten().cloned().collect()
    };
    let others = each.iter().enumerate().flat_map(|(index, all)| (1..all.len()).map(move |choice| (index, choice)));
    [(0, 0)].into_iter().chain(others).map(|(index, choice)| with(index, choice)).collect()
}

fn spellings_of_one(argument: &Frame) -> Vec<Vec<String>> {
    let bodies = match text_of(argument, "type").unwrap().as_str() {
        "pure-token" => vec![Vec::new()],
        "oneof" => parts_of(argument).iter().flat_map(spellings_of_one).collect(),
        "block" => spellings(parts_of(argument)),
        "key" => vec![vec!["k".into()]],
        _ => vec![vec!["1".into()]],
    };
    let token = text_of(argument, "token");
    bodies.into_iter().map(|body| token.iter().cloned().chain(body).collect()).collect()
}

/// Each command of an ACL category that a stock server documents, with each of its options, but for those that wait.
fn documented(peer: &mut Client, category: &'static str) -> Vec<Vec<String>> {
    let mut names =
        |category| -> Vec<_> { peer.call(&["ACL", "CAT", category]).as_items().unwrap().iter().map(show).collect() };
    let (wanted, blocking) = (names(category), names("blocking"));
    let mut commands = Vec::new();
    for name in wanted.iter().filter(|name| !blocking.contains(name) && *name != "migrate") {
        let docs = peer.call(&["COMMAND", "DOCS", name]);
        for mut arguments in spellings(parts_of(&docs.as_items().unwrap()[1])) {
            // What the documentation's types cannot say.
            if arguments.iter().any(|word| word == "BYPOLYGON") {
                arguments.retain(|word| word == "k");
                arguments.extend("BYPOLYGON 3 1 1 1 2 2 2".split(' ').map(String::from));
            } else if name == "bitop" && arguments[0] != "NOT" {
                arguments.push("k".into());
            }
            commands.push(name.split('|').map(String::from).chain(arguments).collect());
        }
    }
    commands
}

/// Whether Russet applies these commands of a log.
fn replays(server: &Server, commands: &[Vec<String>]) -> Result<(), String> {
    let mut client = server.client();
    client.check("REPLAY BEGIN\nREPLAY SOURCE");
    client.call(&[&b"REPLAY"[..], b"RDB", b"REDIS0009\xff\0\0\0\0\0\0\0\0"]);
    let mut log = Vec::new();
    commands.iter().for_each(|command| encode_command(&mut log, command));
    match client.call(&[&b"REPLAY"[..], b"LOG", &log]) {
        Frame::Error(fault) => Err(fault),
        _ => Ok(()),
    }
}

#[test]
fn every_write_that_stock_servers_document_passes_check_logged_and_replays() {
    let russet = Server::russet("--replay-only yes");
    for program in ["redis-server", "valkey-server"].into_iter().filter(|program| has(program)) {
        let peer = Server::new(program, "").started();
        let mut client = peer.client();
        let mut compared = 0;
        for command in documented(&mut client, "write") {
            let setup = if command[0].starts_with('x') { "XGROUP CREATE k 1 0 MKSTREAM" } else { "PING" };
            client.check(&format!("FLUSHALL\n{setup}"));
            if matches!(client.call(&command), Frame::Error(_)) {
                continue;
            }
            let verdict = check_logged(&command.iter().map(String::as_bytes).collect::<Vec<_>>());
            let replayed = replays(&russet, &[setup.split(' ').map(String::from).collect(), command.clone()]);
            assert_eq!((verdict, replayed), (Ok(()), Ok(())), "{command:?}");
            compared += 1;
        }
        assert!(compared > 200, "{program}: {compared} compared");
    }
}

#[test]
fn every_data_command_and_option_of_the_peers_is_there_or_is_documented_as_absent() {
    let manual = include_str!("../../../docs/commands.md");
    let absent = manual.lines().find(|line| line.starts_with("| Absent |")).unwrap();
    let is_documented =
        |word: &String| absent.split(|it: char| !it.is_alphabetic()).any(|it| it == word.to_uppercase());
    let russet = Server::russet("");
    let mut faults = Vec::new();
    for program in ["redis-server", "valkey-server"].into_iter().filter(|program| has(program)) {
        let peer = Server::new(program, "").started();
        let mut theirs = peer.client();
        let reads = documented(&mut theirs, "read");
        for command in documented(&mut theirs, "write").into_iter().chain(reads) {
            let [ours, theirs] = [&russet, &peer].map(|server| {
                let mut client = server.client();
                client.check("FLUSHALL");
                show(&client.call(&command))
            });
            let is_lacking = ["!ERR unknown", "!ERR syntax error"].iter().any(|start| ours.starts_with(start));
            if is_lacking && !theirs.starts_with("!ERR") && !command.iter().any(is_documented) {
                faults.push(format!("{program}: {}: {ours}", command.join(" ")));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
