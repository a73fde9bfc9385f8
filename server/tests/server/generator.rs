//! Seeded random commands.

/// One form per `;`. A word in lower case is drawn from [`POOLS`], `A|B` is a choice, and `[...]` is optional.
const FORMS: &str = "
    SET str value [NX|XX] [GET] [KEEPTTL]; SET str value EXAT seconds [NX|XX] [GET]; SET str value PXAT millis; GET str;
    SETNX str value; GETSET str value; GETDEL str; GETEX str [PERSIST]; GETEX str PXAT millis; MGET str [str];
    MSET str value [str value]; MSETNX str value [str value]; APPEND str value; STRLEN str; GETRANGE str index index;
    SETRANGE str count value; INCR str; DECR str; INCRBY str integer; DECRBY str integer; INCRBYFLOAT str float;
    LCS str str [LEN|IDX] [MINMATCHLEN count] [WITHMATCHLEN]; SETBIT str count 0|1; GETBIT str count;
    BITCOUNT str [index index] [BIT|BYTE]; BITPOS str 0|1 [index] [index] [BIT|BYTE];
    BITOP AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE str str [str] [str];
    BITFIELD str [GET field count] [OVERFLOW WRAP|SAT|FAIL] [INCRBY field count integer] [SET field count index];
    BITFIELD_RO str GET field count;
    SET str value IFEQ|IFNE value [GET] [KEEPTTL]; SET str value IFDEQ|IFDNE digest [PXAT millis]; DIGEST any;
    DELEX any [IFEQ|IFNE value]; DELEX str IFDEQ|IFDNE digest; MSETEX 2 str value str value [NX|XX] [KEEPTTL];
    MSETEX 2 =s:1 value str value [NX|XX] PXAT 4102444800000;
    INCREX str [BYINT integer] [LBOUND integer] [UBOUND integer] [SATURATE] [PERSIST];
    INCREX str BYFLOAT float [LBOUND float] [UBOUND float] [SATURATE]; INCREX str [UBOUND count] [PXAT millis] [ENX];
    DEL any [any]; UNLINK any; EXISTS any [any]; TYPE any; TOUCH any; RENAME any any; RENAMENX any any; KEYS pattern; DBSIZE;
    COPY any any [DB 0|1] [REPLACE]; MOVE any 0|1; SELECT 0|1; EXPIREAT any seconds [NX|XX|GT|LT];
    PEXPIREAT any millis [NX|XX|GT|LT] [XX|GT]; EXPIRETIME any; PEXPIRETIME any; PERSIST any;
    SORT list|set|zset [LIMIT index index] [ASC|DESC] [ALPHA] [STORE list]; SORT_RO =l:2 BY nosort [GET #] [GET s:*] [DESC];
    LPUSH|RPUSH list value [value] [value]; RPUSH list value value; LPUSHX|RPUSHX list value; LPOP|RPOP list [count]; LLEN list;
    LRANGE list index index; LINDEX list index; LSET list index value; LINSERT list BEFORE|AFTER value value;
    LREM list index value; LTRIM list index index; LPOS list value [RANK index] [COUNT count] [MAXLEN count];
    RPOPLPUSH list list; LMOVE list list LEFT|RIGHT LEFT|RIGHT; LMPOP 2 list list LEFT|RIGHT [COUNT count];
    SADD set value [value] [value]; SADD set count count; SREM set value [value]; SCARD set; SISMEMBER set value;
    SMISMEMBER set value value; SMEMBERS set; SMOVE set set value; SUNION|SINTER|SDIFF set [set] [set];
    SUNIONSTORE|SINTERSTORE|SDIFFSTORE set set [set]; SINTERCARD 2 set set [LIMIT count];
    HSET|HMSET hash name value [name value]; HSETNX hash name value; HGET|HEXISTS|HSTRLEN hash name; HMGET hash name name;
    HDEL hash name [name]; HLEN|HKEYS|HVALS|HGETALL hash; HINCRBY hash name integer; HINCRBYFLOAT hash name float;
    HEXPIREAT hash seconds [NX|XX|GT|LT] FIELDS 1 name; HPEXPIREAT hash millis [NX|XX|GT|LT] FIELDS 2 name name;
    HEXPIRETIME|HPEXPIRETIME|HPERSIST|HGETDEL hash FIELDS 2 name name; HGETEX hash [PERSIST] FIELDS 1 name;
    HGETEX hash PXAT millis FIELDS 1 name; HSETEX hash [FNX|FXX] [KEEPTTL] FIELDS 1 name value; HSETEX hash PXAT millis FIELDS 1 name value;
    ZADD zset [NX|XX] [GT|LT] [CH] [INCR] score name; ZADD zset score name score name; ZINCRBY zset score name; ZREM zset name [name];
    ZCARD zset; ZSCORE zset name; ZMSCORE zset name name; ZRANK|ZREVRANK zset name [WITHSCORE]; ZCOUNT zset bound bound;
    ZRANGE zset index index [REV] [WITHSCORES]; ZRANGE zset bound bound BYSCORE [REV] [LIMIT index index] [WITHSCORES];
    ZREVRANGE zset index index [WITHSCORES]; ZRANGEBYSCORE|ZREVRANGEBYSCORE zset bound bound [WITHSCORES] [LIMIT index index];
    ZRANGESTORE zset zset index index [REV]; ZREMRANGEBYRANK zset index index; ZREMRANGEBYSCORE zset bound bound;
    ZPOPMIN|ZPOPMAX zset [count]; ZMPOP 2 zset zset MIN|MAX [COUNT count]; ZDIFF 2 zset zset|set [WITHSCORES];
    ZUNION|ZINTER 2 zset zset|set [WEIGHTS score score] [AGGREGATE SUM|MIN|MAX|COUNT] [WITHSCORES]; ZDIFFSTORE zset 2 zset zset;
    ZUNIONSTORE|ZINTERSTORE zset 2 zset zset|set [WEIGHTS score score] [AGGREGATE COUNT];
    ZINTERCARD 2 zset zset [LIMIT count];
    ZADD =lex 0 name 0 name; ZLEXCOUNT|ZREMRANGEBYLEX =lex edge edge; ZRANGEBYLEX|ZREVRANGEBYLEX =lex edge edge [LIMIT index index];
    PFADD hll value [value]; PFCOUNT hll [hll]; PFMERGE hll hll [hll];
    XADD stream [NOMKSTREAM] [MAXLEN count] id name value; XADD stream id name value; XLEN stream; XDEL stream id;
    XRANGE stream -|id +|id [COUNT count]; XREVRANGE stream +|id -|id [COUNT count]; XTRIM stream MINID id;
    XREAD [COUNT count] STREAMS stream id; XGROUP CREATE stream G 0|$ [MKSTREAM]; XACK stream G id; XPENDING stream G;
    XREADGROUP GROUP G C|D [COUNT count] [NOACK] STREAMS stream >|0; XCLAIM stream G C|D 0 id [JUSTID];
    ARSET array place value [value] [value]; ARMSET array place value [place value]; ARDEL array place [place];
    ARDELRANGE array place place [place place]; ARGET array place; ARMGET array place place; ARGETRANGE array count count;
    ARSCAN array place place [LIMIT count]; ARLEN|ARCOUNT|ARNEXT array; ARINSERT array value [value]; ARSEEK array place;
    ARRING array count value [value] [value]; ARLASTITEMS array count [REV];
    ARGREP array place|- place|+ EXACT|MATCH|GLOB|RE value [MATCH name] [AND|OR] [LIMIT count] [WITHVALUES] [NOCASE];
    AROP array place place SUM|MIN|MAX|AND|OR|XOR|USED; AROP array place place MATCH value;
    EVAL script 1 any value; PING [value]; ECHO value";

/// Forms whose outcome depends on chance or on the clock.
const BY_CHANCE: &str = "
    SPOP set [count]; SET str value EX 100000; SETEX str 100000 value; GETEX str EX 100000; EXPIRE any 100000 [NX|GT];
    MSETEX 2 str value str value EX 100000; INCREX str EX 100000 [ENX];
    HEXPIRE hash 100000 FIELDS 1 name; HSETEX hash EX 100000 FIELDS 1 name value; XADD stream * name value;
    BLPOP|BRPOP list 0.001; BLMOVE list list LEFT RIGHT 0.001; BZPOPMIN zset 0.001; SORT set BY nosort STORE list; SWAPDB 0 1";

/// Forms that stock Redis has only with its module.
const JSON: &str = "
    JSON.SET doc $|. document; JSON.SET doc $ document; JSON.SET doc path json [NX|XX]; JSON.MERGE doc path json|document;
    JSON.MSET doc $ document; JSON.GET doc [path]; JSON.GET doc [INDENT _] [NEWLINE ~] [SPACE ^] path; JSON.MGET doc doc path;
    JSON.DEL|JSON.FORGET doc path; JSON.CLEAR doc $.a|.b|$.*|$[0]|$.c.a|$.none;
    JSON.TYPE|JSON.RESP|JSON.STRLEN|JSON.OBJLEN|JSON.OBJKEYS|JSON.ARRLEN doc [path];
    JSON.NUMINCRBY|JSON.NUMMULTBY doc path 1|2|-3|0.5; JSON.TOGGLE doc path; JSON.STRAPPEND doc path json;
    JSON.ARRAPPEND doc path json [json]; JSON.ARRINSERT doc path 0 json; JSON.ARRINSERT doc $.b|.b index json;
    JSON.ARRINDEX doc path json [index] [index];
    JSON.ARRPOP doc path [index]; JSON.ARRTRIM doc path index index; TYPE|DEL doc; COPY doc doc REPLACE";

const POOLS: &[(&str, &str)] = &[
    ("str", "s:1 s:2 s:3"),
    ("list", "l:1 l:2 l:3"),
    ("set", "e:1 e:2 e:3"),
    ("hash", "h:1 h:2"),
    ("zset", "z:1 z:2 z:3"),
    ("hll", "p:1 p:2"),
    ("stream", "x:1 x:2"),
    ("doc", "j:1 j:2 j:3"),
    (
        "document",
        r#"{"a":1,"b":[1,"x",2.5,true],"c":{"a":"text","d":null}} [{"a":3,"b":[]},{"a":"s","c":{"b":[false,4]}},7] {"a":{"a":{"a":[0,"é"]}},"b":false}"#,
    ),
    ("json", r#"1 -7 2.5 "x" "é\n" true null [] [1,"x"] {} {"a":null,"e":[2,null]} 1e2"#),
    (
        "path",
        "$ . $.a .a a $.b .b b[0] $.b[-1] $.c.a .c.d $.new .new $.c.new $..a $..b $.* $[0] [1].a $[*].a $.b[1:3] $.b[::2] \
         $[0,2] $['a','b'] $[?(@.a>1)] $[?(@.a=='s')].c $.b[?(@>1&&@<3)] $..[?(@.b)] $.none.deeper",
    ),
    ("array", "a:1 a:2"),
    ("place", "0 0 1 2 3 5 9 63 64 4096 1000000 18446744073709551614"),
    ("any", "a:1 s:1 s:4 l:1 l:4 e:1 h:1 z:1 z:4 none:1"),
    ("name", "a b c d e 1 2"),
    (
        "value",
        "a b c 1 2 3 10 -7 007 1.5  ohmytext mynewtext 9223372036854775807 xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
    ),
    // Those of the first few values.
    ("digest", "e6c632b61e964e1f 575A0B1C44D8843F 8c40219a46b9f81b 65cd25028f98f158 fb95a7322f5da314"),
    ("index", "0 0 1 2 3 7 100 -1 -1 -2 -3 -100"),
    ("count", "0 1 1 2 3 5 9 20"),
    ("integer", "0 1 -1 5 127 128 255 -129 1000000 9223372036854775807 -9223372036854775808"),
    ("float", "0 1 -1 0.1 1.5 -2.25 1e3 5.0e-3 inf"),
    ("score", "0 1 1 2 3 -1 0.1 1.5 1e20 0x1.8p1 1e-7 inf -inf"),
    ("bound", "0 1 (1 2 (2 3 -1 1.5 -inf +inf (inf"),
    ("edge", "- + [a (a [c (c [e [ (1"),
    ("field", "u1 u4 u8 i5 i8 i16 u63 i64"),
    ("seconds", "4102444800 4102444801 4102444802 4102444800 1"),
    ("millis", "4102444800000 4102444800499 4102444800500 4102444801001 1"),
    ("id", "1-1 1-2 2-0 3 4-1 5-5 6 7-0 9-9"),
    ("pattern", "* s:* ?:1 [lz]:[^1] \\h*"),
    (
        "script",
        "return{KEYS[1],ARGV[1],1.9,true,false,2} return(redis.pcall('incrby',KEYS[1],ARGV[1])) return(cjson.encode{ARGV[1],tonumber(ARGV[1])})",
    ),
    ("junk", " x -1 0 1 2 nan 1.5 99999999999999999999 NX GET COUNT LIMIT WITHSCORES s:1 l:1 e:1 h:1 z:1"),
];

pub struct Generator {
    random: fastrand::Rng,
    forms: Vec<&'static str>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), forms: FORMS.split(';').collect() }
    }

    pub fn of_json(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), forms: JSON.split(';').collect() }
    }

    pub fn with_chance(mut self) -> Self {
        self.forms.extend(BY_CHANCE.split(';'));
        self
    }

    fn word(&mut self, template: &str) -> String {
        let choice = self.random.choice(template.split('|').collect::<Vec<_>>()).unwrap();
        let pool =
            POOLS.iter().find(|(name, _)| *name == choice).map_or(choice.trim_start_matches('='), |(_, pool)| pool);
        self.random.choice(pool.split(' ').collect::<Vec<_>>()).unwrap().into()
    }
}

impl Iterator for Generator {
    type Item = Vec<String>;

    /// One command in eight is spoilt: an argument is dropped, added or replaced.
    fn next(&mut self) -> Option<Vec<String>> {
        let (form, mut command, mut skipping) = (*self.random.choice(&self.forms)?, Vec::new(), false);
        for template in form.split_whitespace() {
            skipping |= template.starts_with('[') && self.random.bool();
            command.extend((!skipping).then(|| self.word(template.trim_matches(['[', ']']))));
            skipping &= !template.ends_with(']');
        }
        let may_spoil = command.len() > 1
            && !["EVAL", "BLPOP", "BRPOP", "BLMOVE", "BZPOPMIN"].contains(&&*command[0])
            && !form.contains("100000")
            // Redis would insert into the first arrays, and then fail at a shorter one.
            && !form.contains("ARRINSERT doc path")
            && !form.contains(" =");
        let (place, junk) = (self.random.usize(1..command.len().max(2)), self.word("junk"));
        // Redis has no one answer to an empty path.
        let may_spoil = may_spoil && !(junk.is_empty() && form.contains("JSON"));
        match self.random.u8(..24) {
            0 if may_spoil => _ = command.remove(place),
            1 if may_spoil => command.push(junk),
            2 if may_spoil => command[place] = junk,
            _ => {}
        }
        Some(command)
    }
}
