//! `russet revert`

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, bail, ensure};
use russet_api::DeploymentRef;
use russet_archive::{
    Counts, RevertConflict, RevertPlan, RevertReport, Scope, Target, Time, count, parse_time, shell_word, with_password,
};
use russet_client::Endpoint;
use russet_protocol::job::{HISTORY_VARIABLE, TARGET_PASSWORD_VARIABLE, TARGET_VARIABLE, flag};
use serde::Serialize;

use super::{
    archive_options::ArchiveOptions,
    cluster::JobOptions,
    past_options::{DetailOptions, Opened, PrefixOptions, WAIT, WriterOptions},
    past_text,
    progress::with_bar,
    relay,
};
use crate::{output::Output, shutdown::unless_interrupted};

/// However low `--limit` is, as the user must settle each.
const LISTED_CONFLICTS: usize = 1000;
/// Between this machine's clock and the target's.
const CLOCK_MARGIN: Duration = Duration::from_secs(60);
/// A stock server's write is dated at most this late.
const STOCK_LATENESS: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive: ArchiveOptions,

    /// The first moment whose writes are reverted, such as '10m ago'
    #[arg(long, value_name = "TIME")]
    since: String,

    /// The last such moment
    #[arg(long, value_name = "TIME")]
    until: String,

    /// Only the keys that match, as in KEYS; it may be repeated
    #[arg(long = flag::KEYS, value_name = "PATTERN")]
    keys: Vec<String>,

    #[command(flatten)]
    writers: WriterOptions,

    /// The redis:// URL of a server or of any node of a cluster, or a deployment [default: ARCHIVE, if that is one]
    #[arg(long = flag::INTO, value_name = "TARGET")]
    into: Option<String>,

    /// Read the target's password from this file
    #[arg(long = flag::PASSWORD_FILE, value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// Show the plan, and change nothing
    #[arg(long = flag::DRY_RUN)]
    dry_run: bool,

    /// Do not ask first
    #[arg(long, short, conflicts_with = "dry_run")]
    yes: bool,

    /// How many keys and prefixes to list
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    limit: usize,

    #[command(flatten)]
    prefixes: PrefixOptions,

    #[command(flatten)]
    detail: DetailOptions,

    #[command(flatten)]
    job: JobOptions,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    since: Time,
    until: Time,
    dry_run: bool,
    #[serde(flatten)]
    report: RevertReport,
    /// The command that reverts this revert.
    #[serde(skip_serializing_if = "Option::is_none")]
    undo: Option<String>,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let now = Time::now();
        let (since, until) = (parse_time(&self.since, now)?, parse_time(&self.until, now)?);
        ensure!(since <= until, "--since is later than --until");
        let scope = Scope { since, until, patterns: self.keys.clone(), writers: self.writers.writers() };
        let is_of_deployment = DeploymentRef::is_meant_by(&self.archive.archive);
        let into = self.into.clone().or(is_of_deployment.then(|| self.archive.archive.clone()));
        let into = into.context("give --into, with the server to change")?;
        if DeploymentRef::is_meant_by(&into) && !relay::is_relayed() {
            return self.in_jobs(&scope, &into, output).await;
        }
        ensure!(!is_of_deployment || relay::is_relayed(), "a deployment's archive reverts only --into a deployment");
        self.here(&scope, &into, output).await
    }

    async fn here(&self, scope: &Scope, into: &str, output: Output) -> anyhow::Result<()> {
        let url = std::env::var(TARGET_VARIABLE).unwrap_or(into.into());
        let password_file =
            std::env::var_os(TARGET_PASSWORD_VARIABLE).map(PathBuf::from).or(self.password_file.clone());
        let endpoint: Endpoint = with_password(&url.parse().context("bad target")?, password_file.as_deref()).await?;
        let mut options = self.archive.clone();
        if relay::is_relayed() && !DeploymentRef::is_meant_by(&options.archive) {
            options.deployment_id = options.deployment_id.or(std::env::var(HISTORY_VARIABLE).ok());
        } else {
            ensure!(
                !relay::is_due(&self.job, &options.archive),
                "the options for a Job go only with --into a deployment"
            );
            options = options.resolve(&self.job).await?.context("ARCHIVE must be one that can be reached from here")?;
        }
        let Opened { past, .. } = Opened::new(&options, &Target::Time(scope.until)).await?;
        let planning = async {
            let mut plan = with_bar(|| past.progress(), past.plan_revert(scope, WAIT)).await?;
            plan.check(&endpoint).await?;
            Ok(plan)
        };
        let mut plan = unless_interrupted(planning).await?;
        let mut undo = None;
        if !self.dry_run && plan.due() > 0 {
            if !self.yes {
                confirm(&text(&self.outcome(scope, &plan, true, None)?)).await?;
            }
            let began = Time::now();
            let client = format!("russet-revert-{}", began.0);
            let applying = async { Ok(with_bar(|| (0, 0), plan.apply(&endpoint, &client)).await?) };
            let applied = unless_interrupted(applying).await;
            let left = count(plan.due(), "key");
            let names_writers = applied.with_context(|| format!("{left} may not be back; the same command goes on"))?;
            undo = Some(self.undo(scope, into, began, names_writers.then_some(&client)));
        }
        let outcome = self.outcome(scope, &plan, self.dry_run, undo)?;
        output.print(&outcome, || text(&outcome))
    }

    fn outcome(
        &self,
        scope: &Scope,
        plan: &RevertPlan,
        dry_run: bool,
        undo: Option<String>,
    ) -> anyhow::Result<Outcome> {
        let report =
            plan.report(self.prefixes.rule(), self.limit, self.limit.max(LISTED_CONFLICTS), self.detail.detail())?;
        Ok(Outcome { since: scope.since, until: scope.until, dry_run, report, undo })
    }

    /// One Job makes the plan to show, and another makes it again and carries it out. The window is fixed by then, so
    /// the second can only find more conflicts.
    async fn in_jobs(&self, scope: &Scope, into: &str, output: Output) -> anyhow::Result<()> {
        ensure!(self.password_file.is_none(), "--password-file does not go with a deployment's name");
        let run = async |mode: &str, output: Output| {
            let mut words = self.words(scope, into);
            let PrefixOptions { separator, depth } = self.prefixes;
            words.extend([format!("--separator={}", char::from(separator)), format!("--depth={depth}")]);
            words.extend([format!("--limit={}", self.limit), mode.into()]);
            words.extend(self.detail.full.then(|| "--full".into()));
            words.extend((output == Output::Json).then(|| "--output=json".into()));
            relay::run_to_end(relay::start(&self.job, &self.archive.archive, Some(into), &words).await?).await
        };
        if !self.dry_run && !self.yes {
            confirm(&run("--dry-run", Output::Text).await?).await?;
        }
        let printed = run(if self.dry_run { "--dry-run" } else { "--yes" }, output).await?;
        Output::Text.print(&(), || printed)
    }

    /// The arguments that say what to revert, and where.
    fn words(&self, Scope { since, until, patterns, writers }: &Scope, into: &str) -> Vec<String> {
        let mut words = vec!["revert".into(), self.archive.archive.clone(), format!("--into={into}")];
        words.extend([format!("--since={since}"), format!("--until={until}")]);
        words.extend(patterns.iter().map(|pattern| format!("--keys={pattern}")));
        words.extend(writers.users.iter().map(|user| format!("--user={user}")));
        words.extend(writers.clients.iter().map(|client| format!("--client={client}")));
        words.extend(self.archive.deployment_id.iter().map(|id| format!("--deployment-id={id}")));
        words.extend(self.archive.bucket_as_of.iter().map(|time| format!("--bucket-as-of={time}")));
        words.extend(self.password_file.iter().map(|file| format!("--password-file={}", file.display())));
        words.extend(self.job.words());
        words
    }

    /// Where the log names no writer, only its time and its keys tell this revert's writes from others.
    fn undo(&self, scope: &Scope, into: &str, began: Time, client: Option<&String>) -> String {
        let mut own = Scope { since: began, until: Time::now(), writers: Default::default(), ..scope.clone() };
        match client {
            Some(client) => {
                own.since = began.minus(CLOCK_MARGIN).max(scope.since);
                own.writers.clients.push(client.clone());
            }
            None => own.until = own.until.plus(STOCK_LATENESS),
        }
        // A URL is shown without its password.
        let url = into.parse::<Endpoint>().ok().filter(|_| into.contains("://"));
        let mut words = self.words(&own, &url.as_ref().map_or(into.into(), Endpoint::to_string));
        if self.password_file.is_none() && url.is_some_and(|url| url.password.is_some()) {
            words.push("--password-file=FILE-WITH-THE-PASSWORD".into());
        }
        if client.is_some() {
            words.iter_mut().filter(|word| word.starts_with("--until=")).for_each(|word| *word = "--until=now".into());
        }
        format!("russet {}", words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
    }
}

async fn confirm(plan: &str) -> anyhow::Result<()> {
    eprint!("{}\n\nGo on? [y/N] ", plan.trim_end());
    let reading = tokio::task::spawn_blocking(|| std::io::stdin().lines().next());
    match unless_interrupted(async { Ok(reading.await?) }).await?.transpose()? {
        Some(answer) if ["y", "yes"].contains(&&*answer.trim().to_lowercase()) => Ok(()),
        Some(_) => bail!("nothing was changed"),
        None => bail!("there was no answer, so nothing was changed\nhelp: give --yes to go on without one"),
    }
}

fn text(Outcome { since, until, dry_run, report, undo }: &Outcome) -> String {
    let RevertReport { counts, unneeded, conflict_count, prefixes, keys, conflicts } = report;
    let Counts { added, removed, changed } = counts;
    let verb = if *dry_run { "would revert" } else { "reverted" };
    let mut text = format!(
        "{verb} {} written from {since} to {until}: {added} brought back, {removed} removed, {changed} changed back\n",
        count(counts.total(), "key")
    );
    if *unneeded > 0 {
        text += &format!("already as before: {}\n", count(*unneeded, "key"));
    }
    if counts.total() > 0 {
        let prefixes = past_text::prefixes(["PREFIX", "BROUGHT BACK", "REMOVED", "CHANGED BACK"], prefixes);
        text += &format!("\n{prefixes}\n\n{}", past_text::keys(keys, counts.total()));
    }
    if *conflict_count > 0 {
        text += &format!("\nin conflict, and left alone: {}\n", count(*conflict_count, "key"));
        text.extend(
            conflicts.iter().map(|RevertConflict { key, db, reason }| format!("  {key} (db {db}): {reason}\n")),
        );
        text.extend((*conflict_count > conflicts.len() as u64).then_some("  ...\n"));
    }
    text + &undo.as_ref().map(|undo| format!("\nto revert this in turn:\n  {undo}")).unwrap_or_default()
}
