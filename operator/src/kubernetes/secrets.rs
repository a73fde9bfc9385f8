//! Reading a deployment's Secrets, and generating its passwords.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use russet_api::Deployment;

use super::{
    Namespace, blocked,
    object::{Stored, is_foreign},
    render,
};
use crate::credentials::{self, Credentials, Keys, Purpose};

/// The resourceVersion of each Secret that is the user's to change, by name.
pub type Versions = BTreeMap<String, String>;

/// A password is made only if `may_make`: while no server could be using an earlier one.
pub async fn read(
    namespace: &Namespace,
    deployment: &Deployment,
    may_make: bool,
) -> anyhow::Result<(Credentials, Versions)> {
    let (mut held, mut versions) = (BTreeMap::<Purpose, Keys>::new(), Versions::new());
    for (purpose, name) in credentials::secrets(deployment) {
        let secret = match namespace.get::<Secret>(&name).await? {
            Some(secret) => secret,
            None if may_make && purpose.is_generated() => {
                let secret = render::secret(deployment, &name, &crate::random::password()?);
                namespace.create(&Secret::resource(), secret).await?.try_parse()?
            }
            None => {
                let keys = purpose.keys().iter().take(if purpose == Purpose::Auth { 1 } else { usize::MAX });
                let keys = keys.copied().collect::<Vec<_>>().join(", ");
                return Err(blocked("SecretMissing", format!("the Secret {name} is missing; create it with {keys}")));
            }
        };
        if is_foreign(&secret.metadata, &deployment.metadata) && render::labels::are_on(&secret.metadata, deployment) {
            return Err(blocked("WaitingForSecret", format!("the earlier Secret {name} is being deleted")));
        }
        held.insert(purpose, secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect());
        versions.extend(secret.metadata.resource_version.filter(|_| purpose != Purpose::System).map(|it| (name, it)));
    }
    let credentials =
        Credentials::new(deployment, &held).map_err(|error| blocked("SecretInvalid", format!("{error:#}")))?;
    Ok((credentials, versions))
}

/// The operator may not list Secrets, and so cannot watch them.
pub async fn are_unchanged(namespace: &Namespace, versions: &Versions) -> anyhow::Result<bool> {
    for (name, version) in versions {
        let secret = namespace.find(&Secret::resource(), name).await?;
        if secret.and_then(|secret| secret.metadata.resource_version).as_ref() != Some(version) {
            return Ok(false);
        }
    }
    Ok(true)
}
