use crate::harness::{RUSSET, Server, eventually, free_port};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer},
};
use std::{
    io::{self, Read, Write},
    net::TcpStream,
    sync::Arc,
};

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
