//! The command line. Results go to stdout, progress to stderr.

mod archive;
pub mod archive_options;
mod archive_summary;
mod backup;
mod backup_list;
mod output;
mod restore;

use clap::{Parser, Subcommand};
pub use output::Output;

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
    /// Run the Kubernetes controller
    Operator,
    /// Take one snapshot of every shard, or list what an archive holds
    Backup(backup::Args),
    /// Archive a snapshot and then the write log, until stopped
    Archive(archive::Args),
    /// Bring back the data of any archived moment
    Restore(restore::Args),
    /// Archive one node whenever it is its shard's primary
    Agent(crate::agent::Args),
}

impl Arguments {
    pub async fn run(self) -> anyhow::Result<()> {
        let output = self.output;
        match self.command {
            Command::Backup(arguments) => arguments.run(output).await,
            Command::Archive(arguments) => arguments.run().await,
            Command::Restore(arguments) => arguments.run(output).await,
            Command::Agent(arguments) => arguments.run().await,
            Command::Operator => {
                let _ = crate::shutdown::requested()?;
                output.print(&"unavailable", || "unavailable".into())?;
                anyhow::bail!("this build has no controller")
            }
        }
    }
}
