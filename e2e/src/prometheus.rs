//! A real Prometheus on this machine, which finds and labels pods as the chart's PodMonitor says to.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Process, free_port};

use crate::{
    kind::Kind,
    shell::{attempt, run},
};

pub struct Prometheus {
    address: String,
    _processes: [Process; 2],
    _folder: TempDir,
}

fn pod(field: &str) -> String {
    format!("__meta_kubernetes_pod_{}", field.replace(['.', '/', '-'], "_"))
}

/// A target for each port of each pod, as Kubernetes discovery gives them. Debian builds Prometheus without that.
fn discover(kind: &Kind) -> Value {
    let pods: Value = serde_json::from_str(&run(&mut kind.command("kubectl get pods -A -o json"), "")).unwrap();
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let mut targets = Vec::new();
    for found in items(&pods["items"]) {
        let (metadata, spec) = (&found["metadata"], &found["spec"]);
        let mut labels = json!({"__meta_kubernetes_namespace": metadata["namespace"], pod("name"): metadata["name"]});
        for (name, value) in metadata["labels"].as_object().into_iter().flatten() {
            labels[pod(&format!("label_{name}"))] = value.clone();
        }
        let containers = [items(&spec["containers"]), items(&spec["initContainers"])].concat();
        for port in containers.iter().flat_map(|container| items(&container["ports"])) {
            let (ip, number) = (found["status"]["podIP"].as_str().unwrap_or_default(), &port["containerPort"]);
            labels[pod("container_port_name")] = json!(port["name"].as_str().unwrap_or_default());
            labels[pod("container_port_number")] = json!(number.to_string());
            targets.push(json!({"targets": [format!("{ip}:{number}")], "labels": labels}));
        }
    }
    targets.into()
}

/// What the Prometheus Operator makes of one endpoint, but reaching the pods through `kubectl proxy`.
fn job(monitor: &Value, endpoint: &Value, targets: &Value, proxy: &str) -> Value {
    let keep = |label: String, value: &Value| json!({"action": "keep", "source_labels": [label], "regex": value});
    let copy = |from: Value, to: &Value| json!({"source_labels": from, "target_label": to});
    let selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    let mut rules: Vec<_> = selector.iter().map(|(name, value)| keep(pod(&format!("label_{name}")), value)).collect();
    rules.extend([
        keep(pod("container_port_name"), &endpoint["port"]),
        copy(json!(["__meta_kubernetes_namespace"]), &json!("namespace")),
        copy(json!([pod("name")]), &json!("pod")),
        copy(json!(["__address__"]), &json!("instance")),
        json!({
            "source_labels": ["namespace", "pod", pod("container_port_number")],
            "regex": "(.*);(.*);(.*)",
            "target_label": "__metrics_path__",
            "replacement": "/api/v1/namespaces/$1/pods/$2:$3/proxy/metrics",
        }),
        json!({"target_label": "__address__", "replacement": proxy}),
    ]);
    let own = endpoint["relabelings"].as_array().into_iter().flatten();
    rules.extend(own.map(|rule| copy(rule["sourceLabels"].clone(), &rule["targetLabel"])));
    json!({
        "job_name": endpoint["port"],
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint["honorLabels"] == true,
        "static_configs": targets,
        "relabel_configs": rules,
    })
}

impl Prometheus {
    /// It scrapes the pods that exist now.
    pub fn start(kind: &Kind, monitor: &Value) -> Self {
        let mut proxy = kind.command("kubectl proxy --port=0").stdout(Stdio::piped()).spawn().unwrap();
        let greeting = BufReader::new(proxy.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let endpoints = monitor["spec"]["podMetricsEndpoints"].as_array().unwrap();
        let (targets, through) = (discover(kind), greeting.rsplit(' ').next().unwrap());
        let jobs: Value = endpoints.iter().map(|it| job(monitor, it, &targets, through)).collect();
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("config"), json!({"scrape_configs": jobs}).to_string()).unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let flags =
            format!("--config.file=config --storage.tsdb.path=data --log.level=error --web.listen-address={address}");
        let server = Process::start(Command::new("prometheus").args(flags.split(' ')).current_dir(&folder));
        Self { address, _processes: [server, proxy.into()], _folder: folder }
    }

    /// A line for each series.
    pub fn query(&self, expression: &str) -> Result<String, String> {
        let server = format!("http://{}", self.address);
        attempt(Command::new("promtool").args(["query", "instant", &server, expression]), "")
    }
}
