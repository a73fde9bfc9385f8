//! Whom a TLS connection trusts, and what it presents.

use std::{borrow::Cow, io, path::PathBuf, sync::Arc};

use tokio::net::TcpStream;
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    client::TlsStream,
    rustls::{
        CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, ServerConfig, SignatureScheme,
        client::{
            WebPkiServerVerifier,
            danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        },
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
        server::WebPkiClientVerifier,
    },
};

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Tls {
    /// When absent, the system's roots.
    pub authority: Option<Pem>,
    /// With `key`, for a server that asks clients for a certificate.
    pub certificate: Option<Pem>,
    pub key: Option<Pem>,
    /// Takes any certificate that the authority signed, as a pod's address is in none.
    pub any_name: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Pem {
    /// Read for each connection, so that it can be rotated.
    File(PathBuf),
    Bytes(Vec<u8>),
}

impl Pem {
    fn read(&self) -> io::Result<Cow<'_, [u8]>> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.into()),
            Self::File(path) => std::fs::read(path).map(Into::into).map_err(|error| self.fault(error)),
        }
    }

    fn chain(&self) -> io::Result<Vec<CertificateDer<'static>>> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.read()?).collect();
        let chain = chain.map_err(|error| self.fault(error))?;
        if chain.is_empty() { Err(self.fault("it holds no PEM certificate")) } else { Ok(chain) }
    }

    fn key(&self) -> io::Result<PrivateKeyDer<'static>> {
        PrivateKeyDer::from_pem_slice(&self.read()?).map_err(|error| self.fault(error))
    }

    fn fault(&self, cause: impl std::fmt::Display) -> io::Error {
        io::Error::other(match self {
            Self::File(path) => format!("cannot read {}: {cause}", path.display()),
            Self::Bytes(_) => format!("cannot read a certificate or key: {cause}"),
        })
    }
}

impl Tls {
    /// Whether the files can be read, the key fits the certificate, and a server could present it to this client.
    pub fn check(&self) -> io::Result<()> {
        self.config()?;
        let chain = self.certificate.as_ref().map(Pem::chain).transpose()?.unwrap_or_default();
        let Some((own, intermediates)) = chain.split_first() else { return Ok(()) };
        let verifier = Verifier { any_name: true, ..self.verifier()? };
        let anywhere = ServerName::from(std::net::IpAddr::from([0, 0, 0, 0]));
        let verdict = verifier.verify_server_cert(own, intermediates, &anywhere, &[], UnixTime::now());
        verdict.map(drop).map_err(|error| io::Error::other(format!("the certificate {}", explain(&error))))
    }

    pub(crate) async fn secure(&self, host: &str, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(self.config()?)).connect(name, socket).await.map_err(|error| {
            match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(cause @ Error::InvalidCertificate(_)) => {
                    io::Error::new(error.kind(), format!("its certificate {}", explain(cause)))
                }
                _ => error,
            }
        })
    }

    /// For the serving side. With `asks_certificate`, a client needs one from the authority.
    pub fn acceptor(&self, asks_certificate: bool) -> io::Result<TlsAcceptor> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = if asks_certificate {
            WebPkiClientVerifier::builder_with_provider(self.roots()?.into(), provider.clone())
                .build()
                .map_err(io::Error::other)?
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let certificate = self.certificate.as_ref().ok_or_else(|| io::Error::other("there is no certificate"))?;
        let source = self.key.as_ref().unwrap_or(certificate);
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(io::Error::other)?.with_client_cert_verifier(verifier);
        let config =
            builder.with_single_cert(certificate.chain()?, source.key()?).map_err(|error| source.fault(error))?;
        Ok(Arc::new(config).into())
    }

    fn roots(&self) -> io::Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.authority {
            Some(authority) => authority.chain()?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        Ok(roots)
    }

    fn verifier(&self) -> io::Result<Verifier> {
        let strict =
            WebPkiServerVerifier::builder_with_provider(self.roots()?.into(), aws_lc_rs::default_provider().into());
        Ok(Verifier { strict: strict.build().map_err(io::Error::other)?, any_name: self.any_name })
    }

    fn config(&self) -> io::Result<ClientConfig> {
        let (provider, verifier) = (Arc::new(aws_lc_rs::default_provider()), self.verifier()?);
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder =
            builder.map_err(io::Error::other)?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some(certificate) = &self.certificate else { return Ok(builder.with_no_client_auth()) };
        let source = self.key.as_ref().unwrap_or(certificate);
        builder.with_client_auth_cert(certificate.chain()?, source.key()?).map_err(|error| source.fault(error))
    }
}

/// What is wrong with a certificate, and how to mend it.
fn explain(error: &Error) -> String {
    let advice = match error {
        // rustls has no variant of its own for this one.
        Error::InvalidCertificate(CertificateError::Other(other))
            if other.to_string().contains("CaUsedAsEndEntity") =>
        {
            return "is an authority's own, which cannot identify a server; sign another with that authority, \
                    or make it with openssl's -addext basicConstraints=critical,CA:FALSE"
                .into();
        }
        Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "; add its issuer to the trusted authorities, in ca.crt or ssl_ca_certs"
        }
        Error::InvalidCertificate(CertificateError::Expired | CertificateError::ExpiredContext { .. }) => "; renew it",
        Error::InvalidCertificate(
            CertificateError::InvalidPurpose | CertificateError::InvalidPurposeContext { .. },
        ) => "; issue it for both server and client use",
        _ => "",
    };
    format!("is refused ({error}){advice}")
}

#[derive(Debug)]
struct Verifier {
    strict: Arc<WebPkiServerVerifier>,
    any_name: bool,
}

impl ServerCertVerifier for Verifier {
    /// The name is checked last, so an error about it means that the chain is good.
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.strict.verify_server_cert(own, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if self.any_name => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}
