//! A deployment's claims. Its identity is in their labels, so it lasts as long as the data does.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::DynamicObject;
use russet_api::{Deployment, DeploymentStatus, Finding, Size, VOLUMES_SIZED};
use russet_plan::{volume_shortfall, volume_size};
use serde_json::json;

use super::{
    Namespace, blocked,
    object::{Stored, is_foreign, label, name_of},
    render::{digest, labels},
};

/// The status, with the identity that the claims give it, or a new one where there are none.
pub fn identify(deployment: &Deployment, claims: &[DynamicObject]) -> anyhow::Result<DeploymentStatus> {
    let mut status = deployment.status.clone();
    for claim in claims.iter().map(|claim| &claim.metadata) {
        let (name, id) = (name_of(claim), label(claim, labels::DEPLOYMENT_ID));
        let doomed = claim.deletion_timestamp.is_some() || is_foreign(claim, &deployment.metadata);
        if doomed && deployment.status.deployment_id.is_none() {
            return Err(blocked("WaitingForVolumes", format!("the earlier claim {name} is being deleted")));
        }
        status.deployment_id = status.deployment_id.or(id.map(Into::into));
        if id != status.deployment_id.as_deref() {
            return Err(blocked("ForeignVolume", format!("the claim {name} holds another deployment's data")));
        }
        status.formed |= label(claim, labels::FORMED) == Some("true");
    }
    // Any two passes make the same new identity, so it need not be stored before it is used.
    status.deployment_id.get_or_insert_with(|| digest(&deployment.metadata.uid));
    Ok(status)
}

/// Asks for more room where the spec wants it. Whatever comes of that holds up nothing else.
pub async fn grow(namespace: &Namespace, deployment: &Deployment, claims: &[DynamicObject]) -> Finding {
    let wanted = volume_size(&deployment.spec);
    let in_use = claims.iter().filter(|claim| label(&claim.metadata, labels::MEMBER) == Some("true"));
    for claim in in_use.filter(|claim| claim.metadata.deletion_timestamp.is_none()) {
        let size = Size::new(claim.data["spec"]["resources"]["requests"]["storage"].as_str().unwrap_or_default());
        let class = claim.data["spec"]["storageClassName"].as_str();
        if deployment.spec.persistence.storage_class_name.as_deref().is_some_and(|wanted| class != Some(wanted)) {
            let message = format!("the kept claim {} is of another storage class", name_of(&claim.metadata));
            return Finding::new(VOLUMES_SIZED, false, "OtherStorageClass", message);
        }
        if size.bytes() > wanted.bytes() && deployment.spec.persistence.size.is_some() {
            let message = format!("the claim {} has {size}, and cannot shrink to {wanted}", name_of(&claim.metadata));
            return Finding::new(VOLUMES_SIZED, false, "CannotShrink", message);
        }
        if size.bytes() < wanted.bytes() {
            let patch = json!({"spec": {"resources": {"requests": {"storage": wanted}}}});
            if let Err(error) = namespace.patch(&PersistentVolumeClaim::resource(), &claim.metadata, patch).await {
                return Finding::new(VOLUMES_SIZED, false, "CannotGrow", format!("{error:#}"));
            }
        }
    }
    match volume_shortfall(&deployment.spec) {
        Some(shortfall) => Finding::new(VOLUMES_SIZED, false, "TooSmall", shortfall.to_string()),
        None => Finding::new(VOLUMES_SIZED, true, "Requested", format!("every claim asks for {wanted} or more")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubernetes::render::{self, tests::shop};

    fn claims_of(deployment: &Deployment) -> Vec<DynamicObject> {
        let claims = render::claims(deployment, &[russet_plan::NodeId { shard: 0, ordinal: 0 }].into(), &[]);
        claims.into_iter().map(|claim| serde_json::from_value(claim).unwrap()).collect()
    }

    fn applied_again(spec: serde_json::Value) -> Deployment {
        let mut deployment = shop(spec);
        (deployment.metadata.uid, deployment.status) = (Some("second".into()), DeploymentStatus::default());
        deployment
    }

    #[test]
    fn identity_stays_with_kept_volumes_and_is_new_without_them() {
        let mut first = shop(json!({}));
        first.status.formed = true;
        let kept = identify(&applied_again(json!({})), &claims_of(&first)).unwrap();
        assert_eq!((&kept.deployment_id, kept.formed), (&first.status.deployment_id, true));
        let fresh = identify(&applied_again(json!({})), &[]).unwrap();
        assert!(fresh.deployment_id.is_some() && fresh.deployment_id != kept.deployment_id && !fresh.formed);
    }

    #[test]
    fn volumes_that_do_not_fit_are_not_adopted() {
        let refusal = |second: &Deployment, first| identify(second, &claims_of(&shop(first))).unwrap_err().to_string();
        let deleted_with_it = json!({"persistence": {"whenDeleted": "Delete"}});
        assert!(refusal(&applied_again(json!({})), deleted_with_it).contains("being deleted"));
        let mut other = shop(json!({}));
        other.status.deployment_id = Some("other".into());
        assert!(refusal(&other, json!({})).contains("another deployment's data"));
    }
}
