use russet_api::{ARCHIVING, Deployment, PAUSED, VERIFIED};
use russet_operations::{
    job::JobState,
    verify::{Step, Trial, plan},
};
use russet_protocol::job::VerifyResult;
use serde_json::json;

use crate::fixtures::{failed, shop};

fn scheduled(conditions: &[&'static str]) -> Deployment {
    shop(json!({"backup": {"destination": "s3://b", "verifySchedule": "@daily"}}), conditions)
}

#[test]
fn a_trial_starts_once_it_is_due_and_there_is_an_archive() {
    let mut paused = scheduled(&[ARCHIVING]);
    paused.metadata.annotations = Some([(PAUSED.into(), "true".into())].into());
    let start = || Some(Step::StartJob { archive: "s3://b", history: "1d", due: "today" });
    let cases = [
        (shop(json!({"backup": {"destination": "s3://b"}}), &[ARCHIVING]), Some("today"), None),
        (scheduled(&[ARCHIVING]), None, None),
        (scheduled(&[]), Some("today"), None),
        (paused, Some("today"), None),
        (scheduled(&[ARCHIVING]), Some("today"), start()),
        // An archive that has been tried is tried again, even while nothing is added to it.
        (scheduled(&[VERIFIED]), Some("today"), start()),
    ];
    for (deployment, due, step) in cases {
        assert_eq!(plan(&deployment, due, Ok(None)).step, step, "{:?}", deployment.status.conditions);
    }
}

#[test]
fn the_last_result_stands_until_the_next_and_only_an_old_job_that_does_not_run_is_dropped() {
    let restored = || JobState::Succeeded(VerifyResult { keys: 2, time: "T".into(), ..VerifyResult::default() });
    let trial = |state, due: &str| Ok(Some(Trial { state, due: Some(due.into()) }));
    let cases = [
        (trial(JobState::Running, "yesterday"), None, true, "fine"),
        (trial(restored(), "today"), None, true, "restored 2 keys as of T"),
        (trial(restored(), "yesterday"), Some(Step::DropJob), true, "restored 2 keys as of T"),
        (trial(failed("damaged"), "today"), None, false, "damaged"),
        (trial(JobState::Stalled("no pod".into()), "yesterday"), Some(Step::DropJob), false, "no pod"),
        (Err("its name is taken".into()), None, false, "cannot run the trial restore: its name is taken"),
    ];
    let deployment = scheduled(&[VERIFIED]);
    for (trial, step, holds, message) in cases {
        let plan = plan(&deployment, Some("today"), trial);
        let finding = plan.finding.unwrap();
        assert_eq!((plan.step, finding.holds, finding.message.as_str()), (step, holds, message));
    }
}
