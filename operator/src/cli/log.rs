//! `russet log`

use std::{
    cell::Cell,
    io::{ErrorKind, Write as _},
};

use anyhow::ensure;
use russet_archive::{By, Command, Detail, Time, Write, Writes, abridged, find_history, printable};
use russet_server::{check_logged, key_matches, keys_of};
use serde::Serialize;

use super::{
    archive_options::ArchiveOptions,
    cluster::JobOptions,
    log_summary::Tally,
    past_options::{DetailOptions, SpanOptions, WriterOptions},
    past_text,
    progress::with_bar,
};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    #[command(flatten)]
    filter: Filter,

    #[command(flatten)]
    writers: WriterOptions,

    #[command(flatten)]
    span: SpanOptions,

    /// Stop after this many commands
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,

    /// Draw the writes over time by command, and name their writers, in place of listing them
    #[arg(long, conflicts_with_all = ["limit", "full"])]
    summary: bool,

    #[command(flatten)]
    detail: DetailOptions,

    #[command(flatten)]
    job: JobOptions,
}

#[derive(clap::Args)]
struct Filter {
    /// Only this command, in any letter case, and what it is logged as; it may be repeated
    #[arg(long)]
    command: Vec<String>,

    /// Only commands that can have changed a key which matches, as in KEYS; it may be repeated
    #[arg(long, value_name = "PATTERN")]
    key: Vec<String>,
}

#[derive(Serialize)]
struct Line<'a> {
    position: String,
    time: Time,
    shard: &'a str,
    db: Option<u32>,
    #[serde(flatten)]
    by: &'a By,
    command: String,
    keys: Vec<String>,
    arguments: Vec<String>,
    /// How many commands share the position, as a transaction's or a script's do.
    commands: usize,
    abandoned: bool,
}

/// Commands that a log has in the form of others.
const LOGGED_AS: [(&str, &str); 15] = [
    ("expire pexpire expireat pexpireat", "pexpireat del unlink"),
    ("hexpire hpexpire hexpireat hpexpireat", "hpexpireat hdel"),
    ("setex psetex getset incrbyfloat", "set"),
    ("getex", "pexpireat persist del unlink"),
    ("getdel migrate", "del unlink"),
    ("hincrbyfloat", "hset hsetex"),
    ("hgetdel hgetex hsetex", "hdel hpexpireat hpersist hset"),
    ("spop", "srem del unlink"),
    ("blpop brpop blmpop lmpop", "lpop rpop"),
    ("blmove brpoplpush", "lmove rpoplpush"),
    ("bzpopmin bzpopmax bzmpop zmpop", "zpopmin zpopmax"),
    ("xreadgroup xautoclaim", "xclaim xgroup xack"),
    ("geoadd", "zadd"),
    ("georadius georadiusbymember geosearchstore", "zadd del"),
    ("restore-asking", "restore"),
];
/// These change keys that they do not name.
const KEYLESS: [&str; 4] = ["flushall", "flushdb", "swapdb", "trimslots"];

impl Filter {
    /// Adds the forms in which the commands are logged.
    fn widen(&mut self) -> anyhow::Result<()> {
        for name in self.command.clone().iter().map(|name| name.to_lowercase()) {
            let help = "help: search for the commands that it runs, or with --key";
            ensure!(!["eval", "evalsha", "fcall"].contains(&&*name), "a script is logged as its writes\n{help}");
            let forms = LOGGED_AS.iter().filter(|(names, _)| names.split(' ').any(|known| known == name));
            self.command.extend(forms.flat_map(|(_, forms)| forms.split(' ').map(String::from)));
        }
        Ok(())
    }

    fn admits(&self, arguments: &[&[u8]]) -> bool {
        let is_named = |name: &str| arguments[0].eq_ignore_ascii_case(name.as_bytes());
        (self.command.is_empty() || self.command.iter().any(|name| is_named(name)))
            && (self.key.is_empty() || KEYLESS.into_iter().any(is_named) || self.names_wanted_key(arguments))
    }

    fn names_wanted_key(&self, arguments: &[&[u8]]) -> bool {
        let is_wanted = |key: &[u8]| self.key.iter().any(|pattern| key_matches(pattern.as_bytes(), key));
        let keys = keys_of(arguments);
        // Any argument of a command that Russet does not know may be a key.
        if keys.is_empty() && check_logged(arguments).is_err() {
            return arguments[1..].iter().any(|argument| is_wanted(argument));
        }
        keys.into_iter().any(is_wanted)
    }
}

impl Args {
    pub async fn run(mut self, output: Output) -> anyhow::Result<()> {
        self.filter.widen()?;
        let (since, until) = self.span.span()?;
        let Some(options) = self.archive.clone().resolve(&self.job).await? else { return Ok(()) };
        let archive = options.open().await?;
        let history = find_history(&archive, options.deployment_id.as_deref()).await?;
        let writes = archive.writes(&history, since, until).await?;
        writes.holes.iter().for_each(|hole| tracing::warn!("{}", past_text::hole(hole)));
        if self.summary { self.sum_up(writes, output).await } else { self.list(writes, output).await }
    }

    /// The next that one of the chosen writers made.
    async fn next(&self, writes: &mut Writes) -> anyhow::Result<Option<Write>> {
        let writers = self.writers.writers();
        while let Some(write) = writes.next().await? {
            ensure!(
                write.by.is_known || writers.admits_all(),
                "at {} the log does not say who wrote, as that of a stock server or an older Russet never does\n\
                 help: search without --user and --client, or give a later --since",
                write.position.time
            );
            if writers.admits(&write.by, key_matches) {
                return Ok(Some(write));
            }
        }
        Ok(None)
    }

    async fn list(&self, mut writes: Writes, output: Output) -> anyhow::Result<()> {
        let mut left = self.limit.unwrap_or(usize::MAX);
        let mut out = std::io::BufWriter::new(std::io::stdout());
        while left > 0
            && let Some(write) = self.next(&mut writes).await?
        {
            let lines = write.commands.iter().filter_map(|it| line(&write, it, &self.filter, self.detail.detail()));
            for line in lines.take(left) {
                left -= 1;
                let text = if output == Output::Json { serde_json::to_string(&line)? } else { line.text() };
                match writeln!(out, "{text}").and_then(|()| out.flush()) {
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
                    written => written?,
                }
            }
        }
        Ok(writes.verify().await?)
    }

    async fn sum_up(&self, mut writes: Writes, output: Output) -> anyhow::Result<()> {
        let progress = Cell::new(writes.progress());
        let counting = async {
            let mut tally = Tally::default();
            while let Some(write) = self.next(&mut writes).await? {
                progress.set(writes.progress());
                for command in write.commands.iter().filter(|_| !write.abandoned) {
                    let words: Vec<&[u8]> = command.arguments.iter().map(Vec::as_slice).collect();
                    if self.filter.admits(&words) {
                        tally.add(write.position.time, printable(words[0]).to_uppercase(), &write.by);
                    }
                }
            }
            anyhow::Ok(tally.summary())
        };
        let summary = with_bar(|| progress.get(), counting).await?;
        output.print(&summary, || summary.text())
    }
}

fn line<'a>(write: &'a Write, command: &Command, filter: &Filter, detail: Detail) -> Option<Line<'a>> {
    let words: Vec<&[u8]> = command.arguments.iter().map(Vec::as_slice).collect();
    let Detail { parts: count, bytes } = detail;
    let shown = |word: &&[u8]| abridged(word, bytes);
    let more = (words.len() - 1).checked_sub(count).filter(|more| *more > 0);
    filter.admits(&words).then(|| Line {
        position: write.position.to_string(),
        time: write.position.time,
        shard: &write.shard,
        db: command.db,
        by: &write.by,
        command: printable(words[0]).to_uppercase(),
        keys: keys_of(&words).into_iter().map(printable).collect(),
        arguments: words[1..]
            .iter()
            .take(count)
            .map(shown)
            .chain(more.map(|more| format!("...({more} more)")))
            .collect(),
        commands: write.commands.len(),
        abandoned: write.abandoned,
    })
}

impl Line<'_> {
    fn text(&self) -> String {
        let Self { position, time, shard, command, .. } = self;
        let db = self.db.map_or("?".into(), |db| db.to_string());
        let together = if self.commands > 1 { format!("  (one of {} together)", self.commands) } else { String::new() };
        let abandoned = if self.abandoned { "  (dropped by a failover)" } else { "" };
        let by = if self.by.is_known { format!("  by {}", self.by) } else { String::new() };
        let words = format!("{command} {}", self.arguments.join(" "));
        format!("{position}  {time}  shard {shard} db {db}  {}{by}{together}{abandoned}", words.trim_end())
    }
}
