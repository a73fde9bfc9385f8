//! Where requests go. Every party is a listener on this machine.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::json;
use testkit::{S3_KEY, S3_SECRET, free_port};

use crate::rig::Archive;

/// It refuses every request, and keeps the first line of each.
struct Refuser {
    url: String,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Refuser {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let refuser = Self { url: format!("http://{}", listener.local_addr().unwrap()), lines: Arc::default() };
        let lines = refuser.lines.clone();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let head: Vec<_> =
                    BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                lines.lock().unwrap().extend(head.into_iter().next());
                _ = client.write_all(b"HTTP/1.1 403 No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
            }
        });
        refuser
    }

    /// The different requests since it was last asked.
    fn take(&self) -> Vec<String> {
        let mut lines = std::mem::take(&mut *self.lines.lock().unwrap());
        lines.dedup();
        lines
    }
}

fn fail(command: &mut Command) {
    assert!(!command.output().unwrap().status.success());
}

#[test]
fn the_stores_endpoint_gets_no_request_that_is_meant_for_sts() {
    let (mut archive, store, sts) = (Archive::in_directory(), Refuser::start(), Refuser::start());
    archive.location = "s3://backups".into();
    archive.endpoint = store.url.clone();
    // The profile's endpoint stands for STS's own, as the SDK puts AWS_ENDPOINT_URL before both.
    let role = format!("role_arn = arn:aws:iam::1:role/archive\nsource_profile = keys\nendpoint_url = {}", sts.url);
    let keys = format!("aws_access_key_id = {S3_KEY}\naws_secret_access_key = {S3_SECRET}");
    fs::write(archive.path("config"), format!("[default]\n{role}\n[profile keys]\n{keys}\n")).unwrap();
    let mut list = archive.command("backup list ARCHIVE");
    fail(list.env("AWS_CONFIG_FILE", "config"));
    assert_eq!((sts.take().len(), store.take().len()), (0, 1));
    fail(list.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY"));
    assert_eq!([sts.take(), store.take()], [vec!["POST / HTTP/1.1"], vec![]]);
}

#[test]
fn the_store_is_reached_through_a_proxy() {
    let (mut archive, proxy) = (Archive::in_directory(), Refuser::start());
    archive.location = "s3://backups".into();
    let address = format!("127.0.0.1:{}", free_port());
    archive.endpoint = format!("https://{address}");
    fail(archive.command("backup list ARCHIVE").env("HTTPS_PROXY", &proxy.url));
    assert_eq!(proxy.take(), [format!("CONNECT {address} HTTP/1.1")]);
}

#[test]
fn kubernetes_is_reached_through_a_proxy_unless_it_is_exempt() {
    let (archive, proxy, api) = (Archive::in_directory(), Refuser::start(), Refuser::start());
    let config = json!({
        "clusters": [{"name": "a", "cluster": {"server": api.url}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "users": [{"name": "a", "user": {}}],
        "current-context": "a",
    });
    fs::write(archive.path("kubeconfig"), config.to_string()).unwrap();
    let status = || {
        let mut command = archive.command("status rediscluster/shop");
        command.envs([("KUBECONFIG", "kubeconfig"), ("HTTPS_PROXY", &proxy.url)]);
        command
    };
    fail(&mut status());
    assert_eq!(proxy.take(), [format!("CONNECT {} HTTP/1.1", api.url.trim_start_matches("http://"))]);
    fail(status().env("NO_PROXY", "127.0.0.1"));
    assert_eq!((proxy.take().len(), api.take().len()), (0, 1));
}
