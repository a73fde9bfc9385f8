//! What goes wrong, done on the kind cluster's own nodes.

use crate::{
    kind::OPERATOR_NAMESPACE,
    namespace::Namespace,
    shell::{attempt, eventually, run},
};

impl Namespace<'_> {
    pub fn node_of(&self, pod: &str) -> String {
        self.kubectl(&format!("get pod {pod} -o jsonpath={{.spec.nodeName}}"))
    }

    /// SIGKILL: it gives up nothing, and its successor waits for the Lease to run out.
    pub fn kill_operator(&self) {
        let look = || self.get(&format!("-n {OPERATOR_NAMESPACE} pods"))["items"][0].take();
        let pod = eventually(look, |pod| pod["status"]["containerStatuses"][0]["state"]["running"].is_object());
        let container =
            pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap().rsplit('/').next().unwrap();
        let node = pod["spec"]["nodeName"].as_str().unwrap();
        run(&mut self.kind.command(&format!("docker exec {node} ctr -n k8s.io tasks kill -s SIGKILL {container}")), "");
        // A new pod starts at once, where a container that has crashed before would be held back.
        self.kubectl(&format!("-n {OPERATOR_NAMESPACE} delete pods --all --wait=false"));
    }

    pub fn without_operator(&self, meanwhile: impl FnOnce()) {
        let scale = |count: u8| format!("-n {OPERATOR_NAMESPACE} scale deployment/russet-operator --replicas={count}");
        let _undo = Undo(|| _ = attempt(&mut self.command(&scale(1)), ""));
        self.kubectl(&scale(0));
        eventually(|| self.kubectl(&format!("-n {OPERATOR_NAMESPACE} get pods -o name")), String::is_empty);
        meanwhile();
    }

    /// Evicts this namespace's pods from a node. Their volumes are on it, so they return only once it is open again.
    pub fn drain(&self, node: &str, deployment: &str) {
        let _undo = Undo(|| _ = attempt(&mut self.command(&format!("uncordon {node}")), ""));
        self.kubectl(&format!(
            "drain {node} --pod-selector russet.dev/name={deployment} --delete-emptydir-data --timeout=120s"
        ));
    }

    /// Drops every packet between a pod and the pods on other nodes.
    pub fn cut_off(&self, pod: &str, meanwhile: impl FnOnce()) {
        let (node, ip) = (self.node_of(pod), self.kubectl(&format!("get pod {pod} -o jsonpath={{.status.podIP}}")));
        let nft = |script: &str| attempt(&mut self.kind.command(&format!("docker exec -i {node} nft -f -")), script);
        let rules = format!("type filter hook forward priority -10; ip saddr {ip} drop; ip daddr {ip} drop;");
        nft(&format!("table ip cut {{\n chain cut {{ {rules} }}\n}}\n")).unwrap();
        let _undo = Undo(|| _ = nft("delete table ip cut\n"));
        meanwhile();
    }
}

/// Runs when dropped, so that a scenario that fails leaves the cluster fit for the next.
pub struct Undo<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for Undo<F> {
    fn drop(&mut self) {
        self.0();
    }
}
