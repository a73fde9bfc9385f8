use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use testkit::{Signal, number_from_env};

use crate::{
    client::Client,
    data::keys,
    ledger::Ledger,
    namespace::{Namespace, manifest},
    shell::eventually,
};

const CORRUPTED: u32 = 10_000;
const BATCHES: u32 = 10;
const DEPLOY: Duration = Duration::from_secs(60);

fn ask(here: &Namespace, line: &str) -> Value {
    let started = Instant::now();
    let printed = here.russet(&format!("{line} -o json")).unwrap();
    println!("  russet {line}: {:.1?}", started.elapsed());
    serde_json::from_str(&printed).unwrap()
}

/// `KEYS` sets the size of the data.
pub fn a_bad_deploy_is_found_and_reverted_from_outside(here: &Namespace) {
    let count = number_from_env("KEYS", 1_000_000) as u32;
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 2, "backup": here.backup_policy()})));
    here.wait("rediscluster/shop", "Ready");
    here.wait("rediscluster/shop", "Archiving");
    let shop = Client::new(here, "shop", 2);
    shop.write(0..count);
    let before = format!("{:.3}", jiff::Timestamp::now());

    let ledger = Ledger::slow(here, "shop");
    let (primaries, started) = (shop.primaries(), Instant::now());
    for batch in 0..BATCHES {
        sleep((DEPLOY * batch / (BATCHES - 1)).saturating_sub(started.elapsed()));
        shop.corrupt("deploy-42", batch * CORRUPTED / BATCHES..(batch + 1) * CORRUPTED / BATCHES, &primaries);
    }
    sleep(Duration::from_secs(2));

    let summary = ask(here, &format!("log rediscluster/shop --summary --since {before}"));
    let writers = summary["writers"].as_array().unwrap();
    let culprit = writers.iter().find(|writer| writer["client"] == "deploy-42").unwrap();
    assert_eq!(culprit["writes"], CORRUPTED);
    let [since, until] = ["first", "last"].map(|end| culprit[end].as_str().unwrap());
    let reverted =
        ask(here, &format!("revert rediscluster/shop --since {since} --until {until} --client deploy-42 --yes"));
    assert_eq!((&reverted["changed"], &reverted["conflictCount"]), (&json!(CORRUPTED), &json!(0)), "{reverted:#}");
    let report = ledger.finish("through the deploy and the revert");
    assert!(report["longestPauseMs"].as_u64() <= Some(1000) && report["failures"] == 0);
    shop.expect_among(0..count, report["acknowledged"].as_u64().unwrap());

    let key = keys(0..1).remove(0).name;
    let history = ask(here, &format!("history rediscluster/shop {key}"));
    let clients: Vec<_> = history["events"].as_array().unwrap().iter().map(|event| event["client"].as_str()).collect();
    assert!(
        matches!(clients[..], [.., Some("deploy-42"), Some(last)] if last.starts_with("russet-revert")),
        "{history:#}"
    );
    let diff = ask(here, &format!("diff rediscluster/shop --from {before} --to {until} --keys {key}"));
    assert_eq!(diff["keys"][0]["after"]["items"], json!(["wrong"]));
    look_at_the_past(here, until, &key);
    eventually(|| here.get("jobs")["items"].take(), |jobs| *jobs == json!([]));
}

fn look_at_the_past(here: &Namespace, time: &str, key: &str) {
    let line = format!("dist/usr/local/bin/russet serve rediscluster/shop --time {time} -n {}", here.name);
    let (reader, writer) = std::io::pipe().unwrap();
    let mut serving = testkit::Process::start(here.kind.command(&line).stdout(writer).stdin(Stdio::null()));
    let url = BufReader::new(reader).lines().next().unwrap().unwrap();
    let mut client = testkit::Client::connect(url.rsplit(':').next().unwrap().parse().unwrap()).unwrap();
    client.check(&format!("GET {key} => wrong\nRUSSET TIME => {time}"));
    serving.stop_with(Signal::INT);
}
