//! The API server, within one namespace.

use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Resource,
    api::{
        ApiResource, DeleteParams, DynamicObject, ListParams, LogParams, Patch, PatchParams, PostParams, Preconditions,
    },
    core::{ObjectMeta, Request},
};
use russet_api::{Deployment, DeploymentRef};
use serde::Serialize;
use serde_json::{Value, json};

use super::object::{Stored, name_of};

const MANAGER: &str = "russet";
const POD_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Namespace {
    pub client: Client,
    pub name: String,
}

/// The API server's own words, without the rest of its reply.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!(status.message),
        error => error.into(),
    }
}

impl Namespace {
    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.name, resource)
    }

    pub async fn find(&self, resource: &ApiResource, name: &str) -> anyhow::Result<Option<DynamicObject>> {
        let found = self.api(resource).get_opt(name).await.map_err(plain);
        found.with_context(|| format!("cannot read {} {name}", resource.kind))
    }

    pub async fn find_all(&self, resource: &ApiResource, selector: &str) -> anyhow::Result<Vec<DynamicObject>> {
        let list = self.api(resource).list(&ListParams::default().labels(selector)).await.map_err(plain);
        Ok(list.with_context(|| format!("cannot list {}", resource.plural))?.items)
    }

    pub async fn get<K: Stored>(&self, name: &str) -> anyhow::Result<Option<K>> {
        Ok(self.find(&K::resource(), name).await?.map(DynamicObject::try_parse).transpose()?)
    }

    pub async fn list<K: Stored>(&self, selector: &str) -> anyhow::Result<Vec<K>> {
        let objects = self.find_all(&K::resource(), selector).await?;
        Ok(objects.into_iter().map(DynamicObject::try_parse).collect::<Result<_, _>>()?)
    }

    pub async fn deployment(&self, reference: &DeploymentRef) -> anyhow::Result<Option<Deployment>> {
        let object = self.find(&reference.kind.resource(), &reference.name).await?;
        Ok(object.map(|object| Deployment::from_stored(&json!(object))).transpose()?)
    }

    /// An HTTP GET that the API server passes on to a pod.
    pub async fn ask_pod(&self, pod: &str, port: u16, path: &str) -> anyhow::Result<String> {
        let pods = Request::new(Pod::url_path(&(), Some(&self.name)));
        let request = pods.get_subresource(&format!("proxy/{path}"), &format!("{pod}:{port}"))?;
        let reply = tokio::time::timeout(POD_PATIENCE, self.client.request_text(request)).await;
        reply.context("the API server cannot reach it")?.map_err(plain)
    }

    pub async fn log(&self, pod: &str, container: &str) -> anyhow::Result<String> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &self.name);
        let log = pods.logs(pod, &LogParams { container: Some(container.into()), ..LogParams::default() }).await;
        log.map_err(plain).with_context(|| format!("cannot read the log of {pod}"))
    }

    pub async fn create(&self, resource: &ApiResource, object: Value) -> anyhow::Result<DynamicObject> {
        let parameters = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
        let created = self.api(resource).create(&parameters, &serde_json::from_value(object)?).await.map_err(plain);
        created.with_context(|| format!("cannot create a {}", resource.kind))
    }

    pub async fn apply(&self, resource: &ApiResource, name: &str, object: &Value) -> anyhow::Result<DynamicObject> {
        let applied = self.api(resource).patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(object)).await;
        applied.map_err(plain).with_context(|| format!("cannot apply {} {name}", resource.kind))
    }

    /// Changes the object that was read, and never a later one of the same name.
    pub async fn patch(&self, resource: &ApiResource, read: &ObjectMeta, mut patch: Value) -> anyhow::Result<()> {
        patch["metadata"]["uid"] = json!(read.uid);
        let name = name_of(read);
        let patched = self.api(resource).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map(drop).map_err(plain).with_context(|| format!("cannot change {} {name}", resource.kind))
    }

    /// Deletes the object that was read, after what it owns. It is no error if it has gone.
    pub async fn delete(&self, resource: &ApiResource, read: &ObjectMeta) -> anyhow::Result<()> {
        let same = Preconditions { uid: read.uid.clone(), resource_version: None };
        // A pod owns nothing, and would wait for the garbage collector to find that out.
        let parameters = if resource.kind == "Pod" { DeleteParams::default() } else { DeleteParams::foreground() };
        let deleted = self.api(resource).delete(name_of(read), &parameters.preconditions(same)).await;
        unless_overtaken(deleted).with_context(|| format!("cannot delete {} {}", resource.kind, name_of(read)))
    }

    /// Does nothing if the object has changed since it was read, as that change brings another pass.
    pub async fn set_status(
        &self,
        resource: &ApiResource,
        read: &ObjectMeta,
        status: impl Serialize,
    ) -> anyhow::Result<()> {
        let patch = Patch::Apply(json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"resourceVersion": read.resource_version},
            "status": status,
        }));
        let written =
            self.api(resource).patch_status(name_of(read), &PatchParams::apply(MANAGER).force(), &patch).await;
        unless_overtaken(written).context("cannot write the status")
    }
}

fn unless_overtaken<T>(result: kube::Result<T>) -> anyhow::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        result => result.map(drop).map_err(plain),
    }
}
