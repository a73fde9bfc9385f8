//! The INFO command.

mod data;
mod node;
mod process;

use crate::{
    args::{Args, is},
    engine::Engine,
    error::Outcome,
    table::commands,
};
use std::fmt::{Display, Write};

commands! {
    "info", -1, [LOADING STALE DANGEROUS], [], "all_shards >special" => info;
}

/// Its title, whether it is shown by default, and what writes it.
type Section = (&'static str, bool, fn(&Engine, &mut Report));

const SECTIONS: [Section; 16] = [
    ("Server", true, process::server),
    ("Clients", true, process::clients),
    ("Memory", true, process::memory),
    ("Persistence", true, data::persistence),
    ("Stats", true, process::stats),
    ("Replication", true, data::replication),
    ("CPU", true, process::cpu),
    ("Modules", true, |_, _| {}),
    ("Commandstats", false, process::commands),
    ("Errorstats", true, process::errors),
    ("Latencystats", false, process::latencies),
    ("Cluster", true, |cx, out| out.flag("cluster_enabled", cx.settings.cluster_enabled)),
    ("Russet", true, data::russet),
    ("Node", true, node::node),
    ("Sentinel", true, |cx, out| cx.describe_sentinel().into_iter().for_each(|(name, value)| out.field(name, value))),
    ("Keyspace", true, data::keyspace),
];

pub struct Report(String);

impl Report {
    fn field(&mut self, name: impl Display, value: impl Display) {
        // A path or a name must not be able to forge a field.
        _ = write!(self.0, "{name}:{}\r\n", value.to_string().replace(['\r', '\n'], " "));
    }

    fn flag(&mut self, name: &str, value: bool) {
        self.field(name, u8::from(value));
    }
}

/// Writes `name: value` pairs.
macro_rules! fields {
    ($out:expr; $($name:ident: $value:expr),* $(,)?) => { $($out.field(stringify!($name), &$value);)* };
}
use fields;

fn info(cx: &mut Engine, args: &Args) -> Outcome {
    let asks = |word: &str| args[1..].iter().any(|arg| is(arg, word));
    let asks_default = args.len() == 1 || asks("default");
    let text = cx
        .info_text(|title, is_default| asks(title) || asks("all") || asks("everything") || is_default && asks_default);
    Ok(cx.reply.text(text))
}

impl Engine {
    /// `is_wanted` gets each section's title, and whether it is shown by default.
    pub fn info_text(&self, is_wanted: impl Fn(&str, bool) -> bool) -> String {
        let mut report = Report(String::new());
        for (title, _, write) in SECTIONS.into_iter().filter(|(title, is_default, _)| is_wanted(title, *is_default)) {
            report.0 += &format!("{}# {title}\r\n", if report.0.is_empty() { "" } else { "\r\n" });
            write(self, &mut report);
        }
        report.0
    }
}
