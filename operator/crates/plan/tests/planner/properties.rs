use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use russet_api::{FAULT_TOLERANT, READY};
use russet_plan::{
    NodeId,
    balance::{Holdings, Measure, transfers},
};
use serde_json::{Value, json};
use testkit::number_from_env;

use crate::model::{BAD_IMAGE, Cluster, Model, Tie};

#[derive(Clone, Debug)]
enum Event {
    /// A pass of an operator that is killed after this many steps.
    Pass(usize),
    Tick,
    /// So many whole passes and ticks, so that faults also strike late in a long change.
    Run(usize),
    DeletePod(usize),
    DeleteAllPods,
    CutOff(usize),
    Reconnect,
    LoseVolume(usize),
    DeleteJob,
    /// Minutes go by.
    Wait(i64),
    Edit(&'static str, Value),
}

fn event() -> impl Strategy<Value = Event> {
    let edit = prop_oneof![
        3 => (1..6u16).prop_map(|shards| ("shards", json!(shards))),
        2 => (0..3u16).prop_map(|replicas| ("replicas", json!(replicas))),
        1 => (3..6u16).prop_map(|sentinels| ("sentinels", json!(sentinels))),
        1 => select(vec!["Slots", "Memory"]).prop_map(|balance| ("balance", json!(balance))),
        2 => select(vec!["a", "b", BAD_IMAGE]).prop_map(|image| ("image", json!(image))),
        1 => select(vec![json!({}), json!({"hz": "5"}), json!({"databases": "2"})]).prop_map(|it| ("config", it)),
    ];
    prop_oneof![
        8 => select(vec![0, 1, 2, usize::MAX, usize::MAX]).prop_map(Event::Pass),
        6 => Just(Event::Tick),
        3 => (1..12usize).prop_map(Event::Run),
        2 => (0..15usize).prop_map(Event::DeletePod),
        1 => select(vec![Event::DeleteAllPods, Event::DeleteJob]),
        1 => (0..15usize).prop_map(Event::CutOff),
        3 => Just(Event::Reconnect),
        1 => (0..15usize).prop_map(Event::LoseVolume),
        4 => edit.prop_map(|(field, value)| Event::Edit(field, value)),
    ]
}

fn event_amid_moves() -> impl Strategy<Value = Event> {
    prop_oneof![5 => event(), 2 => (1..6usize).prop_map(Event::Run), 2 => select(vec![1, 1, 6, 90]).prop_map(Event::Wait)]
}

fn happen(model: &mut Model, spec: &mut Value, event: Event) {
    let pick = |at: usize| model.pods.keys().copied().cycle().nth(at);
    match event {
        Event::Pass(steps) => model.pass(steps),
        Event::Tick => model.tick(),
        Event::Run(rounds) => (0..rounds).for_each(|_| {
            model.pass(usize::MAX);
            model.tick();
        }),
        Event::DeletePod(at) => pick(at).into_iter().for_each(|id| model.stop(id)),
        Event::DeleteAllPods => model.members.clone().into_iter().for_each(|id| model.stop(id)),
        Event::CutOff(at) => drop(pick(at).map(|id| model.pods.entry(id).and_modify(|pod| pod.is_cut_off = true))),
        Event::Reconnect => model.pods.values_mut().for_each(|pod| pod.is_cut_off = false),
        Event::LoseVolume(at) => pick(at).into_iter().for_each(|id| model.lose_volume(id)),
        Event::Wait(minutes) => model.wait(minutes),
        Event::DeleteJob => model.job = None,
        Event::Edit(field, value) => {
            // Each kind reads the fields that it has.
            spec[field] = value;
            spec["replicasPerShard"] = spec["replicas"].clone();
            model.edit(spec.clone());
        }
    }
}

fn config() -> ProptestConfig {
    let cases = number_from_env("CASES", 128) as u32;
    let rng_seed = RngSeed::Fixed(number_from_env("SEED", 1));
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(config())]

    /// The model itself refuses any step that could lose data.
    #[test]
    fn it_converges_safely_after_any_faults_and_edits(
        kind in select(vec!["RedisCluster", "RedisCluster", "RedisCluster", "RedisSentinel", "RedisStandalone"]),
        shards in 1..5u16,
        restores in any::<bool>(),
        events in prop::collection::vec(event(), 0..100),
    ) {
        let from = restores.then(|| json!({"source": "s3://b", "time": "2026-01-01T00:00:00Z"}));
        let mut spec = json!({"kind": kind, "shards": shards, "replicas": 1, "restoreFrom": from});
        let mut model = Model::new(spec.clone());
        let mend = [Event::Reconnect, Event::Edit("image", json!("a")), Event::Edit("balance", json!("Slots"))];
        for event in events.into_iter().chain(mend) {
            happen(&mut model, &mut spec, event);
        }
        let ready = model.settle();
        prop_assert_eq!(ready.reason, READY, "{}", ready.message);

        let (plan, primaries, topology) = (model.plan(), model.primaries(), model.deployment.topology);
        prop_assert_eq!((&plan.steps[..], &plan.status), (&[][..], &model.deployment.status));
        prop_assert!(model.pods.keys().copied().eq(NodeId::all(topology)));
        for (id, pod) in &model.pods {
            prop_assert!(pod.image.as_deref() == Some("a") && pod.settings == *plan.settings.of(*id));
            prop_assert_eq!(pod.known.len() + 1, model.pods.len());
        }
        prop_assert_eq!(primaries.iter().map(|data| data.slots.len()).sum::<usize>(), 16384);
        prop_assert!(primaries.iter().all(|data| data.slots.len().abs_diff(16384 / primaries.len()) <= 1));
        prop_assert!(primaries.iter().all(|data| data.restored.is_some() == restores));
    }

    /// The fewest: all that shards hold over their shares, with the odd slots left where they are.
    #[test]
    fn a_rebalance_moves_the_fewest_slots(cuts in prop::collection::vec(0..=16384u16, 0..12), shards in 1..14u16) {
        let mut bounds = [vec![0], cuts, vec![16384]].concat();
        bounds.sort();
        let mut holdings: Holdings = (0..).zip(bounds.windows(2).map(|pair| (pair[0]..pair[1]).collect())).collect();
        let (share, odd) = (16384 / usize::from(shards), 16384 % usize::from(shards));
        let staying = || holdings.range(..shards).map(|(_, slots)| slots.len());
        let kept = staying().map(|count| count.min(share)).sum::<usize>() + staying().filter(|count| *count > share).count().min(odd);

        let moves = transfers(&holdings, shards, Measure::Slots);
        prop_assert_eq!(moves.iter().map(|it| it.slots.len()).sum::<usize>(), 16384 - kept);
        for transfer in moves {
            holdings.entry(transfer.from).and_modify(|own| *own = own.difference(&transfer.slots));
            let own = holdings.entry(transfer.to).or_default();
            *own = own.union(&transfer.slots);
        }
        prop_assert!((0..shards).all(|shard| [share, share + 1].contains(&holdings[&shard].len())));
        prop_assert_eq!(transfers(&holdings, shards, Measure::Slots), []);
    }
}

proptest! {
    // Each case takes many more passes.
    #![proptest_config(ProptestConfig { cases: config().cases / 4, ..config() })]

    /// Every new pod that is not steered lands on the same node.
    #[test]
    fn the_spread_is_restored_safely_after_any_faults_and_edits(
        kind in select(vec!["RedisCluster", "RedisCluster", "RedisSentinel"]),
        shards in 1..5u16,
        tie in select(vec![Tie::None, Tie::Zone, Tie::Machine]),
        events in prop::collection::vec(event_amid_moves(), 0..100),
    ) {
        let mut spec = json!({"kind": kind, "shards": shards, "replicas": 1});
        let mut model = Model::placed(spec.clone(), Cluster { tie, ..Cluster::of("a1 a2 b1 c1") }, "");
        let mend = [("image", json!("a")), ("balance", json!("Slots")), ("replicas", json!(1))];
        let mend = mend.map(|(field, value)| Event::Edit(field, value));
        for event in events.into_iter().chain([Event::Reconnect]).chain(mend) {
            happen(&mut model, &mut spec, event);
        }
        for _ in 0..30 {
            model.run_for(1, 7 * 24 * 60);
            if model.finding(FAULT_TOLERANT).holds {
                break;
            }
        }
        for kind in [READY, FAULT_TOLERANT] {
            prop_assert!(model.finding(kind).holds, "{:?}", model.finding(kind));
        }
        prop_assert!(model.pods.keys().copied().eq(NodeId::all(model.deployment.topology)));
        prop_assert_eq!(&model.deployment.status.spread, &None);
    }
}
