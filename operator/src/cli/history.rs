//! `russet history`

use anyhow::Context;
use russet_archive::{Cause, Event, KeyHistory, Target, Time, count};

use super::{
    archive_options::ArchiveOptions,
    cluster::JobOptions,
    past_options::{DetailOptions, Opened, SpanOptions},
    past_text,
    progress::with_bar,
};
use crate::{output::Output, shutdown::unless_interrupted};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    /// The key's exact name; in double quotes, it may have escapes such as \x00
    key: String,

    #[command(flatten)]
    span: SpanOptions,

    /// How many changes to show, from the last back
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,

    #[command(flatten)]
    detail: DetailOptions,

    #[command(flatten)]
    job: JobOptions,
}

/// It takes a key as every command here prints one.
fn parse_key(text: &str) -> anyhow::Result<Vec<u8>> {
    if text.len() < 2 || !text.starts_with('"') || !text.ends_with('"') {
        return Ok(text.into());
    }
    let words = russet_resp::split_words(text.as_bytes()).ok().and_then(|words| <[_; 1]>::try_from(words).ok());
    words.map(|[key]| key).context("inside a KEY in double quotes, write \\\" for a quote")
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let (key, span) = (parse_key(&self.key)?, self.span.span()?);
        let Some(options) = self.archive.resolve(&self.job).await? else { return Ok(()) };
        let end = if span.1 == Time::MAX { Target::Latest } else { Target::Time(span.1) };
        let Opened { past, .. } = Opened::new(&options, &end).await?;
        let reading = past.history(&key, span, self.limit as usize, self.detail.detail());
        let history = unless_interrupted(async { Ok(with_bar(|| past.progress(), reading).await?) }).await?;
        output.print(&history, || text(&history))
    }
}

fn text(KeyHistory { key, events, omitted, holes }: &KeyHistory) -> String {
    let mut text: String = holes.iter().map(|hole| format!("warning: {}\n", past_text::hole(hole))).collect();
    if events.is_empty() {
        text += &format!("there was no key {key} at any of that time");
    }
    if *omitted > 0 {
        text += &format!("({} left out; see --limit)\n", count(*omitted, "earlier write"));
    }
    text + &events.iter().map(lines).collect::<String>()
}

fn lines(event: &Event) -> String {
    let Event { time, shard, db, by, .. } = event;
    let what = match (event.cause, &event.command) {
        (Cause::Write, Some(command)) if by.is_known => format!("{command}  by {by}"),
        (Cause::Write, command) => command.clone().unwrap_or_default(),
        (Cause::Start, _) => "as it was then".into(),
        (Cause::Expired, _) => "expired".into(),
        (Cause::Evicted, _) => "evicted".into(),
        (Cause::Moved, _) => format!("moved with its slot to shard {shard}"),
    };
    let changes = past_text::fields(&event.changes, event.more_changes);
    format!("{time}  db {db}  {what}\n{changes}    = {}\n", past_text::value(event.value.as_ref()))
}
