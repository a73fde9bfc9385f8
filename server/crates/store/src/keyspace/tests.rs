use super::*;
use crate::{Compactor, End, Entry, Field, Hash, List, Object, Set, SortedSet, ValueRef};
use std::collections::BTreeMap;

const SET: Event = Event::string("set");

type Contents = BTreeMap<(usize, Vec<u8>), (Option<u64>, Vec<Vec<u8>>)>;

fn items(value: ValueRef) -> Vec<Vec<u8>> {
    match &*value.object() {
        Object::String(text) => vec![text.0.clone()],
        Object::List(list) => list.iter().map(|item| item.to_vec()).collect(),
        Object::Hash(hash) => hash.iter().map(|field| format!("{field:?}").into_bytes()).collect(),
        Object::Set(set) => set.iter().map(|member| member.to_vec()).collect(),
        Object::SortedSet(set) => set.iter().map(|member| format!("{member:?}").into_bytes()).collect(),
        _ => panic!("these tests write no other type"),
    }
}

fn contents(keyspace: &mut Keyspace) -> Contents {
    let mut all = Contents::new();
    for db in 0..keyspace.database_count() {
        keyspace.select(db);
        let mut size = DatabaseSize::default();
        for entry in keyspace.entries() {
            size.add(entry);
            all.insert((db, entry.key().to_vec()), (entry.expires_at(), items(entry.value())));
        }
        assert_eq!(keyspace.size(db), size);
        let mut census = Census::default();
        for entry in keyspace.databases[db].parts.iter().flat_map(|part| part.table.iter()) {
            census.add(entry.kind(), entry.value().object().length());
        }
        for kind in crate::Kind::ALL {
            assert!(keyspace.databases[db].census.by_length(*kind).eq(census.by_length(*kind)), "{kind:?}");
        }
    }
    all
}

fn random_write(keyspace: &mut Keyspace, random: &mut fastrand::Rng) {
    let limits = EncodingLimits {
        hash_entries: 4,
        list_chunk: 4,
        set_integers: 4,
        set_entries: 4,
        sorted_set_entries: 4,
        ..EncodingLimits::default()
    };
    let name = |random: &mut fastrand::Rng, count| random.u32(..count).to_string().into_bytes();
    let (key, few, value) = (name(random, 3000), [b"few", &name(random, 3)[..]].concat(), name(random, 500));
    let expires_at = random.bool().then(|| keyspace.now + random.u64(..3000));
    keyspace.now += 1;
    keyspace.select(random.usize(..2));
    match random.u32(..2000) {
        0 => keyspace.flush(keyspace.selected()),
        1..5 => keyspace.swap(0, 1),
        5 => {
            let (mut cursor, mut compactor) = (CompactionCursor::default(), Compactor::of_everything());
            (0..random.u32(..500)).for_each(|_| _ = keyspace.compact_some(&mut cursor, &mut compactor));
        }
        6..20 => _ = keyspace.expire_some(),
        20..40 => _ = keyspace.evict_one(EvictionPolicy::VolatileTtl, 3),
        40..200 => _ = keyspace.remove(&key, Event::DEL),
        200..250 => keyspace.set_expiry(&key, expires_at, SET),
        250..260 => {
            if let Some(entry) = keyspace.take(&few, SET) {
                keyspace.put(entry.relabel(&key, None), SET);
            }
        }
        260..500 => {
            if let Ok(mut list) = keyspace.edit_or_create::<List>(&few) {
                list.push(End::Head, &value, &limits);
                list.changed("lpush");
            }
        }
        500..800 => {
            if let Ok(mut hash) = keyspace.edit_or_create::<Hash>(&few) {
                hash.insert(Field { name: &value, value: &key, expires_at }, &limits);
                hash.changed("hset");
            }
        }
        1700..1850 => {
            if let Ok(mut set) = keyspace.edit_or_create::<Set>(b"set") {
                _ = if random.u8(..3) == 0 { set.remove(&value) } else { set.insert(&value, &limits) };
                set.changed("sadd");
            }
        }
        1850.. => {
            if let Ok(mut set) = keyspace.edit_or_create::<SortedSet>(b"sorted") {
                set.insert(&value, random.f64(), &limits);
                set.changed("zadd");
            }
        }
        roll if roll % 2 == 0 && expires_at.is_none() => keyspace.put_string(&key, &value, SET),
        roll => keyspace.put(
            Entry::string(
                &key,
                &value.repeat(if roll < 810 {
                    5000
                } else if roll < 1200 {
                    170
                } else {
                    1
                }),
                expires_at,
            ),
            SET,
        ),
    }
}

#[test]
fn a_snapshot_under_random_writes_is_the_data_at_its_start() {
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut keyspace = Keyspace::new(2, seed % 8 == 0);
        for _ in 0..2 {
            (0..random.u32(..3000)).for_each(|_| random_write(&mut keyspace, &mut random));
            let expected = contents(&mut keyspace);
            keyspace.begin_snapshot();
            let (mut batches, mut finished) = (Vec::new(), false);
            while !finished {
                (0..random.u32(..100)).for_each(|_| random_write(&mut keyspace, &mut random));
                let (batch, last) = keyspace.next_batch(random.usize(..20_000));
                batches.push(batch);
                finished = last;
            }
            keyspace.end_snapshot();
            let mut saved = Contents::new();
            for record in batches.iter().flat_map(Batch::records) {
                let repeated = saved.insert((record.db, record.key.to_vec()), (record.expires_at, items(record.value)));
                assert!(repeated.is_none(), "seed {seed}");
            }
            assert!(saved == expected, "seed {seed}");
        }
    }
}

#[test]
fn compaction_visits_everything_and_changes_nothing() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut keyspace = Keyspace::new(2, seed == 0);
        (0..4000).for_each(|_| random_write(&mut keyspace, &mut random));
        let mut large = Set::default();
        (0..5000).for_each(|number| _ = large.insert(format!("m{number}").as_bytes(), &EncodingLimits::default()));
        keyspace.put(Entry::new(b"large", large, Some(u64::MAX - 1)), SET);
        let before = contents(&mut keyspace);
        let (mut cursor, mut compactor) = (CompactionCursor::default(), Compactor::of_everything());
        while keyspace.compact_some(&mut cursor, &mut compactor) {}
        assert!(contents(&mut keyspace) == before, "seed {seed}");
        assert!(compactor.moved >= keyspace.key_count() as u64 + 5000, "seed {seed}");
    }
}

#[test]
fn the_sweep_finds_everything_that_has_expired() {
    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut keyspace = Keyspace::new(2, seed == 0);
        (0..6000).for_each(|_| random_write(&mut keyspace, &mut random));
        keyspace.now += 1000;
        (0..50).for_each(|_| _ = keyspace.expire_some());
        for db in 0..2 {
            keyspace.select(db);
            assert!(keyspace.entries().all(|entry| !keyspace.is_due(entry.next_deadline())), "seed {seed}");
        }
        assert!(keyspace.stats.expired_keys > 0);
    }
}

#[test]
fn only_a_primary_removes_an_expired_key() {
    let mut keyspace = Keyspace::new(1, false);
    keyspace.put(Entry::string(b"k", b"v", Some(5)), SET);
    keyspace.now = 6;
    for (mode, visible, stored) in
        [(ExpiryMode::Ignore, true, 1), (ExpiryMode::Hide, false, 1), (ExpiryMode::Remove, false, 0)]
    {
        keyspace.expiry = mode;
        assert_eq!((keyspace.get(b"k").is_some(), keyspace.key_count()), (visible, stored), "{mode:?}");
    }
    assert_eq!(keyspace.journal.expired, [Expired { db: 0, key: b"k".to_vec(), fields: vec![] }]);
}

#[test]
fn volatile_policies_spare_keys_with_no_expiry() {
    let mut keyspace = Keyspace::new(1, false);
    for number in 0..1000u32 {
        keyspace.put(Entry::string(&number.to_le_bytes(), b"v", (number % 100 == 0).then_some(50)), SET);
    }
    while keyspace.evict_one(EvictionPolicy::VolatileLru, 5) {}
    assert_eq!((keyspace.key_count(), keyspace.size(0).expiring), (990, 0));
    while keyspace.evict_one(EvictionPolicy::AllKeysRandom, 5) {}
    assert_eq!(keyspace.key_count(), 0);
}

#[test]
fn rare_keys_that_expire_are_indexed_and_the_idle_ones_go_first() {
    for by_slot in [false, true] {
        let mut keyspace = Keyspace::new(1, by_slot);
        let key = |number: u32| number.to_le_bytes();
        (0..20_000).for_each(|number| keyspace.put_string(&key(number), b"v", SET));
        for number in 0..400 {
            keyspace.now = u64::from(number) * 1000;
            keyspace.put(Entry::string(&key(number), b"v", Some(u64::MAX / 2)), SET);
        }
        while keyspace.index_some_expiring() {}
        (0..100).for_each(|_| assert!(keyspace.evict_one(EvictionPolicy::VolatileLru, 5)));
        let newer_kept = (200..400).filter(|number| keyspace.stored(&key(*number)).is_some()).count();
        assert!(newer_kept >= 190, "{newer_kept}");
        keyspace.set_expiry(&key(399), None, SET);
        keyspace.set_expiry(&key(9000), Some(u64::MAX / 2), SET);
        keyspace.remove(&key(398), SET);
        assert_eq!(keyspace.databases[0].expiring_index.as_ref().unwrap().keys.len(), keyspace.size(0).expiring);
    }
}
