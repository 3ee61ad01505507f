//! RDB files, and `RESTORE` payloads, which are the inputs that do not start like a file. The checksum is mended
//! first.
//!
//! A file loads or fails alike however its reads are cut, and `slabline check` passes one that loads. What
//! loads is saved and loads again as the same data, and commands work on it, with effects that replay.

use std::io::{self, Read};
use std::path::Path;

use crc_fast::CrcAlgorithm;
use slabline_persistence::disk::SimDisk;

use crate::reply::Reply;
use crate::rig::{self, FOLDER, Rig};
use crate::{SAMPLE_DATA, request, requests};

/// Digests of more take the fuzzer's time and show nothing new. Only a filter can be so large.
const MAX_CHECKED_BYTES: usize = 8 << 20;

pub fn check(input: &[u8]) {
    let input = with_checksum(input);
    let mut rig = Rig::new(rig::config());
    let is_file = input.starts_with(b"REDIS") || input.starts_with(b"VALKEY");
    if is_file {
        let (loaded, mut twin) = (rig.load(&input[..]), Rig::new(rig::config()));
        let trickle = Trickle(&input, fastrand::Rng::with_seed(input.len() as u64));
        assert_eq!(twin.load(trickle).ok(), loaded.clone().ok(), "cutting the reads changes the outcome");
        let (disk, path) = (SimDisk::new(0, FOLDER), Path::new(FOLDER).join("dump.rdb"));
        disk.put(&path, &input[..loaded.clone().unwrap_or(input.len())]);
        let report = slabline_persistence::check(&disk.shared(), &path).expect("the disk works");
        if loaded.is_err() || rig.store.memory_bytes() > MAX_CHECKED_BYTES {
            return;
        }
        assert!(report.is_sound(), "it loads, but: {report}");
        assert!(rig.digest() == twin.digest(), "cutting the reads changes the data");
    } else if rig.run(&request(&[b"RESTORE", &b"k"[..], b"0", &input]))[0].is_error() {
        return assert!(rig.digest() == 0, "a payload that was refused has left data");
    }
    rig.check_reload();
    exercise(&mut rig);
    rig.check_replay(is_file.then_some(&input));
    rig.check_reload();
}

/// Puts the right checksum in place of the last eight bytes.
pub fn with_checksum(input: &[u8]) -> Vec<u8> {
    let Some((body, _)) = input.split_last_chunk::<8>() else { return input.into() };
    [body, &crc_fast::checksum(CrcAlgorithm::Crc64Redis, body).to_le_bytes()].concat()
}

struct Trickle<'a>(&'a [u8], fastrand::Rng);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1.usize(1..20));
        self.0.read(&mut buffer[..len])
    }
}

/// Reads and changes some of the keys, which shows a value that should not have been let in.
fn exercise(rig: &mut Rig) {
    let mut keys = Vec::new();
    rig.store.within(0, |store| {
        store.scan(0, usize::MAX, |item| keys.push((item.key().to_vec(), item.type_name())))
    });
    keys.sort();
    for (key, type_name) in keys.iter().take(4) {
        let uses = match *type_name {
            "string" => "PFCOUNT @;PFMERGE other @;PFADD @ a b;PFDEBUG TODENSE @;INCRBYFLOAT @ 1;APPEND @ a",
            "list" => "LRANGE @ 0 -1;SORT @ ALPHA;LINSERT @ AFTER a b;LREM @ 0 a;RPOP @ 2",
            "set" => "SMEMBERS @;SINTERSTORE other @ @;SADD @ 1 a;SPOP @ 2",
            "hash" => "HGETALL @;HRANDFIELD @ 3;HTTL @ FIELDS 1 a;HINCRBY @ a 1;HPEXPIRE @ 9 FIELDS 1 b",
            "zset" => "ZRANGE @ 0 -1 WITHSCORES;GEOPOS @ a;ZUNIONSTORE other 2 @ @;ZINCRBY @ 1 a;ZPOPMAX @",
            "stream" => {
                "XINFO STREAM @ FULL;XINFO GROUPS @;XINFO CONSUMERS @ a;XREVRANGE @ + -;XPENDING @ a;\
                 XPENDING @ a - + 9;XREADGROUP GROUP a a STREAMS @ 0;XADD @ * a 1;XREADGROUP GROUP a b STREAMS @ >;\
                 XAUTOCLAIM @ a c 0 0;XACKDEL @ a IDS 1 1-1;XTRIM @ MAXLEN 1;XGROUP DELCONSUMER @ a a;XINFO GROUPS @"
            }
            _ => "BF.INFO @;BF.EXISTS @ a;BF.MADD @ b c d e f g;BF.SCANDUMP @ 0;BF.CARD @",
        };
        let spell = |line: &str| {
            request(
                &line
                    .split(' ')
                    .map(|word| if word == "@" { key } else { word.as_bytes() })
                    .collect::<Vec<_>>(),
            )
        };
        let lines = "PTTL @;MEMORY USAGE @;COPY @ copy REPLACE".split(';').chain(uses.split(';'));
        rig.run(&lines.flat_map(spell).collect::<Vec<_>>());
    }
    rig.advance(2000);
}

pub fn sample_file() -> Vec<u8> {
    let mut rig = Rig::new(rig::config());
    assert!(!rig.run(&requests(SAMPLE_DATA)).iter().any(Reply::is_error));
    rig.save()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut rig = Rig::new(rig::config());
    rig.load(&sample_file()[..]).expect("it was just saved");
    let mut keys = rig.run(&requests("KEYS *"))[0].items().to_vec();
    keys.sort();
    let dump = |key: &Reply| rig.run(&request(&[b"DUMP", key.bytes()]))[0].bytes().to_vec();
    let mut payloads: Vec<_> = keys.iter().map(dump).collect();
    payloads.extend(packed_values().iter().map(|value| [value, &[12, 0][..], &[0; 8]].concat()));
    let file = |payload: &Vec<u8>| {
        let (kind, value) = (&payload[..1], &payload[1..payload.len() - 10]);
        [b"REDIS0012\xfa\x01a\xc0\x01\xfe\0\xfb\x01\0\xf8\x05", kind, b"\x01k", value, b"\xff", &[0; 8]]
            .concat()
    };
    let files: Vec<_> = payloads.iter().map(file).collect();
    [payloads, files, vec![sample_file()]].concat()
}

/// Values in the encodings that Slabline reads but does not write, each after its type's byte.
fn packed_values() -> Vec<Vec<u8>> {
    let string = |parts: &[&[u8]]| [&[parts.concat().len() as u8], &parts.concat()[..]].concat();
    let listpack = |entries: &[&[u8]]| {
        let body: Vec<_> = entries.iter().flat_map(|&entry| [entry, &[entry.len() as u8]].concat()).collect();
        string(&[&(body.len() as u32 + 7).to_le_bytes(), &[entries.len() as u8, 0], &body, b"\xff"])
    };
    let pairs = listpack(&[b"\x81a", b"\x01", b"\x81b", b"\xf1\x00\x80"]);
    let deadline = (rig::START_MS + 1000).to_le_bytes();
    let triples =
        listpack(&[b"\x81a", b"\xc3\xe8", &[b"\xf4", &deadline[..]].concat(), b"\x81b", b"\x07", b"\0"]);
    let ziplist = string(&[b"\x16\0\0\0\x12\0\0\0\x04\0", b"\0\x01a\x03\xf2\x02\x01b\x03\xfe\x80\xff"]);
    let values: [(&[u8], &[u8]); 14] = [
        (b"\x03", b"\x02\x01a\x04-2.5\x01b\xfe"),
        (b"\x09", &string(&[b"\x01\x01a\x01\x02x..\xff"])),
        (b"\x0a", &ziplist),
        (b"\x0b", &string(&[b"\x02\0\0\0\x02\0\0\0\x01\0\x02\0"])),
        (b"\x0c", &ziplist),
        (b"\x0d", &ziplist),
        (b"\x0e\x01", &ziplist),
        (b"\x10", &pairs),
        (b"\x11", &pairs),
        (b"\x12\x02\x01\x03big\x02", &pairs),
        (b"\x14", &pairs),
        (b"\x17", &triples),
        (&[b"\x19", &deadline[..]].concat(), &triples),
        (b"\0", b"\xc3\x05\x0a\0a\xe0\0\0"),
    ];
    values.iter().map(|&(start, value)| [start, value].concat()).collect()
}

pub fn words() -> Vec<Vec<u8>> {
    let lengths: [&[u8]; 4] =
        [b"\x80\xff\xff\xff\xff", b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff", b"\xc3", &[0xff; 8]];
    let deadline = [b"\xfc", &(rig::START_MS + 1000).to_le_bytes()[..]].concat();
    let names = crate::words_of("REDIS0004 REDIS0014 VALKEY080 \x0cslabline-tag HYLL nan inf");
    names.into_iter().chain(lengths.map(Vec::from)).chain([deadline]).collect()
}

#[test]
fn every_seed_loads() {
    for seed in seeds().iter().map(|seed| with_checksum(seed)).filter(|seed| seed.starts_with(b"REDIS")) {
        assert_eq!(Rig::new(rig::config()).load(&seed[..]), Ok(seed.len()), "{}", seed.escape_ascii());
    }
}
