//! The reply to `CLUSTER NODES`.

use russet_resp::SlotSet;

use crate::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterNode {
    pub id: String,
    /// Empty while unknown.
    pub ip: String,
    pub hostname: Option<String>,
    pub port: u16,
    pub flags: Vec<String>,
    /// The id of the node that this one follows.
    pub primary: Option<String>,
    pub epoch: u64,
    pub connected: bool,
    /// Owned slots. Those being imported do not count.
    pub slots: SlotSet,
}

impl ClusterNode {
    /// `None` if any line is malformed.
    pub fn parse_all(text: &str) -> Option<Vec<Self>> {
        text.lines().filter(|line| !line.is_empty()).map(Self::parse).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let [id, address, flags, primary, _ping, _pong, epoch, link, slots @ ..] = words.as_slice() else {
            return None;
        };
        // ip:port@bus[,hostname[,name=value]...], where an IPv6 address has no brackets.
        let mut parts = address.split(',');
        let (ip, port) = parts.next()?.split('@').next()?.rsplit_once(':')?;
        let owned: Vec<&str> = slots.iter().copied().filter(|slot| !slot.starts_with('[')).collect();
        Some(Self {
            id: id.to_string(),
            ip: ip.trim_matches(['[', ']']).into(),
            hostname: parts.next().filter(|name| !name.is_empty()).map(Into::into),
            port: port.parse().ok()?,
            flags: flags.split(',').map(Into::into).collect(),
            primary: (*primary != "-").then(|| primary.to_string()),
            epoch: epoch.parse().ok()?,
            connected: *link == "connected",
            slots: owned.join(",").parse().ok()?,
        })
    }

    /// The host name where there is one, because it outlives the IP address.
    pub fn address(&self) -> Address {
        Address::new(self.hostname.as_ref().unwrap_or(&self.ip), self.port)
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().any(|own| own == flag)
    }

    pub fn is_myself(&self) -> bool {
        self.has_flag("myself")
    }

    pub fn is_primary(&self) -> bool {
        self.has_flag("master")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_give_addresses_roles_and_slots() {
        let nodes = ClusterNode::parse_all(
            "aa ::1:7000@17000 myself,master - 0 0 3 connected 0-10 12 [13-<-bb]\n\
             bb 10.0.0.2:7001@17001,b.example,shard-id=x slave,fail? aa 0 1 3 disconnected\n",
        )
        .unwrap();
        assert_eq!(nodes[0].address().to_string(), "[::1]:7000");
        assert_eq!(nodes[0].slots.to_string(), "0-10,12");
        assert!(nodes[0].is_myself() && nodes[0].is_primary() && nodes[0].connected);
        assert_eq!(nodes[1].address().to_string(), "b.example:7001");
        assert_eq!((nodes[1].primary.as_deref(), nodes[1].is_primary(), nodes[1].epoch), (Some("aa"), false, 3));
        assert_eq!(ClusterNode::parse_all("aa nowhere"), None);
    }
}
