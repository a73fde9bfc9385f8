//! The ledger as a program for a pod. It writes until its input ends, and then prints its report.

mod digest;
mod ledger;

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use clap::Parser;
use ledger::{Ledger, Route};

#[derive(Parser)]
struct Arguments {
    url: String,
    #[arg(long)]
    cluster: bool,
    /// Ask the Sentinel at the URL for this primary
    #[arg(long)]
    master: Option<String>,
    #[arg(long)]
    password_file: Option<PathBuf>,
    #[arg(long, default_value_t = usize::MAX)]
    writes_per_connection: usize,
    #[arg(long, default_value_t = 5)]
    millis_between_writes: u64,
    #[arg(long, default_value_t = 5000)]
    reply_millis: u64,
    #[arg(long, default_value = "ledger")]
    prefix: String,
    /// Write nothing, and print the count and the digest of a cluster's keys
    #[arg(long)]
    digest: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    static STOP: AtomicBool = AtomicBool::new(false);
    let arguments = Arguments::parse();
    let seed = arguments.url.parse()?;
    if arguments.digest {
        let (count, digest) = digest::of_cluster(&seed).await?;
        println!("{count} {digest:016x}");
        return Ok(());
    }
    std::thread::spawn(|| {
        std::io::stdin().lines().for_each(drop);
        STOP.store(true, Ordering::Relaxed);
    });
    let route = if arguments.cluster { Route::Cluster } else { Route::Plain };
    let ledger = Ledger {
        seed,
        route: arguments.master.map_or(route, |master| Route::Sentinel { master }),
        password_file: arguments.password_file,
        writes_per_connection: arguments.writes_per_connection,
        between_writes: Duration::from_millis(arguments.millis_between_writes),
        reply_timeout: Duration::from_millis(arguments.reply_millis),
        prefix: arguments.prefix,
    };
    println!("writing");
    println!("{}", serde_json::to_string(&ledger.run(&STOP).await?)?);
    Ok(())
}
