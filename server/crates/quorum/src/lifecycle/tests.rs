use super::{ClaimFacts, Lifecycle, Phase, PhaseAction, PhaseEvent, PhaseRefusal};
use crate::cluster::{Claim, Membership, Record, Rules, Stored};
use russet_resp::SlotSet;

const PERSISTENT: ClaimFacts = ClaimFacts { has_outside_primary: false, is_persistent: true, is_following: false };

fn record(id: &str, claim: Option<Claim>) -> Record {
    Record { id: id.into(), shard: "0".into(), claim, ..Record::default() }
}

fn primary(id: &str) -> Record {
    record(id, Some(Claim { version: 1, epoch: 1, ..Claim::default() }))
}

fn replica_of(primary: &str) -> Record {
    record("me", Some(Claim { version: 1, epoch: 1, follows: Some(primary.into()), ..Claim::default() }))
}

fn view(me: Record, peers: Vec<Record>) -> Membership {
    let rules = Rules { managed: true, timeout: 2000, validity: 20_000, may_stand: true, ..Rules::default() };
    Membership::new(Stored { me, peers, ..Stored::default() }, rules, 1, 0)
}

fn loaded(members: &Membership, has_data: bool) -> Lifecycle {
    let mut lifecycle = Lifecycle::default();
    lifecycle.on(PhaseEvent::Loaded { me: Some(&members.me), is_managed: true, has_data });
    lifecycle
}

#[test]
fn a_start_depends_on_the_claim_and_the_data() {
    let cases = [
        (record("me", None), false, Phase::Fenced),
        (record("me", None), true, Phase::Replayed),
        (primary("me"), false, Phase::Fenced),
        (primary("me"), true, Phase::Recovering),
        (replica_of("other"), true, Phase::Serving),
    ];
    for (me, has_data, wanted) in cases {
        assert_eq!(loaded(&view(me, Vec::new()), has_data).phase(), wanted);
    }
}

#[test]
fn an_empty_primary_starts_again_only_when_nothing_was_kept_or_a_user_says_so() {
    let members = view(primary("me"), Vec::new());
    let mut cache = loaded(&members, false);
    cache.on(PhaseEvent::ClaimStored { members: &members, facts: ClaimFacts::default() });
    assert_eq!(cache.phase(), Phase::Bootstrapping);

    let mut store = loaded(&members, false);
    let actions = store.on(PhaseEvent::ClaimStored { members: &members, facts: PERSISTENT });
    assert_eq!(actions, [PhaseAction::ReportLoss, PhaseAction::Lead]);
    let refusal = store.check_bootstrap(&members, &SlotSet::default());
    assert_eq!(refusal, Err(PhaseRefusal::CannotBootstrap(Phase::Lost)));
    assert_eq!(store.on(PhaseEvent::LossAccepted), [PhaseAction::Lead, PhaseAction::WriteFirstFiles]);
}

#[test]
fn a_bootstrap_claims_its_slots_after_its_files_are_written() {
    let members = view(record("me", None), Vec::new());
    let slots: SlotSet = (0..100).collect();
    let mut lifecycle = loaded(&members, false);
    assert_eq!(lifecycle.on(PhaseEvent::FilesWritten), []);
    lifecycle.on(PhaseEvent::BootstrapOrdered(slots.clone()));
    assert_eq!(lifecycle.check_bootstrap(&members, &slots), Ok(()));
    assert_eq!(lifecycle.on(PhaseEvent::BootstrapOrdered(slots.clone())), []);
    assert_eq!(lifecycle.on(PhaseEvent::FilesWritten), [PhaseAction::ClaimShard(slots)]);
    assert_eq!(lifecycle.phase(), Phase::Serving);
    assert_eq!(lifecycle.bootstrap_slots(), None);
}

#[test]
fn restored_data_yields_to_a_role_that_the_peers_know() {
    let members = view(replica_of("other"), vec![primary("other")]);
    let mut lifecycle = loaded(&members, false);
    lifecycle.on(PhaseEvent::ReplayBegan);
    let stored = || PhaseEvent::ClaimStored { members: &members, facts: PERSISTENT };
    assert_eq!(lifecycle.on(stored()), [PhaseAction::DropRestoredData]);
    assert_eq!(lifecycle.on(stored()), [PhaseAction::RedirectClients, PhaseAction::FollowPeer("other".into())]);
    assert_eq!(lifecycle.check_replay(false, false), Err(PhaseRefusal::CannotReplay(Phase::Syncing)));
}
