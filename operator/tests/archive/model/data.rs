//! What the data should be, worked out with no server. Keys come in groups that share a hash tag.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;
use russet_resp::Frame;

/// Far enough off that nothing with it expires during a test.
const LATER: u64 = 4_102_444_800_000;

#[derive(Clone, Default)]
pub struct Group {
    text: Option<(String, Option<u64>)>,
    count: Option<i64>,
    list: VecDeque<u32>,
    set: BTreeSet<u32>,
    scores: BTreeMap<u32, u32>,
    fields: BTreeMap<u32, (u32, Option<u64>)>,
    stream: Vec<String>,
    delivered: usize,
    bits: BTreeSet<u32>,
    counted: BTreeSet<u32>,
    places: BTreeSet<u32>,
    filtered: BTreeSet<u32>,
    /// A key that lives for a moment, unless it is made persistent in time.
    brief: Option<u32>,
    is_brief_kept: bool,
}

pub fn show(reply: &Frame) -> String {
    match (reply.as_items(), reply) {
        (Some(items), _) => items.iter().map(show).collect::<Vec<_>>().join(" "),
        (_, Frame::Integer(number)) => number.to_string(),
        _ => reply.as_str().unwrap_or("-").into(),
    }
}

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
}

impl Group {
    /// Makes one random write. `send` runs commands, in which `#` stands for the tag, and gives the last reply.
    pub fn write(&mut self, random: &mut Rng, has_bloom: bool, has_brief: bool, mut send: impl FnMut(&str) -> String) {
        let (n, few) = (random.u32(1..1000), random.u32(..4));
        let time = LATER + u64::from(n);
        let commands = match random.u8(..if has_brief { 19 } else { 18 }) {
            0 => {
                self.text = Some((n.to_string(), Some(time)));
                format!("SET text# {n} PXAT {time}")
            }
            1 => {
                self.text.get_or_insert_default().0 += &n.to_string();
                format!("APPEND text# {n}")
            }
            2 => {
                self.text.get_or_insert(("first".into(), None));
                "SET text# first NX".into()
            }
            3 => {
                (self.count, self.text) = (None, None);
                "DEL count# text#".into()
            }
            4 => {
                self.list.pop_front();
                "LPOP list#".into()
            }
            5 => {
                *self.count.get_or_insert(0) += 1;
                self.list.push_back(n);
                format!("MULTI;INCR count#;RPUSH list# {n};EXEC")
            }
            6 | 7 => {
                *self.count.get_or_insert(0) += i64::from(n);
                self.set.insert(n);
                format!("EVAL redis.call('INCRBY',KEYS[1],{n})redis.call('SADD',KEYS[2],{n}) 2 count# set#")
            }
            8 => return send("SPOP set#").parse().into_iter().for_each(|member| _ = self.set.remove(&member)),
            9 => {
                *self.scores.entry(few).or_default() += n;
                format!("ZINCRBY scores# {n} {few}")
            }
            10 => {
                self.fields.entry(few).or_default().0 += n;
                format!("HINCRBY fields# {few} {n}")
            }
            11 => {
                self.fields.entry(few).and_modify(|field| field.1 = Some(time));
                format!("HPEXPIREAT fields# {time} FIELDS 1 {few}")
            }
            12 if self.stream.is_empty() => {
                let id = send(&format!("MULTI;XADD stream# * n {n};XGROUP CREATE stream# readers 0;EXEC"));
                return self.stream.push(format!("{} n {n}", id.trim_end_matches(" OK")));
            }
            12 if few > 0 => return self.stream.push(format!("{} n {n}", send(&format!("XADD stream# * n {n}")))),
            12 => {
                self.delivered = self.stream.len();
                "XREADGROUP GROUP readers one STREAMS stream# >".into()
            }
            13 => {
                self.bits.insert(n);
                format!("SETBIT bits# {n} 1")
            }
            14 => {
                self.counted.insert(few);
                format!("PFADD counted# {few}")
            }
            15 => {
                self.places.insert(n);
                format!("GEOADD places# 10.{n} 50.{few} {n}")
            }
            16 if has_bloom => {
                self.filtered.insert(few);
                format!("BF.ADD filtered# {few}")
            }
            17 => return self.is_brief_kept |= send("PERSIST brief#") == "1",
            _ => {
                (self.brief, self.is_brief_kept) = (Some(n), false);
                format!("SET brief# {n} PX 900")
            }
        };
        send(&commands);
    }

    /// Commands that read all of the group, and their replies once the brief key's time is over.
    pub fn readings(&self, has_bloom: bool) -> Vec<(&'static str, String)> {
        let or_none = |value: Option<String>| value.unwrap_or("-".into());
        let field = |read: fn(&(u32, Option<u64>)) -> String, none: &str| {
            joined((0..4).map(|it| self.fields.get(&it).map_or(none.into(), read)))
        };
        let expiry = |time: Option<u64>| time.map_or("-1".into(), |time| time.to_string());
        let mut readings = vec![
            ("GET text#", or_none(self.text.clone().map(|text| text.0))),
            ("PEXPIRETIME text#", self.text.as_ref().map_or("-2".into(), |text| expiry(text.1))),
            ("GET count#", or_none(self.count.map(|count| count.to_string()))),
            ("LRANGE list# 0 -1", joined(&self.list)),
            ("SORT_RO set#", joined(&self.set)),
            ("ZMSCORE scores# 0 1 2 3", joined((0..4).map(|it| or_none(self.scores.get(&it).map(u32::to_string))))),
            ("HMGET fields# 0 1 2 3", field(|it| it.0.to_string(), "-")),
            (
                "HPEXPIRETIME fields# FIELDS 4 0 1 2 3",
                field(|it| it.1.map_or("-1".into(), |time| time.to_string()), "-2"),
            ),
            ("XRANGE stream# - +", joined(&self.stream)),
            ("EVAL return(redis.pcall('XPENDING',KEYS[1],'readers')[1])or(0) 1 stream#", self.delivered.to_string()),
            ("BITCOUNT bits#", self.bits.len().to_string()),
            ("PFCOUNT counted#", self.counted.len().to_string()),
            ("SORT_RO places#", joined(&self.places)),
            ("GET brief#", or_none(self.brief.filter(|_| self.is_brief_kept).map(|n| n.to_string()))),
        ];
        let filtered = joined((0..4).map(|item| u8::from(self.filtered.contains(&item))));
        readings.extend(has_bloom.then_some(("BF.MEXISTS filtered# 0 1 2 3", filtered)));
        readings
    }
}
