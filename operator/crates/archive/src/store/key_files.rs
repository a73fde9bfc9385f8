//! S3 keys from a directory of files. Unlike a process's environment, a mounted Secret can change.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use aws_credential_types::{
    Credentials,
    credential_fn::provide_credentials_fn,
    provider::{ProvideCredentials, error::CredentialsError},
};

pub const VARIABLE: &str = "RUSSET_S3_KEYS";
/// The SDK asks again up to ten seconds before this runs out.
const LIFETIME: Duration = Duration::from_secs(12);

pub fn provider(directory: PathBuf) -> impl ProvideCredentials {
    provide_credentials_fn(move || std::future::ready(read_keys(&directory)))
}

fn read_keys(directory: &Path) -> Result<Credentials, CredentialsError> {
    let read = |name: &str| std::fs::read_to_string(directory.join(name)).map(|text| text.trim().to_string());
    let failure =
        |name: &str, error| CredentialsError::provider_error(format!("{}: {error}", directory.join(name).display()));
    let required = |name: &str| read(name).map_err(|error| failure(name, error));
    let (id, secret) = (required("AWS_ACCESS_KEY_ID")?, required("AWS_SECRET_ACCESS_KEY")?);
    let token = match read("AWS_SESSION_TOKEN") {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(failure("AWS_SESSION_TOKEN", error)),
        token => token.ok(),
    };
    Ok(Credentials::new(id, secret, token, Some(SystemTime::now() + LIFETIME), VARIABLE))
}
