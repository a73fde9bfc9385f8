//! The command line. Results go to stdout, progress to stderr.

mod output;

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
}

impl Arguments {
    pub async fn run(self) -> anyhow::Result<()> {
        let output = self.output;
        match self.command {
            Command::Operator => {
                let _ = crate::shutdown::requested()?;
                output.print(&"unavailable", || "unavailable".into())?;
                anyhow::bail!("this build has no controller")
            }
        }
    }
}
