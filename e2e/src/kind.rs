//! The kind cluster, with the operator, MinIO and a client in it.

use std::{env, fs::File, path::PathBuf, process::Command, thread, time::Instant};

use crate::{
    ledger::PROGRAM,
    shell::{attempt, run},
};

pub const REPOSITORY: &str = "russet";
/// Two tags of one build, so that there is an image to upgrade to.
pub const TAGS: [&str; 2] = ["e2e", "e2e-next"];
pub const OPERATOR_NAMESPACE: &str = "russet-system";

/// Each stock image, after the variable that names a local one to use in its place.
const STOCK_IMAGES: [(&str, &str); 2] = [("MINIO_IMAGE", "quay.io/minio/minio"), ("REDIS_IMAGE", "redis:8")];

pub fn with_local_images(manifest: &str) -> String {
    let replace =
        |text: String, (variable, stock)| text.replace(stock, &env::var(variable).unwrap_or(String::from(stock)));
    STOCK_IMAGES.into_iter().fold(manifest.into(), replace)
}

fn images() -> [String; 2] {
    TAGS.map(|tag| format!("{REPOSITORY}:{tag}"))
}

fn profile() -> String {
    env::var("PROFILE").unwrap_or("release".into())
}

pub struct Kind {
    pub name: String,
    /// The user's own kubeconfig is never read or changed.
    kubeconfig: PathBuf,
    pub keep: bool,
}

impl Kind {
    pub fn start() -> Self {
        let (name, keep) = (env::var("E2E_CLUSTER").unwrap_or("russet-e2e".into()), env::var("E2E_KEEP").ok());
        let kind = Self { kubeconfig: env::temp_dir().join(format!("{name}.kubeconfig")), name, keep: keep.is_some() };
        if keep.as_deref() != Some("as-is") {
            let started = Instant::now();
            thread::scope(|scope| {
                scope.spawn(|| kind.create());
                kind.build();
            });
            kind.fill();
            println!("the cluster is ready after {:.0?}", started.elapsed());
        }
        kind
    }

    pub fn nodes(&self) -> [String; 4] {
        ["control-plane", "worker", "worker2", "worker3"].map(|role| format!("{}-{role}", self.name))
    }

    fn create(&self) {
        if !run(&mut self.command("kind get clusters"), "").lines().any(|name| name == self.name) {
            let image = env::var("KIND_NODE_IMAGE").map(|image| format!("--image={image}"));
            let create = "kind create cluster --config e2e/kind.yaml --wait 120s";
            run(self.command(create).args(image), "");
        }
        run(&mut self.command("kind export kubeconfig"), "");
    }

    /// The image, and the ledger, which is linked statically so that it runs in any image.
    fn build(&self) {
        assert!(Command::new("scripts/build-image").arg(&images()[0]).status().unwrap().success(), "no image");
        run(self.command("docker tag").args(images()), "");
        let build = format!("cargo rustc --locked --profile {} -p russet --example ledger", profile());
        run(&mut self.command(&format!("{build} -- -C target-feature=+crt-static -C strip=symbols")), "");
    }

    fn fill(&self) {
        let tools = with_local_images(include_str!("../tools.yaml")).replace("CONTROL_PLANE", &self.nodes()[0]);
        let local = STOCK_IMAGES.iter().filter_map(|(variable, _)| env::var(variable).ok());
        run(self.command("kind load docker-image").args(images()).args(local), "");
        // As in stock kind. A pod that asks for no CPU gets almost none on a busy machine.
        run(&mut self.command("kubectl -n kube-system set resources deployment/coredns --requests=cpu=100m"), "");
        // Names must resolve while a worker is stopped.
        let stay = serde_json::json!({"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": self.nodes()[0]}}}}});
        run(&mut self.command(&format!("kubectl -n kube-system patch deployment/coredns -p {stay}")), "");
        run(&mut self.command("kubectl apply -f -"), &tools);

        self.restricted_namespace(OPERATOR_NAMESPACE);
        self.install_this_build();
        if self.keep {
            // A kept cluster has the definitions and the operator of an earlier build.
            run(&mut self.command("kubectl apply --server-side --force-conflicts -f crds"), "");
            run(&mut self.command(&format!("kubectl -n {OPERATOR_NAMESPACE} delete pods --all")), "");
        }
        run(&mut self.command("kubectl -n tools wait --for=condition=Ready pods --all --timeout=180s"), "");
        self.give_client_the_ledger();
    }

    fn give_client_the_ledger(&self) {
        let target = env::var("CARGO_TARGET_DIR").unwrap_or("target".into());
        let built = File::open(format!("{target}/{}/examples/ledger", profile().replace("dev", "debug"))).unwrap();
        let mut copy = self.command("kubectl -n tools exec -i client -- sh -c");
        copy.arg(format!("cat > {PROGRAM}.new && chmod +x {PROGRAM}.new && mv {PROGRAM}.new {PROGRAM}"));
        assert!(copy.stdin(built).status().unwrap().success(), "cannot copy the ledger");
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.args(words).env("KUBECONFIG", &self.kubeconfig).env("KIND_CLUSTER_NAME", &self.name);
        command
    }

    /// Installs the chart, or changes some of its values.
    pub fn install(&self, options: &str) {
        let helm = "helm upgrade --install russet charts/russet --reuse-values --wait --timeout 120s";
        run(&mut self.command(&format!("{helm} -n {OPERATOR_NAMESPACE} {options}")), "");
    }

    pub fn install_this_build(&self) {
        self.install(&format!("--set image.repository={REPOSITORY},image.tag={}", TAGS[0]));
    }

    pub fn uninstall(&self) {
        run(&mut self.command(&format!("helm uninstall russet -n {OPERATOR_NAMESPACE} --wait --ignore-not-found")), "");
    }

    /// The API server refuses any pod in it that does not meet the `restricted` standard.
    pub fn restricted_namespace(&self, name: &str) {
        let labels = "{pod-security.kubernetes.io/enforce: restricted}";
        let manifest = format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}, labels: {labels}}}");
        run(&mut self.command("kubectl apply -f -"), &manifest);
    }
}

impl Drop for Kind {
    fn drop(&mut self) {
        if self.keep {
            println!("the cluster stays: export KUBECONFIG={}", self.kubeconfig.display());
        } else if let Err(error) = attempt(&mut self.command("kind delete cluster"), "") {
            eprintln!("{error}");
        }
    }
}
