//! TLS between this server and others: whom it trusts, and what it shows them.

use super::tls::chain_in;
use crate::settings::Settings;
use anyhow::Context;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, ServerConfig, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::WebPkiClientVerifier,
};
use std::sync::Arc;

/// Files that are read for each connection, so that a renewed certificate takes effect by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    certificate: String,
    key: String,
    authority: String,
    trusts_system: bool,
    checks_name: bool,
}

impl TlsFiles {
    /// As in Redis, a peer needs a certificate from the authority, for whatever name.
    pub fn for_peers(settings: &Settings) -> Self {
        let certificate = settings.tls_certificate.clone();
        let key = settings.tls_key.clone();
        Self { certificate, key, authority: settings.tls_authority.clone(), trusts_system: false, checks_name: false }
    }

    /// Its authority may be a public one, so the name matters.
    pub fn for_outside(settings: &Settings) -> Self {
        let trusts_system = settings.outside_authority.is_empty();
        Self {
            authority: settings.authority_for_outside().into(),
            trusts_system,
            checks_name: true,
            ..Self::for_peers(settings)
        }
    }

    fn roots(&self) -> anyhow::Result<Arc<RootCertStore>> {
        let mut roots = RootCertStore::empty();
        if self.trusts_system {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        if !self.trusts_system || !self.authority.is_empty() {
            roots.add_parsable_certificates(read_chain("the CA file", &self.authority)?);
        }
        Ok(roots.into())
    }

    fn identity(&self) -> anyhow::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
        let key = PrivateKeyDer::from_pem_file(&self.key).with_context(|| format!("cannot read '{}'", self.key))?;
        Ok((read_chain("tls-cert-file", &self.certificate)?, key))
    }

    pub fn client(&self) -> anyhow::Result<Arc<ClientConfig>> {
        let chain = WebPkiServerVerifier::builder_with_provider(self.roots()?, provider()).build()?;
        let verifier: Arc<dyn ServerCertVerifier> = if self.checks_name { chain } else { Arc::new(AnyName(chain)) };
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        if self.certificate.is_empty() {
            return Ok(builder.with_no_client_auth().into());
        }
        let (chain, key) = self.identity()?;
        Ok(builder.with_client_auth_cert(chain, key)?.into())
    }

    /// Without `asks_certificate`, something else must tell who the other side is.
    pub fn server(&self, asks_certificate: bool) -> anyhow::Result<Arc<ServerConfig>> {
        let verifier = if asks_certificate {
            WebPkiClientVerifier::builder_with_provider(self.roots()?, provider()).build()?
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let (chain, key) = self.identity()?;
        Ok(builder.with_client_cert_verifier(verifier).with_single_cert(chain, key)?.into())
    }

    pub async fn connect(&self, host: &str, stream: tokio::net::TcpStream) -> anyhow::Result<Box<dyn AsyncStream>> {
        let connector = tokio_rustls::TlsConnector::from(self.client()?);
        Ok(Box::new(connector.connect(ServerName::try_from(host.to_owned())?, stream).await?))
    }
}

pub trait AsyncStream: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin {}

impl<T: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin> AsyncStream for T {}

fn read_chain(setting: &str, path: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    chain_in(&std::fs::read(path).with_context(|| format!("cannot read {setting} '{path}'"))?, setting, path)
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

#[derive(Debug)]
struct AnyName(Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        // The name is checked last, so this error means that the chain is sound.
        match self.0.verify_server_cert(certificate, chain, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) => {
                Ok(ServerCertVerified::assertion())
            }
            outcome => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
