use super::{catch_up, follow};
use crate::generator::Generator;
use testkit::Server;

/// With `RUSSET_JSON_MODULE` set, Redis's module has to give these replies too.
fn check(lines: &str) {
    Server::russet("").client().check(lines);
    if let Ok(module) = std::env::var("RUSSET_JSON_MODULE") {
        Server::new("redis-server", &format!("--loadmodule {module}")).started().client().check(lines);
    }
}

#[test]
fn a_dollar_path_gives_every_match_and_an_older_path_gives_one() {
    check(
        r#"JSON.SET k $ '{"a":1,"b":[1,"x",{"a":2.5}],"c":{"a":"text"}}' => OK
        TYPE k => ReJSON-RL
        JSON.GET k $..a => [1,2.5,"text"]
        JSON.GET k .b[1] => "x"
        JSON.GET k $.none => []
        JSON.GET k .none => !ERR Path...
        JSON.GET k $.b[-2:] => ["x",{"a":2.5}]
        JSON.GET k $.b[?(@.a>2)].a => [2.5]
        JSON.GET k INDENT _ NEWLINE ~ SPACE ^ .c => {~_"a":^"text"~}
        JSON.TYPE k $..a => [integer number string]
        JSON.STRLEN k $..a => [nil nil 4]
        JSON.OBJKEYS k => [a b c]
        JSON.ARRINDEX k $.b '"x"' => [1]
        JSON.MGET k none $.a => [[1] nil]"#,
    );
}

#[test]
fn writes_change_what_their_path_names() {
    check(
        r#"JSON.SET k $.a 1 => !ERR new objects must be created at the root
        JSON.SET k $ '{"n":1,"list":[1,"b"],"on":true,"s":"a"}'
        JSON.SET k $.n 2 NX => nil
        JSON.SET k $.new 2 XX => nil
        JSON.SET k $.new '{"x":1,"y":2}' => OK
        JSON.NUMINCRBY k $.n 1.5 => [2.5]
        JSON.TOGGLE k $.on => [0]
        JSON.STRAPPEND k $.s '"bc"' => [3]
        JSON.ARRAPPEND k $.list 3 null => [4]
        JSON.ARRINSERT k $.list -1 4 => [5]
        JSON.ARRINSERT k $.list 9 4 => !ERR index out of bounds
        JSON.ARRPOP k .list => null
        JSON.ARRTRIM k $.list 1 2 => [2]
        JSON.MERGE k $.new '{"x":null,"z":3}'
        JSON.GET k => {"n":2.5,"list":["b",3],"on":false,"s":"abc","new":{"y":2,"z":3}}
        JSON.CLEAR k $.* => 3
        JSON.DEL k $.s => 1
        JSON.GET k => {"n":0,"list":[],"on":false,"new":{}}
        JSON.DEL k => 1
        EXISTS k => 0"#,
    );
}

#[test]
fn what_is_past_a_limit_is_refused_and_changes_nothing() {
    let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
    let server = Server::russet("");
    server.client().check(&format!(
        "JSON.SET k $ {} => OK
         JSON.SET k $ {} => !...
         JSON.SET k $[0][0] {} => !...
         JSON.SET k $ [1, => !...
         JSON.MSET k $ 1 other $.a 2 => !ERR new objects...
         JSON.GET k ${} => !ERR...
         JSON.GET k $[?{}@{}] => !ERR...
         JSON.GET k => {}",
        nested(127),
        nested(100_000),
        nested(127),
        "..*".repeat(12),
        "(".repeat(10_000),
        ")".repeat(10_000),
        nested(127),
    ));
}

#[test]
fn documents_are_the_same_on_a_replica_after_a_restart_and_from_a_snapshot() {
    let (mut primary, replica) = (Server::russet("--appendonly yes"), Server::russet(""));
    let mut client = primary.client();
    let large = format!("[{}0]", r#"{"a":"some text"},"#.repeat(50_000));
    client.call(&["JSON.SET", "large", "$", &large]);
    follow(&replica, &primary);
    for seed in 0..20 {
        Generator::of_json(seed).take(300).for_each(|command| _ = client.call(&command));
        client.check(&format!("JSON.ARRAPPEND large $ {seed}"));
        catch_up(&replica, &primary);
        assert_eq!(replica.client().contents(), client.contents(), "seed {seed}");
    }
    let data = client.contents();
    assert!(data.len() > 1, "{:?}", data.keys());
    primary.kill();
    primary.start();
    assert_eq!(primary.client().contents(), data);
    primary.run("DEBUG RELOAD");
    assert_eq!(primary.client().contents(), data);
}

#[test]
fn documents_count_against_maxmemory_and_are_evicted() {
    let server = Server::russet("--maxmemory 20mb --maxmemory-policy allkeys-lru");
    let mut client = server.client();
    let document = format!("[{}0]", r#"{"a":"some text"},"#.repeat(2000));
    for key in 0..400 {
        assert_eq!(client.call(&["JSON.SET", &key.to_string(), "$", &document]).as_str(), Some("OK"));
    }
    let number = |name: &str| server.info(name).parse::<u64>().unwrap();
    assert!(number("evicted_keys") > 100 && number("used_memory") < 24 << 20, "{}", server.run("INFO"));
}
