//! The manifest of a multi-part AOF, as Redis 7 writes it: a line such as `file appendonly.aof.1.base.rdb seq 1 type b`
//! for each file.

use russet_resp::{quote, split_words};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    pub base: Option<AofFile>,
    /// Files that a rewrite has replaced, which wait to be deleted.
    pub history: Vec<AofFile>,
    /// In the order of their loading.
    pub increments: Vec<AofFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AofFile {
    /// A name inside the AOF's directory, never a path.
    pub name: String,
    pub sequence: u64,
    /// Further pairs on its line, such as Redis 8's `startoffset`. Redis ignores those that it does not know.
    pub attributes: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ManifestError {
    #[error("the AOF manifest lists no file")]
    Empty,
    #[error("line {line} of the AOF manifest {problem}")]
    Line { line: usize, problem: &'static str },
}

impl Manifest {
    /// The manifest's own name. `prefix` is the `appendfilename` setting, here and below.
    pub fn file_name(prefix: &str) -> String {
        format!("{prefix}.manifest")
    }

    pub fn parse(text: &[u8]) -> Result<Self, ManifestError> {
        let mut manifest = Self::default();
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        for (index, line) in text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).enumerate() {
            if !line.is_empty() && !line.starts_with(b"#") {
                manifest.add_line(line).map_err(|problem| ManifestError::Line { line: index + 1, problem })?;
            }
        }
        if manifest == Self::default() { Err(ManifestError::Empty) } else { Ok(manifest) }
    }

    /// The files that hold the data, in the order of their loading.
    pub fn files(&self) -> impl Iterator<Item = &AofFile> {
        self.base.iter().chain(&self.increments)
    }

    /// The next base file, in RDB form. It is not yet added.
    pub fn next_base(&self, prefix: &str) -> AofFile {
        AofFile::after(self.base.as_ref(), prefix, "base.rdb")
    }

    /// The next incremental file. It is not yet added.
    pub fn next_increment(&self, prefix: &str) -> AofFile {
        AofFile::after(self.increments.last(), prefix, "incr.aof")
    }

    fn add_line(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let words = split_words(line).map_err(|_| "has unbalanced quotes")?;
        let words: Result<Vec<String>, _> = words.into_iter().map(String::from_utf8).collect();
        let words = words.map_err(|_| "is not UTF-8")?;
        let (pairs, []) = words.as_chunks() else { return Err("has a word without a value") };
        let mut attributes: Vec<_> = pairs.iter().map(|[name, value]| (name.clone(), value.clone())).collect();
        let mut take = |wanted: &str| {
            let index = attributes.iter().position(|(name, _)| name.eq_ignore_ascii_case(wanted));
            index.map(|index| attributes.remove(index).1).ok_or("lacks one of file, seq and type")
        };
        let (name, sequence, kind) = (take("file")?, take("seq")?, take("type")?);
        if matches!(name.as_str(), "" | "." | "..") || name.contains(['/', '\\']) {
            return Err("has a path in place of a file name");
        }
        let sequence = sequence.parse::<i64>().ok().and_then(|number| u64::try_from(number).ok());
        let file = AofFile { name, sequence: sequence.ok_or("has a seq that is not a number")?, attributes };
        match kind.as_str() {
            "b" if self.base.is_some() => return Err("names a second base file"),
            "b" => self.base = Some(file),
            "h" => self.history.push(file),
            "i" if self.increments.last().is_some_and(|last| last.sequence >= file.sequence) => {
                return Err("has a seq no greater than the one before");
            }
            "i" => self.increments.push(file),
            _ => return Err("has a type other than b, h and i"),
        }
        Ok(())
    }
}

impl AofFile {
    fn after(previous: Option<&Self>, prefix: &str, suffix: &str) -> Self {
        let sequence = previous.map_or(1, |file| file.sequence.saturating_add(1));
        Self { name: format!("{prefix}.{sequence}.{suffix}"), sequence, attributes: Vec::new() }
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (files, kind) in [(self.base.as_slice(), 'b'), (&self.history, 'h'), (&self.increments, 'i')] {
            for file in files {
                write!(formatter, "file {} seq {} type {kind}", word(&file.name), file.sequence)?;
                for (name, value) in &file.attributes {
                    write!(formatter, " {} {}", word(name), word(value))?;
                }
                writeln!(formatter)?;
            }
        }
        Ok(())
    }
}

fn word(text: &str) -> String {
    let plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte));
    if plain { text.to_owned() } else { quote(text.as_bytes()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "file \"my aof.2.base.rdb\" seq 2 type b\nfile old seq 1 type h\n\
                        file a.4.incr.aof seq 4 type i startoffset 77\n";

    #[test]
    fn a_manifest_is_written_as_it_was_read() {
        let manifest = Manifest::parse(TEXT.as_bytes()).unwrap();
        assert_eq!(manifest.to_string(), TEXT);
        assert_eq!(manifest.increments[0].attributes, [("startoffset".to_owned(), "77".to_owned())]);
        assert_eq!(manifest.next_base("a").name, "a.3.base.rdb");
        assert_eq!(manifest.next_increment("a").name, "a.5.incr.aof");
        let edited = format!("\u{feff}# note\r\n\r\n{}", TEXT.replace('\n', "\r\n").replace("seq", "SEQ"));
        assert_eq!(Manifest::parse(edited.as_bytes()), Ok(manifest));
    }

    #[test]
    fn a_bad_line_is_named() {
        let cases = [
            ("file ../x seq 5 type i", "has a path in place of a file name"),
            ("file x seq 4 type i", "has a seq no greater than the one before"),
            ("file x seq 5 type b", "names a second base file"),
            ("file x seq 5", "lacks one of file, seq and type"),
            ("file x seq 5 type", "has a word without a value"),
        ];
        for (line, problem) in cases {
            let text = format!("{TEXT}{line}\n");
            assert_eq!(Manifest::parse(text.as_bytes()), Err(ManifestError::Line { line: 4, problem }));
        }
        assert_eq!(Manifest::parse(b"\n"), Err(ManifestError::Empty));
    }
}
