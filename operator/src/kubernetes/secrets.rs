//! The two passwords: the default user's, and the one that Russet's own parts log in with.

use k8s_openapi::api::core::v1::Secret;
use russet_api::Deployment;

use super::{Namespace, blocked, namespace::Stored, render};

/// Reads a password. One is made only while no server could be using an earlier one.
pub async fn password(
    namespace: &Namespace,
    deployment: &Deployment,
    name: &str,
    may_make: bool,
) -> anyhow::Result<String> {
    let Some(secret) = namespace.get::<Secret>(name).await? else {
        if !may_make {
            return Err(blocked(
                "SecretMissing",
                format!("the Secret {name} is missing; create it with the key password"),
            ));
        }
        let password = crate::random::password()?;
        namespace.create(&Secret::resource(), render::secret(deployment, name, &password)).await?;
        return Ok(password);
    };
    if super::namespace::is_foreign(&secret.metadata, &deployment.metadata)
        && render::labels::are_on(&secret.metadata, deployment)
    {
        return Err(blocked("WaitingForSecret", format!("the earlier Secret {name} is being deleted")));
    }
    let bytes = secret.data.and_then(|mut data| data.remove(render::PASSWORD_KEY)).unwrap_or_default().0;
    let password = std::str::from_utf8(&bytes).ok().and_then(crate::nodes::password_in).map(Into::into);
    password.ok_or_else(|| {
        blocked("SecretInvalid", format!("the Secret {name} needs the key password, holding UTF-8 text"))
    })
}
