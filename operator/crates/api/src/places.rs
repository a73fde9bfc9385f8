//! The addresses in a spec. One that is nearly right is refused, so that it never comes to mean another place.
//!
//! No message repeats an address, which may hold a password.

use std::net::Ipv6Addr;

use kube::core::Rule;
use url::Url;

use crate::rules::{matches, rule};

/// The local runtime takes a directory too; a pod has none that would last.
pub(crate) const S3_URL: &str = r"^s3://[^/\s]+(/.*)?$";

const NOT_S3: &str = "must be s3://bucket/prefix; for a store other than AWS, give its URL in s3.endpoint";
const NOT_A_BUCKET: &str = "must have a bucket's name after s3://; a host, a port and keys belong in s3";
const DOTS: &str = "must not have . or .. as a part of its prefix, or end in a space";
const NOT_AN_ENDPOINT: &str = "must be a URL with its scheme and no login or query, such as http://minio:9000";
const NOT_A_HOST: &str = "must be a DNS name or an IP address, with no scheme and no port";

/// Some stores put a tenant and a colon before a bucket's name, so only a port is refused.
const BAD_BUCKET: &str = r"^s3://([^/]*[@?#][^/]*|[^/]*:[0-9]*)(/|$)";
const BAD_PREFIX: &str = r"/[.][.]?(/|$)|[[:space:]]$";
const ENDPOINT: &str = r"^https?://[^/@?#[:space:]]+(/[^?#[:space:]]*)?$";

pub(crate) fn archive_rules() -> [Rule; 2] {
    [
        rule(&format!("!self.matches('{BAD_BUCKET}')"), NOT_A_BUCKET),
        rule(&format!("!self.matches('{BAD_PREFIX}')"), DOTS),
    ]
}

pub(crate) fn endpoint_rule() -> Rule {
    rule(&format!("self.matches('{ENDPOINT}')"), NOT_AN_ENDPOINT)
}

/// An IPv6 address has two colons or more.
pub(crate) fn host_rule() -> Rule {
    rule("!self.matches('^[^:]*:[^:]*$')", NOT_A_HOST)
}

pub fn check_s3_url(text: &str) -> Result<(), &'static str> {
    if !matches(S3_URL, text) {
        Err(NOT_S3)
    } else if matches(BAD_BUCKET, text) {
        Err(NOT_A_BUCKET)
    } else if matches(BAD_PREFIX, text) {
        Err(DOTS)
    } else {
        Ok(())
    }
}

/// An S3 URL, or a directory that could not be a mistyped one.
pub(crate) fn check_archive(text: &str) -> Result<(), &'static str> {
    let first_part = text.split('/').next().unwrap_or_default();
    let is_like_a_url = first_part.contains(':') || text.to_lowercase().starts_with("s3//");
    if is_like_a_url || text.is_empty() || text.trim() != text {
        check_s3_url(text)
    } else if first_part == "~" {
        Err("must name the home directory in full, as no shell reads it")
    } else {
        Ok(())
    }
}

pub(crate) fn check_endpoint(text: &str) -> Result<(), &'static str> {
    // A doubled scheme would parse, with the second one as the host.
    let is_valid = matches(ENDPOINT, text) && text.matches("://").count() == 1 && Url::parse(text).is_ok();
    if is_valid { Ok(()) } else { Err(NOT_AN_ENDPOINT) }
}

pub(crate) fn check_host(text: &str) -> Result<(), &'static str> {
    let is_valid = matches("^[-._0-9A-Za-z]+$", text) || text.parse::<Ipv6Addr>().is_ok();
    if is_valid { Ok(()) } else { Err(NOT_A_HOST) }
}
