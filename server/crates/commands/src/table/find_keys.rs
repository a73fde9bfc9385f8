//! Finding the keys of a request.

use super::{
    declare::Signature,
    keys::{ACCESS, DELETE, KeyList, OW, Place, RM, RO, RW, UPDATE, VARIABLE_FLAGS},
};
use crate::{
    args::{Args, Options, is},
    comparison::Comparison,
};

impl Signature {
    /// The keys and shard channels of a call whose arity is right. It must agree with the handler's own reading of
    /// the arguments, because ACLs and cluster routing rest on it.
    pub fn find_keys(&self, args: &Args) -> KeyList {
        let mut found = KeyList::new();
        for spec in self.keys {
            if let Some((first, end, step)) = spec.place.locate(args) {
                found.extend((first..end).step_by(step).map(|index| (index, spec.flags & !VARIABLE_FLAGS)));
            }
        }
        if self.keys.iter().any(|spec| spec.flags & VARIABLE_FLAGS != 0 || spec.is_after_options()) {
            self.refine_keys(args, &mut found);
        }
        found
    }

    /// For commands whose options can spell a keyword, or change what happens to the key.
    #[cold]
    fn refine_keys(&self, args: &Args, found: &mut KeyList) {
        let has = |from: usize, word: &str| args[from..].iter().any(|arg| is(arg, word));
        match self.name {
            "set" if !has(3, "get") => {
                let compares = Comparison::is_among(&args[3..]);
                found[0].1 = if compares { RW | UPDATE } else { OW | UPDATE };
            }
            "clusterscan" if args[1] == b"0" => found.clear(),
            "delex" if args.len() == 2 => found[0].1 = RM | DELETE,
            "bitfield" if !has(2, "set") && !has(2, "incrby") => found[0].1 = RO | ACCESS,
            "sort" => {
                let arity = |word: &[u8]| {
                    if word == b"limit" { 2 } else { usize::from(matches!(word, b"by" | b"get" | b"store")) }
                };
                found.extend(option_values(args, 2, "store", arity).last().map(|index| (index, OW | UPDATE)));
            }
            "georadius" | "georadiusbymember" => {
                let from = if self.name == "georadius" { 6 } else { 5 };
                let arity = |word: &[u8]| usize::from(matches!(word, b"count" | b"store" | b"storedist"));
                found.truncate(1);
                let stores = ["store", "storedist"].into_iter().flat_map(|word| option_values(args, from, word, arity));
                found.extend(stores.max().map(|index| (index, OW | UPDATE)));
            }
            "migrate" => {
                let arity = |word: &[u8]| if word == b"auth2" { 2 } else { usize::from(word == b"auth") };
                let listed = option_values(args, 6, "keys", arity).next();
                *found =
                    listed.map_or(3..4, |first| first..args.len()).map(|index| (index, RW | ACCESS | DELETE)).collect();
            }
            "xread" | "xreadgroup" => {
                let arity = |word: &[u8]| {
                    if word == b"group" { 2 } else { usize::from(matches!(word, b"count" | b"block" | b"claim")) }
                };
                let first = option_values(args, 1, "streams", arity).next().unwrap_or(args.len());
                *found = (first..first + (args.len() - first) / 2).map(|index| (index, self.keys[0].flags)).collect();
            }
            _ => {}
        }
    }

    /// Whether each count of keys among the arguments is a number that fits them.
    pub fn key_counts_fit(&self, args: &Args) -> bool {
        self.keys.iter().all(|spec| !matches!(spec.place, Place::Counted { .. }) || spec.place.locate(args).is_some())
    }

    /// Whether it removes what it reads, as the pops do.
    #[inline]
    pub fn takes_from_keys(&self) -> bool {
        self.keys.first().is_some_and(|spec| spec.flags & DELETE != 0)
    }

    pub fn has_movable_keys(&self) -> bool {
        self.keys.iter().any(|spec| !matches!(spec.place, Place::Range { .. }))
    }

    /// The first key, last key and step that COMMAND gave before key specifications.
    pub fn legacy_key_range(&self) -> [i64; 3] {
        let mut range = [0; 3];
        for spec in self.keys {
            if let Place::Range { first, last, step } = spec.place {
                let last = if last < 0 { last as i64 } else { first as i64 + last as i64 };
                range = [if range[0] == 0 { first as i64 } else { range[0] }, last, step as i64];
            }
        }
        range
    }
}

/// The index after each use of the option `wanted`. `arity` says how many values an option takes.
fn option_values<'a>(
    args: &'a Args,
    from: usize,
    wanted: &'a str,
    arity: impl Fn(&[u8]) -> usize + 'a,
) -> impl Iterator<Item = usize> + 'a {
    let mut options = Options(args.get(from..).unwrap_or_default());
    std::iter::from_fn(move || {
        loop {
            let word = options.word()?;
            let index = args.len() - options.left();
            options.0 = options.0.get(arity(&word)..)?;
            if is(&word, wanted) && index < args.len() {
                return Some(index);
            }
        }
    })
}
