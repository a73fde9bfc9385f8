//! The ledger as a program for a pod. It writes until its input ends, and then prints its report.

mod ledger;

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering},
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
    #[arg(long)]
    prefix: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    static STOP: AtomicBool = AtomicBool::new(false);
    let Arguments { url, cluster, master, password_file, writes_per_connection, prefix } = Arguments::parse();
    let route = master.map_or(if cluster { Route::Cluster } else { Route::Plain }, |master| Route::Sentinel { master });
    std::thread::spawn(|| {
        std::io::stdin().lines().for_each(drop);
        STOP.store(true, Ordering::Relaxed);
    });
    let ledger = Ledger { seed: url.parse()?, route, password_file, writes_per_connection, prefix };
    println!("writing");
    println!("{}", serde_json::to_string(&ledger.run(&STOP).await?)?);
    Ok(())
}
