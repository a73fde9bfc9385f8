//! The command line. Results go to stdout, progress to stderr.

mod agent;
mod archive;
mod archive_options;
mod archive_summary;
mod backup;
mod backup_list;
mod backup_prune;
mod backup_verify;
mod check;
mod check_advice;
mod cluster;
mod diff;
mod failover;
mod feeder;
mod history;
mod in_cluster;
mod inspect;
mod keep_alive;
mod log;
mod log_summary;
mod node_table;
mod past_options;
mod past_text;
mod plan;
mod progress;
mod promote;
mod promotion;
mod proxy;
mod relay;
mod restore;
mod revert;
mod serve;
mod status;
mod takeover;

use clap::{CommandFactory, Parser, Subcommand};
use russet_protocol::job::flag;
use serde::Serialize;

use crate::output::Output;

/// A Redis-compatible store for Kubernetes, with continuous backup and restore to any millisecond.
#[derive(Parser)]
#[command(name = "russet", version)]
pub struct Arguments {
    /// The format of results
    #[arg(short, long = flag::OUTPUT, global = true, value_enum, default_value_t)]
    output: Output,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a manifest on this machine, and follow edits to it
    Up(crate::local::Args),
    /// Show a deployment's shards and health
    Status(status::Args),
    /// Show what applying a manifest would do
    Plan(plan::Args),
    /// Make a replica its shard's primary, and lose no write; or force that where the majority is lost
    Failover(failover::Args),
    /// Say what of a Redis server, cluster or file would not move in, and which manifest fits it
    Check(check::Args),
    /// Take one snapshot of every shard, or list, verify or prune an archive
    Backup(backup::Args),
    /// Archive a snapshot and then the write log, until stopped
    Archive(archive::Args),
    /// Search the archived writes, and print their positions
    Log(log::Args),
    /// List the biggest keys and prefixes of a snapshot or an RDB file
    Inspect(inspect::Args),
    /// Bring back the data of any archived moment
    Restore(restore::Args),
    /// Run a read-only server with the data of any archived moment
    Serve(serve::Args),
    /// Show a key's values over time, and who wrote them
    History(history::Args),
    /// Show the keys that differ between two moments
    Diff(diff::Args),
    /// Put back what a window of time changed, in a deployment that keeps serving
    Revert(revert::Args),
    /// Make a standby a primary
    Promote(promote::Args),
    /// Make a deployment look like one server, to clients that know neither Cluster nor Sentinel
    Proxy(proxy::Args),
    /// Run one server: russet server [redis.conf] [--name value]...
    Server,
    /// Print the CustomResourceDefinitions
    Crds,
    /// Run the Kubernetes controller
    Operator(crate::kubernetes::Args),
    /// Archive one node whenever it is its shard's primary
    Agent(agent::Args),
    /// Feed one node of a standby from an archive, whenever it is its shard's primary
    Standby(feeder::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Arguments {
    pub fn is_archiver(&self) -> bool {
        matches!(self.command, Command::Agent(_) | Command::Archive(_))
    }

    pub fn is_proxy(&self) -> bool {
        matches!(self.command, Command::Proxy(_))
    }

    pub async fn run(self) -> anyhow::Result<()> {
        let output = self.output;
        match self.command {
            Command::Proxy(arguments) => arguments.run().await,
            Command::Check(arguments) => arguments.run(output).await,
            Command::Backup(arguments) => arguments.run(output).await,
            Command::Archive(arguments) => arguments.run().await,
            Command::Log(arguments) => arguments.run(output).await,
            Command::Inspect(arguments) => arguments.run(output).await,
            Command::Restore(arguments) => arguments.run(output).await,
            Command::Serve(arguments) => arguments.run(output).await,
            Command::History(arguments) => arguments.run(output).await,
            Command::Diff(arguments) => arguments.run(output).await,
            Command::Revert(arguments) => arguments.run(output).await,
            Command::Promote(arguments) => arguments.run(output).await,
            Command::Agent(_) | Command::Standby(_) if keep_alive::is_asked_for() => keep_alive::run().await,
            Command::Agent(arguments) => arguments.run().await,
            Command::Standby(arguments) => arguments.run().await,
            Command::Up(arguments) => arguments.run(output).await,
            Command::Status(arguments) => arguments.run(output).await,
            Command::Plan(arguments) => arguments.run(output).await,
            Command::Failover(arguments) => arguments.run(output).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "russet", &mut script);
                let script = String::from_utf8(script)?;
                output.print(&script, || script.clone())
            }
            Command::Server => anyhow::bail!("server must be the first argument"),
            Command::Crds => print_definitions(output),
            Command::Operator(arguments) => arguments.run().await,
        }
    }
}

/// As `kubectl get -o json` prints several objects.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List<T> {
    api_version: &'static str,
    items: T,
    kind: &'static str,
}

fn print_definitions(output: Output) -> anyhow::Result<()> {
    let definitions = russet_api::definitions();
    let documents = definitions.iter().map(russet_api::yaml::write).collect::<Result<Vec<_>, _>>()?;
    let list = List { api_version: "v1", items: serde_json::to_value(definitions)?, kind: "List" };
    output.print(&list, || documents.join("---\n"))
}

#[cfg(test)]
mod tests {
    use russet_protocol::job::{BackupArguments, Destination, Expiry, OnConflict, RestoreArguments, VerifyArguments};

    use super::*;

    #[test]
    fn every_command_line_of_a_job_is_taken() {
        let backup = BackupArguments {
            server: "redis://a".into(),
            archive: "s3://b".into(),
            password_file: "p".into(),
            spec_file: "m".into(),
            summary_file: "s".into(),
        };
        let verify = VerifyArguments { archive: "s3://b".into(), deployment_id: "1d".into(), summary_file: "s".into() };
        let nodes = ["redis://a=0-5", "redis://b=6"].map(|node| node.parse().unwrap()).into();
        let keys = vec!["--a*".into(), "b".into()];
        let restore = |destination| RestoreArguments {
            archive: "s3://b".into(),
            time: None,
            backup: None,
            before: None,
            bucket_as_of: Some("2026-12-25T10:15:30Z".into()),
            deployment_id: Some("1d".into()),
            skip: Vec::new(),
            on_conflict: OnConflict::Earlier,
            expiry: Expiry::Remaining,
            summary_file: "s".into(),
            destination,
        };
        let dry_run = restore(Destination::DryRun { prints_result: true });
        let load = restore(Destination::Nodes { nodes, password_file: "p".into() });
        let live = restore(Destination::Live { server: "u".into(), password_file: "p".into(), keys, overwrite: true });
        let position = String::from("1-0a0b0c0d0e0f-7");
        let lines = [
            backup.words(),
            verify.words(),
            RestoreArguments { time: Some("10m ago".into()), ..dry_run }.words(),
            RestoreArguments { backup: Some("first".into()), ..load }.words(),
            RestoreArguments { before: Some(position.clone()), skip: vec![position], ..live }.words(),
        ];
        for words in lines {
            let parsed = Arguments::try_parse_from(["russet".into()].iter().chain(&words));
            assert_eq!(parsed.err().map(|error| error.to_string()), None, "{words:?}");
        }
    }
}
