use crate::{
    RUSSET,
    deployment::{await_settled, unstarted},
};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer},
};
use std::{
    io::{self, Read, Write},
    net::TcpStream,
    sync::Arc,
};
use testkit::{Server, eventually, free_port};

type Identity = rcgen::CertifiedKey<rcgen::KeyPair>;

fn identity() -> Identity {
    rcgen::generate_simple_self_signed(["localhost".into()]).unwrap()
}

fn install(server: &Server, identity: &Identity) {
    std::fs::write(server.path("tls.crt"), identity.cert.pem()).unwrap();
    std::fs::write(server.path("tls.key"), identity.signing_key.serialize_pem()).unwrap();
}

/// Has a large message echoed, which takes many TLS records and fills the socket.
fn echo(port: u16, trusted: &CertificateDer, own: Option<&Identity>) -> io::Result<()> {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.clone()).unwrap();
    let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
    let config = match own {
        Some(own) => config
            .with_client_auth_cert(
                vec![own.cert.der().clone()],
                PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into()),
            )
            .unwrap(),
        None => config.with_no_client_auth(),
    };
    let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(session, TcpStream::connect(("127.0.0.1", port))?);
    let message = format!("$8000000\r\n{}\r\n", "x".repeat(8_000_000));
    stream.write_all(format!("*2\r\n$4\r\nECHO\r\n{message}").as_bytes())?;
    let mut reply = vec![0; message.len()];
    stream.read_exact(&mut reply).map(|()| assert!(reply == message.as_bytes()))
}

#[test]
fn certificates_are_checked_and_reloaded() {
    let (port, [old, new, client]) = (free_port(), [(); 3].map(|()| identity()));
    let mut server = Server::new(
        RUSSET,
        &format!("--tls-port {port} --tls-cert-file tls.crt --tls-key-file tls.key --tls-ca-cert-file ca.crt"),
    );
    assert!(server.try_start().unwrap_err().contains("cannot read tls-cert-file 'tls.crt'"));
    install(&server, &old);
    std::fs::write(server.path("ca.crt"), client.cert.pem()).unwrap();
    server.start();
    echo(port, old.cert.der(), Some(&client)).unwrap();
    assert!(echo(port, old.cert.der(), None).is_err() && echo(port, old.cert.der(), Some(&new)).is_err());

    server
        .client()
        .check("CONFIG SET tls-auth-clients no\nCONFIG SET tls-key-file ca.crt => !ERR CONFIG SET failed...");
    echo(port, old.cert.der(), None).unwrap();
    install(&server, &new);
    eventually("the new certificate is served", || echo(port, new.cert.der(), None).is_ok());
}

#[test]
fn replication_the_bus_and_moves_use_tls() {
    let (own, stranger) = (rcgen::generate_simple_self_signed(["any.name".into()]).unwrap(), identity());
    let files = "--tls-cert-file tls.crt --tls-key-file tls.key --tls-ca-cert-file ca.crt";
    let role = |number: usize| {
        let tls = format!("--tls-port {} --tls-cluster yes --tls-replication yes {files}", free_port());
        format!("--cluster-enabled yes --shard-name {} {tls}", number / 2)
    };
    let mut nodes = unstarted(4, role);
    for (number, node) in nodes.iter_mut().enumerate() {
        node.options += &format!(" --cluster-port {}", node.port + 10_000);
        install(node, if number == 3 { &stranger } else { &own });
        std::fs::write(node.path("ca.crt"), own.cert.pem()).unwrap();
        node.start();
    }
    nodes[0].client().check("RUSSET BOOTSTRAP 0-16383");
    nodes[2].client().check("RUSSET BOOTSTRAP ''");
    nodes[1].await_info("master_link_status", "up");
    eventually("the stranger is refused", || nodes[0].log().contains("invalid peer certificate"));
    assert_eq!(nodes[3].info("known_nodes"), "n3");
    install(&nodes[3], &own);
    await_settled(&nodes);
    nodes[0].client().write_sample("{b}", 2000);
    let before = nodes[0].client().contents();
    nodes[0].client().check("RUSSET MOVE 3300 1");
    nodes[0].await_info("move_state", "done");
    let mut replica = nodes[3].client();
    eventually("the replica has the slot", || nodes[3].info("slots") == "3300");
    replica.check("READONLY");
    assert_eq!(replica.contents(), before);
    // The test's own clients are the only ones on the plain port.
    assert!(!nodes[0].run("CLIENT LIST TYPE replica").contains(&format!(":{} ", nodes[0].port)));
}
