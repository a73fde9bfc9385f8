use std::{
    process::{Child, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    client::Client,
    namespace::{Namespace, manifest},
    shell::eventually,
};

const SHOP: &str = "rediscluster/shop";
/// Their slots lie in each quarter of the range, and that of `c` and `a` move when a third shard comes.
const STREAMS: [&str; 4] = ["b", "c", "d", "a"];
/// Gives a stream's name, the time, and its last id.
const LOOK: &str = "local now = redis.call('TIME') local last = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1] \
                    return KEYS[1] .. ' ' .. now[1] .. string.format('%03d ', now[2] / 1000) .. (last and last[1] or '0-0')";

/// Adds to each of the source's streams, and looks at each of the standby's, until it is stopped.
struct Probe<'a> {
    here: &'a Namespace<'a>,
    loops: [Child; 2],
}

impl<'a> Probe<'a> {
    fn start(here: &'a Namespace<'a>, source: &Client, standby: &Client) -> Self {
        let repeat = |client: &Client, command: &str| {
            let each =
                format!("for key in {}; do redis-cli -t 1 -c -h {} {command}; done", STREAMS.join(" "), client.host);
            let script = format!("while [ ! -e /tmp/{} ]; do {each}; sleep 0.1; done", here.name);
            let exec = format!("kubectl -n tools exec client -- env REDISCLI_AUTH={} sh -c", client.password);
            let output = std::fs::File::create(std::env::temp_dir().join(&client.host)).unwrap();
            here.kind.command(&exec).arg(script).stdout(output).stderr(Stdio::null()).spawn().unwrap()
        };
        let loops = [repeat(source, "XADD $key '*' n 1"), repeat(standby, &format!("EVAL_RO \"{LOOK}\" 1 $key"))];
        Self { here, loops }
    }

    /// At each look: when it was, and the age of the oldest write that the standby lacked. Both are in milliseconds.
    fn lags(mut self, source: &Client, standby: &Client) -> Vec<(u64, u64)> {
        let stop = format!(": > /tmp/{}", self.here.name);
        crate::shell::run(self.here.kind.command("kubectl -n tools exec client -- sh -c").arg(stop), "");
        self.loops.iter_mut().for_each(|child| _ = child.wait());
        let looks = std::fs::read_to_string(std::env::temp_dir().join(&standby.host)).unwrap();
        [source, standby].iter().for_each(|client| _ = std::fs::remove_file(std::env::temp_dir().join(&client.host)));
        let millis = |id: &str| id.split_once('-')?.0.parse::<u64>().ok();
        let mut lags = Vec::new();
        for stream in STREAMS {
            let written: Vec<u64> = source.call(&format!("XRANGE {stream} - +")).lines().filter_map(millis).collect();
            for look in looks.lines().filter_map(|line| line.strip_prefix(stream)?.trim().split_once(' ')) {
                let (Ok(now), Some(last)) = (look.0.parse::<u64>(), millis(look.1)) else { continue };
                lags.push((
                    now,
                    written.iter().find(|time| **time > last).map_or(0, |lacking| now.saturating_sub(*lacking)),
                ));
            }
        }
        lags
    }
}

fn now() -> u64 {
    jiff::Timestamp::now().as_millisecond() as u64
}

pub fn a_standby_keeps_up_and_is_promoted_when_its_source_is_gone(doomed: &Namespace) {
    let here = &Namespace::create(doomed.kind);
    doomed.apply(&manifest("RedisCluster", "shop", &json!({"shards": 2, "backup": doomed.backup_policy()})));
    doomed.wait(SHOP, "Ready");
    doomed.wait(SHOP, "Archiving");
    let source = Client::new(doomed, "shop", 2);
    source.write(0..20_000);
    let spec = json!({"shards": 2, "standbyOf": {"source": doomed.archive()}, "backup": here.backup_policy()});
    here.apply(&manifest("RedisCluster", "shop", &spec));
    here.wait(SHOP, "Ready");
    here.wait(SHOP, "Following");
    let standby = Client::new(here, "shop", 2);
    standby.expect(0..20_000);
    assert!(standby.call("SET a b").contains("READONLY"));

    let probe = Probe::start(here, &source, &standby);
    let mut phases = vec![("at rest", now())];
    sleep(Duration::from_secs(15));
    phases.push(("through a failover", now()));
    let primary = source.primaries().remove(0);
    doomed.kill(&doomed.name, &[&primary]);
    sleep(Duration::from_secs(10));
    doomed.wait(SHOP, "Ready");
    phases.push(("through a rebalance", now()));
    doomed.edit(SHOP, json!({"shards": 3}));
    doomed.wait(SHOP, "Ready");
    sleep(Duration::from_secs(5));
    let lags = probe.lags(&source, &standby);
    for (index, (phase, start)) in phases.iter().enumerate() {
        let span = *start..phases.get(index + 1).map_or(u64::MAX, |next| next.1);
        let mut during: Vec<u64> = lags.iter().filter(|(time, _)| span.contains(time)).map(|(_, lag)| *lag).collect();
        during.sort();
        let (median, most) = (during[during.len() / 2], during[during.len() - 1]);
        println!("  {phase}, {} looks: {median} ms behind at the median, and at most {most} ms", during.len());
    }

    let source = Client::new(doomed, "shop", 3);
    source.write(20_000..21_000);
    let lengths = |client: &Client| STREAMS.map(|stream| client.call(&format!("XLEN {stream}")));
    let written = lengths(&source);
    doomed.kubectl(&format!("delete namespace {} --timeout=120s", doomed.name));
    let started = Instant::now();
    here.russet(&format!("promote {SHOP}")).unwrap();
    println!("  promoted in {:.1?}", started.elapsed());
    assert_eq!(lengths(&standby), written);
    STREAMS.iter().for_each(|stream| assert_eq!(standby.call(&format!("DEL {stream}")), "1"));
    standby.write(21_000..22_000);
    standby.expect(0..22_000);

    here.wait(SHOP, "Durable");
    here.wait(SHOP, "Archiving");
    eventually(
        || here.russet(&format!("backup verify {SHOP} -o json")),
        |it| it.as_ref().is_ok_and(|it| it.contains("22000")),
    )
    .unwrap();
}
