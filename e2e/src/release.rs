//! The last release, built from its own commit.

use std::{env, fs, path::PathBuf, process::Command};

use crate::{
    kind::{Kind, OPERATOR_NAMESPACE, REPOSITORY},
    shell::{attempt, run},
};

/// `UPGRADE_FROM` names another commit or tag.
const LAST_RELEASE: &str = "4fdade4";

pub struct Release {
    tag: String,
    /// Its source tree.
    folder: PathBuf,
}

impl Release {
    /// Builds its image, unless Docker has that from an earlier run, and gives it to the cluster.
    pub fn prepare(kind: &Kind) -> Self {
        let revision = env::var("UPGRADE_FROM").unwrap_or(LAST_RELEASE.into());
        let commit = run(&mut kind.command(&format!("git rev-parse --short=7 {revision}^{{commit}}")), "");
        let target = PathBuf::from(env::var("CARGO_TARGET_DIR").unwrap_or("target".into()));
        let release = Self { tag: format!("from-{commit}"), folder: target.join("releases").join(&commit) };
        release.unpack(&commit);
        let image = release.image();
        if attempt(&mut kind.command(&format!("docker image inspect {image}")), "").is_err() {
            release.build();
        }
        run(&mut kind.command(&format!("kind load docker-image {image}")), "");
        release
    }

    pub fn image(&self) -> String {
        format!("{REPOSITORY}:{}", self.tag)
    }

    fn unpack(&self, commit: &str) {
        fs::create_dir_all(&self.folder).unwrap();
        let archive = self.folder.with_extension("tar");
        run(Command::new("git").args(["archive", commit, "--output"]).arg(&archive), "");
        run(Command::new("tar").arg("--extract").arg("--file").arg(&archive).arg("--directory").arg(&self.folder), "");
    }

    fn build(&self) {
        let mut build = Command::new(self.folder.join("scripts/build-image"));
        // In a shared folder, cargo could take one tree's crates for the other's.
        build.arg(self.image()).env_remove("CARGO_TARGET_DIR");
        assert!(build.status().unwrap().success(), "cannot build {}", self.image());
    }

    /// Its definitions and its chart, in place of this build's.
    pub fn install(&self, kind: &Kind) {
        kind.uninstall();
        run(kind.command("kubectl apply --server-side --force-conflicts -f").arg(self.folder.join("crds")), "");
        let values = format!("--set image.repository={REPOSITORY},image.tag={}", self.tag);
        let mut helm =
            kind.command(&format!("helm install -n {OPERATOR_NAMESPACE} {values} --wait --timeout 120s russet"));
        run(helm.arg(self.folder.join("charts/russet")), "");
    }
}
