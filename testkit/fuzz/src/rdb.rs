//! RDB files and DUMP payloads, and what the commands make of the values in them.

use crate::{commands::Data, samples};
use russet_commands::values::{dump, to_entry};
use russet_format::{
    Value,
    rdb::{Decoder, Item},
};

const CHECKSUM: usize = 8;
const FOOTER: usize = 2 + CHECKSUM;
/// The newest of Redis's, and Valkey's.
const VERSIONS: [u16; 2] = [15, 80];

/// What loads must be saved in a form that loads again.
fn store(value: &Value) -> bool {
    let Ok(entry) = to_entry(b"k", value, None, &Default::default()) else { return false };
    let payload = dump(entry.value());
    let again = russet_format::dump::decode(&payload).expect("what is saved can be read");
    to_entry(b"k", &again, None, &Default::default()).expect("what is saved can be loaded");
    Data::try_commands_on(entry);
    true
}

/// The count of the keys, if the file is sound.
fn read_file(input: &[u8], step: usize, mut visit: impl FnMut(&Value)) -> Option<usize> {
    let mut decoder = Decoder::new();
    let mut keys = 0;
    for piece in input.chunks(step).chain([&[][..]]) {
        if piece.is_empty() {
            decoder.end_of_input();
        }
        decoder.feed(piece);
        while let Some(item) = decoder.next_item().ok()? {
            match item {
                Item::Key { value, .. } => visit(&value),
                Item::End => return Some(keys),
                _ => continue,
            }
            keys += 1;
        }
    }
    None
}

/// The input is read as a file, and as a payload that lacks its footer.
pub fn run(input: &[u8]) -> bool {
    let keys = read_file(input, input.len() + 1, |value| _ = store(value));
    assert_eq!(keys, read_file(input, 1 + input.len() % 13, |_| {}));
    let mut is_sound = keys.is_some();
    for version in VERSIONS {
        let mut payload = input.to_vec();
        russet_format::dump::seal(&mut payload, version);
        _ = russet_format::dump::decode_functions(&payload);
        is_sound |= russet_format::dump::decode(&payload).is_ok_and(|value| store(&value));
    }
    is_sound
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut files = samples::under(samples::ARCHIVED, ".rdb");
    for file in &mut files {
        // A checksum of zero stands for none, so a changed file still loads.
        file.last_chunk_mut::<CHECKSUM>().unwrap().fill(0);
    }
    let payloads = Data::filled().dumps().into_iter().map(|payload| payload[..payload.len() - FOOTER].to_vec());
    files.into_iter().chain(payloads).collect()
}
