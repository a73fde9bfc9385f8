use proptest::{prelude::*, test_runner::RngSeed};
use russet_api::READY;
use russet_client::Role;
use serde_json::{Value, json};

use crate::model::{BAD_IMAGE, Model};

#[derive(Clone, Debug)]
enum Event {
    /// A pass of an operator that is killed after this many steps.
    Pass(usize),
    Tick,
    DeletePod(usize),
    CutOff(usize),
    Reconnect,
    LoseReplicaVolume(usize),
    DeleteJob,
    Edit {
        replicas: u16,
        image: &'static str,
        config: Value,
    },
}

fn event() -> impl Strategy<Value = Event> {
    let configs = vec![json!({}), json!({"hz": "5"}), json!({"databases": "2"})];
    let edit = (0..3u16, prop::sample::select(vec!["a", "b", BAD_IMAGE]), prop::sample::select(configs));
    prop_oneof![
        8 => prop::sample::select(vec![0, 1, 2, usize::MAX, usize::MAX]).prop_map(Event::Pass),
        6 => Just(Event::Tick),
        1 => (0..9usize).prop_map(Event::DeletePod),
        1 => (0..9usize).prop_map(Event::CutOff),
        3 => Just(Event::Reconnect),
        1 => (0..9usize).prop_map(Event::LoseReplicaVolume),
        1 => Just(Event::DeleteJob),
        1 => edit.prop_map(|(replicas, image, config)| Event::Edit { replicas, image, config }),
    ]
}

fn happen(model: &mut Model, spec: &mut Value, event: Event) {
    let pick = |at: usize| model.pods.keys().copied().cycle().nth(at);
    match event {
        Event::Pass(steps) => model.pass(steps),
        Event::Tick => model.tick(),
        Event::DeletePod(at) => drop(pick(at).map(|id| model.pods.remove(&id))),
        Event::CutOff(at) => drop(pick(at).map(|id| model.pods.entry(id).and_modify(|pod| pod.reachable = false))),
        Event::Reconnect => model.pods.values_mut().for_each(|pod| pod.reachable = true),
        Event::LoseReplicaVolume(at) => {
            let victim = pick(at);
            model.volumes.retain(|id, data| Some(*id) != victim || data.role == Role::Primary);
        }
        Event::DeleteJob => model.job = None,
        Event::Edit { replicas, image, config } => {
            (spec["replicasPerShard"], spec["image"], spec["config"]) = (json!(replicas), json!(image), config);
            model.edit(spec.clone());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The model itself refuses any step that could lose data.
    #[test]
    fn it_converges_safely_after_any_faults_and_edits(
        shards in 1..4u16,
        restores in any::<bool>(),
        events in prop::collection::vec(event(), 0..120),
    ) {
        let mut spec = json!({"shards": shards, "restoreFrom": restores.then(|| json!({"source": "s3://b", "time": "2026-01-01T00:00:00Z"}))});
        let mut model = Model::new(spec.clone());
        let mend = [Event::Reconnect, Event::Edit { replicas: 1, image: "a", config: json!({"hz": "7"}) }];
        for event in events.into_iter().chain(mend) {
            happen(&mut model, &mut spec, event);
        }
        prop_assert_eq!(model.settle().reason, READY);

        let (plan, primaries) = (model.plan(), model.primaries());
        prop_assert_eq!((&plan.steps[..], &plan.status), (&[][..], &model.deployment.status));
        prop_assert_eq!(model.pods.len(), usize::from(shards) * 2);
        prop_assert!(model.pods.values().all(|pod| pod.image.as_deref() == Some("a") && pod.settings == plan.settings));
        prop_assert_eq!(primaries.iter().map(|data| data.slots.len()).sum::<usize>(), 16384);
        prop_assert!(primaries.iter().all(|data| data.restored == primaries[0].restored));
        prop_assert_eq!(primaries[0].restored.is_some(), restores);
    }
}
