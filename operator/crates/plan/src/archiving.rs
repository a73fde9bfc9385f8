//! What the agents say of each archive, as conditions and status.

use std::time::Duration;

use russet_api::{ARCHIVING, ArchiveUsage, BackupTarget, Finding, MIRRORED, MirrorStatus, VERIFIED};

use crate::{Agent, members::Situation, reason};

/// An idle shard's log is stored once a minute. An agent that is behind with writes says so far sooner.
const MAX_ARCHIVE_LAG: Duration = Duration::from_secs(90);

/// An agent that has not begun by then must not hold up scaling.
const AGENT_START: Duration = Duration::from_secs(20);

/// What one agent knows for a whole archive.
#[derive(Default)]
pub(crate) struct Overview {
    pub restorable_from: Option<String>,
    pub usage: Option<ArchiveUsage>,
}

/// The reason and the message of the first shard that does not stream to a target.
fn trouble(now: &Situation, target: usize) -> Option<(&'static str, String)> {
    now.shards().find_map(|shard| {
        let (reason, problem) = match now.world.agent(shard, target) {
            None => (reason::WAITING, "it has no primary with an agent"),
            Some(Err(error)) => ("AgentUnreachable", error.as_str()),
            Some(Ok(Agent { error: Some(error), .. })) => ("ArchiveFailing", error.as_str()),
            Some(Ok(Agent { lag: None, .. })) => (reason::WAITING, "its agent has stored nothing yet"),
            Some(Ok(Agent { lag: Some(lag), .. })) if *lag > MAX_ARCHIVE_LAG => ("Lagging", "it is over 90 s behind"),
            Some(Ok(Agent { upkeep_error: Some(error), .. })) => ("UpkeepFailing", error.as_str()),
            Some(Ok(_)) => return None,
        };
        Some((reason, format!("shard {shard}: {problem}")))
    })
}

/// Whether a new shard's agents are about to begin. Writes that it took before that would be a hole in the archive.
pub(crate) fn is_starting(now: &Situation, shard: u16) -> bool {
    let Some((primary, _)) = now.world.primary(shard).filter(|(_, server)| server.slots.is_empty()) else {
        return false;
    };
    let mut agents = now.world.instance(primary).into_iter().flat_map(|instance| &instance.agents);
    agents.any(|agent| !agent.as_ref().is_ok_and(|agent| agent.lag.is_some()))
        && now.world.servers_of(shard).any(|(_, server)| server.uptime < AGENT_START)
}

pub(crate) fn archiving(now: &Situation) -> Option<Finding> {
    let destination = &now.deployment.spec.backup.as_ref()?.destination;
    Some(match trouble(now, 0) {
        Some((reason, message)) => Finding::new(ARCHIVING, false, reason, message),
        None => Finding::new(ARCHIVING, true, "Streaming", format!("every shard streams to {destination}")),
    })
}

fn mirrors(now: &Situation) -> impl Iterator<Item = BackupTarget> {
    now.deployment.spec.backup_targets().into_iter().filter(BackupTarget::is_mirror)
}

pub(crate) fn mirrored(now: &Situation) -> Option<Finding> {
    mirrors(now).next()?;
    let failing = mirrors(now).find_map(|mirror| Some((trouble(now, mirror.number)?, mirror.destination)));
    Some(match failing {
        Some(((reason, message), mirror)) => Finding::new(MIRRORED, false, reason, format!("{mirror}: {message}")),
        None => Finding::new(MIRRORED, true, "Streaming", "every shard streams to every mirror"),
    })
}

/// Where the agents run the trial restores themselves.
pub(crate) fn verified(now: &Situation) -> Option<Finding> {
    if !now.deployment.spec.backup.as_ref()?.verifies() {
        return None;
    }
    let outcome = |target: BackupTarget| {
        let outcome = agents(now, target.number).find_map(|agent| agent.verification.clone())?;
        Some(
            outcome
                .map_err(|cause| if target.is_mirror() { format!("{}: {cause}", target.destination) } else { cause }),
        )
    };
    let outcomes: Vec<_> = now.deployment.spec.backup_targets().into_iter().filter_map(outcome).collect();
    if outcomes.is_empty() {
        return None;
    }
    Some(match outcomes.into_iter().find_map(Result::err) {
        None => Finding::new(VERIFIED, true, "Restored", "the last trial restore worked"),
        Some(cause) => Finding::new(VERIFIED, false, "VerifyFailed", cause),
    })
}

fn agents<'a>(now: &Situation<'a>, target: usize) -> impl Iterator<Item = &'a Agent> + use<'a> {
    let world = now.world;
    now.shards().filter_map(move |shard| world.agent(shard, target)?.as_ref().ok())
}

/// What was known outlasts an agent's restart, but the window does not outlast its word that something is wrong.
fn overview(now: &Situation, target: usize, earlier: Overview) -> Overview {
    let is_failing = agents(now, target).any(|agent| agent.error.is_some());
    let window = agents(now, target).find_map(|agent| agent.restorable_from.clone());
    Overview {
        restorable_from: window.or(earlier.restorable_from.filter(|_| !is_failing)),
        usage: agents(now, target).find_map(|agent| agent.usage).map(rounded).or(earlier.usage),
    }
}

/// Of `backup.destination`.
pub(crate) fn main_overview(now: &Situation) -> Overview {
    if now.deployment.spec.backup.is_none() {
        return Overview::default();
    }
    let status = &now.deployment.status;
    overview(now, 0, Overview { restorable_from: status.restorable_from.clone(), usage: status.archive })
}

pub(crate) fn mirror_statuses(now: &Situation) -> Vec<MirrorStatus> {
    let status_of = |BackupTarget { number, destination, .. }| {
        let earlier = now.deployment.status.mirrors.iter().find(|earlier| earlier.destination == destination);
        let earlier = earlier.map(|it| Overview { restorable_from: it.restorable_from.clone(), usage: it.archive });
        let Overview { restorable_from, usage } = overview(now, number, earlier.unwrap_or_default());
        let problem = trouble(now, number).map(|(_, message)| message);
        MirrorStatus { destination, problem, restorable_from, archive: usage }
    };
    mirrors(now).map(status_of).collect()
}

/// So that the status of a settled deployment is seldom written.
fn rounded(usage: ArchiveUsage) -> ArchiveUsage {
    let two_digits = |figure: u64| {
        let unit = 10u64.pow(figure.checked_ilog10().unwrap_or(0).saturating_sub(1));
        figure.saturating_add(unit / 2) / unit * unit
    };
    ArchiveUsage {
        stored_bytes: two_digits(usage.stored_bytes),
        requests_per_month: two_digits(usage.requests_per_month),
        restore_seconds: usage.restore_seconds.map(two_digits),
    }
}
