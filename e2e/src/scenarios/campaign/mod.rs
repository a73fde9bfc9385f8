//! Faults strike an archived cluster while a ledger writes to it. docs/guarantees.md says what must hold.

mod draw;
mod tally;

use std::{thread::sleep, time::Instant};

use draw::{Fault, Round, Work};
use serde_json::{Value, json};
use tally::Tally;
use testkit::number_from_env;

use crate::{
    client::Client,
    faults::Volume,
    kind::{REPOSITORY, TAGS},
    ledger::{self, Ledger},
    namespace::{Namespace, manifest},
};

const SHOP: &str = "rediscluster/shop";
const COPY: &str = "rediscluster/copy";
const ROUNDS_PER_MOMENT: usize = 5;

struct Campaign<'a> {
    here: &'a Namespace<'a>,
    shards: u16,
    upgrades: usize,
    /// How many of the writes so far must still be there.
    keys: u64,
    history: Vec<Moment>,
}

/// A time between two rounds, and the digest of the data then.
struct Moment {
    time: String,
    digest: String,
}

pub fn faults_are_survived(here: &Namespace) {
    let count = number_from_env("FAULTS", 3) as usize;
    let seed = number_from_env("SEED", 1);
    here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 2, "backup": here.backup_policy()})));
    let (mut campaign, mut tally) =
        (Campaign { here, shards: 2, upgrades: 0, keys: 0, history: Vec::new() }, Tally::default());
    campaign.await_health();
    for (number, round) in draw::rounds(seed).take(count).enumerate() {
        if number % ROUNDS_PER_MOMENT == 1 || campaign.history.is_empty() {
            campaign.note_moment();
        }
        println!("  seed {seed}, fault {} of {count}: {round:?}", number + 1);
        campaign.play(&round, &mut tally);
    }
    campaign.note_moment();
    let last = campaign.history.len() - 1;
    campaign.start_restore(last);
    campaign.check_restore(last);
    print!("{tally}");
}

impl Campaign<'_> {
    fn play(&mut self, round: &Round, tally: &mut Tally) {
        let shard = round.pick % 2;
        let volume = self.here.volume(&self.primary(shard));
        if round.fault == Fault::FillDisk {
            volume.with_limit(|| {
                self.await_health();
                self.write_through(round, &volume, tally);
            });
            self.await_health();
        } else {
            self.write_through(round, &volume, tally);
        }
        let shop = Client::new(self.here, "shop", self.shards);
        assert_eq!(shop.count_keys(), self.keys, "keys of earlier rounds have gone, or lost ones have come back");
    }

    fn write_through(&mut self, round: &Round, volume: &Volume, tally: &mut Tally) {
        let url = Client::new(self.here, "shop", 1).url("", 6379);
        let arguments = format!("--cluster --confirm --millis-between-writes 25 {url}");
        let (ledger, moment) =
            (Ledger::start(self.here, "a cluster client", &arguments), round.pick % self.history.len());
        self.start_work(round.work, moment);
        sleep(round.delay);
        self.strike(round, volume);
        let struck = Instant::now();
        self.await_health();
        let (healing, report) = (struck.elapsed(), ledger.report());
        println!("    healed in {healing:.0?}: {report}");
        let figure = |name: &str| report[name].as_u64().unwrap();
        assert!(figure("confirmed") > 0, "no write was confirmed, so nothing was tested");
        assert_eq!(figure(if round.fault.strikes_a_server() { "confirmedAndLost" } else { "lost" }), 0);
        self.keys += figure("acknowledged") - figure("lost");
        tally.add(round, healing, &report);
        if round.work == Work::Restore {
            self.check_restore(moment);
        }
    }

    fn start_work(&mut self, work: Work, moment: usize) {
        match work {
            Work::Nothing => {}
            Work::Scaling => {
                self.shards = if self.shards == 2 { 3 } else { 2 };
                self.here.edit(SHOP, json!({"shards": self.shards}));
            }
            Work::Upgrade => {
                self.upgrades += 1;
                self.here.edit(SHOP, json!({"image": format!("{REPOSITORY}:{}", TAGS[self.upgrades % 2])}));
            }
            Work::Restore => self.start_restore(moment),
        }
    }

    fn strike(&self, round: &Round, volume: &Volume) {
        let (here, shard, wait) = (self.here, round.pick % 2, || sleep(round.length));
        match round.fault {
            Fault::KillPrimary => here.kill(&here.name, &[&self.primary(shard)]),
            Fault::KillShard => here.kill(&here.name, &[&format!("shop-{shard}-0"), &format!("shop-{shard}-1")]),
            Fault::KillEveryPod => here.kill(&here.name, &[]),
            Fault::KillOperator => here.kill_operator(),
            Fault::KillMinio => here.kill("tools", &["minio"]),
            Fault::LoseVolume => volume.lose(),
            Fault::StopNode => here.stop_node(&volume.node, wait),
            Fault::Partition => here.cut_off(&self.primary(shard), wait),
            Fault::FillDisk => volume.fill(wait),
        }
    }

    fn primary(&self, shard: usize) -> String {
        let status = self.here.get(SHOP)["status"].take();
        status["shards"][shard]["primary"].as_str().map_or(format!("shop-{shard}-0"), Into::into)
    }

    /// A status from before the fault proves nothing, so this makes a new generation with an edit that takes no step.
    fn await_health(&self) {
        let generation = self.here.get(SHOP)["metadata"]["generation"].as_u64().unwrap();
        self.here.edit(SHOP, json!({"replication": {"tolerateDisconnect": format!("{}s", 61 + generation % 16)}}));
        self.here.wait(SHOP, "Ready");
        self.here.wait(SHOP, "Archiving");
    }

    fn note_moment(&mut self) {
        let time = format!("{:.3}", jiff::Timestamp::now());
        self.history.push(Moment { time, digest: ledger::digest(self.here, "shop") });
    }

    fn start_restore(&self, moment: usize) {
        let (time, s3) = (&self.history[moment].time, self.here.backup_policy()["s3"].take());
        let from: Value = json!({"source": self.here.archive(), "time": time, "s3": s3});
        let spec =
            json!({"shards": 1, "replicasPerShard": 0, "persistence": {"whenDeleted": "Delete"}, "restoreFrom": from});
        self.here.apply(&manifest("RedisCluster", "copy", &spec));
    }

    fn check_restore(&self, moment: usize) {
        let Moment { time, digest } = &self.history[moment];
        self.here.wait(COPY, "Ready");
        assert_eq!(ledger::digest(self.here, "copy"), *digest, "the restore to {time} differs from the history");
        println!("    the restore to {time} matches the history: {digest}");
        self.here.kubectl(&format!("delete {COPY} --wait=false"));
    }
}
