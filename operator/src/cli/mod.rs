//! The command line. Results go to stdout, progress to stderr.

mod agent;
mod archive;
mod archive_options;
mod archive_summary;
mod backup;
mod backup_list;
mod backup_prune;
mod backup_verify;
mod cluster;
mod failover;
mod in_cluster;
mod inspect;
mod keep_alive;
mod log;
mod node_table;
mod plan;
mod progress;
mod promotion;
mod relay;
mod restore;
mod status;
mod takeover;

use clap::{CommandFactory, Parser, Subcommand};

use crate::output::Output;

/// A Redis-compatible store for Kubernetes, with continuous backup and restore to any millisecond.
#[derive(Parser)]
#[command(name = "russet", version)]
pub struct Arguments {
    /// The format of results
    #[arg(short, long, global = true, value_enum, default_value_t)]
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
    /// Run one server: russet server [redis.conf] [--name value]...
    Server,
    /// Print the CustomResourceDefinitions
    Crds,
    /// Run the Kubernetes controller
    Operator(crate::kubernetes::Args),
    /// Archive one node whenever it is its shard's primary
    Agent(agent::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Arguments {
    pub async fn run(self) -> anyhow::Result<()> {
        let output = self.output;
        match self.command {
            Command::Backup(arguments) => arguments.run(output).await,
            Command::Archive(arguments) => arguments.run().await,
            Command::Log(arguments) => arguments.run(output).await,
            Command::Inspect(arguments) => arguments.run(output).await,
            Command::Restore(arguments) => arguments.run(output).await,
            Command::Agent(_) if keep_alive::is_asked_for() => keep_alive::run().await,
            Command::Agent(arguments) => arguments.run().await,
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

fn print_definitions(output: Output) -> anyhow::Result<()> {
    let definitions = russet_api::definitions();
    let documents = definitions.iter().map(russet_api::yaml::write).collect::<Result<Vec<_>, _>>()?;
    let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": definitions});
    output.print(&list, || documents.join("---\n"))
}
