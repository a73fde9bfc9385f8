//! The command lines of servers, agents and jobs.

use std::process::Command;

use russet_api::{Deployment, Expiry, OnConflict, RestoreFrom, RestoreSpec};
use russet_client::{Address, Endpoint, Tls};
use russet_plan::NodeId;
use russet_resp::SlotSet;

use crate::{
    credentials::{self, Purpose},
    nodes::{SYSTEM_USER, bus_port},
    supervision::SUPERVISED,
};

/// Where a task finds its files.
pub struct Files {
    pub system_password: String,
    pub manifest: String,
    pub summary: String,
    pub tls: Option<Tls>,
}

/// Each value is joined to its flag, so that none can be taken for a flag.
fn flags<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> impl Iterator<Item = String> {
    pairs.into_iter().map(|(name, value)| format!("--{name}={value}"))
}

/// `place` holds the settings that say which node this is, and where its ports and files are.
pub fn server_arguments<'a>(config_file: String, place: impl IntoIterator<Item = (&'a str, String)>) -> Vec<String> {
    let place = place.into_iter().flat_map(|(name, value)| [format!("--{name}"), value]);
    ["server".into(), config_file].into_iter().chain(place).collect()
}

/// The settings that say where a server finds its Secrets, and that it listens at `port` with TLS or without.
pub fn access_settings(
    deployment: &Deployment,
    port: u16,
    path: impl Fn(Purpose, &str) -> String,
) -> Vec<(&'static str, String)> {
    let mut settings = vec![("port", if deployment.spec.tls.is_some() { 0 } else { port }.to_string())];
    for (purpose, _) in credentials::secrets(deployment) {
        let names: &[_] = match purpose {
            Purpose::System => &["system-password-file"],
            Purpose::Auth => &["requirepass-file", "previous-password-file"],
            Purpose::Users => &["aclfile"],
            Purpose::Tls => &["tls-cert-file", "tls-key-file", "tls-ca-cert-file"],
            Purpose::Outside => &["outside-password-file"],
        };
        settings.extend(names.iter().zip(purpose.keys()).map(|(name, key)| (*name, path(purpose, key))));
    }
    if deployment.spec.tls.is_some() {
        settings.extend([("tls-port", port.to_string()), ("cluster-port", bus_port(port).to_string())]);
        settings.extend(["tls-replication", "tls-cluster"].map(|name| (name, "yes".into())));
    }
    settings
}

/// The server for a replay. It holds a shard in memory, so it must not outlive a restore that is killed.
pub fn server_command() -> std::io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("server").env(SUPERVISED, "1");
    Ok(command)
}

impl Files {
    fn url(&self, address: Address) -> String {
        Endpoint { address, user: Some(SYSTEM_USER.into()), password: None, tls: self.tls.clone() }.to_string()
    }

    pub fn agent(&self, server: Address, archive: &str, status: Address) -> Vec<String> {
        self.record("agent", server, archive, ("status-address", &status.to_string()))
    }

    pub fn backup(&self, server: Address, archive: &str) -> Vec<String> {
        self.record("backup", server, archive, ("summary-file", &self.summary))
    }

    fn record(&self, command: &str, server: Address, archive: &str, own: (&str, &str)) -> Vec<String> {
        let common = [("to", archive), ("password-file", &self.system_password), ("spec-file", &self.manifest), own];
        [command.into(), self.url(server)].into_iter().chain(flags(common)).collect()
    }

    pub fn dry_run(&self, from: &RestoreFrom) -> Vec<String> {
        self.restore(from).chain(["--dry-run".into()]).collect()
    }

    /// With no target, a dry run.
    pub fn load(
        &self,
        from: &RestoreFrom,
        into: &Deployment,
        targets: &[(NodeId, SlotSet)],
        address: impl Fn(NodeId) -> Address,
    ) -> Vec<String> {
        if targets.is_empty() {
            return self.dry_run(from);
        }
        let targets = targets.iter().map(|(id, slots)| {
            let slots = if into.is_cluster() { format!("={slots}") } else { String::new() };
            format!("--into-node={}{slots}", self.url(address(*id)))
        });
        self.restore(from).chain(flags([("password-file", self.system_password.as_str())])).chain(targets).collect()
    }

    /// A restore into a deployment that is serving.
    pub fn in_place(&self, from: &RestoreFrom, spec: &RestoreSpec, server: Address) -> Vec<String> {
        let (url, keys) = (self.url(server), spec.keys.iter().map(|pattern| ("keys", &**pattern)));
        let own = flags([("into", &*url), ("password-file", &self.system_password)].into_iter().chain(keys));
        self.restore(from).chain(own).chain(spec.overwrite.then(|| "--overwrite".into())).collect()
    }

    pub fn verify(&self, archive: &str, history: &str) -> Vec<String> {
        let own = flags([("deployment-id", history), ("summary-file", &self.summary)]);
        ["backup", "verify", archive].map(String::from).into_iter().chain(own).collect()
    }

    fn restore<'a>(&'a self, from: &'a RestoreFrom) -> impl Iterator<Item = String> {
        let choice = &from.choice;
        let options = [
            ("time", &from.time),
            ("backup", &choice.backup),
            ("before", &choice.before),
            ("deployment-id", &from.deployment_id),
        ];
        // Stopping is the default, and a deployment may still run an image that has no such flag.
        let side = match choice.on_conflict {
            None | Some(OnConflict::Stop) => None,
            Some(OnConflict::Earlier) => Some("earlier"),
            Some(OnConflict::Later) => Some("later"),
        };
        let given = (options.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))))
            .chain(choice.skip.iter().map(|position| ("skip", &**position)))
            .chain(side.map(|side| ("on-conflict", side)))
            .chain((choice.expiry == Some(Expiry::Remaining)).then_some(("expiry", "remaining")));
        ["restore".into(), from.source.clone()]
            .into_iter()
            .chain(flags(given.chain([("summary-file", &*self.summary)])))
    }
}
