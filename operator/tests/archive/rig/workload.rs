use russet_client::ClusterNode;
use russet_resp::key_slot;

use super::Server;

/// Seeded writes to six types, most of which give another result if one is lost or repeated.
pub struct Workload(fastrand::Rng);

impl Workload {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Writes to two databases.
    pub fn write(&mut self, server: &Server, count: usize) {
        let commands = (0..count).map(|_| format!("SELECT {};{};", self.0.u8(..2) * 3, self.next().1));
        server.run(&commands.collect::<String>());
    }

    /// Sends each write to the node that owns its slot.
    pub fn write_to_cluster(&mut self, nodes: &[Server], count: usize) {
        let writes: Vec<_> = (0..count).map(|_| self.next()).collect();
        for node in nodes {
            let known = ClusterNode::parse_all(&node.text("CLUSTER NODES")).unwrap();
            let slots = &known.iter().find(|node| node.is_myself()).unwrap().slots;
            let own = writes.iter().filter(|(slot, _)| slots.contains(*slot));
            node.run_all(&own.map(|(_, commands)| format!("{commands};")).collect::<String>());
        }
    }

    fn next(&mut self) -> (u16, String) {
        let (tag, n) = (format!("{{{}}}", self.0.u8(..40)), self.0.u32(..1000));
        let commands = match self.0.u8(..14) {
            0 => format!("SET text{tag} {n} EX 3600"),
            1 => format!("APPEND text{tag} {n}"),
            2 => format!("INCRBY count{tag} {n}"),
            3 => format!("RPUSH list{tag} {n} x"),
            4 => format!("LPOP list{tag}"),
            5 => format!("SADD set{tag} {n} m{n}"),
            6 => format!("SPOP set{tag}"),
            7 => format!("ZINCRBY zset{tag} 1.5 m{}", n % 5),
            8 => format!("HINCRBY hash{tag} f{} {n}", n % 5),
            9 => format!("EXPIRE hash{tag} {}", 3600 + n),
            10 => format!("DEL count{tag}"),
            11 => format!("XADD stream{tag} MAXLEN ~ 5 * n {n}"),
            12 => format!("EVAL redis.call('INCR',KEYS[1])redis.call('SADD',KEYS[2],{n}) 2 count{tag} set{tag}"),
            _ => format!("MULTI;INCR count{tag};LPUSH list{tag} {n};EXEC"),
        };
        (key_slot(tag.as_bytes()), commands)
    }
}
