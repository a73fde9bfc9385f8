use russet_api::{ARCHIVING, Deployment, Finding, Invalid, Phase, READY, RESTORED};
use russet_operations::{
    dry_run,
    job::JobState,
    progress::Decision,
    recreate::{Observed, Secrets, Step, follow, plan},
    restore::CREATED_BY,
};
use russet_plan::reason;
use russet_protocol::job::RestoreResult;
use serde_json::{Value, json};

use crate::fixtures::{failed, found, named, restore, shop, with};

fn observed(job: Option<JobState<RestoreResult>>) -> Observed {
    Observed { dry_run: dry_run::Observed { job, source: None }, kept_claim: None }
}

/// The servers are taken to refuse any `config`.
fn decide(spec: Value, observed: &Observed) -> Decision<Step> {
    let admit = |made: &Deployment| match made.spec.config.is_empty() {
        true => Ok(()),
        false => Err(Invalid::new("spec.config", "unknown")),
    };
    plan(&restore(0, spec, json!({})), observed, admit)
}

fn created(spec: Value, observed: &Observed) -> Deployment {
    match decide(spec, observed) {
        Decision { step: Some(Step::Create(made)), .. } => *made,
        other => panic!("{other:?}"),
    }
}

#[test]
fn nothing_is_created_until_the_archive_gives_the_moment_and_a_spec_that_can_run() {
    let keeping = |spec| observed(Some(found("T", Some(shop(spec, &[]).manifest()))));
    let own_files = JobState::Succeeded(RestoreResult::default());
    let cases = [
        (observed(None), "dry run", Phase::Pending, "reading the archive s3://b"),
        (observed(Some(JobState::Running)), "", Phase::Pending, "reading the archive s3://b"),
        (observed(Some(JobState::Stalled("no pod".into()))), "", Phase::Pending, "no pod"),
        (observed(Some(failed("a hole"))), "", Phase::Failed, "a hole"),
        (observed(Some(found("T", None))), "", Phase::Failed, "the archive keeps no spec"),
        (keeping(json!({"config": {"a": "b"}})), "", Phase::Failed, "the archive's spec is refused"),
        (Observed { kept_claim: Some("c".into()), ..keeping(json!({})) }, "", Phase::Failed, "the claim c is kept"),
        (keeping(json!({})), "create", Phase::Running, "starting"),
        (observed(Some(own_files)), "create", Phase::Running, "starting"),
    ];
    for (observed, step, phase, message) in cases {
        let decision = decide(json!({"archive": "s3://b"}), &observed);
        let taken = match decision.step {
            None => "",
            Some(Step::StartDryRun(_)) => "dry run",
            Some(Step::Create(_)) => "create",
        };
        assert_eq!((taken, decision.progress.phase), (step, phase), "{message}");
        assert!(decision.progress.message.starts_with(message), "{decision:?}");
    }
    let sourceless = decide(json!({"source": named("gone")}), &observed(None));
    assert_eq!((sourceless.step, sourceless.progress.phase), (None, Phase::Failed));
}

#[test]
fn a_deployment_comes_back_with_its_labels_and_is_archived_where_it_was_read() {
    let s3 = json!({"credentialsSecret": "old-keys", "encryptionSecret": "key"});
    let kept = shop(json!({"backup": {"destination": "s3://lost/shop", "retention": "7d", "s3": s3}}), &[]);
    let mut observed = observed(Some(found("T", Some(kept.manifest()))));
    let spec = json!({"archive": "s3://copy/shop", "time": "1h ago", "s3": {"credentialsSecret": "new-keys"}});
    let back = created(spec, &observed);
    assert_eq!(back.metadata.labels, kept.metadata.labels);
    assert_eq!(back.annotation(CREATED_BY), Some("u0"));
    let s3 = json!({"credentialsSecret": "new-keys", "encryptionSecret": "key"});
    assert_eq!(json!(back.spec.backup), json!({"destination": "s3://copy/shop", "retention": "7d", "s3": s3}));
    assert_eq!(back.spec.restore_from.unwrap().time.as_deref(), Some("T"));

    observed.dry_run.source = Some(kept);
    let copy = created(json!({"source": named("shop"), "into": named("copy")}), &observed);
    assert_eq!(copy.spec.backup, None);
    assert_eq!(json!(copy.metadata.labels), json!({"team": "a"}));
}

#[test]
fn one_that_comes_back_from_a_mirror_keeps_the_other_mirrors_and_gets_the_service_account() {
    let mirrors = json!([{"destination": "s3://far", "s3": {"region": "far"}}, {"destination": "s3://twin"}]);
    let backup = json!({"destination": "s3://lost", "s3": {"region": "near"}, "mirrors": mirrors});
    let kept = shop(json!({"backup": backup, "podTemplate": {"spec": {"priorityClassName": "high"}}}), &[]);
    let as_of = "2026-12-25T10:00:00Z";
    let spec = json!({"archive": "s3://far", "s3": {"region": "far"}, "serviceAccountName": "s3", "bucketAsOf": as_of});
    let back = created(spec, &observed(Some(found("T", Some(kept.manifest())))));
    let mirrors = json!([{"destination": "s3://twin", "s3": {"region": "near"}}]);
    assert_eq!(
        json!(back.spec.backup),
        json!({"destination": "s3://far", "s3": {"region": "far"}, "mirrors": mirrors})
    );
    assert_eq!(
        back.spec.pod_template,
        Some(json!({"spec": {"priorityClassName": "high", "serviceAccountName": "s3"}}))
    );
    assert_eq!(back.spec.restore_from.unwrap().choice.bucket_as_of.as_deref(), Some(as_of));
}

#[test]
fn it_completes_once_the_deployment_is_restored_ready_and_archived() {
    let archived = json!({"backup": {"destination": "s3://b"}});
    let skipped = Finding::new(RESTORED, false, reason::RESTORE_SKIPPED, "the volumes held data");
    let cases = [
        (shop(json!({}), &[READY]), Phase::Running),
        (shop(json!({}), &[RESTORED]), Phase::Running),
        (shop(json!({}), &[RESTORED, READY]), Phase::Completed),
        (shop(archived.clone(), &[RESTORED, READY]), Phase::Running),
        (shop(archived, &[RESTORED, READY, ARCHIVING]), Phase::Completed),
        (with(shop(json!({}), &[READY]), skipped), Phase::Failed),
    ];
    let secrets = Secrets { missing: vec!["users".into()], made_anew: vec!["shop-auth".into()] };
    for (made, phase) in cases {
        let progress = follow(&made, &secrets);
        assert_eq!(progress.phase, phase, "{progress:?}");
        assert_eq!(progress.message.contains("must supply: users"), phase != Phase::Failed);
        assert_eq!(progress.message.contains("new passwords: shop-auth"), phase == Phase::Completed);
    }
}
