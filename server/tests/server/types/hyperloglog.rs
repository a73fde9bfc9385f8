use super::compare::Family;

#[test]
fn hyperloglogs_agree_with_redis_byte_for_byte() {
    Family {
        patterns: &[
            "PFADD %key [%items]",
            "PFADD %key %items %items",
            "PFADD %key %items %items",
            "PFCOUNT %key [%key]",
            "PFMERGE %key [%key] [%key]",
            "PFDEBUG ENCODING|DECODE %key",
            "GET %key",
            "DEL|STRLEN|TYPE %key",
        ],
        word: |random, _, _| {
            (0..random.u8(1..12)).map(|_| format!("{:x} ", random.u64(..) >> random.u8(..64))).collect()
        },
        normalise: |_, _| {},
        setting: "--hll-sparse-max-bytes 700",
        inspection: "GET KEY",
    }
    .compare();
}
