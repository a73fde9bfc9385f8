use russet_api::{AVAILABLE, Phase, RedisRestore, TargetState};
use russet_operations::{
    dry_run,
    in_place::{Attempt, Observed, Step, plan, unfinished},
    job::JobState,
    progress::Decision,
};
use russet_plan::reason;
use russet_protocol::job::{self as wire, Failure, RestoreResult};
use serde_json::{Value, json};

use crate::fixtures::{failed, found, restore, shop};

fn undo(second: i64, status: Value) -> RedisRestore {
    restore(second, json!({"archive": "s3://b", "time": "10m ago", "overwrite": true}), status)
}

fn after_dry_run(job: Option<JobState<RestoreResult>>) -> Observed {
    let dry_run = dry_run::Observed { job, source: None };
    Observed { dry_run, counted: None, has_uncounted: false, restores: Vec::new() }
}

fn pinned() -> Observed {
    after_dry_run(Some(found("T2", None)))
}

fn attempted(state: JobState<RestoreResult>, seconds_since_end: i64) -> Observed {
    let attempt = Attempt { state, is_unreleased: false, seconds_since_end: Some(seconds_since_end) };
    Observed { counted: Some(attempt), ..pinned() }
}

fn decide(status: Value, observed: &Observed) -> Decision<Step> {
    plan(&undo(0, status), &shop(json!({}), &[AVAILABLE]), observed)
}

fn step_of(decision: &Decision<Step>) -> String {
    match &decision.step {
        None => String::new(),
        Some(Step::StartDryRun(_)) => "dry run".into(),
        Some(Step::StartAttempt { attempt, from }) => format!("attempt {attempt} at {}", from.time.as_ref().unwrap()),
        Some(Step::Release) => "release".into(),
    }
}

#[test]
fn a_job_is_created_then_counted_and_only_then_released() {
    let counted = json!({"phase": "Running", "attempts": 1});
    let suspended = Attempt { state: JobState::Running, is_unreleased: true, seconds_since_end: None };
    let cases = [
        (json!({}), after_dry_run(None), "dry run", Phase::Pending, None),
        (json!({}), after_dry_run(Some(JobState::Running)), "", Phase::Pending, None),
        (json!({}), pinned(), "attempt 1 at T2", Phase::Running, Some(1)),
        // The operator was killed before it could count the Job.
        (json!({}), Observed { has_uncounted: true, ..pinned() }, "", Phase::Running, Some(1)),
        (counted.clone(), Observed { counted: Some(suspended), ..pinned() }, "release", Phase::Running, None),
        (counted.clone(), attempted(JobState::Running, 0), "", Phase::Running, None),
        (counted, attempted(found("T3", None), 0), "", Phase::Completed, None),
    ];
    for (status, observed, step, phase, attempts) in cases {
        let decision = decide(status, &observed);
        assert_eq!(step_of(&decision), step);
        assert_eq!((decision.progress.phase, decision.progress.attempts), (phase, attempts), "{decision:?}");
    }
}

#[test]
fn only_a_passing_failure_that_changed_nothing_is_tried_again_and_at_the_same_moment() {
    use wire::TargetState::{Partial, PutBack, Unknown, Untouched};
    let cases = [
        (Untouched, true, 1, 5, "attempt 2 at T1", None),
        (Untouched, true, 2, 5, "", None),
        (Untouched, true, 5, 99, "", Some(TargetState::Untouched)),
        (Untouched, false, 1, 99, "", Some(TargetState::Untouched)),
        (PutBack, true, 1, 99, "", Some(TargetState::PutBack)),
        (Partial, true, 1, 99, "", Some(TargetState::Partial)),
        (Unknown, true, 1, 99, "", Some(TargetState::Unknown)),
    ];
    for (target, transient, attempts, waited, step, left) in cases {
        let failure = JobState::Failed(Failure { error: "timed out".into(), target, transient });
        let status = json!({"phase": "Running", "attempts": attempts, "time": "T1"});
        let decision = decide(status, &attempted(failure, waited));
        assert_eq!(step_of(&decision), step);
        assert_eq!(decision.progress.target, left, "{decision:?}");
        assert_eq!(decision.progress.phase == Phase::Failed, left.is_some());
    }
}

#[test]
fn a_counted_job_that_has_gone_may_have_run_and_a_dry_run_has_not() {
    let deleted = decide(json!({"phase": "Running", "attempts": 1}), &pinned());
    assert_eq!((deleted.step, deleted.progress.target), (None, Some(TargetState::Unknown)));
    let refused = decide(json!({}), &after_dry_run(Some(failed("a hole"))));
    assert_eq!(refused.progress.message, "a hole; rediscluster/shop was not changed");
}

#[test]
fn restores_into_one_deployment_take_turns() {
    let cases = [(0, "Pending", true), (2, "Pending", false), (2, "Running", true), (0, "Completed", false)];
    for (created, phase, waits) in cases {
        let own = undo(1, json!({}));
        let observed = Observed { restores: vec![own.clone(), undo(created, json!({"phase": phase}))], ..pinned() };
        let decision = plan(&own, &shop(json!({}), &[AVAILABLE]), &observed);
        assert_eq!(decision.step.is_none(), waits, "{created} {phase}");
    }
    let unavailable = plan(&undo(0, json!({})), &shop(json!({}), &[]), &pinned());
    assert_eq!(unavailable.progress.message, "waiting for rediscluster/shop to be Available");
}

#[test]
fn a_deployment_is_marked_only_while_it_may_hold_part_of_the_data() {
    let failed = |target| json!({"phase": "Failed", "time": "T", "target": target});
    let cases = [
        (vec![failed("Untouched"), failed("PutBack")], None),
        (vec![failed("Unknown")], Some(reason::RESTORE_FAILED)),
        (vec![failed("Partial"), failed("PutBack")], Some(reason::RESTORE_FAILED)),
        (vec![failed("Partial"), json!({"phase": "Completed", "time": "T"})], None),
        (vec![json!({"phase": "Running"})], Some(reason::RESTORING)),
    ];
    for (statuses, expected) in cases {
        let restores: Vec<_> = (0..).zip(statuses).map(|(second, status)| undo(second, status)).collect();
        let mut shop = shop(json!({}), &[]);
        assert_eq!(unfinished(&restores, &shop).map(|finding| finding.reason), expected);
        shop.metadata.creation_timestamp = undo(9, json!({})).metadata.creation_timestamp;
        assert_eq!(unfinished(&restores, &shop), None, "they wrote to an earlier deployment of its name");
    }
}
