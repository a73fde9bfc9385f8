use russet_api::{ARCHIVING, Deployment, MirrorStatus, PAUSED, VERIFIED};
use russet_operations::{
    job::JobState,
    verify::{Due, Step, Trial, plan},
};
use russet_protocol::job::VerifyResult;
use serde_json::json;

use crate::fixtures::{failed, shop};

type Job = Result<Option<Trial>, String>;

const TODAY: Option<Due> = Some(Due { time: "today", may_be_first: true });

fn archived(conditions: &[&'static str]) -> Deployment {
    shop(json!({"backup": {"destination": "s3://b"}}), conditions)
}

fn restored() -> JobState<VerifyResult> {
    JobState::Succeeded(VerifyResult { keys: 2, time: "T".into(), ..VerifyResult::default() })
}

fn trial(state: JobState<VerifyResult>, due: &str) -> Job {
    Ok(Some(Trial { state, due: Some(due.into()) }))
}

/// The step, and the condition.
fn decide(deployment: &Deployment, due: Option<Due>, jobs: Vec<Job>) -> (String, Option<(bool, String)>) {
    let observed: Vec<_> = deployment.spec.backup_targets().into_iter().zip(jobs).collect();
    let plan = plan(deployment, due, &observed);
    let step = match plan.step {
        None => String::new(),
        Some(Step::StartJob { target, history, due }) => format!("start {} {history} {due}", target.destination),
        Some(Step::DropJob { target }) => format!("drop {}", target.destination),
    };
    (step, plan.finding.map(|finding| (finding.holds, finding.message)))
}

#[test]
fn a_trial_starts_once_it_is_due_and_there_is_an_archive() {
    let mut paused = archived(&[ARCHIVING]);
    paused.metadata.annotations = Some([(PAUSED.into(), "true".into())].into());
    let long_ago = Some(Due { time: "today", may_be_first: false });
    let start = "start s3://b 1d today";
    let cases = [
        (shop(json!({"backup": {"destination": "s3://b", "verify": false}}), &[ARCHIVING]), TODAY, ""),
        (archived(&[ARCHIVING]), None, ""),
        (archived(&[]), TODAY, ""),
        (paused, TODAY, ""),
        (archived(&[ARCHIVING]), long_ago, ""),
        (archived(&[ARCHIVING]), TODAY, start),
        // An archive that has been tried is tried again, even late, and while nothing is added to it.
        (archived(&[VERIFIED]), long_ago, start),
    ];
    for (deployment, due, step) in cases {
        assert_eq!(decide(&deployment, due, vec![Ok(None)]).0, step, "{:?}", deployment.status.conditions);
    }
}

#[test]
fn the_last_result_stands_until_the_next_and_only_an_old_job_that_does_not_run_is_dropped() {
    let cases = [
        (trial(JobState::Running, "yesterday"), "", true, "fine"),
        (trial(restored(), "today"), "", true, "restored 2 keys as of T"),
        (trial(restored(), "yesterday"), "drop s3://b", true, "restored 2 keys as of T"),
        (trial(failed("damaged"), "today"), "", false, "damaged"),
        (trial(JobState::Stalled("no pod".into()), "yesterday"), "drop s3://b", false, "no pod"),
        (Err("its name is taken".into()), "", false, "cannot run the trial restore: its name is taken"),
    ];
    for (job, step, holds, message) in cases {
        assert_eq!(decide(&archived(&[VERIFIED]), TODAY, vec![job]), (step.into(), Some((holds, message.into()))));
    }
}

#[test]
fn mirrors_are_tried_in_turn_and_any_failure_counts() {
    let mut deployment =
        shop(json!({"backup": {"destination": "s3://b", "mirrors": [{"destination": "s3://m"}]}}), &[VERIFIED]);
    let done = || trial(restored(), "today");
    // It is not streamed to yet.
    let alone = (String::new(), Some((true, "restored 2 keys as of T".into())));
    assert_eq!(decide(&deployment, TODAY, vec![done(), Ok(None)]), alone);

    let mirror = MirrorStatus { destination: "s3://m".into(), problem: None, restorable_from: None, archive: None };
    deployment.status.mirrors.push(mirror);
    let cases = [
        ([Ok(None), Ok(None)], "start s3://b 1d today", true, "fine"),
        ([trial(JobState::Running, "today"), Ok(None)], "", true, "fine"),
        ([done(), Ok(None)], "start s3://m 1d today", true, "fine"),
        ([done(), trial(failed("damaged"), "today")], "", false, "s3://m: damaged"),
        ([done(), done()], "", true, "restored 2 keys as of T; s3://m: restored 2 keys as of T"),
    ];
    for (jobs, step, holds, message) in cases {
        assert_eq!(decide(&deployment, TODAY, jobs.into()), (step.into(), Some((holds, message.into()))));
    }
}
