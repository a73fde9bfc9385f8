//! What the StatefulSet controller and a kubelet would do. Each pod gets an address on this machine's loopback.

use std::{collections::HashMap, net::Ipv4Addr, pin::pin};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{PartialObjectMeta, Patch, PatchParams},
    runtime::{WatchStreamExt, watcher},
};
use russet_plan::Settings;
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 77, 0, 1);

fn ours() -> watcher::Config {
    watcher::Config::default().labels("russet.dev/kind=RedisStandalone")
}

pub async fn create(client: Client) -> anyhow::Result<()> {
    let sets = watcher(Api::<StatefulSet>::all(client.clone()), ours()).applied_objects().map_err(anyhow::Error::from);
    let create = async |set: StatefulSet| {
        let (pods, name) =
            (Api::<Pod>::namespaced(client.clone(), &set.namespace().unwrap_or_default()), set.name_any());
        let mut pod = json!(set.spec.context("a StatefulSet has no spec")?.template);
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        pod["metadata"]["name"] = json!(format!("{name}-0"));
        let claim = json!({"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}-0")}});
        pod["spec"]["volumes"].as_array_mut().context("a pod has no volumes")?.push(claim);
        pods.patch(&format!("{name}-0"), &PatchParams::apply("sets").force(), &Patch::Apply(pod)).await?;
        Ok(())
    };
    sets.try_for_each_concurrent(8, create).await
}

pub async fn run(client: Client) -> anyhow::Result<()> {
    let mut changes = pin!(watcher(Api::<PartialObjectMeta<Pod>>::all(client.clone()), ours()).applied_objects());
    let mut running = HashMap::new();
    while let Some(pod) = changes.next().await.transpose()? {
        let annotation = |name: &str| pod.annotations().get(name).map_or("", String::as_str);
        let settings = Settings::parse(annotation("russet.dev/config"));
        let identity = format!(
            "node_name:0-0\r\ndeployment_id:{}\r\nmaxmemory:0\r\ncredentials:{}\r\n",
            settings.get("deployment-id").unwrap_or_default(),
            annotation("russet.dev/credentials"),
        );
        if let Some(server) = running.get(&pod.uid()) {
            watch::Sender::send_replace(server, identity);
            continue;
        }
        let ip = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + running.len() as u32);
        let (server, identity) = watch::channel(identity);
        tokio::spawn(crate::server::serve(TcpListener::bind((ip, 6379)).await?, identity));
        running.insert(pod.uid(), server);
        let status = json!({"phase": "Running", "podIP": ip, "conditions": [{"type": "Ready", "status": "True"}]});
        let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        pods.patch_status(&pod.name_any(), &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await?;
    }
    Ok(())
}
