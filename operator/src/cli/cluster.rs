//! Which Kubernetes cluster and namespace a command means.

use anyhow::Context;
use kube::{Client, Config, config::KubeConfigOptions};
use russet_api::{Deployment, DeploymentRef};

use crate::kubernetes::Namespace;

#[derive(clap::Args)]
#[command(next_help_heading = "With a deployment's name")]
pub struct Cluster {
    /// The namespace, if not the context's
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig context, if not the current one
    #[arg(long)]
    context: Option<String>,
}

/// For a command that works in a Job.
#[derive(clap::Args)]
pub struct JobOptions {
    #[command(flatten)]
    pub cluster: Cluster,
    /// The identity with which the Job reaches the store [default: that of the deployment's pods]
    #[arg(long, value_name = "NAME")]
    pub service_account: Option<String>,
}

impl JobOptions {
    pub fn is_given(&self) -> bool {
        self.cluster.is_given() || self.service_account.is_some()
    }

    /// As they were given.
    pub fn words(&self) -> impl Iterator<Item = String> {
        let Cluster { namespace, context } = &self.cluster;
        let flags = [("namespace", namespace), ("context", context), ("service-account", &self.service_account)];
        flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)))
    }
}

impl Cluster {
    pub fn is_given(&self) -> bool {
        self.namespace.is_some() || self.context.is_some()
    }

    pub async fn connect(&self) -> anyhow::Result<Namespace> {
        self.connect_for(None).await
    }

    /// `named` is the namespace that a manifest names.
    pub async fn connect_for(&self, named: Option<&str>) -> anyhow::Result<Namespace> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match self.context {
            Some(_) => Config::from_kubeconfig(&options).await.map_err(anyhow::Error::from),
            None => Config::infer().await.map_err(anyhow::Error::from),
        };
        let config = config.map_err(|error| anyhow::anyhow!("cannot find a Kubernetes cluster: {error}"))?;
        let name = self.namespace.as_deref().or(named).unwrap_or(&config.default_namespace).into();
        Ok(Namespace::new(Client::try_from(config)?, name))
    }
}

pub async fn existing(namespace: &Namespace, reference: &DeploymentRef) -> anyhow::Result<Deployment> {
    namespace
        .deployment(reference)
        .await?
        .with_context(|| format!("there is no {reference} in namespace {}", namespace.name()))
}
