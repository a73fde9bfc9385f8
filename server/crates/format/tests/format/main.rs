#[macro_use]
extern crate testkit;

mod by_hand;
mod peers;
mod properties;

use russet_format::{
    Value, dump,
    rdb::{Decoder, Item, RdbError},
};
use std::collections::BTreeMap;

/// Each key's expiry time and DUMP payload, by database and name.
type Keys = BTreeMap<(u32, Vec<u8>), (Option<u64>, Vec<u8>)>;

/// Decodes a file fed in pieces. A whole file must finish without being told that the input has ended.
fn decode(file: &[u8], piece: usize) -> Result<Keys, RdbError> {
    let (mut decoder, mut keys) = (Decoder::new(), Keys::new());
    for piece in file.chunks(piece) {
        decoder.feed(piece);
        while let Some(item) = decoder.next_item()? {
            if let Item::Key { db, key, expires_at, value, .. } = item {
                keys.insert((db, key.to_vec()), (expires_at, dump::encode(&sorted(value))));
            }
        }
    }
    if !decoder.is_finished() {
        decoder.end_of_input();
        loop {
            assert_ne!(decoder.next_item()?, Some(Item::End), "a whole file waited for more input");
        }
    }
    Ok(keys)
}

fn sorted(mut value: Value<'_>) -> Value<'_> {
    match &mut value {
        Value::Set(members) => members.sort(),
        Value::SortedSet(members) => members.sort_by(|a, b| a.0.cmp(&b.0)),
        Value::Hash(fields) => fields.sort_by(|a, b| a.field.cmp(&b.field)),
        _ => {}
    }
    value
}

fn main() -> std::process::ExitCode {
    testkit::run_tests()
}
