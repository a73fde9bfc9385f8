//! Reading a deployment's Secrets, generating its passwords, and keeping its last good users.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::core::ObjectMeta;
use russet_api::Deployment;
use serde_json::json;

use super::{
    Namespace, blocked,
    object::{Stored, is_foreign},
    render,
};
use crate::credentials::{self, Credentials, Keys, Purpose, USERS};

/// The resourceVersion of each Secret that is the user's to change, by name.
pub type Versions = BTreeMap<String, String>;

/// A password is made only if `may_make`: while no server could be using an earlier one.
pub async fn read(
    namespace: &Namespace,
    deployment: &Deployment,
    may_make: bool,
) -> anyhow::Result<(Credentials, Versions)> {
    let (mut held, mut versions) = (BTreeMap::<Purpose, Keys>::new(), Versions::new());
    let mut system = ObjectMeta::default();
    for (purpose, name) in credentials::secrets(deployment) {
        let secret = match namespace.get::<Secret>(&name).await? {
            Some(secret) => secret,
            None if may_make && purpose.is_generated() => {
                let secret = render::secret(deployment, &name, &crate::random::password()?);
                namespace.create(&Secret::resource(), secret).await?.try_parse()?
            }
            None => {
                let keys = purpose.needed_keys();
                return Err(blocked("SecretMissing", format!("the Secret {name} is missing; create it with {keys}")));
            }
        };
        if is_foreign(&secret.metadata, &deployment.metadata) && render::labels::are_on(&secret.metadata, deployment) {
            return Err(blocked("WaitingForSecret", format!("the earlier Secret {name} is being deleted")));
        }
        if purpose == Purpose::System {
            system = secret.metadata.clone();
        }
        held.insert(purpose, secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect());
        versions.extend(secret.metadata.resource_version.filter(|_| purpose != Purpose::System).map(|it| (name, it)));
    }
    let refused_users = deployment.spec.auth.users_secret.as_ref().and_then(|name| fall_back(name, &mut held));
    let mut credentials =
        Credentials::new(deployment, &held).map_err(|error| blocked("SecretInvalid", format!("{error:#}")))?;
    credentials.refused_users = refused_users;
    let users = users_in(&held, Purpose::Users).filter(|users| users_in(&held, Purpose::System) != Some(users));
    if let Some(users) = users.filter(|_| !deployment.is_paused()) {
        namespace.patch(&Secret::resource(), &system, json!({"data": {USERS: ByteString(users.clone())}})).await?;
    }
    Ok((credentials, versions))
}

/// The system Secret holds the copy that pods mount.
fn users_in(held: &BTreeMap<Purpose, Keys>, purpose: Purpose) -> Option<&Vec<u8>> {
    held.get(&purpose)?.get(USERS)
}

/// Puts the last good users in place of those that a server would refuse, and says why.
fn fall_back(secret: &str, held: &mut BTreeMap<Purpose, Keys>) -> Option<String> {
    let refusal = credentials::check_users(secret, users_in(held, Purpose::Users)?).err()?;
    let last_good = users_in(held, Purpose::System)?.clone();
    held.insert(Purpose::Users, [(USERS.into(), last_good)].into());
    Some(refusal.to_string())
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
