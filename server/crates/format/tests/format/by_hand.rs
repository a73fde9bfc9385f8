//! Encodings that today's peers no longer write. Stock Redis still reads them, so it checks these in `peers`.

use crate::decode;
use russet_format::rdb::{Checksum, Decoder, Item, MODULE_AUX, Problem, RdbError, encode};
use russet_format::{Bloom, BloomFamily, BloomShape, HashField, Value, dump};

fn ziplist(elements: &[&[u8]]) -> Vec<u8> {
    let (mut body, mut previous, mut tail) = (Vec::new(), 0, 0);
    for element in elements {
        tail = body.len();
        match previous {
            0..254 => body.push(previous as u8),
            _ => body.extend([&[254][..], &(previous as u32).to_le_bytes()].concat()),
        }
        body.extend(*element);
        previous = body.len() - tail;
    }
    let sizes = [body.len() as u32 + 11, tail as u32 + 10].map(u32::to_le_bytes).concat();
    stored(&[&sizes[..], &(elements.len() as u16).to_le_bytes(), &body, &[255]].concat())
}

fn stored(bytes: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    encode::string(&mut out, bytes);
    out
}

/// Each has its type byte first.
pub fn old_values() -> Vec<Vec<u8>> {
    let medium = [&[0x41, 0x2c][..], &[b'm'; 300]].concat();
    let long = [&[0x80, 0, 0, 0x4e, 0x20][..], &[b'l'; 20_000]].concat();
    let numbers: [&[u8]; 6] =
        [b"\xf5", b"\xfe\x80", b"\xc0\x00\x80", b"\xf0\x01\x02\x83", b"\xd0\x01\x02\x03\x84", b"\xe0abcdefg\x88"];
    let node = b"\x1d\0\0\0\x0a\0\x01\x01\0\x01\x01\x01\x81a\x02\0\x01\x02\x01\0\x01\0\x01\x81b\x02\x04\x01\xff";
    let id = [1u64.to_be_bytes(), 1u64.to_be_bytes()].concat();
    vec![
        [&[10][..], &ziplist(&[b"\x02hi", &medium, &long, b"\x00"])].concat(),
        [&[14, 2][..], &ziplist(&numbers), &ziplist(&[b"\x01z"])].concat(),
        [&[12][..], &ziplist(&[b"\x01a", b"\xf2", b"\x01b", b"\x031.5"])].concat(),
        [&[13][..], &ziplist(&[b"\x01f", b"\xf2", b"\x01g", b"\x01v"])].concat(),
        [&[9][..], &stored(b"\x02\x01f\x02\x01vvP\x01g\x01\x00w\xff")].concat(),
        b"\x03\x03\x01a\x032.5\x01b\xfe\x01c\xff".to_vec(),
        [&[15, 1][..], &stored(&id), &stored(node), &[1, 1, 1, 0]].concat(),
    ]
}

pub fn file(records: &[u8]) -> Vec<u8> {
    let mut file = [b"REDIS0009", records].concat();
    encode::footer(&mut file, Checksum::default());
    file
}

const BLOOM_ID: &[u8] = b"\x81\x30\x16\xe5\xa2\x89\xbe\xf8\x04";

#[test]
fn what_cannot_be_loaded_is_refused_by_name() {
    let cases = [
        (file(b"\x07\x01k\x81\x30\x16\xe5\xa2\x89\x82\x14\x04"), 9, Problem::Module("MBbloomCF".into())),
        (file(b"\x63\x01k"), 9, Problem::UnknownType(99)),
        (file(b"\x01\x01k\x81\x7f\xff\xff\xff\xff\xff\xff\xff\x3f"), 9, Problem::Truncated),
        (file(b"\x00\x01k\xc3\x02\x81\x7f\xff\xff\xff\xff\xff\xff\xff\x00a"), 9, Problem::Damaged("compressed string")),
        (b"REDIS0016".to_vec(), 0, Problem::Version(16)),
        (b"*1\r\n$4\r\nPING".to_vec(), 0, Problem::NotRdb),
    ];
    for (file, offset, problem) in cases {
        assert_eq!(decode(&file, 1), Err(RdbError { offset, problem }));
    }
}

#[test]
fn a_bloom_filter_comes_back_from_both_of_its_forms() {
    let shapes = [(100, 0.005), (200, 0.0025)].map(|(capacity, error)| BloomShape::new(capacity, error).unwrap());
    assert_eq!(shapes.map(|shape| (shape.bytes, shape.hashes)), [(144, 8), (312, 9)]);
    let layers = shapes.map(|shape| (shape, vec![7; shape.bytes as usize].into())).into();
    let bloom = Bloom { family: BloomFamily::Redis, expansion: 2, scales: true, layers };
    assert_eq!(Bloom::from_header(&bloom.header()).unwrap().header(), bloom.header());

    let (value, mut record) = (Value::Bloom(bloom), Vec::new());
    encode::key(&mut record, b"k", None, &value);
    let (_, payload) = decode(&file(&record), 1).unwrap().pop_first().unwrap().1;
    assert_eq!(dump::decode(&payload), Ok(value));
}

#[test]
fn a_modules_own_data_is_reported_and_skipped() {
    let mut decoder = Decoder::new();
    decoder.feed(&file(&[b"\xf7", BLOOM_ID, b"\x02\x02\x05\x02hi\x04eightbyt\x00"].concat()));
    assert_eq!(decoder.next_item(), Ok(Some(Item::Aux { name: MODULE_AUX.into(), value: b"MBbloom--".into() })));
    assert_eq!(decoder.next_item(), Ok(Some(Item::End)));
}

#[test]
fn a_module_with_nothing_to_keep_is_not_reported() {
    let mut decoder = Decoder::new();
    decoder.feed(&file(&[b"\xf7", BLOOM_ID, b"\x02\x02\x02\x00\x00"].concat()));
    assert_eq!(decoder.next_item(), Ok(Some(Item::End)));
}

#[test]
fn an_older_servers_padded_listpack_element_is_read() {
    let with_back_length = |back: &[u8]| {
        let total = (6 + 16_383 + back.len() as u32 + 1).to_le_bytes();
        let listpack = [&total[..], b"\x01\x00\xf0\xfa\x3f\x00\x00", &[b'x'; 16_378], back, b"\xff"].concat();
        decode(&file(&[&b"\x14\x01k"[..], &stored(&listpack)].concat()), 4096).unwrap()
    };
    assert_eq!(with_back_length(b"\x00\xff\xff"), with_back_length(b"\x7f\xff"));
}

#[test]
fn hashes_that_share_their_field_names_are_read_from_a_file_and_from_a_payload() {
    let field = |field: &'static [u8], value: &'static [u8]| HashField {
        field: field.into(),
        value: value.into(),
        expires_at: None,
    };
    let wanted = Value::Hash(vec![field(b"f", b"v"), field(b"g", b"w")]);
    // The template's id, 7, and then the values.
    let listpack = stored(b"\x0f\0\0\0\x03\0\x07\x01\x81v\x02\x81w\x02\xff");

    let mut file = [b"REDIS0015\xf2\x07\x02\x01f\x01g\x20\x01a\x07\x01v\x01w\x1e\x01b", &listpack[..]].concat();
    encode::footer(&mut file, Checksum::default());
    let payloads: Vec<_> = decode(&file, 1).unwrap().into_values().map(|(_, payload)| payload).collect();
    assert_eq!(payloads, [(); 2].map(|()| dump::encode(&wanted)));

    for values in [b"\x1f\x01\x02\x01f\x01g\x01v\x01w".to_vec(), [b"\x1d\x01\x02\x01f\x01g", &listpack[..]].concat()] {
        let mut payload = values;
        dump::seal(&mut payload, 15);
        assert_eq!(dump::decode(&payload).as_ref(), Ok(&wanted));
    }
}

#[test]
fn a_document_is_read_from_each_encoding_of_the_module() {
    let id = |version: u8| [b"\x07\x01k\x81\x45\xe2\x52\x38\xdf\x91\x2c", &[version][..]].concat();
    let forms: [(u8, &[u8]); 4] = [
        (0, b"\x02\x40\x40\x02\x01\x02\x08\x02\x05\x00"),
        (2, b"\x05\x03[5]\x02\x00\x00"),
        (3, b"\x05\x03[5]\x00"),
        (4, b"\x05\x02\x81\x05\x00"),
    ];
    let wanted = Value::Json(russet_json::parse(b"[5]", russet_json::Bounds::STORED).unwrap());
    for (version, body) in forms {
        let (_, payload) = decode(&file(&[&id(version), body].concat()), 1).unwrap().pop_first().unwrap().1;
        assert_eq!(dump::decode(&payload).as_ref(), Ok(&wanted), "version {version}");
    }
}
