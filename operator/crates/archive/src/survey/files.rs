//! The survey of RDB files or of an AOF.

use russet_format::rdb::{Decoder, Item, MODULE_AUX, MODULE_KEY};

use super::Survey;
use crate::{Error, Restorer, Result, Source, inspect::shape, plain_file::PlainFile, printable};

impl Survey {
    pub async fn of_files(restorer: &Restorer) -> Result<Self> {
        let mut survey = Self { is_cluster: restorer.plan.sources.len() > 1, ..Self::default() };
        for source in &restorer.plan.sources {
            survey.shard_memory.push(0);
            match survey.read_source(restorer, source).await {
                Err(Error::Restore(fault)) => survey.fault = Some(fault),
                outcome => outcome?,
            }
        }
        Ok(survey)
    }

    async fn read_source(&mut self, restorer: &Restorer, source: &Source) -> Result<()> {
        let mut decoder = Decoder::passing_over_modules();
        if let ([name], false) = (&source.files[..], source.has_log()) {
            let mut file = PlainFile::open(&restorer.archive, name).await?;
            let mut bytes = Vec::new();
            while !decoder.is_finished() && file.read(&mut bytes).await? {
                self.feed(&mut decoder, &std::mem::take(&mut bytes))?;
            }
        } else {
            let mut replayed = restorer.replay_in_child(source, true).await?;
            let mut link = replayed.snapshot().await?;
            let mut transfer = link.transfer().await?;
            while let Some(bytes) = transfer.next().await? {
                self.feed(&mut decoder, bytes)?;
            }
        }
        decoder.end_of_input();
        // A file that does not say what memory it took needs more than its size.
        self.note_memory(decoder.offset());
        self.feed(&mut decoder, &[])
    }

    fn note_memory(&mut self, bytes: u64) {
        if let Some(memory) = self.shard_memory.last_mut() {
            *memory = bytes.max(*memory);
        }
    }

    fn feed(&mut self, decoder: &mut Decoder, bytes: &[u8]) -> Result<()> {
        decoder.feed(bytes);
        while let Some(item) = decoder.next_item().map_err(|fault| Error::Restore(fault.to_string()))? {
            match item {
                Item::Key { db, value, .. } => self.count_key(db, shape(&value).0),
                Item::Aux { name, value } => match (&name[..], printable(&value)) {
                    (MODULE_KEY, kind) => self.count_foreign_key(&kind),
                    (MODULE_AUX, module) => _ = self.module_data.insert(module),
                    (b"used-mem", bytes) => self.note_memory(bytes.parse().unwrap_or(0)),
                    (b"redis-ver", version) => self.version = format!("redis {version}"),
                    (b"valkey-ver", version) => self.version = format!("valkey {version}"),
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(())
    }
}
