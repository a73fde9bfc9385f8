//! The server's log, in the line format of Redis.

use crate::settings::Settings;
use anyhow::Context;
use env_logger::Target;
use log::{Level, LevelFilter};
use std::{fs::File, io::Write};

pub fn start(settings: &Settings) -> anyhow::Result<()> {
    let target = match settings.log_file.as_str() {
        "" => Target::Stdout,
        path => {
            let file = File::options().append(true).create(true).open(path);
            Target::Pipe(Box::new(file.with_context(|| format!("cannot open the log file {path}"))?))
        }
    };
    let mut logger = env_logger::Builder::new();
    logger.target(target).filter_module("russet_server", LevelFilter::Trace).format(|out, record| {
        let sign = match record.level() {
            Level::Error | Level::Warn => '#',
            Level::Info => '*',
            Level::Debug => '-',
            Level::Trace => '.',
        };
        let time = jiff::Timestamp::now().strftime("%d %b %Y %H:%M:%S%.3f");
        // A user's text must not be able to forge a line.
        let message = record.args().to_string().replace(['\r', '\n'], " ");
        writeln!(out, "{}:M {time} {sign} {message}", std::process::id())
    });
    logger.try_init()?;
    log::set_max_level(settings.log_level);
    Ok(())
}
