use crate::{decode, sorted};
use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
};
use russet_format::{
    rdb::{Checksum, Decoder, Item, encode},
    *,
};

fn bytes() -> impl Strategy<Value = Bytes<'static>> {
    let number =
        (any::<i64>(), 0..64u32).prop_map(|(number, shift): (i64, u32)| (number >> shift).to_string().into_bytes());
    prop_oneof![vec(any::<u8>(), 0..8), vec(any::<u8>(), 60..130), number].prop_map(Bytes::from)
}

fn stream() -> impl Strategy<Value = Stream<'static>> {
    let name = prop_oneof![Just(Bytes::from(&b"name"[..])), bytes()];
    let entries = vec((1..1u64 << 40, any::<u64>(), vec((name, bytes()), 1..3)), 0..6);
    (entries, option::of(0..9u64), option::of(0..2u64)).prop_map(|(entries, entries_read, active_at)| {
        let mut last_id = StreamId::default();
        let entries = entries.into_iter().map(|(step, sequence, fields)| {
            last_id = StreamId { ms: last_id.ms + step, sequence };
            StreamEntry { id: last_id, fields }
        });
        let entries: Vec<_> = entries.collect();
        let ids: Vec<_> = entries.iter().map(|entry| entry.id).collect();
        let groups = vec![ConsumerGroup {
            name: b"group".into(),
            last_delivered_id: last_id,
            entries_read,
            pending: ids.iter().map(|&id| PendingEntry { id, delivered_at: 5, deliveries: 2 }).collect(),
            consumers: vec![Consumer { name: b"one".into(), seen_at: 1, active_at, pending: ids }],
        }];
        Stream { entries, metadata: StreamMetadata { last_id, entries_added: 9, groups, ..Default::default() } }
    })
}

fn value() -> impl Strategy<Value = Value<'static>> {
    let field = (bytes(), bytes(), option::of(0..1u64 << 48));
    let field = field.prop_map(|(field, value, expires_at)| HashField { field, value, expires_at });
    prop_oneof![
        bytes().prop_map(Value::String),
        vec(bytes(), 1..5).prop_map(Value::List),
        vec(bytes(), 1..5).prop_map(Value::Set),
        vec((bytes(), -1e300..1e300), 1..5).prop_map(Value::SortedSet),
        vec(field, 1..5).prop_map(Value::Hash),
        stream().prop_map(Value::Stream),
        (btree_map(0..u64::MAX, bytes(), 1..5), option::of(0..u64::MAX))
            .prop_map(|(items, cursor)| Value::Array(Array { items: items.into_iter().collect(), cursor })),
        (any::<i64>(), "[a-zé]{0,9}").prop_map(|(number, text)| {
            let document = format!(r#"{{"{text}":[{number},"{text}",null]}}"#);
            Value::Json(russet_json::parse(document.as_bytes(), russet_json::Bounds::STORED).unwrap())
        }),
    ]
}

fn file(value: &Value<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    encode::header(&mut out, encode::type_for(value, u16::MAX).version);
    encode::aux(&mut out, "name", "value");
    encode::select_db(&mut out, 3);
    encode::resize_db(&mut out, 1, 1);
    encode::key(&mut out, b"key", Some(77), value);
    encode::footer(&mut out, Checksum::default());
    out
}

proptest! {
    #[test]
    fn a_value_survives_a_dump_and_a_file_cut_anywhere(value in value(), piece in 1..40usize) {
        let payload = dump::encode(&value);
        prop_assert_eq!(&dump::decode(&payload).unwrap(), &value);
        let keys = decode(&file(&value), piece).unwrap();
        prop_assert_eq!(&keys[&(3, b"key".to_vec())], &(Some(77), dump::encode(&sorted(value))));
    }

    #[test]
    fn a_changed_or_missing_byte_is_an_error(value in value(), place: prop::sample::Index, flip in 1..=255u8) {
        let mut file = file(&value);
        let place = 9 + place.index(file.len() - 9);
        prop_assert_eq!(decode(&file[..place], 7).unwrap_err().problem, rdb::Problem::Truncated);
        file[place] ^= flip;
        let ends_early_with_checksums_off = file.windows(9).any(|bytes| bytes == b"\xff\0\0\0\0\0\0\0\0");
        prop_assert!(decode(&file, 7).is_err() || ends_early_with_checksums_off);
    }

    #[test]
    fn what_a_damaged_payload_decodes_to_is_a_sound_value(
        value in value(),
        changes in vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut payload = dump::encode(&value);
        payload.truncate(payload.len() - 10);
        for (place, byte) in changes {
            *place.get_mut(&mut payload) = byte;
        }
        dump::seal(&mut payload, 14);
        if let Ok(value) = dump::decode(&payload) {
            let again = dump::encode(&value);
            prop_assert_eq!(dump::decode(&again), Ok(value));
        }
    }
}

#[test]
fn a_huge_value_arrives_in_small_pieces_and_is_not_copied() {
    // Decoding it afresh for each piece would take hours.
    let mut input = file(&Value::List(vec![b"item".into(); 300_000]));
    input.extend(b"*1\r\n");
    let (mut decoder, mut borrowed) = (Decoder::new(), 0);
    for piece in input.chunks(16) {
        decoder.feed(piece);
        while let Some(item) = decoder.next_item().unwrap() {
            if let Item::Key { value: Value::List(items), .. } = item {
                borrowed = items.iter().filter(|item| matches!(item, Bytes::Borrowed(b"item"))).count();
            }
        }
    }
    assert_eq!((borrowed, decoder.remainder()), (300_000, &b"*1\r\n"[..]));
}
