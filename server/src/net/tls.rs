//! The server's certificate, which is read again when its files change.

use super::Socket;
use crate::settings::{ClientCertificates, Settings};
use anyhow::{Context, ensure};
use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use std::{io, sync::Arc, time::SystemTime};

#[derive(Default)]
pub struct Certificates {
    config: Option<Arc<ServerConfig>>,
    modified: [Option<SystemTime>; 3],
    next_check: u64,
}

impl Certificates {
    /// On an error, the certificate in use stays.
    pub fn load(&mut self, settings: &Settings) -> anyhow::Result<()> {
        if settings.tls_port != 0 {
            self.modified = modification_times(settings);
            self.config = Some(Arc::new(read_config(settings)?));
        }
        Ok(())
    }

    pub(super) fn reload_if_changed(&mut self, settings: &Settings, now: u64) {
        if settings.tls_port == 0 || now < self.next_check {
            return;
        }
        self.next_check = now + 1000;
        if modification_times(settings) != self.modified {
            match self.load(settings) {
                Ok(()) => log::info!("Reloaded the TLS certificate"),
                Err(error) => log::warn!("Keeping the TLS certificate in use: {error:#}"),
            }
        }
    }

    pub(super) fn accept(&self, stream: mio::net::TcpStream) -> io::Result<Socket> {
        let config = self.config.clone().ok_or(io::ErrorKind::ConnectionAborted)?;
        Ok(Socket::Tls(Box::new(StreamOwned::new(ServerConnection::new(config).map_err(io::Error::other)?, stream))))
    }
}

fn modification_times(settings: &Settings) -> [Option<SystemTime>; 3] {
    let paths = [&settings.tls_certificate, &settings.tls_key, &settings.tls_authority];
    paths.map(|path| std::fs::metadata(path).and_then(|file| file.modified()).ok())
}

fn read_chain(setting: &str, path: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    let chain = chain.with_context(|| format!("cannot read {setting} '{path}'"))?;
    ensure!(!chain.is_empty(), "{setting} '{path}' holds no PEM certificate");
    Ok(chain)
}

fn read_config(settings: &Settings) -> anyhow::Result<ServerConfig> {
    let chain = read_chain("tls-cert-file", &settings.tls_certificate)?;
    let key = PrivateKeyDer::from_pem_file(&settings.tls_key);
    let key = key.with_context(|| format!("cannot read tls-key-file '{}'", settings.tls_key))?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = if settings.tls_clients == ClientCertificates::Ignored {
        WebPkiClientVerifier::no_client_auth()
    } else {
        ensure!(!settings.tls_authority.is_empty(), "tls-auth-clients needs tls-ca-cert-file, or the value no");
        let mut roots = RootCertStore::empty();
        read_chain("tls-ca-cert-file", &settings.tls_authority)?.into_iter().try_for_each(|root| roots.add(root))?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        if settings.tls_clients == ClientCertificates::Optional { verifier.allow_unauthenticated() } else { verifier }
            .build()?
    };
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    builder
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .context("tls-key-file does not fit tls-cert-file")
}
