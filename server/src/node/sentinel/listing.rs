//! What a Sentinel tells clients of a group, whichever way it learnt it.

use russet_quorum::sentinel::{Address, Group, Health, Instance};
use russet_resp::Reply;

pub struct Listing {
    pub name: String,
    pub primary: Member,
    pub replicas: Vec<Member>,
    /// The other Sentinels.
    pub sentinels: Vec<Member>,
    pub quorum: usize,
    /// How many voters a failover needs, and how many are up.
    pub majority: usize,
    pub usable: usize,
}

#[derive(Clone, PartialEq)]
pub struct Member {
    pub address: Address,
    pub run_id: String,
    /// Its role first.
    pub flags: Vec<&'static str>,
    pub details: Vec<(&'static str, String)>,
}

impl Member {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    pub fn write(&self, reply: &mut Reply, name: &str) {
        reply.map(5 + self.details.len());
        reply.field("name").bulk(name);
        reply.field("ip").bulk(&self.address.host);
        reply.field("port").bulk(self.address.port.to_string());
        reply.field("runid").bulk(&self.run_id);
        reply.field("flags").bulk(self.flags.join(","));
        self.details.iter().for_each(|(name, value)| reply.field(name).bulk(value));
    }
}

pub fn flags(role: &'static str, conditions: &[(&'static str, bool)]) -> Vec<&'static str> {
    [role].into_iter().chain(conditions.iter().filter(|(_, holds)| *holds).map(|(flag, _)| *flag)).collect()
}

pub fn listing_of(group: &Group, now: u64) -> Listing {
    let policy = &group.policy;
    let age = |time: Option<u64>| now.saturating_sub(time.unwrap_or(0)).to_string();
    let member = |address: &Address, run_id: &str, role, health: &Health| Member {
        address: address.clone(),
        run_id: run_id.into(),
        flags: flags(
            role,
            &[("s_down", health.is_down), ("disconnected", health.is_down || health.last_pong.is_none())],
        ),
        details: vec![
            ("last-ok-ping-reply", age(health.last_pong)),
            ("down-after-milliseconds", policy.down_after.to_string()),
        ],
    };
    let server = |address: &Address, instance: &Instance, role| {
        let report = instance.report.clone().unwrap_or_default();
        let mut member = member(address, &report.run_id, role, &instance.health);
        let reported =
            if instance.report.is_none() { role } else { report.follows.as_ref().map_or("master", |_| "slave") };
        member.details.extend([("info-refresh", age(Some(instance.reported_at))), ("role-reported", reported.into())]);
        if role == "slave" {
            let primary = report.follows.unwrap_or(Address { host: "?".into(), port: 0 });
            member.details.extend([
                ("master-link-down-time", report.link_down_millis.to_string()),
                ("master-link-status", if report.is_linked { "ok" } else { "err" }.into()),
                ("master-host", primary.host),
                ("master-port", primary.port.to_string()),
                ("slave-priority", report.priority.to_string()),
                ("slave-repl-offset", report.offset.to_string()),
            ]);
        }
        member
    };
    let mut primary =
        server(&group.primary, &group.instances.get(&group.primary).cloned().unwrap_or_default(), "master");
    primary.flags.extend(
        &flags("", &[("o_down", group.is_agreed_down), ("failover_in_progress", group.is_failing_over())])[1..],
    );
    primary.details.extend([
        ("config-epoch", group.config_epoch.to_string()),
        ("failover-timeout", policy.failover_timeout.to_string()),
        ("parallel-syncs", policy.parallel_syncs.to_string()),
    ]);
    let sentinels = group.sentinels.iter().map(|(id, peer)| {
        let mut member = member(&peer.address, id, "sentinel", &peer.health);
        let (leader, epoch) = peer.vote.clone().unwrap_or(("?".into(), 0));
        member.details.extend([
            ("last-hello-message", age(peer.last_hello)),
            ("voted-leader", leader),
            ("voted-leader-epoch", epoch.to_string()),
        ]);
        member
    });
    Listing {
        name: group.name.clone(),
        primary,
        replicas: group.replicas().map(|(address, instance)| server(address, instance, "slave")).collect(),
        sentinels: sentinels.collect(),
        quorum: policy.quorum,
        majority: group.majority(),
        usable: 1 + group.sentinels.values().filter(|peer| !peer.health.is_down).count(),
    }
}

impl Listing {
    /// Its line in `INFO sentinel`.
    pub fn summary(&self) -> String {
        let status = match (self.primary.has("o_down"), self.primary.has("s_down")) {
            (true, _) => "odown",
            (false, true) => "sdown",
            (false, false) => "ok",
        };
        let Address { host, port } = &self.primary.address;
        let counts = format!("slaves={},sentinels={}", self.replicas.len(), self.sentinels.len() + 1);
        format!("name={},status={status},address={host}:{port},{counts}", self.name)
    }

    pub fn write(&self, reply: &mut Reply) {
        let counts = [
            ("num-slaves", self.replicas.len()),
            ("num-other-sentinels", self.sentinels.len()),
            ("quorum", self.quorum),
        ];
        let mut primary = self.primary.clone();
        primary.details.extend(counts.map(|(name, count)| (name, count.to_string())));
        primary.write(reply, &self.name);
    }
}
