//! The INFO command.

mod data;
mod node;
mod process;
mod report;

use crate::node::{Handler, Parts};
use report::Report;
use russet_commands::{
    Outcome,
    args::{Args, is},
    commands,
};

commands! {
    Handler:
    "info", -1, [LOADING STALE DANGEROUS], [], "all_shards >special" => info;
}

/// Its title, whether it is shown by default, and what writes it.
type Section = (&'static str, bool, fn(&Parts, &mut Report));

const SECTIONS: [Section; 17] = [
    ("Server", true, process::server),
    ("Clients", true, process::clients),
    ("Memory", true, process::memory),
    ("Persistence", true, data::persistence),
    ("Stats", true, process::stats),
    ("Replication", true, data::replication),
    ("CPU", true, process::cpu),
    ("Modules", true, process::modules),
    ("Commandstats", false, process::commands),
    ("Errorstats", true, process::errors),
    ("Latencystats", false, process::latencies),
    ("Cluster", true, node::cluster),
    ("Russet", true, |cx, out| out.fields(cx.report().fields())),
    ("Node", true, node::node),
    ("Sentinel", true, node::sentinel),
    ("Keyspace", true, data::keyspace),
    ("Keysizes", true, data::key_sizes),
];

fn info(cx: &mut Parts, args: &Args) -> Outcome {
    let asks = |word: &str| args[1..].iter().any(|arg| is(arg, word));
    let asks_default = args.len() == 1 || asks("default");
    let text = info_text(cx, |title, is_default| {
        asks(title) || asks("all") || asks("everything") || is_default && asks_default
    });
    Ok(cx.core.reply.text(text))
}

/// `is_wanted` gets each section's title, and whether it is shown by default.
pub fn info_text(cx: &Parts, is_wanted: impl Fn(&str, bool) -> bool) -> String {
    let mut report = Report::default();
    for (title, is_default, write) in SECTIONS {
        if is_wanted(title, is_default) {
            report.begin_section(title);
            write(cx, &mut report);
        }
    }
    report.into_text()
}
