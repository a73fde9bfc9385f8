//! What a node must remember across a restart: who it is, its role, its peers and its votes.

use crate::{base::files::replace_file, settings::Settings};
use anyhow::{Context, ensure};
use russet_quorum::cluster::{Record, Stored, Vote};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fs,
    io::{self, ErrorKind},
    path::Path,
};

const FORMAT: u32 = 1;
const LEAST_RESERVE: usize = 64 * 1024;

#[derive(Serialize, Deserialize)]
struct State {
    format: u32,
    deployment: String,
    me: Record,
    peers: Vec<Record>,
    votes: BTreeMap<String, Vote>,
    /// It has started with no state, and has not heard from every peer since.
    #[serde(default)]
    uninformed: bool,
    /// Where the log ended, if this is a primary that stopped in good order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stopped_at: Option<u64>,
}

pub fn read(settings: &Settings) -> anyhow::Result<Option<Stored>> {
    let path = &settings.state_file;
    let content = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        content => content.with_context(|| format!("cannot read {path}"))?,
    };
    let State { format, deployment, me, peers, votes, uninformed, stopped_at } =
        serde_json::from_slice(&content).with_context(|| format!("{path} is not a Russet node's state"))?;
    ensure!(format == FORMAT, "{path} has format {format}, which is from a newer Russet");
    let ours = &settings.deployment_id;
    ensure!(deployment == *ours, "{path} belongs to deployment '{deployment}', and this node to '{ours}'");
    Ok(Some(Stored { me, peers, votes, is_informed: !uninformed, stopped_at }))
}

pub fn write(settings: &Settings, Stored { me, peers, votes, is_informed, stopped_at }: Stored) -> io::Result<()> {
    let deployment = settings.deployment_id.clone();
    let state = State { format: FORMAT, deployment, me, peers, votes, uninformed: !is_informed, stopped_at };
    let content = serde_json::to_vec_pretty(&state)?;
    let path = Path::new(&settings.state_file);
    if settings.is_managed() { replace_using_reserve(path, &content) } else { replace_file(path, &content) }
}

/// A node whose disk is full must still vote, and take a replica into its in-sync set to hand over to it. So a second
/// file holds room for its state.
fn replace_using_reserve(path: &Path, content: &[u8]) -> io::Result<()> {
    let reserve = path.with_added_extension("reserve");
    match replace_file(path, content) {
        Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            fs::remove_file(&reserve).map_err(|_| error)?;
            replace_file(path, content)?;
        }
        outcome => outcome?,
    }
    let length = (2 * content.len()).next_power_of_two().max(LEAST_RESERVE);
    if !fs::metadata(&reserve).is_ok_and(|file| file.len() >= length as u64) {
        // Zeros would take no room on a file system that compresses.
        let mut filler = vec![0; length];
        fastrand::fill(&mut filler);
        // On a full disk it takes back as much as there is.
        _ = fs::write(&reserve, filler);
    }
    Ok(())
}
