//! An AOF, as `russet-server check` reads it; its manifest; and the notes in a log.

use crate::samples;
use russet_format::aof::Manifest;
use russet_protocol::LogNote;
use std::{fs, process::ExitCode};
use tempfile::NamedTempFile;

thread_local! {
    static FILE: NamedTempFile = NamedTempFile::new().unwrap();
}

pub fn run(input: &[u8]) -> bool {
    if let Ok(manifest) = Manifest::parse(input) {
        assert_eq!(Manifest::parse(manifest.to_string().as_bytes()), Ok(manifest));
        return true;
    }
    for note in input.split(|byte| *byte == b'\n').filter_map(|line| LogNote::parse(line.trim_ascii_end())) {
        if let LogNote::Reads(keys) = &note {
            keys.iter().for_each(drop);
        }
        let mut command = Vec::new();
        note.encode(&mut command);
        assert_eq!(LogNote::text_of(&command).and_then(LogNote::parse), Some(note));
    }
    FILE.with(|file| {
        fs::write(file, input).unwrap();
        russet_server::run(["check".into(), file.path().into()].into_iter()) == ExitCode::SUCCESS
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let endings = [".aof", ".manifest", ".base.rdb"];
    [samples::ARCHIVED, samples::LOCAL]
        .into_iter()
        .flat_map(|folder| endings.map(|it| samples::under(folder, it)))
        .flatten()
        .collect()
}
