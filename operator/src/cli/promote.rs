//! `russet promote`: makes a standby a primary.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use russet_api::{Deployment, DeploymentRef, FOLLOWING, condition};
use russet_archive::{Time, parse_duration, parse_time};
use russet_plan::reason;
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    cluster::{Cluster, existing},
    progress::spinner,
};
use crate::output::Output;

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// A standby, such as rediscluster/shop
    deployment: DeploymentRef,

    /// With the data of this time, or with the latest writes that the archive has [default: at its present]
    #[arg(long)]
    time: Option<String>,

    /// Once the archive shows that the source is readOnly, and with every write before that
    #[arg(long, conflicts_with = "time")]
    source_stopped: bool,

    /// How long to wait for it; the promotion goes on after that
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    wait: Duration,

    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Promoted {
    deployment: String,
    promote_at: Option<String>,
}

impl Args {
    fn moment(&self) -> anyhow::Result<String> {
        Ok(match self.time.as_deref().map(str::trim) {
            None if self.source_stopped => "sourceStopped".into(),
            None => "present".into(),
            Some(time) if time.eq_ignore_ascii_case("latest") => "latest".into(),
            Some(time) => parse_time(time, Time::now())?.to_string(),
        })
    }

    pub async fn run(self, output: Output) -> anyhow::Result<()> {
        let (name, moment) = (&self.deployment, self.moment()?);
        let namespace = self.cluster.connect().await?;
        let mut deployment = existing(&namespace, name).await?;
        let standby = deployment.spec.standby_of.as_ref().with_context(|| format!("{name} has no spec.standbyOf"))?;
        if deployment.status.following || !deployment.status.formed {
            let patch = json!({"spec": {"standbyOf": {"promoteAt": moment}}});
            namespace.patch(&deployment.kind.resource(), &deployment.metadata, &patch).await?;
        } else {
            ensure!(standby.promote_at.as_ref() == Some(&moment), "{name} follows nothing any more");
        }
        let deadline = Instant::now() + self.wait;
        let spinner = spinner();
        let mut shown = String::new();
        loop {
            deployment = existing(&namespace, name).await?;
            let (reason, message) = following(&deployment);
            if reason == reason::PROMOTED {
                break;
            } else if Instant::now() > deadline {
                bail!("{name} is not promoted yet: {message}\nhelp: it will be, unless you remove standbyOf.promoteAt");
            } else if message != shown && spinner.is_hidden() {
                tracing::info!("{message}");
            }
            shown = message.into();
            spinner.set_message(shown.clone());
            spinner.tick();
            sleep(POLL).await;
        }
        drop(spinner);
        let promoted = Promoted {
            deployment: name.to_string(),
            promote_at: deployment.spec.standby_of.and_then(|it| it.promote_at),
        };
        output.print(&promoted, || format!("{name} is now a primary, and takes writes"))
    }
}

fn following(deployment: &Deployment) -> (&str, &str) {
    let found = condition(&deployment.status.conditions, FOLLOWING);
    found.map_or(("", "waiting for the operator"), |it| (&it.reason, &it.message))
}
