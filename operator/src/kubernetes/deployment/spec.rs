//! Which spec is in force: the resource's own, or the last good one while that is refused.

use k8s_openapi::api::core::v1::ConfigMap;
use russet_api::{Deployment, Finding, READY};

use crate::{
    kubernetes::{blocked::blocked, namespace::Namespace, object::is_owned_by, render},
    nodes::admit,
};

const INVALID_SPEC: &str = "InvalidSpec";

/// Gives the deployment to keep up, and the refusal if that is not the one that was asked for.
pub async fn in_force(namespace: &Namespace, stored: Deployment) -> anyhow::Result<(Deployment, Option<Finding>)> {
    if admit(&stored, None).is_ok() {
        return Ok((stored, None));
    }
    let last = last_applied(namespace, &stored).await?;
    choose(stored, last)
}

/// The manifest that is kept for the archive is written only from a spec that was in force.
///
/// It is read live, as a store could still hold the one before, which must not come back into force.
async fn last_applied(namespace: &Namespace, stored: &Deployment) -> anyhow::Result<Option<Deployment>> {
    let kept = namespace.get::<ConfigMap>(&render::manifest_name(stored)).await?;
    let own = kept.filter(|it| is_owned_by(&it.metadata, &stored.metadata));
    let manifest = own.and_then(|own| serde_json::from_str(own.data?.get(render::MANIFEST_KEY)?).ok());
    Ok(manifest.and_then(|manifest| Deployment::from_stored(&manifest).ok()))
}

fn choose(stored: Deployment, last: Option<Deployment>) -> anyhow::Result<(Deployment, Option<Finding>)> {
    let Err(invalid) = admit(&stored, last.as_ref()) else { return Ok((stored, None)) };
    let Some(last) = last else { return Err(blocked(INVALID_SPEC, invalid)) };
    let refusal = Finding::new(READY, false, INVALID_SPEC, format!("{invalid}; the spec before it stays in force"));
    Ok((Deployment { metadata: stored.metadata, status: stored.status, ..last }, Some(refusal)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::kubernetes::fixtures::shop;

    #[test]
    fn a_bad_edit_is_named_and_leaves_the_last_good_spec_in_force() {
        let good = shop(json!({"config": {"timeout": "9"}}));
        let bad = shop(json!({"config": {"timeuot": "9"}}));
        let (kept, refusal) = choose(bad.clone(), Some(good.clone())).unwrap();
        assert_eq!(kept, good);
        assert!(refusal.unwrap().message.starts_with("spec.config: Russet has no setting 'timeuot'"));
        assert!(choose(bad, None).unwrap_err().to_string().contains("timeuot"));
    }

    #[test]
    fn a_deployment_that_has_run_with_a_small_volume_goes_on() {
        let small = shop(json!({"resources": {"limits": {"memory": "32Gi"}}, "persistence": {"size": "1Gi"}}));
        assert_eq!(choose(small.clone(), Some(small.clone())).unwrap().1, None);
        assert!(choose(small, None).unwrap_err().to_string().contains("1Gi is too small"));
    }
}
