//! What a Sentinel sends and receives.

use std::{fmt, str::FromStr};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Debug)]
pub enum Action {
    Send { group: String, to: Address, request: Request },
    Event { channel: &'static str, text: String },
}

#[derive(Clone, Debug)]
pub enum Request {
    Ping,
    Info,
    /// Its `sender` is left for the caller, which knows the connection's address.
    Hello(Hello),
    /// `SENTINEL IS-MASTER-DOWN-BY-ADDR`.
    Opinion {
        primary: Address,
        epoch: u64,
        candidate: Option<String>,
    },
    /// Follow this server, or none; then store the role, and drop the clients so that they ask again.
    Follow(Option<Address>),
    /// `FAILOVER TO`.
    HandOver(Address),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    /// A reply to PING that shows life.
    Pong,
    Info(Report),
    /// With its last vote: for whom, and in which epoch.
    Opinion {
        is_down: bool,
        vote: Option<(String, u64)>,
    },
    HandOverRefused,
}

/// What INFO says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub run_id: String,
    pub follows: Option<Address>,
    pub is_linked: bool,
    pub link_down_millis: u64,
    pub priority: u64,
    pub offset: u64,
    pub replicas: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hello {
    pub sender: Address,
    pub id: String,
    pub current_epoch: u64,
    pub group: String,
    pub primary: Address,
    pub config_epoch: u64,
}

impl Address {
    /// A host is one plain word, as it goes into the config file, events and hellos.
    pub fn new(host: &str, port: &str) -> Option<Self> {
        let is_plain = !host.is_empty() && host.bytes().all(|it| it.is_ascii_alphanumeric() || b".:-_%".contains(&it));
        Some(Self { host: host.into(), port: port.parse().ok().filter(|port| *port != 0 && is_plain)? })
    }

    /// As events and the config file have it.
    pub fn words(&self) -> String {
        format!("{} {}", self.host, self.port)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (&self.host, self.port);
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl Report {
    /// `None` if the text gives no role.
    pub fn parse(info: &str) -> Option<Self> {
        let fields = || info.lines().filter_map(|line| line.split_once(':'));
        let field = |name: &str| fields().find(|(key, _)| *key == name).map(|(_, value)| value);
        let number = |name: &str| field(name).and_then(|value| value.parse::<u64>().ok());
        let replica = |(key, value): (&str, &str)| {
            key.strip_prefix("slave")?.parse::<u32>().ok()?;
            let part = |name: &str| value.split(',').find_map(|part| part.strip_prefix(name));
            Address::new(part("ip=")?, part("port=")?)
        };
        let follows = match field("role")? {
            "master" => None,
            _ => Some(Address::new(field("master_host")?, field("master_port")?).unwrap_or_default()),
        };
        Some(Self {
            run_id: field("run_id").unwrap_or_default().into(),
            follows,
            is_linked: field("master_link_status") == Some("up"),
            link_down_millis: number("master_link_down_since_seconds").unwrap_or(0).saturating_mul(1000),
            priority: number("slave_priority").unwrap_or(100),
            offset: number("slave_repl_offset").or(number("master_repl_offset")).unwrap_or(0),
            replicas: fields().filter_map(replica).collect(),
        })
    }
}

impl fmt::Display for Hello {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { sender, id, current_epoch, group, primary, config_epoch } = self;
        write!(f, "{},{},{id},{current_epoch},", sender.host, sender.port)?;
        write!(f, "{group},{},{},{config_epoch}", primary.host, primary.port)
    }
}

impl FromStr for Hello {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [host, port, id, current, group, primary_host, primary_port, config] =
            text.split(',').collect::<Vec<_>>()[..]
        else {
            return Err(());
        };
        let epoch = |text: &str| text.parse::<i64>().ok().and_then(|epoch| u64::try_from(epoch).ok()).ok_or(());
        Ok(Self {
            sender: Address::new(host, port).ok_or(())?,
            id: Some(id)
                .filter(|id| id.len() == 40 && id.bytes().all(|it| it.is_ascii_alphanumeric()))
                .ok_or(())?
                .into(),
            current_epoch: epoch(current)?,
            group: group.into(),
            primary: Address::new(primary_host, primary_port).ok_or(())?,
            config_epoch: epoch(config)?,
        })
    }
}
