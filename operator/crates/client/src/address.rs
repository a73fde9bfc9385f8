//! Where a server is, and how to log in to it.

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Host, Url, form_urlencoded};

use crate::{Pem, Tls};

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

/// What a `redis://` or `rediss://` URL says. `Display` and `Debug` leave the password out.
#[derive(Clone, PartialEq, Eq)]
pub struct Endpoint {
    pub address: Address,
    pub user: Option<String>,
    pub password: Option<String>,
    pub tls: Option<Tls>,
}

/// These never repeat the URL, which may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error("expected a URL such as redis://user:password@host:6379, with / ? # in a password as %2F %3F %23: {0}")]
    Syntax(#[from] url::ParseError),
    #[error("the URL must start with redis:// or rediss://")]
    Scheme,
    #[error("only a rediss:// URL has options: ssl_ca_certs, ssl_certfile, ssl_keyfile and ssl_check_hostname=false")]
    Option,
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
        let place = format!("{login}{}{}", if login.is_empty() { "" } else { "@" }, self.address);
        match self.tls.as_ref().map(write_options) {
            None => format!("redis://{place}"),
            Some(options) if options.is_empty() => format!("rediss://{place}"),
            Some(options) => format!("rediss://{place}?{options}"),
        }
    }
}

/// The options have redis-py's names.
fn read_options(url: &Url) -> Result<Tls, UrlError> {
    let mut tls = Tls::default();
    for (name, value) in url.query_pairs() {
        let file = Some(Pem::File(value.as_ref().into()));
        match (name.as_ref(), value.to_lowercase().as_str()) {
            ("ssl_ca_certs", _) => tls.authority = file,
            ("ssl_certfile", _) => tls.certificate = file,
            ("ssl_keyfile", _) => tls.key = file,
            ("ssl_check_hostname", answer @ ("true" | "false")) => tls.any_name = answer == "false",
            _ => return Err(UrlError::Option),
        }
    }
    Ok(tls)
}

fn write_options(tls: &Tls) -> String {
    let mut options = form_urlencoded::Serializer::new(String::new());
    for (name, pem) in [("ssl_ca_certs", &tls.authority), ("ssl_certfile", &tls.certificate), ("ssl_keyfile", &tls.key)]
    {
        if let Some(Pem::File(path)) = pem {
            options.append_pair(name, &path.to_string_lossy());
        }
    }
    options.extend_pairs(tls.any_name.then_some(("ssl_check_hostname", "false"))).finish().replace("%2F", "/")
}

impl From<Address> for Endpoint {
    fn from(address: Address) -> Self {
        Self { address, user: None, password: None, tls: None }
    }
}

impl FromStr for Endpoint {
    type Err = UrlError;

    fn from_str(text: &str) -> Result<Self, UrlError> {
        let url = Url::parse(text)?;
        let tls = match url.scheme() {
            "redis" if url.query().is_some() => return Err(UrlError::Option),
            "redis" => None,
            "rediss" => Some(read_options(&url)?),
            _ => return Err(UrlError::Scheme),
        };
        // Connection strings often end in /0, which asks for nothing special.
        if !matches!(url.path(), "" | "/" | "/0") || url.fragment().is_some() {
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
            tls,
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
            ("rediss://a?ssl_ca_certs=/my%20ca%26.crt&ssl_check_hostname=False", "a", 6379, None, None),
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
        for bad in
            ["rediss://a?password=secret", "http://:secret@a", "redis://:secret@a/3", "redis://:secret/x@a", "secret"]
        {
            assert!(!bad.parse::<Endpoint>().unwrap_err().to_string().contains("secret"), "{bad}");
        }
    }
}
