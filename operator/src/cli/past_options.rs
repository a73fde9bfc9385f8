//! What the commands that look into the past share.

use std::time::Duration;

use anyhow::ensure;
use russet_archive::{
    Archive, Detail, Knowledge, Past, Plan, PrefixRule, Target, Time, Writers, check_no_key_is_in_transit,
    find_history, find_plan, parse_time,
};

use super::archive_options::ArchiveOptions;
use crate::tasks::server_command;

pub const KNOWLEDGE: Knowledge = Knowledge {
    keys_of: russet_server::keys_of,
    keys_changed_by: russet_server::keys_changed_by,
    matches: russet_server::key_matches,
};

/// For the archive to reach a time. An idle shard's log is uploaded once a minute.
pub const WAIT: Duration = Duration::from_secs(75);

#[derive(clap::Args)]
pub struct SpanOptions {
    /// From this time on, such as '10m ago'
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Up to and including this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

#[derive(clap::Args)]
pub struct WriterOptions {
    /// Only the writes of this ACL user; it may be repeated
    #[arg(long, value_name = "NAME")]
    pub user: Vec<String>,

    /// Only the writes of clients whose name, from CLIENT SETNAME, matches as in KEYS; it may be repeated
    #[arg(long, value_name = "PATTERN")]
    pub client: Vec<String>,
}

#[derive(clap::Args)]
pub struct PrefixOptions {
    /// What ends each part of a key's name
    #[arg(long, value_name = "CHARACTER", default_value = ":", value_parser = one_byte)]
    pub separator: u8,

    /// How many parts make a prefix
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    pub depth: u8,
}

#[derive(clap::Args)]
pub struct DetailOptions {
    /// Show long values and commands whole
    #[arg(long)]
    pub full: bool,
}

/// One history of an archive, open.
pub struct Opened {
    pub past: Past,
    archive: Archive,
    history: String,
}

fn one_byte(text: &str) -> Result<u8, &'static str> {
    if let [byte] = text.as_bytes() { Ok(*byte) } else { Err("it must be one ASCII character") }
}

/// A time, `latest`, or a position from `russet log`, which means just before that write.
pub fn parse_moment(text: &str) -> anyhow::Result<Target> {
    Ok(match text.parse() {
        _ if text.trim().eq_ignore_ascii_case("latest") => Target::Latest,
        Ok(position) => Target::Before(position),
        Err(_) => Target::Time(parse_time(text, Time::now())?),
    })
}

impl SpanOptions {
    pub fn span(&self) -> anyhow::Result<(Time, Time)> {
        let now = Time::now();
        let time = |text: &Option<String>, default| text.as_ref().map_or(Ok(default), |text| parse_time(text, now));
        let (since, until) = (time(&self.since, Time(0))?, time(&self.until, Time::MAX)?);
        ensure!(since <= until, "--since is later than --until");
        Ok((since, until))
    }
}

impl WriterOptions {
    pub fn writers(&self) -> Writers {
        Writers { users: self.user.clone(), clients: self.client.clone() }
    }
}

impl PrefixOptions {
    pub fn rule(&self) -> PrefixRule {
        PrefixRule { separator: self.separator, depth: self.depth.into() }
    }
}

impl DetailOptions {
    pub fn detail(&self) -> Detail {
        if self.full { Detail { parts: usize::MAX, bytes: usize::MAX } } else { Detail { parts: 12, bytes: 60 } }
    }
}

impl Opened {
    /// Of several histories, it takes the only one that has this moment.
    pub async fn new(options: &ArchiveOptions, moment: &Target) -> anyhow::Result<Self> {
        let archive = options.open().await?;
        let history = match &options.deployment_id {
            None if archive.deployments().await?.len() > 1 => {
                find_plan(&archive, None, moment, &[], WAIT).await?.deployment
            }
            named => find_history(&archive, named.as_deref()).await?,
        };
        Ok(Self { past: Past::new(archive.clone(), history.clone(), server_command, KNOWLEDGE), archive, history })
    }

    pub async fn plan(&self, target: &Target) -> anyhow::Result<Plan> {
        let plan = find_plan(&self.archive, Some(&self.history), target, &[], WAIT).await?;
        if matches!(target, Target::Time(_) | Target::Before(_)) {
            check_no_key_is_in_transit(&self.archive, &plan, plan.time()).await?;
        }
        Ok(plan)
    }
}
