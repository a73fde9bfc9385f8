//! `russet standby`

use std::{net::Ipv4Addr, path::PathBuf};

use anyhow::Context;
use russet_archive::Feeder;
use russet_protocol::job::flag;
use tokio::net::TcpListener;

use super::past_options::KNOWLEDGE;
use crate::{shutdown, tasks::server_command};

#[derive(clap::Args)]
pub struct Args {
    /// s3://bucket/prefix, or a directory. Without one, the cluster in the server's standby-source
    archive: Option<String>,

    /// The history, where the archive has several
    #[arg(long = flag::DEPLOYMENT_ID, value_name = "ID")]
    deployment_id: Option<String>,

    /// The server's standby-port
    #[arg(long)]
    port: u16,

    /// The server's system-password-file
    #[arg(long = flag::PASSWORD_FILE, value_name = "FILE")]
    password_file: PathBuf,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let stop = shutdown::requested()?;
        let Self { archive, deployment_id: history, port, password_file } = self;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let feeder = Feeder { archive, history, password_file, server_command, knowledge: KNOWLEDGE };
        tokio::select! {
            outcome = feeder.serve(listener) => Ok(outcome?),
            () = stop => Ok(()),
        }
    }
}
