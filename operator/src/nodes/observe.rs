//! What a server says of itself.

use anyhow::Context;
use russet_api::{READY, holds};
use russet_client::{Connection, Info, Role};
use russet_plan::{Memory, Moving, NodeId, Server};
use russet_resp::Frame;

use super::Nodes;

/// One failure is a blip, and the next attempt mends it.
const SYNC_FAILURES: u64 = 3;

impl Nodes<'_> {
    pub async fn observe(&self, id: NodeId) -> Result<Server, String> {
        let read = async {
            let (mut connection, info) = self.open(id).await?;
            let sees_cluster = self.deployment.is_cluster() && self.sees_cluster(&mut connection).await?;
            let mut server = read(id, &info, sees_cluster)?;
            server.is_cut_off = server.is_primary() && !server.has_majority && refuses_writes(&mut connection).await?;
            anyhow::Ok(server)
        };
        read.await.map_err(|error| format!("{error:#}"))
    }

    /// The list of nodes is long in a large cluster, so it is read only until the deployment is Ready.
    async fn sees_cluster(&self, connection: &mut Connection) -> anyhow::Result<bool> {
        let state = Info::parse(&connection.call_text(&["CLUSTER", "INFO"]).await?);
        let is_ok = state.text("cluster_state") == Some("ok");
        if !is_ok || holds(&self.deployment.status.conditions, READY) {
            return Ok(is_ok);
        }
        Ok(connection.cluster_nodes().await?.iter().all(|node| node.primary.is_some() || !node.slots.is_empty()))
    }
}

/// Tries a write that can change nothing, as no library's name has a space.
async fn refuses_writes(connection: &mut Connection) -> anyhow::Result<bool> {
    let replies = connection.pipeline([["FUNCTION", "DELETE", "no library"]]).await?;
    let is_for_want_of_voters = |error: &str| error.starts_with("CLUSTERDOWN") || error.starts_with("NOREPLICAS");
    Ok(matches!(&replies[..], [Frame::Error(error)] if is_for_want_of_voters(error)))
}

fn read(id: NodeId, info: &Info, sees_cluster: bool) -> anyhow::Result<Server> {
    let text = |field| info.text(field).unwrap_or_default().to_string();
    let given = |field| Some(text(field)).filter(|text| !text.is_empty());
    let number = |field| info.get(field).unwrap_or(0u64);
    let nodes = |field| text(field).split(',').filter_map(|name| name.parse().ok()).filter(|it| *it != id).collect();
    let is_primary = info.flag("is_primary");
    let linked = if id.is_sentinel() { given("shard_primary").is_some() } else { text("master_link_status") == "up" };
    let moving = match &text("move_state")[..] {
        "sending" => info.get("move_peer").map_or(Moving::Committed, Moving::To),
        "flipping" | "receiving" => Moving::Committed,
        "failed" => Moving::Failed(text("move_error")),
        _ => Moving::No,
    };
    let used = number("used_memory").saturating_sub(number("mem_not_counted_for_evict"));
    Ok(Server {
        state: info.node_state().context("its node_state is one that this operator does not know")?,
        role: if is_primary { Role::Primary } else { Role::Replica },
        unready: (!info.flag("ready")).then(|| text("unready_reason")),
        linked,
        follows_outside: is_primary && info.role() == Some(Role::Replica),
        sync_error: given("sync_error").filter(|_| !linked && number("sync_failures") >= SYNC_FAILURES),
        awaiting: nodes("awaiting"),
        known: nodes("known_nodes"),
        has_majority: info.text("has_majority") != Some("0"),
        is_cut_off: false,
        sees_cluster,
        run_id: text("run_id"),
        epoch: number("shard_epoch"),
        replication_id: text("master_replid"),
        offset: number("master_repl_offset"),
        slots: text("slots").parse()?,
        moving,
        memory: Memory { used, data: number("used_memory_dataset"), max: number("maxmemory") },
        volume_use: number("volume_size").saturating_sub(number("volume_free")) as f64
            / number("volume_size").max(1) as f64,
        is_volume_failing: text("aof_last_write_status") == "err",
        credentials: text("credentials"),
        credentials_error: given("credentials_error"),
    })
}
