//! The options that Russet knows for the writes that take some. Any other word in an option's place is unknown, so an
//! option of a newer Redis is found too.

use russet_commands::{
    Comparison,
    args::{Args, excerpt, is, keyword},
};
use russet_resp::parse_integer;

/// The first option of a command that Russet lacks. `name` is its row's, and its arity is right.
pub fn first_unknown(name: &str, args: &Args) -> Option<String> {
    let first = match name {
        "bitop" => return unless_among(args[1], &["and", "or", "xor", "not", "diff", "diff1", "andor", "one"]),
        "xadd" => return before_stream_id(&args[2..]),
        "zadd" => return before_score(&args[2..]),
        "zunionstore" | "zinterstore" | "zdiffstore" => return after_sorted_sets(args),
        "msetex" => count_at(args, 1).saturating_mul(2).saturating_add(2),
        "delex" | "getex" | "hgetex" | "hsetex" | "xtrim" | "xdelex" | "xcfgset" | "bitfield" | "sort" => 2,
        "set" | "copy" | "geosearchstore" | "xsetid" | "xackdel" | "xnack" => 3,
        "expire" | "expireat" | "pexpire" | "pexpireat" => 3,
        "hexpire" | "hexpireat" | "hpexpire" | "hpexpireat" => 3,
        "restore" | "restore-asking" | "json.set" | "json.merge" => 4,
        "zrangestore" | "xgroup|create" | "xgroup|setid" => 5,
        _ => return None,
    };
    let mut rest = args.get(first..)?;
    while let Some((word, values)) = rest.split_first() {
        let Some(count) = value_count(name, &keyword(word), values) else { return Some(shown(word)) };
        rest = values.get(count..)?;
    }
    None
}

/// How many of `values` belong to this option, if the command has it.
fn value_count(name: &str, option: &[u8], values: &Args) -> Option<usize> {
    let counted = |width: usize| count_at(values, 0).saturating_mul(width).saturating_add(1);
    let is_stream = name.starts_with('x');
    Some(match (name, option) {
        ("set" | "msetex" | "getex" | "hgetex" | "hsetex", b"ex" | b"px" | b"exat" | b"pxat") => 1,
        ("set" | "delex", _) if Comparison::of_option(option).is_some() => 1,
        ("set", b"nx" | b"xx" | b"get" | b"keepttl") => 0,
        ("msetex", b"nx" | b"xx" | b"keepttl") => 0,
        ("getex" | "hgetex", b"persist") => 0,
        ("hsetex", b"nx" | b"xx" | b"fnx" | b"fxx" | b"keepttl") => 0,
        ("hsetex", b"fields") => counted(2),
        (_, b"fields") if name.starts_with('h') => counted(1),
        (_, b"nx" | b"xx" | b"gt" | b"lt") if name.contains("expire") => 0,
        ("copy" | "restore" | "restore-asking", b"replace") => 0,
        ("copy", b"db") => 1,
        ("restore" | "restore-asking", b"absttl") => 0,
        ("restore" | "restore-asking", b"idletime" | b"freq") => 1,
        ("bitfield", b"overflow") => 1,
        ("bitfield", b"get") => 2,
        ("bitfield", b"set" | b"incrby") => 3,
        ("sort", b"asc" | b"desc" | b"alpha") => 0,
        ("sort", b"by" | b"get" | b"store") => 1,
        ("sort" | "zrangestore", b"limit") => 2,
        ("zrangestore", b"byscore" | b"bylex" | b"rev") => 0,
        ("geosearchstore", b"asc" | b"desc" | b"any" | b"storedist") => 0,
        ("geosearchstore", b"frommember" | b"count") => 1,
        ("geosearchstore", b"fromlonlat" | b"byradius") => 2,
        ("geosearchstore", b"bybox") => 3,
        ("geosearchstore", b"bypolygon") => counted(2),
        ("json.set", b"nx" | b"xx") => 0,
        ("json.set", b"fpha") => 1,
        ("json.set" | "json.merge", b"format") if values.first() != Some(&&b"BSON"[..]) => 1,
        (_, b"keepref" | b"delref" | b"acked") if is_stream => 0,
        (_, b"ids") if is_stream => counted(1),
        ("xadd" | "xtrim", b"maxlen" | b"minid") => 1 + usize::from(matches!(values.first(), Some(&(b"~" | b"=")))),
        ("xadd" | "xtrim", b"limit") => 1,
        ("xadd", b"nomkstream") => 0,
        ("xadd", b"idmpauto") => 1,
        ("xadd", b"idmp") => 2,
        ("xcfgset", b"idmp-duration" | b"idmp-maxsize") => 1,
        ("xsetid", b"entriesadded" | b"maxdeletedid") => 1,
        ("xnack", b"silent" | b"fail" | b"fatal" | b"force") => 0,
        ("xnack", b"retrycount") => 1,
        ("xgroup|create", b"mkstream") => 0,
        ("xgroup|create" | "xgroup|setid", b"entriesread") => 1,
        _ => return None,
    })
}

fn count_at(args: &Args, index: usize) -> usize {
    args.get(index).and_then(|count| usize::try_from(parse_integer(count)?).ok()).unwrap_or(0)
}

fn shown(word: &[u8]) -> String {
    excerpt(word).to_uppercase()
}

fn unless_among(word: &[u8], known: &[&str]) -> Option<String> {
    (!known.iter().any(|name| is(word, name))).then(|| shown(word))
}

fn is_word(arg: &[u8]) -> bool {
    arg.first().is_some_and(u8::is_ascii_alphabetic)
}

fn before_stream_id(mut rest: &Args) -> Option<String> {
    while let Some((word, values)) = rest.split_first().filter(|(word, _)| is_word(word)) {
        let Some(count) = value_count("xadd", &keyword(word), values) else { return Some(shown(word)) };
        rest = values.get(count..)?;
    }
    None
}

fn before_score(rest: &Args) -> Option<String> {
    let is_option = |arg: &&&[u8]| is_word(arg) && !is(arg, "inf") && !is(arg, "infinity");
    rest.iter().take_while(is_option).find_map(|word| unless_among(word, &["nx", "xx", "gt", "lt", "ch", "incr"]))
}

fn after_sorted_sets(args: &Args) -> Option<String> {
    let sets = count_at(args, 2);
    let mut rest = args.get(sets.saturating_add(3)..)?;
    while let Some((word, values)) = rest.split_first() {
        rest = match &keyword(word)[..] {
            b"weights" => values.get(sets..)?,
            b"aggregate" => match unless_among(values.first()?, &["sum", "min", "max", "count"]) {
                Some(unknown) => return Some(format!("AGGREGATE {unknown}")),
                None => &values[1..],
            },
            _ => return Some(shown(word)),
        };
    }
    None
}
