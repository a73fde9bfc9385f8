//! Puts keys back in a live server or cluster, each only if it is still as the window left it. Nobody is held up.

use std::time::Duration;

use russet_client::{Connection, Endpoint, Error as ClientError};
use russet_format::dump;
use russet_protocol::StoredValue;
use russet_resp::{Frame, key_slot};
use tokio::time::{Instant, sleep};

use super::{
    RevertPlan,
    revert::{Fate, Reverted, content_at},
};
use crate::{
    Error, Result, Time, printable,
    restore::{LiveTarget, take_field_expiry},
};

const BATCH_KEYS: usize = 200;
const BATCH_BYTES: usize = 1 << 20;
/// Long enough for a failover or a move of slots.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// A table that is growing gives its fields in another order each time, so one try is not enough.
const ROUNDS: usize = 5;
const PASSING: [&str; 5] = ["MOVED", "ASK", "READONLY", "NOREPLICAS", "UNBLOCKED"];
const CHANGED_SINCE: &str = "it is no longer as the window left it";

/// Gives a key's payload, its expiry time, and a digest of both.
const READ: &str = "local value = redis.call('DUMP', KEYS[1]) or ''
local expiry = string.format('%.0f', redis.call('PEXPIRETIME', KEYS[1]))
return {value, expiry, redis.sha1hex(value) .. expiry}";

/// Takes that digest, a payload or nothing, an expiry time, and the fields that expire, each after its time.
const SWAP: &str = "local value = redis.call('DUMP', KEYS[1]) or ''
if redis.sha1hex(value) .. string.format('%.0f', redis.call('PEXPIRETIME', KEYS[1])) ~= ARGV[1] then return 0 end
if ARGV[2] == '' then redis.call('UNLINK', KEYS[1]) return 1 end
if #ARGV > 3 and not redis.acl_check_cmd('HPEXPIREAT', KEYS[1], 1, 'FIELDS', 1, '') then
  return redis.error_reply('NOPERM HPEXPIREAT is needed')
end
redis.call('RESTORE', KEYS[1], ARGV[3], ARGV[2], 'ABSTTL', 'REPLACE')
for at = 4, #ARGV, 2 do redis.call('HPEXPIREAT', KEYS[1], ARGV[at], 'FIELDS', 1, ARGV[at + 1]) end
return 1";

/// A way into the target that outlasts its failovers.
struct Swapper<'a> {
    endpoint: &'a Endpoint,
    /// Without one, nothing is written.
    client_name: Option<&'a str>,
    target: Option<LiveTarget>,
}

impl RevertPlan {
    /// Finds the keys that the target has changed since, and writes nothing.
    pub async fn check(&mut self, endpoint: &Endpoint) -> Result<()> {
        self.visit(Swapper { endpoint, client_name: None, target: None }).await.map(drop)
    }

    /// Returns whether the target's log names the writer, as `client_name`. After a failure it may be run again.
    pub async fn apply(&mut self, endpoint: &Endpoint, client_name: &str) -> Result<bool> {
        self.visit(Swapper { endpoint, client_name: Some(client_name), target: None }).await
    }

    async fn visit(&mut self, mut swapper: Swapper<'_>) -> Result<bool> {
        // A wrong address or password is no passing fault.
        let is_russet = swapper.connect().await?.primaries.iter().all(|primary| primary.server.is_russet);
        let mut due: Vec<&mut Reverted> = self.keys.iter_mut().filter(|key| key.fate == Fate::Due).collect();
        due.sort_by_cached_key(|key| (key.name.1, key_slot(&key.name.0)));
        for mut rest in due.chunk_by_mut(|one, next| one.name.1 == next.name.1) {
            while !rest.is_empty() {
                let (batch, later) = rest.split_at_mut(batch_length(rest));
                swapper.settle(batch).await?;
                rest = later;
            }
        }
        Ok(is_russet)
    }
}

/// At least one.
fn batch_length(keys: &[&mut Reverted]) -> usize {
    let mut bytes = 0;
    let has_room = |key: &&&mut Reverted| {
        let before = bytes;
        bytes += key.before.iter().chain(&key.after).map(|value| value.payload.len()).sum::<usize>();
        before < BATCH_BYTES
    };
    keys.iter().take(BATCH_KEYS).take_while(has_room).count()
}

fn is_passing(error: &Error) -> bool {
    match error {
        Error::Server(ClientError::Refused { message, .. }) if PASSING.iter().any(|it| message.starts_with(it)) => {
            !message.contains("set to refuse writes")
        }
        other => other.is_transient(),
    }
}

impl Swapper<'_> {
    async fn connect(&mut self) -> Result<&mut LiveTarget> {
        let target = match self.target.take() {
            Some(target) => target,
            None => {
                let mut target = LiveTarget::survey(self.endpoint).await?;
                for (primary, name) in target.primaries.iter_mut().filter_map(|it| Some((it, self.client_name?))) {
                    primary.writer.connection.call(&["CLIENT", "SETNAME", name]).await?;
                }
                target
            }
        };
        Ok(self.target.insert(target))
    }

    /// The keys are of one database.
    async fn settle(&mut self, keys: &mut [&mut Reverted]) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.try_to_settle(keys).await {
                Err(error) if is_passing(&error) && Instant::now() < deadline => tracing::debug!("{error}"),
                outcome => return outcome,
            }
            self.target = None;
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn try_to_settle(&mut self, keys: &mut [&mut Reverted]) -> Result<()> {
        let writes = self.client_name.is_some();
        for primary in &mut self.connect().await?.primaries {
            let is_own = |key: &Reverted| key.fate == Fate::Due && primary.slots.contains(key_slot(&key.name.0));
            let mut own: Vec<&mut Reverted> = keys.iter_mut().map(|key| &mut **key).filter(|key| is_own(key)).collect();
            let Some(db) = own.first().map(|key| key.name.1) else { continue };
            let connection = &mut primary.writer.connection;
            // A cluster may refuse SELECT altogether.
            if db != 0 || primary.server.cluster.is_none() {
                connection.call(&["SELECT", &db.to_string()]).await?;
            }
            for _ in 0..ROUNDS {
                let digests = compare(connection, &mut own).await?;
                if !writes {
                    own.clear();
                    break;
                }
                swap(connection, &mut own, digests, primary.server.rdb_version).await?;
            }
            own.iter_mut().for_each(|key| key.fate = Fate::Conflict(CHANGED_SINCE.into()));
        }
        Ok(())
    }
}

/// Leaves in `keys` those that are still as the window left them, and returns their digests.
async fn compare(connection: &mut Connection, keys: &mut Vec<&mut Reverted>) -> Result<Vec<Vec<u8>>> {
    let reads = keys.iter().map(|key| [b"EVAL", READ.as_bytes(), b"1", &key.name.0[..]]);
    let replies = connection.pipeline(reads.collect::<Vec<[&[u8]; 4]>>()).await?;
    let now = Time::now();
    let mut digests = Vec::new();
    for (key, reply) in keys.iter_mut().zip(replies) {
        let reply = unless_refused(connection, reply, key)?;
        let Some([Frame::Bulk(payload), expiry, Frame::Bulk(digest)]) = reply.as_items() else {
            return Err(Error::at(connection.address(), "did not show a key"));
        };
        let expires_at = expiry.as_str().and_then(|time| time.parse().ok());
        let live = (!payload.is_empty()).then(|| StoredValue { db: key.name.1, expires_at, payload: payload.clone() });
        // A type that Russet cannot read is not what the window left.
        let live = content_at(live.as_ref(), now).ok();
        if live == Some(content_at(key.before.as_ref(), now)?) {
            key.fate = Fate::Unneeded;
        } else if live == Some(content_at(key.after.as_ref(), now)?) {
            digests.push(digest.clone());
        } else {
            key.fate = Fate::Conflict(CHANGED_SINCE.into());
        }
    }
    keys.retain(|key| key.fate == Fate::Due);
    Ok(digests)
}

/// Leaves in `keys` those that had another digest by then.
async fn swap(
    connection: &mut Connection,
    keys: &mut Vec<&mut Reverted>,
    digests: Vec<Vec<u8>>,
    rdb_version: u16,
) -> Result<()> {
    let commands = keys.iter().zip(digests).map(|(key, digest)| swap_command(key, digest, rdb_version));
    let replies = connection.pipeline(commands.collect::<Result<Vec<_>>>()?).await?;
    let mut refusal = Ok(());
    for (key, reply) in keys.iter_mut().zip(replies) {
        match unless_refused(connection, reply, key) {
            Ok(Frame::Integer(1)) => key.fate = Fate::Done,
            Ok(_) => {}
            Err(error) => refusal = refusal.and(Err(error)),
        }
    }
    keys.retain(|key| key.fate == Fate::Due);
    refusal
}

fn swap_command(key: &Reverted, digest: Vec<u8>, rdb_version: u16) -> Result<Vec<Vec<u8>>> {
    let mut command = vec![b"EVAL".to_vec(), SWAP.into(), b"1".into(), key.name.0.clone(), digest];
    let Some(before) = &key.before else {
        command.push(Vec::new());
        return Ok(command);
    };
    let mut value = dump::decode(&before.payload).map_err(|fault| Error::Restore(fault.to_string()))?;
    // Redis and Valkey each have their own form of these in a payload.
    let expiring = take_field_expiry(&mut value);
    // To RESTORE, 0 means never.
    let expiry = before.expires_at.map_or(0, |time| time.max(1));
    command.extend([dump::encode_for(&value, rdb_version), expiry.to_string().into()]);
    command.extend(expiring.into_iter().flat_map(|(time, field)| [time.to_string().into(), field]));
    Ok(command)
}

fn unless_refused(connection: &Connection, reply: Frame, key: &Reverted) -> Result<Frame> {
    let Frame::Error(message) = reply else { return Ok(reply) };
    let command = format!("the key {}", printable(&key.name.0));
    Err(ClientError::Refused { address: connection.address().clone(), command, message }.into())
}
