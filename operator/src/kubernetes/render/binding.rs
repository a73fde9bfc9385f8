//! The Secret with which an application connects, in the layout of Service Binding.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use russet_api::Deployment;
use russet_client::{Address, Endpoint, Pem, Tls};

use super::{
    metadata::owned,
    names::{PORT, binding_name, proxy_name},
};
use crate::credentials::Credentials;

const USER: &str = "default";

pub fn binding(deployment: &Deployment, credentials: &Credentials) -> Secret {
    let service = if deployment.spec.proxy.is_some() { proxy_name(deployment) } else { deployment.name().into() };
    let host = format!("{service}.{}.svc", deployment.metadata.namespace.as_deref().unwrap_or_default());
    let endpoint = Endpoint {
        address: Address::new(&host, PORT),
        user: Some(USER.into()),
        password: Some(credentials.password.clone()),
        tls: credentials.tls.as_ref().map(|_| Tls::default()),
    };
    let texts = [
        ("type", "redis".into()),
        ("provider", "russet".into()),
        ("host", host),
        ("port", PORT.to_string()),
        ("username", USER.into()),
        ("password", credentials.password.clone()),
        ("uri", endpoint.reveal()),
    ];
    let authority = credentials.tls.as_ref().and_then(|tls| match &tls.authority {
        Some(Pem::Bytes(bytes)) => Some(("ca.crt", bytes.clone())),
        _ => None,
    });
    let entries = texts.into_iter().map(|(key, text): (_, String)| (key, text.into_bytes())).chain(authority);
    Secret {
        metadata: owned(deployment, &binding_name(deployment)),
        type_: Some("servicebinding.io/redis".into()),
        data: Some(entries.map(|(key, bytes)| (key.into(), ByteString(bytes))).collect()),
        ..Default::default()
    }
}
