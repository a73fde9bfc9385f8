//! An archive that only its keys open.

use std::fs;

use russet_archive::Time;
use testkit::{REDIS, free_port};

use crate::rig::{Archive, RUSSET, Server, Workload};

#[test]
fn an_encrypted_archive_from_a_tls_server_opens_only_with_its_keys() {
    require!(REDIS);
    let (mut archive, port) = (Archive::in_directory(), free_port());
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let [certificate, key, keys] = ["tls.crt", "tls.key", "keys"].map(|name| archive.path(name).display().to_string());
    fs::write(&certificate, identity.cert.pem()).and(fs::write(&key, identity.signing_key.serialize_pem())).unwrap();
    let tls = format!("--tls-port {port} --tls-cert-file {certificate} --tls-key-file {key} --tls-auth-clients no");
    let (server, url) = (Server::start(RUSSET, &tls), format!("rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}"));
    let (old, new) = ("o".repeat(32), "n".repeat(32));
    fs::write(&keys, &old).unwrap();
    archive.key_file = Some(keys.clone().into());

    server.run("SET first 1");
    let mut archiver = archive.spawn(&format!("archive {url} --to ARCHIVE"));
    archive.await_time(Time::now());
    fs::write(&keys, format!("{new}\n{old}\n")).unwrap();
    Workload::new(20).write(&server, 500);
    archiver.stop();
    let expected = server.contents();
    archive.run(&format!("restore ARCHIVE --into {url} --overwrite"));
    assert_eq!(server.contents(), expected);
    fs::write(&keys, &new).unwrap();
    archive.refuses("restore ARCHIVE --dry-run", "no key here opens it");
    archive.key_file = None;
    archive.refuses("restore ARCHIVE --dry-run", "RUSSET_ENCRYPTION_KEY_FILE");
}
