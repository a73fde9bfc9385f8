//! `russet log`

use std::io::{ErrorKind, Write as _};

use anyhow::ensure;
use russet_archive::{Command, Time, Write, find_history, parse_time, printable};
use russet_server::{check_logged, key_matches, keys_of};
use serde::Serialize;

use super::{archive_options::ArchiveOptions, cluster::JobOptions};
use crate::output::Output;

/// Without `--full`, what is shown of an argument and of a command.
const SHOWN_BYTES: usize = 60;
const SHOWN_ARGUMENTS: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    #[command(flatten)]
    filter: Filter,

    /// From this time on, such as '10m ago'
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Up to and including this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,

    /// Stop after this many commands
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,

    /// Show long arguments and commands whole
    #[arg(long)]
    full: bool,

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
        let time =
            |text: &Option<String>, default| text.as_ref().map_or(Ok(default), |text| parse_time(text, Time::now()));
        let since = time(&self.since, Time(0))?;
        let until = time(&self.until, Time::MAX)?;
        let Some(options) = self.archive.resolve(&self.job).await? else { return Ok(()) };
        let archive = options.open().await?;
        let history = find_history(&archive, options.deployment_id.as_deref()).await?;
        let mut writes = archive.writes(&history, since, until).await?;
        let mut left = self.limit.unwrap_or(usize::MAX);
        for (after, before) in &writes.holes {
            tracing::warn!(
                "the archive has a hole between {after} and {before}: writes of that time may be missing here"
            );
        }
        let mut out = std::io::BufWriter::new(std::io::stdout());
        while left > 0
            && let Some(write) = writes.next().await?
        {
            let lines = write.commands.iter().filter_map(|command| line(&write, command, &self.filter, self.full));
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
}

fn line<'a>(write: &'a Write, command: &Command, filter: &Filter, is_full: bool) -> Option<Line<'a>> {
    let words: Vec<&[u8]> = command.arguments.iter().map(Vec::as_slice).collect();
    let (bytes, count) = if is_full { (usize::MAX, usize::MAX) } else { (SHOWN_BYTES, SHOWN_ARGUMENTS) };
    let shown = |word: &&[u8]| match word.split_at_checked(bytes) {
        Some((start, rest @ [_, ..])) => {
            format!("{}...({})", printable(start), russet_archive::count(rest.len(), "more byte"))
        }
        _ if word.is_empty() => "\"\"".into(),
        _ => printable(word),
    };
    let more = (words.len() - 1).checked_sub(count).filter(|more| *more > 0);
    filter.admits(&words).then(|| Line {
        position: write.position.to_string(),
        time: write.position.time,
        shard: &write.shard,
        db: command.db,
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
        let words = format!("{command} {}", self.arguments.join(" "));
        format!("{position}  {time}  shard {shard} db {db}  {}{together}{abandoned}", words.trim_end())
    }
}
