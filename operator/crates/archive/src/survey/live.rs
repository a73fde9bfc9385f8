//! The survey of a running server or cluster. It only reads, and takes no snapshot, which a hosted service refuses.

use russet_client::{Connection, Endpoint};
use russet_resp::Frame;

use super::Survey;
use crate::{Error, Result, printable, source::Server};

const KEYS_PER_SCAN: &str = "1000";

/// What a survey calls a type that Russet has, from what TYPE calls it.
fn known_type(name: &str) -> Option<&str> {
    match name {
        "string" | "list" | "set" | "zset" | "hash" | "stream" | "array" => Some(name),
        "ReJSON-RL" => Some("json"),
        "MBbloom--" | "bloomfltr" => Some("bloom"),
        _ => None,
    }
}

/// A server may refuse any of these questions, and that is no fault.
async fn ask(connection: &mut Connection, command: &[&str]) -> Result<Frame> {
    Ok(connection.pipeline([command]).await?.pop().unwrap_or(Frame::Null))
}

fn words(reply: &Frame) -> impl Iterator<Item = String> {
    reply.as_items().unwrap_or_default().iter().filter_map(|item| item.as_bytes().map(printable))
}

impl Survey {
    pub async fn of_server(endpoint: &Endpoint) -> Result<Self> {
        let (first, _) = Server::connect(endpoint).await?;
        first.require_data()?;
        let is_cluster = first.cluster.is_some();
        let mut survey = Self { version: first.version.clone(), is_cluster, allows_replicas: true, ..Self::default() };
        for address in first.shard_addresses() {
            let (server, mut connection) = Server::connect(&endpoint.at(address)).await?;
            server.require_data()?;
            survey.shard_memory.push(server.used_memory);
            survey.ask_of_use(&mut connection).await?;
            for db in databases_in_use(&mut connection).await? {
                survey.scan(&mut connection, db).await?;
            }
        }
        Ok(survey)
    }

    async fn ask_of_use(&mut self, connection: &mut Connection) -> Result<()> {
        let statistics = connection.call_text(&["INFO", "commandstats"]).await?;
        let names = statistics.lines().filter_map(|line| line.strip_prefix("cmdstat_")?.split_once(':'));
        let was_run = |(_, counts): &(&str, &str)| !counts.starts_with("calls=0,");
        self.commands.extend(names.filter(was_run).map(|(name, _)| printable(name.to_lowercase().as_bytes())));
        self.eviction_policy = connection.info(&["memory"]).await?.text("maxmemory_policy").map(String::from);
        self.users.extend(words(&ask(connection, &["ACL", "USERS"]).await?).filter(|user| user != "default"));
        if self.module_data.is_empty() && words(&ask(connection, &["FT._LIST"]).await?).next().is_some() {
            self.module_data.insert("search".into());
        }
        // Where it is allowed, this fails only for its lack of arguments, and starts nothing.
        let refusal = ask(connection, &["PSYNC"]).await?;
        self.allows_replicas &= matches!(refusal, Frame::Error(text) if text.contains("wrong number of arguments"));
        Ok(())
    }

    async fn scan(&mut self, connection: &mut Connection, db: u32) -> Result<()> {
        // The databases come in order, and a cluster may refuse SELECT altogether.
        if db != 0 {
            connection.call(&["SELECT", &db.to_string()]).await?;
        }
        let mut cursor = "0".to_string();
        loop {
            let reply = connection.call(&["SCAN", &cursor, "COUNT", KEYS_PER_SCAN]).await?;
            let Some([Frame::Bulk(next), Frame::Array(keys)]) = reply.as_items() else {
                return Err(Error::at(connection.address(), "gave a reply to SCAN that is not one"));
            };
            let questions: Vec<[&[u8]; 2]> =
                keys.iter().filter_map(Frame::as_bytes).map(|key| [b"TYPE", key]).collect();
            for reply in connection.pipeline(questions).await? {
                match reply {
                    // It has gone, or moved to another shard.
                    Frame::Status(name) if name == "none" => {}
                    Frame::Error(text) if text.starts_with("ASK") || text.starts_with("MOVED") => {}
                    Frame::Status(name) => match known_type(&name) {
                        Some(kind) => self.count_key(db, kind),
                        None => self.count_foreign_key(&printable(name.as_bytes())),
                    },
                    other => {
                        return Err(Error::at(connection.address(), format!("did not say a key's type: {other:?}")));
                    }
                }
            }
            cursor = printable(next);
            if cursor == "0" {
                return Ok(());
            }
        }
    }
}

async fn databases_in_use(connection: &mut Connection) -> Result<Vec<u32>> {
    let keyspace = connection.call_text(&["INFO", "keyspace"]).await?;
    Ok(keyspace.lines().filter_map(|line| line.strip_prefix("db")?.split_once(':')?.0.parse().ok()).collect())
}
