//! The operator with very many resources, against a real API server and simulated pods. scripts/test-scale runs it.

mod pods;
mod server;

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::{Api, Client, api::PostParams, core::Request};
use russet_api::{CREDENTIALS_LOADED, READY, RedisStandalone, holds};
use serde_json::{from_value, json};
use tokio::{process::Command, time::sleep};

const EACH_NAMESPACE: usize = 20;
const MAX_MEMORY_MIB: u64 = 100;
const PATIENCE: Duration = Duration::from_secs(1800);
const WATCHED: Duration = Duration::from_secs(60);

#[derive(Parser)]
struct Arguments {
    /// The russet program
    program: String,
    count: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let (Arguments { program, count }, client) = (Arguments::parse(), Client::try_default().await?);
    let mut operator = Command::new(program);
    let operator =
        operator.args(["operator", "--image=russet"]).env("RUSSET_LOG", "warn").kill_on_drop(true).spawn()?;
    tokio::select! {
        result = measure(&client, count, operator.id().context("the operator has ended")?) => result,
        result = pods::create(client.clone()) => result.and_then(|()| bail!("a watch has ended")),
        result = pods::run(client.clone()) => result.and_then(|()| bail!("a watch has ended")),
    }
}

async fn measure(client: &Client, count: usize, operator: u32) -> anyhow::Result<()> {
    let started = Instant::now();
    let groups = stream::iter(0..count.div_ceil(EACH_NAMESPACE)).map(Ok);
    groups
        .try_for_each_concurrent(4, |group| create(client, group, EACH_NAMESPACE.min(count - group * EACH_NAMESPACE)))
        .await?;
    loop {
        let all = Api::<RedisStandalone>::all(client.clone()).list(&Default::default()).await?;
        let statuses = all.iter().filter_map(|it| it.status.as_ref());
        let ready =
            statuses.filter(|it| holds(&it.conditions, READY) && holds(&it.conditions, CREDENTIALS_LOADED)).count();
        println!("{ready} of {count} are Ready after {:.0?}", started.elapsed());
        sleep(Duration::from_secs(15)).await;
        ensure!(started.elapsed() < PATIENCE, "they did not settle");
        if ready == count {
            break;
        }
    }
    let (before, cpu) = (requests(client).await?, cpu_ticks(operator)?);
    sleep(WATCHED).await;
    let after = requests(client).await?;
    let [reads, writes] = [0, 1].map(|at| after[at] - before[at]);
    let (now, peak) = (mebibytes(operator, "VmRSS:")?, mebibytes(operator, "VmHWM:")?);
    println!("in {WATCHED:?} at rest: {writes} writes, {reads} reads, {} ms of CPU", (cpu_ticks(operator)? - cpu) * 10);
    println!(
        "memory: {now} MiB, of which {} MiB is not the program's file; {peak} MiB at most",
        mebibytes(operator, "RssAnon:")?
    );
    ensure!(before[1] > 0 && writes == 0, "a settled deployment must cause no writes");
    ensure!(peak < MAX_MEMORY_MIB, "the operator must stay under {MAX_MEMORY_MIB} MiB");
    Ok(())
}

async fn create(client: &Client, group: usize, count: usize) -> anyhow::Result<()> {
    let (namespace, post) = (format!("scale{group}"), PostParams::default());
    let named = |name: &str| json!({"metadata": {"name": name}, "spec": {}});
    Api::<Namespace>::all(client.clone()).create(&post, &from_value(named(&namespace))?).await?;
    Api::<ServiceAccount>::namespaced(client.clone(), &namespace).create(&post, &from_value(named("default"))?).await?;
    let resources = Api::<RedisStandalone>::namespaced(client.clone(), &namespace);
    for number in 0..count {
        resources.create(&post, &from_value(named(&format!("cache{number}")))?).await?;
    }
    Ok(())
}

/// The API server's counts of reads and of writes. Leases are renewed whatever happens.
async fn requests(client: &Client) -> anyhow::Result<[u64; 2]> {
    let metrics = client.request_text(Request::new("").get("metrics", &Default::default())?).await?;
    let counters = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
    let mut counts = [0, 0];
    for line in counters.filter(|line| !line.contains(r#"resource="leases""#) && !line.contains(r#"resource="""#)) {
        let is_read = ["GET", "LIST", "WATCH"].iter().any(|verb| line.contains(&format!(r#"verb="{verb}""#)));
        counts[usize::from(!is_read)] += line.rsplit(' ').next().unwrap_or_default().parse::<f64>()? as u64;
    }
    Ok(counts)
}

fn mebibytes(process: u32, field: &str) -> anyhow::Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)).context("the operator has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? >> 10)
}

fn cpu_ticks(process: u32) -> anyhow::Result<u64> {
    let fields = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
    Ok(fields.split(' ').skip(13).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?)
}
