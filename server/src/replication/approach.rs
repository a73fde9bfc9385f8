//! Connecting and logging in to another server, on a thread that may block.

use super::Target;
use crate::{
    acl::{SYSTEM_USER, without_line_break},
    args::{owned, text},
    engine::Engine,
    net::{Dialled, TlsFiles},
};
use anyhow::{Context, ensure};
use russet_resp::encode_command;
use std::{
    io::{BufRead, BufReader, Read, Write},
    time::Duration,
};

pub type Command = Vec<Vec<u8>>;

pub struct Approach {
    host: String,
    port: u16,
    tls: Option<TlsFiles>,
    pub timeout: Duration,
    /// Commands that must succeed.
    pub required: Vec<Command>,
}

impl Approach {
    pub fn connect(&self) -> anyhow::Result<BufReader<Dialled>> {
        let stream = Dialled::connect(&self.host, self.port, self.tls.as_ref(), self.timeout)?;
        let mut link = BufReader::with_capacity(1 << 18, stream);
        for command in &self.required {
            let reply = call(&mut link, command)?;
            ensure!(reply.starts_with('+'), "it refused {}: {reply}", text(&command[0]));
        }
        Ok(link)
    }
}

pub fn call(link: &mut BufReader<Dialled>, command: &[impl AsRef<[u8]>]) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    encode_command(&mut bytes, command);
    link.get_mut().write_all(&bytes)?;
    read_line(link)
}

/// A primary sends blank lines while it prepares a snapshot.
pub fn read_line(link: &mut BufReader<Dialled>) -> anyhow::Result<String> {
    loop {
        let mut line = String::new();
        ensure!(link.take(1024).read_line(&mut line)? > 0, "it closed the connection");
        if !line.trim().is_empty() {
            return Ok(line.trim().into());
        }
    }
}

impl Engine {
    pub fn approach(&self, target: &Target) -> anyhow::Result<Approach> {
        let (settings, mut required) = (&self.settings, Vec::new());
        let (user, password, tls) = if target.is_outside {
            let tls = settings.outside_tls.then(|| TlsFiles::for_outside(settings));
            (settings.outside_user.as_bytes(), self.outside_password()?, tls)
        } else {
            let tls = settings.tls_replication.then(|| TlsFiles::for_peers(settings));
            match &settings.primary_password[..] {
                [] => (SYSTEM_USER.as_bytes(), self.acl.system_password.clone(), tls),
                password => (&settings.primary_user[..], password.to_vec(), tls),
            }
        };
        match (user, &password[..]) {
            (_, []) => {}
            ([], password) => required.push(owned(&[b"AUTH", password])),
            (user, password) => required.push(owned(&[b"AUTH", user, password])),
        }
        if let Some(node) = &target.node {
            required.push(owned(&[
                b"REPLCONF",
                b"deployment",
                settings.deployment_id.as_bytes(),
                b"node",
                node.as_bytes(),
            ]));
        }
        let timeout = Duration::from_secs(settings.replication_timeout);
        Ok(Approach { host: target.host.clone(), port: target.port, tls, timeout, required })
    }

    fn outside_password(&self) -> anyhow::Result<Vec<u8>> {
        let path = &self.settings.outside_password_file;
        if path.is_empty() {
            return Ok(Vec::new());
        }
        let content = std::fs::read(path).with_context(|| format!("cannot read outside-password-file '{path}'"))?;
        Ok(without_line_break(&content))
    }
}
