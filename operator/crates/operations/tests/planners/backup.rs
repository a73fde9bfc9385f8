use russet_api::{AVAILABLE, BackupSpec, Phase};
use russet_operations::{
    backup::{Observed, plan},
    job::JobState,
};
use russet_protocol::job::BackupResult;
use serde_json::{from_value, json};

use crate::fixtures::{failed, named, shop};

fn spec(destination: Option<&str>) -> BackupSpec {
    from_value(json!({"source": named("shop"), "destination": destination})).unwrap()
}

#[test]
fn a_job_starts_once_there_is_a_destination_and_a_source_that_serves() {
    let archived = json!({"backup": {"destination": "s3://own"}});
    let cases = [
        (None, None, Phase::Pending, None),
        (None, Some(shop(json!({}), &[AVAILABLE])), Phase::Failed, None),
        (None, Some(shop(archived.clone(), &[])), Phase::Pending, None),
        (None, Some(shop(archived.clone(), &[AVAILABLE])), Phase::Running, Some("s3://own")),
        (Some("s3://other"), Some(shop(archived, &[AVAILABLE])), Phase::Running, Some("s3://other")),
    ];
    for (destination, source, phase, archive) in cases {
        let spec = spec(destination);
        let observed = Observed { job: None, source };
        let decision = plan(&spec, &observed);
        assert_eq!(decision.progress.phase, phase, "{decision:?}");
        assert_eq!(decision.progress.archive.as_deref(), archive);
        assert_eq!(decision.step.map(|start| start.archive), archive);
    }
}

#[test]
fn a_job_that_exists_decides_alone() {
    let stored = BackupResult { time: "T".into(), ..BackupResult::default() };
    let cases = [
        (JobState::Running, Phase::Running, "taking a snapshot of every shard", None),
        (JobState::Stalled("no pod".into()), Phase::Running, "no pod", None),
        (failed("no bucket"), Phase::Failed, "no bucket", None),
        (JobState::Succeeded(stored), Phase::Completed, "the backup is stored", Some("T")),
    ];
    for (job, phase, message, time) in cases {
        let spec = spec(None);
        let observed = Observed { job: Some(job), source: None };
        let decision = plan(&spec, &observed);
        assert_eq!(decision.step, None);
        let progress = decision.progress;
        assert_eq!((progress.phase, progress.message.as_str(), progress.time.as_deref()), (phase, message, time));
    }
}
