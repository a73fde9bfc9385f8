//! All use of the YAML library.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{deployment::Deployment, invalid::Invalid};

/// Above what the API server stores in one object.
pub const MAX_FILE: usize = 4 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the file is larger than 4 MiB")]
    TooLarge,
    #[error("the file is not UTF-8, nor UTF-16 with a byte order mark")]
    Encoding,
    #[error("not valid YAML: {0}")]
    Syntax(#[from] serde_yaml::Error),
    #[error("the file must hold one RedisCluster, RedisSentinel or RedisStandalone, and it holds {0}")]
    Count(usize),
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

/// A list, as `kubectl get -o yaml` prints one, counts as its items.
pub fn documents(file: &[u8]) -> Result<Vec<Value>, Error> {
    if file.len() > MAX_FILE {
        return Err(Error::TooLarge);
    }
    let (text, _, false) = encoding_rs::UTF_8.decode(file) else { return Err(Error::Encoding) };
    let read = |document| {
        let mut value = serde_yaml::Value::deserialize(document)?;
        value.apply_merge()?;
        Ok(serde_yaml::from_value(value)?)
    };
    let documents: Vec<Value> = serde_yaml::Deserializer::from_str(&text).map(read).collect::<Result<_, Error>>()?;
    Ok(documents.into_iter().flat_map(unlisted).collect())
}

fn unlisted(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items").filter(|_| is_list).map(Value::take) {
        Some(Value::Array(items)) => items.into_iter().flat_map(unlisted).collect(),
        _ => vec![document],
    }
}

/// The one deployment in a file. Documents of other API groups, such as its Secrets, are passed over.
pub fn deployment(file: &[u8]) -> Result<Deployment, Error> {
    let is_ours = |document: &&Value| {
        let has = |field: &str, start| document[field].as_str().is_some_and(|text| text.starts_with(start));
        has("apiVersion", "russet.dev") || has("kind", "Redis")
    };
    match documents(file)?.iter().filter(is_ours).collect::<Vec<_>>()[..] {
        [manifest] => Ok(Deployment::from_manifest(manifest)?),
        ref others => Err(Error::Count(others.len())),
    }
}

pub fn write(value: &impl Serialize) -> Result<String, Error> {
    let text = serde_yaml::to_string(value)?;
    // The library leaves these bare, and kubectl's YAML 1.1 would take them for booleans.
    let quote = |line: &str| match line.rsplit_once(' ') {
        Some((start, word @ ("no" | "yes" | "on" | "off"))) if start.ends_with(['-', ':']) => {
            format!("{start} '{word}'\n")
        }
        _ => format!("{line}\n"),
    };
    Ok(text.lines().map(quote).collect())
}
