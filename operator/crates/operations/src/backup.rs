//! A RedisBackup, which is one Job that takes a snapshot of every shard.

use russet_api::{AVAILABLE, BackupSpec, Deployment, Phase, S3, holds};
use russet_protocol::job::BackupResult;

use crate::{
    job::JobState,
    progress::{Decision, Progress},
};

const RUNNING: &str = "taking a snapshot of every shard";

pub struct Observed {
    pub job: Option<JobState<BackupResult>>,
    pub source: Option<Deployment>,
}

#[derive(Debug, PartialEq)]
pub struct StartJob<'a> {
    pub source: &'a Deployment,
    pub archive: &'a str,
    pub s3: Option<&'a S3>,
}

pub fn plan<'a>(spec: &'a BackupSpec, observed: &'a Observed) -> Decision<StartJob<'a>> {
    if let Some(job) = &observed.job {
        return Decision::report(progress_of(job));
    }
    let reference = &spec.source;
    let waiting = |message: String| Decision::report(Progress::new(Phase::Pending, message));
    let Some(source) = &observed.source else {
        return waiting(format!("waiting for {reference}, which does not exist"));
    };
    let policy = source.spec.backup.as_ref();
    let Some(archive) = spec.destination.as_ref().or(policy.map(|policy| &policy.destination)) else {
        let problem = format!("no destination is given, and {reference} has no spec.backup");
        return Decision::report(Progress::failed(problem));
    };
    if !holds(&source.status.conditions, AVAILABLE) {
        return waiting(format!("waiting for {reference} to be Available"));
    }
    let s3 = spec.s3.as_ref().or(policy.and_then(|policy| policy.s3.as_ref()));
    let progress = Progress { archive: Some(archive.clone()), ..Progress::new(Phase::Running, RUNNING) };
    Decision::take(StartJob { source, archive, s3 }, progress)
}

fn progress_of(job: &JobState<BackupResult>) -> Progress {
    match job {
        JobState::Running => Progress::new(Phase::Running, RUNNING),
        JobState::Stalled(cause) => Progress::new(Phase::Running, cause),
        JobState::Failed(failure) => Progress::failed(&failure.error),
        JobState::Succeeded(result) => {
            Progress { time: Some(result.time.clone()), ..Progress::new(Phase::Completed, "the backup is stored") }
        }
    }
}
