//! The local runtime: `russet up`. It follows the same plans as Kubernetes does, with processes for pods.

mod home;
mod ports;
mod process;
mod runtime;
mod secrets;

use std::{
    fs::File,
    io::Read,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use home::Home;
pub use home::last_run;
use ports::Ports;
use runtime::Runtime;
use russet_api::{CREDENTIALS_LOADED, Deployment, Finding, READY, RESTORED, yaml};
use russet_plan::{reason, volume_size};
use serde::Serialize;

use crate::{nodes::admit, output::Output};

const WHILE_CHANGING: Duration = Duration::from_millis(100);
const WHILE_READY: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// A manifest that holds one RedisCluster, RedisSentinel or RedisStandalone, and any Secrets that it names
    file: PathBuf,
    /// Where the data, the logs and the archives are kept
    #[arg(long, default_value = ".russet")]
    dir: PathBuf,
    /// The first node's port; the others follow it
    #[arg(long, value_name = "FIRST", default_value_t = 7379, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The address that the nodes listen on, and send clients to
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// Take s3:// URLs to mean S3, with keys from the AWS_* variables, and not folders under DIR/s3
    #[arg(long)]
    s3: bool,
    /// Only check the manifest, and print it with its defaults
    #[arg(long)]
    check: bool,
}

/// What is printed once the deployment is Ready.
#[derive(Serialize)]
struct Running<'a> {
    directory: &'a Path,
    sentinels: Vec<String>,
    url: String,
}

impl Args {
    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let stop = crate::shutdown::requested()?;
        let content = read(&self.file)?;
        let deployment = self.parse(&content)?;
        if self.check {
            return check(deployment, &content, output);
        }
        let home = Home::open(&self.dir, &deployment, self.s3)?;
        let ports = Ports::new(self.host, self.port, home.ports());
        let mut runtime = Runtime::new(home, ports, deployment, &secrets::given_in(&content)?)?;
        let result = self.follow(&mut runtime, content, output, stop).await;
        tracing::info!("stopping; the data stays in {}", runtime.home.path.display());
        result.and(runtime.stop().await)
    }

    async fn follow(
        &self,
        runtime: &mut Runtime,
        mut content: Vec<u8>,
        output: Output,
        stop: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let mut stop = std::pin::pin!(stop);
        let mut shown = Vec::<Finding>::new();
        let mut was_ready = false;
        let mut address = None;
        loop {
            let plan = runtime.pass().await?;
            for finding in &plan.findings {
                let before = shown.iter().find(|before| before.kind == finding.kind);
                let is_flaw = finding.kind == CREDENTIALS_LOADED && !finding.holds && finding.reason != reason::WAITING;
                let is_routine = before.is_none() && ![READY, RESTORED].contains(&finding.kind) && !is_flaw;
                if !is_routine && before.is_none_or(|before| is_news(before, finding)) {
                    tracing::info!("{}={}: {}", finding.kind, finding.holds, finding.message);
                }
                if !was_ready && [reason::NODE_FAILING, reason::RESTORE_FAILED].contains(&finding.reason) {
                    bail!("{}", finding.message);
                }
            }
            if plan.is_ready() && !std::mem::replace(&mut was_ready, true) {
                let url = runtime.endpoint()?.reveal();
                let sentinels = runtime.sentinels();
                if !sentinels.is_empty() {
                    tracing::info!("the Sentinels are at {}", sentinels.join(", "));
                }
                let running = Running { directory: &runtime.home.path, sentinels, url };
                output.print(&running, || running.url.clone())?;
            }
            if plan.is_ready() {
                let now = runtime.endpoint()?.to_string();
                if address.replace(now.clone()).is_some_and(|before| before != now) {
                    tracing::info!("clients now connect to {now}, with the password");
                }
            }
            let pause = if plan.is_ready() { WHILE_READY } else { WHILE_CHANGING };
            shown = plan.findings;
            if tokio::time::timeout(pause, &mut stop).await.is_ok() {
                return Ok(());
            }
            // An editor may have moved the file aside for a moment.
            if let Some(edited) = read(&self.file).ok().filter(|edited| *edited != content) {
                content = edited;
                if let Err(refusal) =
                    self.parse(&content).and_then(|edited| runtime.adopt(edited, &secrets::given_in(&content)?))
                {
                    tracing::warn!("the edit is not applied: {refusal:#}");
                }
            }
        }
    }

    fn parse(&self, content: &[u8]) -> anyhow::Result<Deployment> {
        let deployment = yaml::deployment(content).with_context(|| self.file.display().to_string())?;
        admit(&deployment, last_run(&self.dir, deployment.name())?.as_ref())
            .with_context(|| self.file.display().to_string())?;
        Ok(deployment)
    }
}

/// Other messages change with every step, and would flood the log.
fn is_news(before: &Finding, now: &Finding) -> bool {
    before.reason != now.reason || now.reason == reason::SWITCHING_TLS && before.message != now.message
}

fn check(mut deployment: Deployment, content: &[u8], output: Output) -> anyhow::Result<()> {
    secrets::check(&deployment, &secrets::given_in(content)?)?;
    deployment.spec.persistence.size = Some(volume_size(&deployment.spec));
    let manifest = deployment.manifest();
    let text = yaml::write(&manifest)?;
    output.print(&manifest, || text)
}

pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut content = Vec::new();
    let read = File::open(path).and_then(|file| file.take(yaml::MAX_FILE as u64 + 1).read_to_end(&mut content));
    read.map(|_| content).with_context(|| format!("cannot read {}", path.display()))
}
