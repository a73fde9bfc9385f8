//! One scenario's namespace.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    kind::{Kind, OPERATOR_NAMESPACE},
    shell::{attempt, eventually, run},
};

pub const S3_ENDPOINT: &str = "http://minio.tools:9000";

pub struct Namespace<'a> {
    pub kind: &'a Kind,
    pub name: String,
}

pub fn manifest(kind: &str, name: &str, spec: &Value) -> String {
    json!({"apiVersion": "russet.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
}

impl<'a> Namespace<'a> {
    pub fn create(kind: &'a Kind) -> Self {
        let namespace = Self { kind, name: format!("e2e-{}", jiff::Timestamp::now().as_millisecond()) };
        kind.restricted_namespace(&namespace.name);
        let keys = "--from-literal=AWS_ACCESS_KEY_ID=e2e-access --from-literal=AWS_SECRET_ACCESS_KEY=e2e-secret";
        namespace.kubectl(&format!("create secret generic s3-keys {keys}"));
        let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "50m"}}]});
        let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "cpu"}, "spec": limits});
        namespace.apply(&range.to_string());
        namespace
    }

    pub fn command(&self, kubectl: &str) -> Command {
        self.kind.command(&format!("kubectl -n {} {kubectl}", self.name))
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        run(&mut self.command(line), "")
    }

    /// The image's own binary, run from outside the cluster.
    pub fn russet(&self, line: &str) -> Result<String, String> {
        attempt(&mut self.kind.command(&format!("timeout 240 dist/usr/local/bin/russet {line} -n {}", self.name)), "")
    }

    pub fn archive(&self) -> String {
        format!("s3://backups/{}", self.name)
    }

    pub fn backup_policy(&self) -> Value {
        json!({"destination": self.archive(), "s3": {"endpoint": S3_ENDPOINT, "credentialsSecret": "s3-keys"}})
    }

    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        run(&mut self.command("apply -f -"), manifest);
    }

    #[track_caller]
    pub fn edit(&self, object: &str, spec: Value) {
        run(self.command(&format!("patch {object} --type=merge -p")).arg(json!({"spec": spec}).to_string()), "");
    }

    #[track_caller]
    pub fn get(&self, objects: &str) -> Value {
        serde_json::from_str(&self.kubectl(&format!("get {objects} -o json"))).unwrap()
    }

    /// It takes only a condition that describes the current generation.
    #[track_caller]
    pub fn wait(&self, object: &str, condition: &str) {
        self.kubectl(&format!("wait {object} --for=condition={condition} --timeout=420s"));
    }

    /// Waits for a condition to have a reason, and gives its message.
    #[track_caller]
    pub fn wait_for_reason(&self, object: &str, condition: &str, reason: &str) -> String {
        let look = || {
            let conditions = self.get(object)["status"]["conditions"].take();
            conditions
                .as_array()
                .and_then(|all| all.iter().find(|it| it["type"] == condition).cloned())
                .unwrap_or_default()
        };
        eventually(look, |seen| seen["reason"] == reason)["message"].as_str().unwrap().into()
    }

    /// Each server pod's name, UID and restart counts.
    pub fn pods(&self) -> Vec<String> {
        let columns = "N:.metadata.name,U:.metadata.uid,R:.status.containerStatuses[*].restartCount";
        let table = self.kubectl(&format!(
            "get pods -l app.kubernetes.io/component=server --no-headers -o custom-columns={columns}"
        ));
        table.lines().map(Into::into).collect()
    }

    /// Deletes pods, and waits until new ones are ready.
    #[track_caller]
    pub fn replace_pods(&self, names: &str) {
        self.kubectl(&format!("delete pods {names}"));
        let wait = format!("wait pods {names} --for=condition=Ready --timeout=10s");
        eventually(|| attempt(&mut self.command(&wait), ""), Result::is_ok).ok();
    }

    pub fn dump(&self) {
        let operator = format!("-n {OPERATOR_NAMESPACE} logs -l app.kubernetes.io/name=russet --tail=40");
        let logs = "logs -l app.kubernetes.io/name=russet --all-containers --prefix --ignore-errors --tail=15";
        for line in ["get russet,jobs,pods,pvc -o wide", "get events --field-selector type=Warning", logs, &operator] {
            println!("--- kubectl {line}\n{}", attempt(&mut self.command(line), "").unwrap_or_else(|error| error));
        }
    }
}

impl Drop for Namespace<'_> {
    fn drop(&mut self) {
        attempt(&mut self.command(&format!("delete namespace {} --wait=false", self.name)), "").ok();
    }
}
