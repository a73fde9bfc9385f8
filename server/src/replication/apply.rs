//! Applying a write log: an AOF, a primary's stream, or an archive's.

use crate::{
    args::{ArgList, Args, excerpt, is, text},
    cluster::HOLDINGS_NOTE,
    engine::Engine,
    error::{Outcome, error, fail},
    table::{self, Flags, Row},
};
use russet_resp::{Limits, RequestParser, parse_integer};

fn resolve(args: &Args) -> Outcome<&'static Row> {
    let name = || excerpt(args.first().copied().unwrap_or_default());
    table::resolve(args)
        .map_err(|_| error!("ERR the log holds the command '{}', which Russet does not know in that form", name()))
}

impl Engine {
    /// Runs `work` in the mode for logs: nothing expires, nothing is logged again, and replies go nowhere.
    /// `db` is the log's selected database, before and after.
    pub fn applying_log<R>(&mut self, db: &mut usize, work: impl FnOnce(&mut Self) -> R) -> R {
        let outer = (std::mem::take(&mut self.reply), self.db.selected(), self.applying);
        self.applying = true;
        self.refresh_modes();
        self.db.select(*db);
        let result = work(self);
        *db = self.db.selected();
        (self.reply, self.applying) = (outer.0, outer.2);
        self.db.select(outer.1);
        self.refresh_modes();
        result
    }

    /// Gives each write of a unit to `run`, and stops at its first error or at a command that no log may hold.
    pub fn apply_unit(
        &mut self,
        mut unit: &[u8],
        mut run: impl FnMut(&mut Self, &'static Row, &Args) -> Outcome,
    ) -> Outcome {
        let mut parser = std::mem::take(&mut self.replication.parser);
        while let Ok(Some(length)) = parser.parse(unit, &Limits::LOG) {
            let args: ArgList = parser.arguments(unit).collect();
            let row = resolve(&args)?;
            match row.name {
                "multi" | "exec" => {}
                "ping" => args.get(1).into_iter().for_each(|note| self.read_note(note)),
                "replconf" => self
                    .replication
                    .upstream
                    .iter_mut()
                    .for_each(|link| link.owes_ack |= args.get(1).is_some_and(|it| is(it, "getack"))),
                "select" => self.call(row, &args).map_err(|_| {
                    error!("ERR the log selects database {}, which this server lacks", excerpt(args[1]))
                })?,
                _ if row.is(Flags::WRITE | Flags::MAY_REPLICATE) => run(self, row, &args)?,
                name => fail!("ERR the log holds the command '{name}', which is not a write"),
            }
            self.reply.bytes.clear();
            unit = &unit[length..];
        }
        if unit.is_empty() {
            self.replication.parser = parser;
        }
        Ok(())
    }

    pub fn check_unit(&self, mut unit: &[u8]) -> Outcome {
        let mut parser = RequestParser::default();
        while let Ok(Some(length)) = parser.parse(unit, &Limits::LOG) {
            resolve(&parser.arguments(unit).collect::<ArgList>())?;
            unit = &unit[length..];
        }
        Ok(())
    }

    fn read_note(&mut self, note: &[u8]) {
        match note.strip_prefix(HOLDINGS_NOTE.as_bytes()) {
            Some(holdings) => self.log.holdings = text(holdings).parse().ok(),
            None => self.log.time = parse_integer(note).map_or(0, i64::unsigned_abs).max(self.log.time),
        }
    }

    /// Runs a write from an AOF or a primary. As in Redis, one that fails is reported and passed over.
    pub fn apply_leniently(&mut self, row: &'static Row, args: &Args) -> Outcome {
        if let Err(error) = self.call(row, args) {
            self.stats.failed_log_commands += 1;
            if self.stats.failed_log_commands.is_power_of_two() {
                log::warn!("The logged command '{}' failed, so the data may differ from its source: {error}", row.name);
            }
        }
        Ok(())
    }
}
