//! Encodings that no current peer writes, and inputs that none should.

use slabline_persistence::rdb::{
    Attributes, Element, ErrorKind, Item, Reader, Record, Shape, Version, Writer,
};

use crate::model::{Owned, dump, hash, load, restore, sorted_set, strings};

fn file(version: u16, records: &[u8]) -> Vec<u8> {
    let no_checksum: &[u8] = if version >= 5 { &[0; 8] } else { &[] };
    [format!("REDIS{version:04}").as_bytes(), records, b"\xff", no_checksum].concat()
}

fn key_of_type(value_type: u8, value: &[u8]) -> Vec<u8> {
    file(12, &[&[value_type, 1, b'k'], value].concat())
}

fn string(bytes: &[u8]) -> Vec<u8> {
    [&[0x80][..], &(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn ziplist(entries: &[&[u8]]) -> Vec<u8> {
    let (mut body, mut previous, mut tail) = (Vec::new(), 0, 0);
    for entry in entries {
        tail = body.len();
        match previous {
            ..254 => body.push(previous as u8),
            _ => body.extend([254].into_iter().chain((previous as u32).to_le_bytes())),
        }
        body.extend(*entry);
        previous = body.len() - tail;
    }
    let sizes = [body.len() as u32 + 11, tail as u32 + 10].map(u32::to_le_bytes).concat();
    string(&[&sizes[..], &(entries.len() as u16).to_le_bytes(), &body, b"\xff"].concat())
}

pub fn older_encodings() -> Vec<(Vec<u8>, Owned)> {
    let long = "y".repeat(300);
    let entries = ziplist(&[
        b"\x02ab",
        &[b"\x41\x2c", long.as_bytes()].concat(),
        b"\x80\0\0\0\x01z",
        b"\xf1",
        b"\xfd",
        b"\xfe\x80",
        b"\xc0\x00\x80",
        b"\xf0\xff\xff\xff",
        b"\xd0\0\0\0\x01",
        b"\xe0\0\0\0\0\x01\0\0\0",
    ]);
    let list = strings(&["ab", &long, "z", "0", "12", "-128", "-32768", "-1", "16777216", "4294967296"]);
    let zipmap = [b"\x02\x01a\x01\x02x..\x01b\xfe\x2c\x01\0\0\0", long.as_bytes(), b"\xff"].concat();
    let triples = b"\x18\0\0\0\x06\0\x81a\x02\x81x\x02\xc3\xe8\x02\x81b\x02\x07\x01\x00\x01\xff";
    let triples = [&[triples.len() as u8], &triples[1..]].concat();
    let expiring = hash(&[("a", "x", Some(1000)), ("b", "7", None)]);
    let infinities = [("a", -2.5), ("b", f64::INFINITY), ("c", f64::NEG_INFINITY)];
    vec![
        (key_of_type(10, &entries), Owned::List(list.clone())),
        (
            key_of_type(14, &[&[3], &entries[..], &ziplist(&[]), &entries].concat()),
            Owned::List([list.clone(), list].concat()),
        ),
        (key_of_type(18, b"\x01\x01\x03big"), Owned::List(strings(&["big"]))),
        (key_of_type(9, &string(&zipmap)), hash(&[("a", "x", None), ("b", &long, None)])),
        (key_of_type(13, &ziplist(&[b"\x01a", b"\xf2"])), hash(&[("a", "1", None)])),
        (
            key_of_type(12, &ziplist(&[b"\x01a", b"\xf2", b"\x01b", b"\x031.5"])),
            sorted_set(&[("a", 1.0), ("b", 1.5)]),
        ),
        (key_of_type(3, b"\x03\x01a\x04-2.5\x01b\xfe\x01c\xff"), sorted_set(&infinities)),
        (key_of_type(22, b"\x02\x43\xe8\x01a\x01x\x00\x01b\xc0\x07"), expiring.clone()),
        (key_of_type(23, &string(&triples)), expiring),
    ]
}

#[test]
fn older_encodings_load() {
    for (file, expected) in older_encodings() {
        assert_eq!(load(&file).unwrap()[&(0, "k".into())].1, expected);
    }
}

#[test]
fn an_old_file_has_seconds_and_no_checksum() {
    let file = file(2, b"\xfd\x0a\0\0\0\x00\x01k\x01v\x00\x01l\x01w");
    let mut reader = Reader::new(&file[..]);
    let data = crate::model::load_from(&mut reader).unwrap();
    assert_eq!(
        Vec::from_iter(data.values().map(|(attributes, _)| attributes.deadline_ms)),
        [Some(10_000), None]
    );
    assert_eq!(reader.offset(), file.len() as u64);
}

/// `ReJSON-RL`, version 3.
const MODULE_ID: &[u8] = b"\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03";

#[test]
fn a_modules_own_state_is_reported_and_passed_over() {
    let fields = b"\x02\x02\x01\x05\x03\0\0\0\0\x04\0\0\0\0\0\0\0\0\x05\x02hi\x00";
    let file = file(9, &[b"\xf7", MODULE_ID, fields, b"\x00\x01k\x01v"].concat());
    let expected = Record::ModuleState { module: "ReJSON-RL".into() };
    assert_eq!(Reader::new(&file[..]).next_record().unwrap(), Some(expected));
    assert_eq!(load(&file).unwrap().len(), 1);
}

#[test]
fn faults_are_named_and_placed() {
    let nan = [b"\x01\x01m", &f64::NAN.to_le_bytes()[..]].concat();
    let huge = b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff";
    let cases: [(Vec<u8>, &str); 13] = [
        (key_of_type(5, &nan), r#"offset 23, key "k": a score is not a number"#),
        (key_of_type(3, b"\x01\x01m\xfd"), "a score is not a number"),
        (key_of_type(12, &ziplist(&[b"\x01a", b"\x03nan"])), "a score is not a number"),
        (key_of_type(13, &ziplist(&[b"\x01a"])), "a packed collection is malformed"),
        (key_of_type(0, huge), "a string is longer than allowed"),
        (key_of_type(0, b"\x80\xff\xff\xff\xf0"), "the data ends too early"),
        (key_of_type(0, b"\xc3\x02\x80\xff\xff\xff\xf0\x00a"), "does not expand to its length"),
        (key_of_type(0, b"\xc3\x02\x03\x20\x00"), "does not expand to its length"),
        (key_of_type(7, MODULE_ID), r#"key "k": Slabline cannot load a value of the module type ReJSON-RL"#),
        (
            file(13, b"\xf3\x01ABCD\x02\x07\x00\x00\x01k\x01v"),
            r#"key "k": Slabline cannot load a key with a module's metadata"#,
        ),
        (b"VALKEY080\xf3".into(), "offset 9: Slabline cannot load a cluster's unfinished slot import"),
        (file(15, b""), "offset 0: RDB version 15 is not one that Slabline reads"),
        (b"not a snapshot".into(), "offset 0: this is not an RDB file"),
    ];
    for (file, message) in cases {
        let error = load(&file).unwrap_err().to_string();
        assert!(error.ends_with(message), "{error}");
    }
}

#[test]
fn a_payload_has_the_lowest_version_and_a_checked_footer() {
    // Redis 8.8 and Valkey 9.1 both restore these bytes.
    let mut payload = dump(&Owned::String("10".into()));
    assert_eq!(payload, b"\x00\xc0\n\t\x00\xbem\x06\x89Z(\x00\n");
    payload[2] = 11;
    assert!(matches!(*restore(&payload).unwrap_err().kind, ErrorKind::Checksum));
    assert_eq!(dump(&hash(&[("a", "b", Some(5))])).last_chunk::<10>().unwrap()[..2], [12, 0]);
}

#[test]
fn the_string_limit_applies_to_the_expanded_length() {
    let payload = dump(&Owned::String(vec![0; 100_000]));
    assert!(payload.len() < 2000);
    let mut reader = Reader::payload(&payload).unwrap();
    reader.set_max_string_len(99_999);
    assert!(matches!(*reader.payload_value().unwrap_err().kind, ErrorKind::Corrupt(_)));
}

#[test]
fn the_writer_refuses_what_would_not_load() {
    let open = |shape, len| {
        let mut writer = Writer::new(Vec::new(), Version::Classic);
        writer.begin(b"k", Attributes::default(), shape, len).map(|()| writer)
    };
    let item = Item::Element(Element::Int(1));
    assert!(open(Shape::HashWithDeadlines { earliest_ms: 0 }, 1).is_err());
    assert!(open(Shape::List, 1).unwrap().finish().is_err());
    assert!(open(Shape::List, 1).unwrap().items([item, item]).is_err());
    assert!(open(Shape::Hash, 1).unwrap().item(item).is_err());
}

#[test]
fn fragments_and_pieces_join_into_one_file() {
    let mut fragment = Writer::fragment(Vec::new(), Version::Classic);
    fragment.begin(b"k", Attributes::default(), Shape::String, 4).unwrap();
    fragment.string_piece(b"ab").and_then(|()| fragment.string_piece(b"cd")).unwrap();
    let mut writer = Writer::new(Vec::new(), Version::Classic);
    fragment.finish().unwrap().chunks(3).for_each(|bytes| writer.splice(bytes).unwrap());
    assert_eq!(load(&writer.finish().unwrap()).unwrap()[&(0, "k".into())].1, Owned::String("abcd".into()));
}
