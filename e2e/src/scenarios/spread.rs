//! The operator moves pods that were forced together.

use serde_json::json;

use crate::{
    faults::Undo,
    ledger::Ledger,
    namespace::{Namespace, manifest},
    shell::{attempt, eventually},
};

const SHOP: &str = "rediscluster/shop";

/// Kind's volumes are tied to their nodes, so the witness moves as it is, and the replica with a stand-in.
pub fn pods_that_piled_up_are_spread_again_under_writes(here: &Namespace) {
    let others = here.kind.nodes()[2..].join(" ");
    {
        let _undo = Undo(|| _ = attempt(&mut here.command(&format!("uncordon {others}")), ""));
        here.kubectl(&format!("cordon {others}"));
        here.apply(&manifest("RedisCluster", "shop", &json!({"shards": 1})));
        here.wait(SHOP, "Ready");
        let message = here.wait_for_reason(SHOP, "FaultTolerant", "CopiesTogether");
        assert!(message.ends_with("no node that the pods may use now would mend that"), "{message}");
    }
    let ledger = Ledger::of_cluster(here, "shop");
    here.wait(SHOP, "FaultTolerant");
    here.wait_for_reason(SHOP, "FaultTolerant", "Spread");
    here.wait(SHOP, "Ready");
    ledger.finish("two moves of pods");

    let mut nodes = ["shop-0-0", "shop-0-1", "shop-sentinel-0"].map(|pod| here.node_of(pod));
    nodes.sort();
    assert_eq!(nodes, here.kind.nodes()[1..]);
    let claims = || here.kubectl("get pvc -o jsonpath={.items[*].metadata.name}");
    eventually(claims, |names| names == "data-shop-0-0 data-shop-0-1");
    let status = here.russet(&format!("status {SHOP}")).unwrap();
    assert!(status.contains("2/2 nodes in sync") && status.contains("witness"), "{status}");
}
