//! Owned data sets, and the way between them and the codec.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use slabline_persistence::rdb::{
    Attributes, Element, Error, Item, Kind, Reader, Record, Shape, Value, Version, Writer,
};

#[derive(Debug, Clone, PartialEq)]
pub enum Owned {
    String(Vec<u8>),
    List(Vec<Vec<u8>>),
    Set(Vec<Vec<u8>>),
    Hash(BTreeMap<Vec<u8>, (Vec<u8>, Option<u64>)>),
    SortedSet(BTreeMap<Vec<u8>, f64>),
}

pub type DataSet = BTreeMap<(u64, Vec<u8>), (Attributes, Owned)>;

pub fn strings(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|&text| text.into()).collect()
}

pub fn set(texts: &[&str]) -> Owned {
    let mut members = strings(texts);
    members.sort();
    Owned::Set(members)
}

pub fn hash(fields: &[(&str, &str, Option<u64>)]) -> Owned {
    Owned::Hash(
        fields.iter().map(|&(name, value, deadline)| (name.into(), (value.into(), deadline))).collect(),
    )
}

pub fn sorted_set(members: &[(&str, f64)]) -> Owned {
    Owned::SortedSet(members.iter().map(|&(member, score)| (member.into(), score)).collect())
}

/// The data of `fixtures/generate.sh`.
pub fn sample() -> DataSet {
    const YEAR_2100: u64 = 4_102_444_800_000;
    let numbers = "0 127 128 -1 4095 -4096 4096 -32768 32768 -8388608 8388608 -2147483648 2147483648 \
                   -9223372036854775808 9223372036854775807";
    let numbers = Vec::from_iter(numbers.split(' '));
    let runs = [0, 63, 64, 125, 126, 4095, 4096, 16377, 16378, 16379, 70000].map(|len| vec![b'x'; len]);
    let fields =
        numbers.iter().zip(1..).map(|(&name, index)| (name.into(), (format!("v{index}").into(), None)));
    let scores = [("a", f64::NEG_INFINITY), ("b", 0.1), ("5", 3.0), ("c", 1e300), ("d", f64::INFINITY)];
    let expiring = [("a", "1", Some(YEAR_2100)), ("b", "x", Some(YEAR_2100 + 100_005)), ("c", "y", None)];
    let collections = [
        ("list", Owned::List([strings(&numbers), runs.into()].concat())),
        ("ints16", set(&["-5", "300"])),
        ("ints32", set(&["-5", "70000"])),
        ("ints64", set(&numbers)),
        ("set", set(&["a", "7", ""])),
        ("hash", Owned::Hash(fields.collect())),
        ("zset", sorted_set(&scores)),
        ("expiring", hash(&expiring)),
    ];
    let keys = numbers.iter().map(|&number| (number, Owned::String(number.into()))).chain(collections);
    let mut data: DataSet =
        keys.map(|(key, value)| ((0, key.into()), (Attributes::default(), value))).collect();
    let deadline = Attributes { deadline_ms: Some(YEAR_2100), ..Attributes::default() };
    data.insert((0, "text".into()), (deadline, Owned::String("abc".repeat(100).into())));
    data.insert((3, "other".into()), (Attributes::default(), Owned::String("db".into())));
    data
}

fn start(value: Value<'_>) -> Owned {
    match value {
        Value::String(text) => Owned::String(text.to_vec()),
        Value::Collection { kind: Kind::List, .. } => Owned::List(Vec::new()),
        Value::Collection { kind: Kind::Set, .. } => Owned::Set(Vec::new()),
        Value::Collection { kind: Kind::Hash, .. } => Owned::Hash(BTreeMap::new()),
        Value::Collection { kind: Kind::SortedSet, .. } => Owned::SortedSet(BTreeMap::new()),
        // Damage can turn a value into one. The next record's call checks it.
        Value::Stream | Value::Filter => Owned::List(Vec::new()),
    }
}

fn complete(mut value: Owned, reader: &mut Reader<impl Read>) -> Result<Owned, Error> {
    while let Some(item) = reader.next_item()? {
        match (&mut value, item) {
            (Owned::List(all) | Owned::Set(all), Item::Element(element)) => all.push(element.to_vec()),
            (Owned::Hash(all), Item::Field { name, value, deadline_ms }) => {
                all.insert(name.to_vec(), (value.to_vec(), deadline_ms));
            }
            (Owned::SortedSet(all), Item::Scored { member, score }) if !score.is_nan() => {
                all.insert(member.to_vec(), score);
            }
            (value, item) => panic!("{item:?} does not belong in {value:?}"),
        }
    }
    if let Owned::Set(members) = &mut value {
        members.sort();
    }
    Ok(value)
}

pub fn load_from(reader: &mut Reader<impl Read>) -> Result<DataSet, Error> {
    let mut data = DataSet::new();
    while let Some(record) = reader.next_record()? {
        if let Record::Key(entry) = record {
            let (key, attributes, value) =
                ((entry.db, entry.key.to_vec()), entry.attributes, start(entry.value));
            data.insert(key, (attributes, complete(value, reader)?));
        }
    }
    Ok(data)
}

pub fn load(file: &[u8]) -> Result<DataSet, Error> {
    load_from(&mut Reader::new(file))
}

pub fn restore(payload: &[u8]) -> Result<Owned, Error> {
    let mut reader = Reader::payload(payload)?;
    let value = start(reader.payload_value()?);
    complete(value, &mut reader)
}

fn element(bytes: &[u8]) -> Element<'_> {
    let number = str::from_utf8(bytes).ok().and_then(|text| text.parse::<i64>().ok());
    number.filter(|number| number.to_string().as_bytes() == bytes).map_or(Element::Bytes(bytes), Element::Int)
}

pub fn write_key(writer: &mut Writer<impl Write>, key: &[u8], attributes: Attributes, value: &Owned) {
    match value {
        Owned::String(text) => writer.string(key, attributes, element(text)),
        Owned::List(all) | Owned::Set(all) => {
            let shape = if matches!(value, Owned::List(_)) { Shape::List } else { Shape::Set };
            writer.collection(key, attributes, shape, all.iter().map(|text| Item::Element(element(text))))
        }
        Owned::Hash(all) => {
            let earliest = all.values().filter_map(|&(_, deadline)| deadline).min();
            let shape = earliest.map_or(Shape::Hash, |earliest_ms| Shape::HashWithDeadlines { earliest_ms });
            let items = all.iter().map(|(name, (value, deadline_ms))| Item::Field {
                name: element(name),
                value: element(value),
                deadline_ms: *deadline_ms,
            });
            writer.collection(key, attributes, shape, items)
        }
        Owned::SortedSet(all) => {
            let items = all.iter().map(|(member, &score)| Item::Scored { member: element(member), score });
            writer.collection(key, attributes, Shape::SortedSet, items)
        }
    }
    .unwrap();
}

pub fn save(data: &DataSet, version: Version, compress: bool) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), version).with_compression(compress);
    for ((db, key), (attributes, value)) in data {
        writer.select_db(*db).unwrap();
        write_key(&mut writer, key, *attributes, value);
    }
    writer.finish().unwrap()
}

pub fn dump(value: &Owned) -> Vec<u8> {
    let mut writer = Writer::payload(Vec::new()).with_compression(true);
    write_key(&mut writer, b"", Attributes::default(), value);
    writer.finish().unwrap()
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
