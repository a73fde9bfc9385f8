//! `russet diff`

use russet_archive::{Counts, Differences};

use super::{
    archive_options::ArchiveOptions,
    cluster::JobOptions,
    past_options::{DetailOptions, Opened, PrefixOptions, parse_moment},
    past_text,
    progress::with_bar,
};
use crate::{output::Output, shutdown::unless_interrupted};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    /// A time such as '10m ago', or a position from `russet log`, which means just before that write
    #[arg(long, value_name = "TIME")]
    from: String,

    /// The same, or latest
    #[arg(long, value_name = "TIME", default_value = "latest")]
    to: String,

    /// Compare only the keys that match, as in KEYS, and show their values and fields; it may be repeated
    #[arg(long, value_name = "PATTERN")]
    keys: Vec<String>,

    /// How many keys and prefixes to list
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    limit: usize,

    #[command(flatten)]
    prefixes: PrefixOptions,

    #[command(flatten)]
    detail: DetailOptions,

    #[command(flatten)]
    job: JobOptions,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let (from, to) = (parse_moment(&self.from)?, parse_moment(&self.to)?);
        let Some(options) = self.archive.resolve(&self.job).await? else { return Ok(()) };
        let opened = Opened::new(&options, &from).await?;
        let plans = [&opened.plan(&from).await?, &opened.plan(&to).await?];
        let comparing = opened.past.diff(plans, &self.keys, self.prefixes.rule(), self.limit, self.detail.detail());
        let found = unless_interrupted(async { Ok(with_bar(|| opened.past.progress(), comparing).await?) }).await?;
        output.print(&found, || text(&found))
    }
}

fn text(Differences { from, to, counts, prefixes, keys }: &Differences) -> String {
    let Counts { added, removed, changed } = counts;
    let headline = format!("from {from} to {to}: {added} added, {removed} removed, {changed} changed");
    if counts.total() == 0 {
        return headline;
    }
    let prefixes = past_text::prefixes(["PREFIX", "ADDED", "REMOVED", "CHANGED"], prefixes);
    format!("{headline}\n\n{prefixes}\n\n{}", past_text::keys(keys, counts.total()))
}
