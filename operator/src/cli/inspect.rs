//! `russet inspect`

use std::time::Duration;

use bytesize::ByteSize;
use russet_archive::{Inspection, Inspector, Restorer};

use super::{
    archive_options::{ArchiveOptions, TargetOptions},
    cluster::JobOptions,
    past_options::PrefixOptions,
    progress::with_progress,
};
use crate::{
    output::{Output, table},
    shutdown::unless_interrupted,
    tasks::server_command,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    #[command(flatten)]
    target: TargetOptions,

    /// How many keys and prefixes to list
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    top: u16,

    #[command(flatten)]
    prefixes: PrefixOptions,

    #[command(flatten)]
    job: JobOptions,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let Some(options) = self.archive.resolve(&self.job).await? else { return Ok(()) };
        let (archive, plan) = options.plan(&self.target.target()?, &[], Duration::ZERO).await?;
        let restorer = Restorer::new(archive, plan, server_command);
        let inspector = Inspector::new(self.top.into(), self.prefixes.rule());
        let inspecting = async { Ok(with_progress(&restorer, inspector.run(&restorer)).await?) };
        let found = unless_interrupted(inspecting).await?;
        output.print(&found, || text(&found))
    }
}

fn text(Inspection { total, types, keys, prefixes }: &Inspection) -> String {
    let size = |bytes| ByteSize(bytes).to_string();
    let types = types.iter().map(|(kind, tally)| (*kind, tally)).chain([("all", total)]);
    let prefixes = prefixes.iter().map(|it| (if it.prefix.is_empty() { "(other)" } else { &it.prefix }, &it.tally));
    let tallies = [("TYPE", types.collect::<Vec<_>>()), ("PREFIX", prefixes.collect())].map(|(title, rows)| {
        let rows = rows
            .into_iter()
            .map(|(name, it)| [name.into(), it.keys.to_string(), it.expiring.to_string(), size(it.bytes)]);
        table([title, "KEYS", "EXPIRING", "SIZE"], rows)
    });
    let keys =
        keys.iter().map(|it| [it.key.clone(), it.db.to_string(), it.kind.into(), it.items.to_string(), size(it.bytes)]);
    format!("{}\n\n{}", tallies.join("\n\n"), table(["KEY", "DB", "TYPE", "ITEMS", "SIZE"], keys))
}
