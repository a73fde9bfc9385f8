//! Runs with faults at random, and with chosen ones.

use super::{
    checks::{describe, has_converged},
    log::{Change, Write},
    tally::Tally,
    world::World,
};
use russet_protocol::{COUNCIL_REACH, MoveState, Phase};
use russet_quorum::cluster::Rules;

const SLOTS: u16 = 12;
const USUAL_SEEDS: u64 = 300;

fn rules(sharded: bool) -> Rules {
    Rules {
        managed: true,
        sharded,
        timeout: 2000,
        validity: 20_000,
        may_stand: true,
        keeps_log: true,
        council_reach: COUNCIL_REACH,
        ..Rules::default()
    }
}

fn await_convergence(world: &mut World) {
    let deadline = world.network.now + 30_000;
    while let Err(fault) = has_converged(world) {
        assert!(world.network.now < deadline, "{fault}\n{}", describe(&world.nodes));
        world.run_for(500);
        world.accept_losses();
    }
}

fn run(seed: u64) -> World {
    let mut random = fastrand::Rng::with_seed(seed);
    let sharded = !seed.is_multiple_of(4);
    // A small cluster with small councils stands in for a large one.
    let has_councils = seed % 4 == 3;
    let shard_count = if sharded { random.usize(if has_councils { 4..=6 } else { 2..=4 }) } else { 1 };
    let shards: Vec<usize> = (0..shard_count).map(|_| random.usize(1..=3)).collect();
    let witnesses = if sharded { usize::from(random.u8(..4) == 0) } else { random.usize(1..=3) };
    let mut world = World::blank(seed, rules(sharded), &shards, witnesses, SLOTS);
    if has_councils {
        world.rules.council_reach = 1;
    }
    world.is_persistent = random.u8(..6) != 0;
    world.rules.keeps_log = world.is_persistent;
    world.rules.synchronous = random.u8(..4) != 0;
    if world.rules.synchronous && shards.iter().all(|size| *size > 1) {
        world.rules.min_copies = random.usize(1..=2);
    }
    world.move_pace = [4, 20, 80][random.usize(..3)];
    if random.u8(..4) == 0 {
        world.form();
        await_convergence(&mut world);
    } else {
        world.start_formed();
    }
    world.run_for(500);
    world.aims_faults = true;
    for _ in 0..40 {
        world.strike();
        world.run_for(if random.bool() { random.u64(..200) } else { random.u64(..2000) });
    }
    world.aims_faults = false;
    world.network.heal();
    world.start_all();
    await_convergence(&mut world);
    world
}

#[test]
fn no_slot_has_two_owners_no_acknowledged_write_is_lost_and_the_nodes_converge() {
    let mut tally = Tally::default();
    let seeds = crate::for_each_seed(USUAL_SEEDS, |seed| {
        let world = run(seed);
        tally.merge(&world.tally);
        tally.add("elections", world.history.elections());
        tally.add("changes of a slot's epoch", world.history.slot_flips());
    });
    println!("{tally}");
    if seeds >= USUAL_SEEDS {
        let phases = Phase::ALL.iter().map(|phase| phase.name());
        let endings = [MoveState::Done, MoveState::Failed, MoveState::Cancelled].map(MoveState::name);
        for wanted in phases.chain(endings).chain(["acknowledged writes"]) {
            assert!(tally.has(wanted), "no run reached '{wanted}'");
        }
    }
}

/// Moves some slots, and then stops both ends and wipes the target.
fn lose_target_after_move(world: &mut World, source: usize, target: usize) {
    let before = world.process(target).members.open_slots();
    let has_accepted = (0..100).any(|_| {
        world.start_move(source, target);
        world.run_for(400);
        world.process(target).members.open_slots() != before
    });
    assert!(has_accepted);
    world.crash(source);
    world.crash(target);
    world.nodes[target].stored = None;
    world.nodes[target].drop_data();
}

/// A shard takes slots, loses every copy, and is told to start empty while those that knew of the move are away.
#[test]
fn a_shard_that_starts_empty_keeps_the_slots_that_it_had_just_taken() {
    let [source, target, bystander] = [0, 1, 2];
    let mut world = World::blank(1, rules(true), &[1, 1, 1], 0, SLOTS);
    world.start_formed();
    world.run_for(1000);
    world.crash(bystander);
    lose_target_after_move(&mut world, source, target);
    world.start(bystander);
    world.start(target);
    world.run_for(5000);
    world.accept_losses();
    world.run_for(2000);
    assert_eq!(world.nodes[target].phase(), Some(Phase::Lost));
    world.start(source);
    await_convergence(&mut world);
}

/// A primary accepts slots and loses its disk. The one node that stored the acceptance is down when it starts again.
#[test]
fn a_voter_that_lost_its_disk_elects_no_primary_that_lacks_slots() {
    let [source, target, replica] = [0, 1, 2];
    let mut world = World::blank(1, rules(true), &[1, 2], 0, SLOTS);
    world.start_formed();
    world.run_for(1000);
    // It keeps running, and hears nothing of the move.
    let sleeper = world.nodes[replica].process.take();
    lose_target_after_move(&mut world, source, target);
    world.nodes[replica].process = sleeper;
    world.nodes[replica].starts += 1;
    world.start(target);
    world.run_for(1000);
    // By now it has a state on its new disk, and must stay as careful.
    world.crash(target);
    world.start(target);
    world.run_for(5000);
    world.start(source);
    world.run_for(10_000);
    assert_eq!(has_converged(&world), Ok(()));
}

/// A replica is elected and loses its disk. It follows the old primary again, and only then hears of its own election.
#[test]
fn a_node_that_forgot_its_election_waits_out_the_lease_that_it_gave() {
    let [old, elected, voter] = [0, 1, 2];
    let mut world = World::blank(1, rules(true), &[2, 1], 0, SLOTS);
    let has_lease = |world: &mut World, index| world.network.now < world.process(index).members.lease();
    world.start_formed();
    world.run_for(1000);
    world.network.cut_only(&[(old, elected), (old, voter)]);
    world.run_for(5000);
    assert!(has_lease(&mut world, elected));

    world.crash(elected);
    world.nodes[elected].stored = None;
    world.nodes[elected].drop_data();
    world.network.cut_only(&[(voter, old), (voter, elected)]);
    world.start(elected);
    world.run_for(3000);
    assert!(has_lease(&mut world, old));

    world.network.cut_only(&[(old, elected), (old, voter)]);
    world.run_for(5000);
    assert!(has_lease(&mut world, elected) && !has_lease(&mut world, old));
}

/// A primary loses the end of its log in a power cut, and writes on while the replica that has that end is away.
#[test]
fn a_replica_that_has_what_a_power_cut_took_does_not_go_on_with_the_new_log() {
    let [primary, replica] = [0, 1];
    let mut world = World::blank(1, rules(true), &[2, 1, 1], 0, SLOTS);
    world.start_formed();
    world.run_for(1000);
    world.crash(primary);
    world.crash(replica);
    world.nodes[primary].log.append(Change::Own(Write { slot: 0, number: u64::MAX }));
    world.nodes[replica].log = world.nodes[primary].log.clone();
    world.nodes[primary].log.lose_unsynced();

    world.start(primary);
    world.run_for(20_000);
    assert!(world.nodes[primary].log.end() > world.nodes[replica].log.end());
    world.start(replica);
    await_convergence(&mut world);
    assert!(world.nodes[primary].log.starts_with(&world.nodes[replica].log));
}
