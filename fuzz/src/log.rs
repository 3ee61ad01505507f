//! The append-only log: a file alone, or a manifest, a base and two increments, between separators. The bytes
//! [`OPEN`], [`CLOSE`] and [`MARK`] stand for Slabline's `#` lines, with their lengths and checksums right.
//!
//! A log that is refused stays as it was. One that loads takes another write, passes `slabline check`, and loads
//! again as the same data. What `check --fix` calls sound has no fault left.

use std::path::{Path, PathBuf};

use slabline::durability::Shutdown;
use slabline::engine::Gates;
use slabline_persistence::disk::SimDisk;

use crate::rig::{self, FOLDER, Rig};
use crate::{SAMPLE_DATA, rdb, requests};

const OPEN: u8 = 0x1c;
const CLOSE: u8 = 0x1d;
const MARK: u8 = 0x1e;
const SEPARATOR: &[u8] = b"\n====\n";

const MANIFEST: &str = "file base seq 1 type b\nfile \"one\" seq 1 type i\nfile two seq 2 type i\n";

/// A log may hold any command, and a replay does not withhold them. These reach outside the process, run
/// scripts that could, change settings or files, depend on chance, or make a string as large as the machine.
const SHUNNED: &str = "migrate replicaof slaveof failover sync shutdown debug config acl info memory eval fcall \
    function save rewrite keyrule spop setbit setrange bitfield";

pub fn check(input: &[u8]) {
    let files = files(input);
    if files.iter().any(|(_, bytes)| crate::mentions(bytes, SHUNNED)) {
        return;
    }
    let new_disk = || {
        let disk = SimDisk::new(0, FOLDER);
        files.iter().for_each(|(path, bytes)| disk.put(path, bytes));
        disk
    };
    let log = if files.len() == 1 { files[0].0.clone() } else { Path::new(FOLDER).join("appendonlydir") };
    let inspect = |disk: &SimDisk, path: &Path| slabline_persistence::check(&disk.shared(), path);

    let disk = new_disk();
    if slabline_persistence::fix(&disk.shared(), &log).is_ok_and(|report| report.is_sound()) {
        let report = inspect(&disk, &log).expect("it was just read");
        assert!(report.is_sound(), "after the repair: {report}");
    }

    let disk = new_disk();
    let Ok(mut rig) = start(&disk) else {
        let is_kept = |(path, bytes): &(PathBuf, Vec<u8>)| disk.contents(path).as_ref() == Some(bytes);
        return assert!(files.iter().all(is_kept), "a log that was refused has changed");
    };
    rig.run(&requests("RPUSH appended x"));
    let digest = stop(rig, &disk);
    let report = inspect(&disk, &Path::new(FOLDER).join("appendonlydir")).expect("the log is there");
    assert!(report.is_sound(), "after a clean stop: {report}");
    assert!(stop(start(&disk).expect("it loads again"), &disk) == digest, "it loads again as other data");
}

fn start(disk: &SimDisk) -> Result<Rig, Box<dyn std::error::Error>> {
    let mut config = rig::config();
    config.appendonly = true;
    let mut rig = Rig::on_disk(config, disk);
    rig.work(|engine| engine.begin_loading())?;
    while rig.server.gates.contains(Gates::LOADING) {
        rig.work(|engine| engine.end_turn());
        rig.server.durability.take_load_failure().map_or(Ok(()), Err)?;
    }
    Ok(rig)
}

fn stop(mut rig: Rig, disk: &SimDisk) -> u128 {
    assert!(rig.work(|engine| engine.shut_down(Shutdown::default())));
    disk.restart_process();
    rig.digest()
}

fn files(mut input: &[u8]) -> Vec<(PathBuf, Vec<u8>)> {
    let (mut parts, mut offset) = (Vec::new(), 0);
    while let Some(end) = memchr::memmem::find(input, SEPARATOR) {
        parts.push(&input[..end]);
        input = &input[end + SEPARATOR.len()..];
    }
    if parts.is_empty() {
        return vec![(Path::new(FOLDER).join("appendonly.aof"), framed(input, &mut offset))];
    }
    parts.push(input);
    let file = |(name, part): (&str, &[u8])| {
        let bytes =
            if part.starts_with(b"REDIS") { rdb::with_checksum(part) } else { framed(part, &mut offset) };
        (Path::new(FOLDER).join("appendonlydir").join(name), bytes)
    };
    ["appendonly.aof.manifest", "base", "one", "two"].into_iter().zip(parts).map(file).collect()
}

/// Writes the lines that `docs/formats.md` describes. `offset` counts the bytes in batches.
fn framed(text: &[u8], offset: &mut usize) -> Vec<u8> {
    let sealed = |text: String| format!("{text}{:08x}\r\n", crc32fast::hash(text.as_bytes())).into_bytes();
    let (mut file, mut batch_start) = (Vec::new(), 0);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            MARK => file.extend(sealed(format!("#L {:016x} {offset:016x} ", 1))),
            OPEN => {
                let len = memchr::memchr(CLOSE, &text[at + 1..]).unwrap_or(text.len());
                file.extend(sealed(format!("#B {len:010x} ")));
                batch_start = file.len();
            }
            CLOSE => {
                *offset += file.len() - batch_start;
                file.extend(format!("#E {:08x}\r\n", crc32fast::hash(&file[batch_start..])).bytes());
            }
            byte => file.push(byte),
        }
    }
    file
}

pub fn seeds() -> Vec<Vec<u8>> {
    let batch = |lines| [&[OPEN], &requests(lines)[..], &[CLOSE]].concat();
    let ours = [vec![MARK], batch("select 0\nSET a 1"), batch("MULTI\nINCR a\nRPUSH b c\nEXEC")].concat();
    let later = [vec![MARK], batch("select 1\nHSET c d e\nPEXPIREAT c 2000000009000")].concat();
    let theirs = [b"#TS:1\r\n", &requests("SELECT 0\nMULTI\nSET d 1\nDEL a\nEXEC")[..]].concat();
    let empty_base = b"REDIS0011\xff\0\0\0\0\0\0\0\0";
    let log = |base: &[u8], one: &[u8], two: &[u8]| [MANIFEST.as_bytes(), base, one, two].join(SEPARATOR);
    vec![
        log(empty_base, &ours, &later),
        log(empty_base, &ours, &later[..later.len() - 9]),
        log(&rdb::sample_file(), b"", &[&ours[..], &theirs].concat()),
        log(&requests("SET a 5"), &theirs, &theirs[..theirs.len() - 14]),
        [&empty_base[..], &theirs].concat(),
        requests(SAMPLE_DATA),
        theirs,
    ]
}

pub fn words() -> Vec<Vec<u8>> {
    let commands =
        ["MULTI", "EXEC", "SELECT 0", "select 0", "BLPOP b 0", "SUBSCRIBE a", "WATCH a", "FLUSHALL"];
    let others: [&[u8]; 8] =
        [&[OPEN], &[CLOSE], &[MARK], SEPARATOR, b"\r\n", b"#TS:", b"type h\n", b"9223372036854775807"];
    commands.map(requests).into_iter().chain(others.map(Vec::from)).collect()
}

#[test]
fn every_seed_loads() {
    for seed in seeds() {
        let disk = SimDisk::new(0, FOLDER);
        for (path, bytes) in files(&seed) {
            assert!(!crate::mentions(&bytes, SHUNNED));
            disk.put(path, &bytes);
        }
        assert_ne!(stop(start(&disk).unwrap(), &disk), 0);
    }
}

#[test]
fn a_batch_that_leaves_a_transaction_open_is_refused() {
    let disk = SimDisk::new(0, FOLDER);
    for (path, bytes) in files(&[&[MARK, OPEN], &requests("MULTI\nSET a 1")[..], &[CLOSE]].concat()) {
        disk.put(path, &bytes);
    }
    let error = start(&disk).err().expect("it is refused").to_string();
    assert!(error.ends_with("holds a transaction with no end"), "{error}");
}
