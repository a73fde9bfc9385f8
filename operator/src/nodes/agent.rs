//! What an agent says of the archive.

use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use jiff::Timestamp;
use russet_api::ArchiveUsage;
use russet_client::Address;
use russet_plan::Agent;
use serde::Deserialize;

use super::PATIENCE;

const MAX_REPLY: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentStatus {
    active: bool,
    pub archived_to: Option<Timestamp>,
    error: Option<String>,
    upkeep_error: Option<String>,
    restorable_from: Option<String>,
    usage: Option<ArchiveUsage>,
    verification: Option<Verification>,
}

#[derive(Deserialize)]
struct Verification {
    error: Option<String>,
}

pub async fn observe_agent(address: Address) -> Result<Agent, String> {
    let ask = async {
        let client = Client::builder(TokioExecutor::new()).build_http::<Empty<&[u8]>>();
        let reply = client.get(format!("http://{address}/status").parse()?).await?;
        let body = Limited::new(reply.into_body(), MAX_REPLY).collect().await.map_err(anyhow::Error::from_boxed)?;
        anyhow::Ok(serde_json::from_slice::<AgentStatus>(&body.to_bytes())?)
    };
    let status = tokio::time::timeout(PATIENCE, ask).await.map_err(anyhow::Error::from).flatten();
    let AgentStatus { active, archived_to, error, upkeep_error, restorable_from, usage, verification } =
        status.map_err(|error| format!("cannot ask the agent at {address}: {}", error.root_cause()))?;
    // One that has not yet seen its node's promotion still gives the time of an earlier term.
    let lag =
        archived_to.filter(|_| active).map(|time| Timestamp::now().duration_since(time).try_into().unwrap_or_default());
    let verification = verification.map(|last| last.error.map_or(Ok(()), Err));
    Ok(Agent { lag, error, upkeep_error, restorable_from, usage, verification })
}
