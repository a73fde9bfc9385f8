//! Puts a directory's names in order, in little memory however many they are.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Lines, Seek, Write},
};

const NAMES_IN_MEMORY: usize = 50_000;
/// Each run is read through a window of this many bits, and all of them at once.
const WINDOW_LOG: u32 = 14;

type Run = Lines<BufReader<zstd::Decoder<'static, BufReader<File>>>>;

/// Names past [`NAMES_IN_MEMORY`] wait in temporary files, each sorted by itself.
#[derive(Default)]
pub struct Sorter {
    names: Vec<String>,
    runs: Vec<File>,
}

impl Sorter {
    /// A name has no line break.
    pub fn add(&mut self, name: String) -> io::Result<()> {
        if self.names.len() == NAMES_IN_MEMORY {
            self.write_run()?;
        }
        self.names.push(name);
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        self.names.sort_unstable();
        let mut encoder = zstd::Encoder::new(tempfile::tempfile()?, 1)?;
        encoder.window_log(WINDOW_LOG)?;
        let mut writer = BufWriter::new(encoder);
        for name in self.names.drain(..) {
            writeln!(writer, "{name}")?;
        }
        let mut file = writer.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        file.rewind()?;
        self.runs.push(file);
        Ok(())
    }

    /// Gives the names in order, until `visit` returns false.
    pub fn finish(mut self, mut visit: impl FnMut(String) -> bool) -> io::Result<()> {
        if self.runs.is_empty() {
            self.names.sort_unstable();
            self.names.into_iter().all(visit);
            return Ok(());
        }
        self.write_run()?;
        let mut runs: Vec<Run> = Vec::new();
        let mut heads = BinaryHeap::new();
        for (index, file) in self.runs.into_iter().enumerate() {
            let mut run = BufReader::new(zstd::Decoder::with_buffer(BufReader::new(file))?).lines();
            heads.extend(run.next().transpose()?.map(|name| Reverse((name, index))));
            runs.push(run);
        }
        while let Some(Reverse((name, index))) = heads.pop() {
            if !visit(name) {
                break;
            }
            heads.extend(runs[index].next().transpose()?.map(|name| Reverse((name, index))));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_back_in_order_from_memory_and_from_files() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 10, 2 * NAMES_IN_MEMORY + 7] {
            let mut names: Vec<String> = (0..count).map(|_| random.u32(..).to_string()).collect();
            let (mut sorter, mut found) = (Sorter::default(), Vec::new());
            names.iter().for_each(|name| sorter.add(name.clone()).unwrap());
            let keep = |name| {
                found.push(name);
                true
            };
            sorter.finish(keep).unwrap();
            names.sort();
            assert!(found == names, "{count}");
        }
    }
}
