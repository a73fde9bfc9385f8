//! Where a server is, and how to log in to it.

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Host, Url};

const DEFAULT_PORT: u16 = 6379;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A host and a port. An IPv6 host is held without brackets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: impl Into<String>, port: u16) -> Self {
        Self { host: host.into(), port }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// What a `redis://` URL says. `Display` and `Debug` leave the password out.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub address: Address,
    pub user: Option<String>,
    pub password: Option<String>,
}

/// These never repeat the URL, which may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error("expected a URL such as redis://user:password@host:6379, with / ? # in a password as %2F %3F %23: {0}")]
    Syntax(#[from] url::ParseError),
    #[error("the URL must start with redis://")]
    Scheme,
    #[error("TLS (rediss://) is not supported yet")]
    Tls,
    #[error("the URL has no host")]
    NoHost,
    #[error("the URL must end after the port, as Russet works on all of a server's databases")]
    Suffix,
    #[error("the URL's user or password is not UTF-8")]
    Encoding,
}

impl Endpoint {
    /// The same login at another node.
    pub fn at(&self, address: Address) -> Self {
        Self { address, ..self.clone() }
    }

    /// The URL with its password, for the user's eyes only.
    pub fn reveal(&self) -> String {
        self.url(self.password.as_deref())
    }

    fn url(&self, password: Option<&str>) -> String {
        let mut login = utf8_percent_encode(self.user.as_deref().unwrap_or_default(), RESERVED).to_string();
        if let Some(password) = password {
            login = format!("{login}:{}", utf8_percent_encode(password, RESERVED));
        }
        format!("redis://{login}{}{}", if login.is_empty() { "" } else { "@" }, self.address)
    }
}

impl From<Address> for Endpoint {
    fn from(address: Address) -> Self {
        Self { address, user: None, password: None }
    }
}

impl FromStr for Endpoint {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let url = Url::parse(text)?;
        match url.scheme() {
            "redis" => {}
            "rediss" => return Err(UrlError::Tls),
            _ => return Err(UrlError::Scheme),
        }
        // Connection strings often end in /0, which asks for nothing special.
        if !matches!(url.path(), "" | "/" | "/0") || url.query().is_some() || url.fragment().is_some() {
            return Err(UrlError::Suffix);
        }
        let host = match url.host().ok_or(UrlError::NoHost)? {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let decode = |text: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) => Ok(Some(text.into_owned()).filter(|text| !text.is_empty())),
            Err(_) => Err(UrlError::Encoding),
        };
        Ok(Self {
            address: Address::new(host, url.port().unwrap_or(DEFAULT_PORT)),
            user: decode(url.username())?,
            password: decode(url.password().unwrap_or_default())?,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url(None))
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_give_an_address_and_a_login() {
        let cases = [
            ("redis://cache", "cache", 6379, None, None),
            ("REDIS://:secret@10.0.0.1:7000/0", "10.0.0.1", 7000, None, Some("secret")),
            ("redis://ann:p%40ss%2F@[::1]:7000", "::1", 7000, Some("ann"), Some("p@ss/")),
        ];
        for (url, host, port, user, password) in cases {
            let endpoint: Endpoint = url.parse().unwrap();
            assert_eq!(endpoint.address, Address::new(host, port));
            assert_eq!((endpoint.user.as_deref(), endpoint.password.as_deref()), (user, password));
            assert_eq!(endpoint.reveal().parse(), Ok(endpoint));
        }
    }

    #[test]
    fn the_password_is_never_shown() {
        let endpoint: Endpoint = "redis://ann:secret@[::1]".parse().unwrap();
        assert_eq!(format!("{endpoint} {endpoint:?}"), "redis://ann@[::1]:6379 redis://ann@[::1]:6379");
        for bad in ["rediss://:secret@a", "http://:secret@a", "redis://:secret@a/3", "redis://:secret/x@a", "secret"] {
            assert!(!bad.parse::<Endpoint>().unwrap_err().to_string().contains("secret"), "{bad}");
        }
    }
}
