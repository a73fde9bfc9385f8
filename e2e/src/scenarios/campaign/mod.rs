//! Faults strike all three kinds of deployment while a ledger writes to them. docs/measurements.md says what must hold.

mod draw;
mod tally;
mod target;

use std::{thread::sleep, time::Instant};

use draw::{Fault, Round, Work};
use serde_json::{Value, json};
use tally::Tally;
use target::Target;
use testkit::number_from_env;

use crate::{
    faults::Volume,
    kind::{REPOSITORY, TAGS},
    ledger,
    namespace::{Namespace, manifest},
    shell::eventually,
};

const COPY: &str = "rediscluster/copy";
const ROUNDS_PER_MOMENT: usize = 5;

struct Campaign<'a> {
    here: &'a Namespace<'a>,
    /// These three are by target: how often it has been scaled and upgraded, and how many keys it must have.
    scalings: [usize; 3],
    upgrades: [usize; 3],
    keys: [u64; 3],
    history: Vec<Moment>,
}

/// A time between two rounds, and the digest of the cluster's data then.
struct Moment {
    time: String,
    digest: String,
}

pub fn faults_are_survived(here: &Namespace) {
    let count = number_from_env("FAULTS", 3) as usize;
    let seed = number_from_env("SEED", 1);
    let mut campaign = Campaign { here, scalings: [0; 3], upgrades: [0; 3], keys: [0; 3], history: Vec::new() };
    for target in Target::ALL {
        let spec =
            if target == Target::Cluster { json!({"shards": 2, "backup": here.backup_policy()}) } else { json!({}) };
        here.apply(&manifest(target.kind(), target.name(), &spec));
        here.wait(&target.object(), "Ready");
    }
    campaign.await_health();
    let mut tally = Tally::default();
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
        let volume = self.here.volume(&self.primary(round));
        if round.fault == Fault::FillDisk {
            volume.with_limit(|| {
                self.await_health();
                self.make_primary(round, &volume.pod);
                self.write_through(round, &volume, tally);
            });
            self.await_health();
        } else {
            self.write_through(round, &volume, tally);
        }
        let counts = Target::ALL.map(|target| target.count_keys(self.here));
        assert_eq!(counts, self.keys, "keys of earlier rounds have gone, or lost ones have come back");
    }

    /// For a pod whose restart has cost it its role.
    fn make_primary(&self, round: &Round, pod: &str) {
        if self.primary(round) != pod {
            self.here.russet(&format!("failover {} --to {pod}", round.target.object())).unwrap();
            self.await_health();
        }
    }

    fn write_through(&mut self, round: &Round, volume: &Volume, tally: &mut Tally) {
        let ledger = round.target.start_ledger(self.here);
        let moment = round.pick % self.history.len();
        self.start_work(round, moment);
        sleep(round.delay);
        self.strike(round, volume);
        let struck = Instant::now();
        let has_accepted_loss = round.is_beyond_the_promise() && self.accept_any_loss(round.target);
        self.await_health();
        let healing = struck.elapsed();
        let report = ledger.report();
        println!("    healed in {healing:.0?}: {report}");
        let figure = |name: &str| report[name].as_u64().unwrap();
        assert!(figure("acknowledged") > 0, "no write was acknowledged, so nothing was tested");
        assert!(figure("lost") == 0 || has_accepted_loss, "acknowledged writes were lost");
        self.keys[round.target as usize] += figure("acknowledged") - figure("lost");
        tally.add(round, healing, &report);
        if round.work == Work::Restore {
            self.check_restore(moment);
        }
    }

    /// Waits until the deployment is Ready again, and accepts each loss that it offers. Returns whether there was one.
    fn accept_any_loss(&self, target: Target) -> bool {
        let generation = self.start_generation(target);
        let ready = || {
            let conditions = self.here.get(&target.object())["status"]["conditions"].take();
            conditions.as_array().unwrap().iter().find(|it| it["type"] == "Ready").cloned().unwrap()
        };
        // An offer lapses if its node restarts, as an outdated one does.
        let mut accepted = Value::Null;
        loop {
            let is_decided = |ready: &Value| {
                let is_new_offer = ready["reason"] == "DataLost" && ready["message"] != accepted;
                ready["observedGeneration"] == generation && (ready["status"] == "True" || is_new_offer)
            };
            let message = eventually(ready, is_decided)["message"].take();
            let Some((_, annotation)) = message.as_str().unwrap().split_once("annotate this resource with ") else {
                return !accepted.is_null();
            };
            println!("    {message}");
            self.here.kubectl(&format!("annotate --overwrite {} {annotation}", target.object()));
            accepted = message;
        }
    }

    fn start_work(&mut self, round: &Round, moment: usize) {
        let object = round.target.object();
        let index = round.target as usize;
        match round.work {
            Work::Nothing => {}
            Work::Scaling => {
                self.scalings[index] += 1;
                let field = if round.target == Target::Cluster { "shards" } else { "replicas" };
                self.here.edit(&object, json!({field: 2 + self.scalings[index] % 2}));
            }
            Work::Upgrade => {
                self.upgrades[index] += 1;
                self.here.edit(&object, json!({"image": format!("{REPOSITORY}:{}", TAGS[self.upgrades[index] % 2])}));
            }
            Work::Restore => self.start_restore(moment),
        }
    }

    fn strike(&self, round: &Round, volume: &Volume) {
        let here = self.here;
        let wait = || sleep(round.length);
        match round.fault {
            Fault::KillPrimary => here.kill(&here.name, &[&self.primary(round)]),
            Fault::FreezePrimary => here.freeze(&self.primary(round), wait),
            Fault::KillShard => {
                let shard = format!("{}-{}", round.target.name(), round.target.shard(round.pick));
                let pods = [0, 1, 2, 3].map(|ordinal| format!("{shard}-{ordinal}"));
                here.kill(&here.name, &pods.each_ref().map(String::as_str));
            }
            Fault::KillEveryPod => here.kill(&here.name, &[]),
            Fault::KillOperator => here.kill_operator(),
            Fault::KillMinio => here.kill("tools", &["minio"]),
            Fault::LoseVolume => volume.lose(),
            Fault::StopNode => here.stop_node(&volume.node, wait),
            Fault::StopOperatorsNode => here.stop_node(&here.operator_s_node(), wait),
            Fault::Partition => here.cut_off(&self.primary(round), wait),
            Fault::FillDisk => volume.fill(wait),
        }
    }

    fn primary(&self, round: &Round) -> String {
        round.target.primary(self.here, round.target.shard(round.pick))
    }

    /// A status from before a fault proves nothing. This makes a new generation, with an edit that takes no step.
    fn start_generation(&self, target: Target) -> u64 {
        let generation = self.here.get(&target.object())["metadata"]["generation"].as_u64().unwrap();
        let edit = json!({"replication": {"tolerateDisconnect": format!("{}s", 61 + generation % 16)}});
        self.here.edit(&target.object(), edit);
        generation + 1
    }

    fn await_health(&self) {
        for target in Target::ALL {
            self.start_generation(target);
        }
        let all = Target::ALL.map(Target::object).join(" ");
        self.here.wait(&all, "Ready");
        self.here.wait(&all, "Durable");
        self.here.wait(&Target::Cluster.object(), "Archiving");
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
