//! Work that is slow, and is no fault.

use std::time::{Duration, Instant};

use serde_json::json;
use testkit::number_from_env;

use crate::{
    client::Client,
    ledger::Ledger,
    namespace::{Namespace, manifest},
};

const SHOP: &str = "rediscluster/shop";
const KEYS: u32 = 3000;
const SPIN: &str = "local t=redis.call('time')[1] repeat until redis.call('time')[1]-t>5";

pub fn slow_commands_snapshots_and_a_starved_cpu_cause_no_failover(here: &Namespace) {
    let spec = json!({"resources": {"limits": {"cpu": "100m"}}, "config": {"enable-debug-command": "yes"}});
    here.apply(&manifest("RedisCluster", "shop", &spec));
    here.wait(SHOP, "Ready");
    let shop = Client::new(here, "shop", 3);
    shop.write(0..KEYS);
    let primaries = shop.primaries();
    let epochs = || primaries.iter().map(|pod| shop.at(pod).info("shard_epoch")).collect::<Vec<_>>();
    let before = epochs();

    // Lua reads \32 as a space, which would end the argument here.
    let spin = format!("EVAL loadstring(\"{}\")() 0", SPIN.replace(' ', "\\32"));
    let commands =
        [("DEBUG SLEEP 5", "OK"), ("BGSAVE SCHEDULE", "Background"), (&spin, ""), ("BGREWRITEAOF", "Background")];
    let ledger = Ledger::slow(here, "shop");
    let end = Instant::now() + Duration::from_secs(60 * number_from_env("MINUTES", 4));
    let mut count = 0;
    while Instant::now() < end {
        let (command, wanted) = commands[count % commands.len()];
        let reply = shop.at(&primaries[count % primaries.len()]).call(command);
        assert!(reply.starts_with(wanted) && !reply.contains("ERR"), "{command}: {reply}");
        count += 1;
    }
    let written = ledger.finish(&format!("{count} slow commands and snapshots"))["acknowledged"].as_u64().unwrap();
    assert_eq!(epochs(), before);
    shop.expect_among(0..KEYS, written);
}
