//! What a node must remember across a restart: who it is, its role, and its peers.

use super::{membership::Membership, record::Record};
use crate::{persistence::replace_file, settings::Settings};
use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct State {
    format: u32,
    deployment: String,
    pub me: Record,
    pub peers: Vec<Record>,
}

pub fn read(settings: &Settings) -> anyhow::Result<Option<State>> {
    let path = &settings.state_file;
    let content = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        content => content.with_context(|| format!("cannot read {path}"))?,
    };
    let state: State =
        serde_json::from_slice(&content).with_context(|| format!("{path} is not a Russet node's state"))?;
    ensure!(state.format == FORMAT, "{path} has format {}, which is from a newer Russet", state.format);
    let (theirs, ours) = (&state.deployment, &settings.deployment_id);
    ensure!(theirs == ours, "{path} belongs to deployment '{theirs}', and this node to '{ours}'");
    Ok(Some(state))
}

pub fn write(settings: &Settings, members: &Membership) -> io::Result<()> {
    let (me, peers) = (members.me.clone(), members.records().skip(1).cloned().collect());
    let state = State { format: FORMAT, deployment: settings.deployment_id.clone(), me, peers };
    replace_file(settings.state_file.as_ref(), &serde_json::to_vec_pretty(&state)?)
}
