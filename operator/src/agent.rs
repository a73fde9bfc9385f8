//! `russet agent`: the archiver that runs beside one server.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use anyhow::anyhow;
use russet_archive::{Archive, Progress, archive_node};
use tiny_http::{Header, Response, Server};
use tokio::sync::watch;

use crate::{
    cli::archive_options::{SourceOptions, SpoolOptions},
    shutdown,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceOptions,

    /// s3://bucket/prefix or a directory
    #[arg(long, value_name = "ARCHIVE")]
    to: String,

    /// The deployment's spec as JSON, to keep in the archive; it may change while this runs
    #[arg(long, value_name = "FILE")]
    spec_file: Option<PathBuf>,

    /// Answer GET /status here
    #[arg(long, value_name = "IP:PORT")]
    status_address: Option<SocketAddr>,

    #[command(flatten)]
    spool: SpoolOptions,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<()> {
        let (stop, origin) = (shutdown::requested()?, self.source.origin()?);
        let options = self.spool.archiving(self.spec_file);
        if let Some(address) = self.status_address {
            // [::] takes IPv4 too, but does not exist where the kernel has no IPv6.
            let any_ipv4 = address.ip().is_unspecified().then(|| (Ipv4Addr::UNSPECIFIED, address.port()).into());
            let server = Server::http(&[address, any_ipv4.unwrap_or(address)][..])
                .map_err(|error| anyhow!("cannot listen on {address}: {error}"))?;
            let progress = options.progress.subscribe();
            std::thread::spawn(move || serve_status(&server, &progress));
        }
        let archive = Archive::open(&self.to).await?;
        let outcome = archive_node(&archive, &origin, &options, stop).await;
        archive.close().await;
        Ok(outcome?)
    }
}

fn serve_status(server: &Server, progress: &watch::Receiver<Progress>) {
    for request in server.incoming_requests() {
        let status = progress.borrow().status();
        _ = match (request.url(), serde_json::to_vec(&status), Header::from_bytes("Content-Type", "application/json")) {
            ("/status", Ok(json), Ok(kind)) => request.respond(Response::from_data(json).with_header(kind)),
            _ => request.respond(Response::empty(404)),
        };
    }
}
