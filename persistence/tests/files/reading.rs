//! Tears, damage, and logs that the peers wrote or appended to.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use slabline_persistence::disk::{Access, Disk, LocalDisk};
use slabline_persistence::log::{LogWriter, Replay, write_select};
use slabline_persistence::{Error, Names};

use crate::support::*;

const LINES: [&str; 3] = ["set a 1", "set b 22", "set c 333"];
const MARK_BYTES: usize = 47;
const FRAME_BYTES: usize = 37;

fn fixture(name: &str) -> Names {
    Names::in_folder(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR")))
}

fn local() -> Arc<dyn Disk> {
    Arc::new(LocalDisk)
}

#[test]
fn any_tear_falls_back_to_the_last_whole_batch_and_later_writes_survive() {
    let ends = [1, 2, 3].map(|count| MARK_BYTES + commands(&LINES[..count]).len() + count * FRAME_BYTES);
    for cut in MARK_BYTES..=ends[2] {
        for zeros in [0, 5, 300] {
            let disk = new_disk(0);
            log_of(&disk, &LINES);
            edit(&disk, FIRST, |bytes| _ = bytes.splice(cut.., vec![0; zeros]));
            let whole = ends.iter().filter(|&&end| end <= cut).count();
            let is_torn = zeros > 0 || !(cut == MARK_BYTES || ends.contains(&cut));
            let strict = Replay::open(&disk.shared(), &names(), false).unwrap().finish();
            assert_eq!(matches!(strict, Err(Error::Torn(_))), is_torn);
            assert_eq!(replay(&disk).unwrap().1.torn_tail.is_some(), is_torn);
            resume(&disk).append(&[&command("set d 4")]).unwrap();
            assert_eq!(replay(&disk).unwrap().0, [commands(&LINES[..whole]), command("set d 4")].concat());
        }
    }
}

#[test]
fn no_flipped_bit_passes_as_a_tear_or_changes_the_data() {
    let disk = new_disk(0);
    log_of(&disk, &LINES);
    for at in 0..disk.contents(FIRST).unwrap().len() {
        for bit in 0..8 {
            edit(&disk, FIRST, |bytes| bytes[at] ^= 1 << bit);
            match replay(&disk) {
                Err(Error::Damaged { path, offset, .. }) => {
                    assert!(path == *FIRST && offset <= at as u64 + 80)
                }
                // Without its tag a mark is a mere comment, and the base has the same position.
                Ok((data, _)) if at < 3 => assert_eq!(data, commands(&LINES)),
                other => panic!("byte {at}, bit {bit}: {other:?}"),
            }
            edit(&disk, FIRST, |bytes| bytes[at] ^= 1 << bit);
        }
    }
}

#[test]
fn a_cut_in_an_earlier_file_is_damage() {
    for cut in [1, command(LINES[2]).len() + FRAME_BYTES] {
        let disk = new_disk(0);
        log_of(&disk, &LINES).begin_rewrite().unwrap();
        edit(&disk, FIRST, |bytes| bytes.truncate(bytes.len() - cut));
        assert!(matches!(replay(&disk), Err(Error::Damaged { .. })));
    }
}

#[test]
fn a_peers_transaction_is_all_or_nothing() {
    let (before, inside, after) =
        (command("set a 1"), commands(&["MULTI", "incr a"]), commands(&["incr a", "EXEC"]));
    let file = [b"#TS:1\r\n", &before[..], &inside, b"#TS:2\r\n", &after].concat();
    for cut in 7 + before.len()..=file.len() {
        let disk = new_disk(0);
        disk.put("/data/appendonly.aof", &file[..cut]);
        let expected =
            if cut == file.len() { [&before[..], &inside, &after].concat() } else { before.clone() };
        assert_eq!(replay(&disk).unwrap().0, expected);
    }
}

#[test]
fn a_false_length_in_a_peers_log_is_damage() {
    let disk = new_disk(0);
    disk.put(
        "/data/appendonly.aof",
        &[b"*2\r\n$3\r\ndel\r\n$900\r\na\r\n", &command("set b 1")[..]].concat(),
    );
    assert!(matches!(replay(&disk), Err(Error::Damaged { offset: 0, .. })));
}

#[test]
fn pieces_larger_than_the_window_load() {
    let big = command(&format!("set big {}", "x".repeat(700_000)));
    let many = [command("MULTI"), command("incr n").repeat(30_000), command("EXEC")].concat();
    let disk = new_disk(0);
    log_of(&disk, &[]).append(&[&big, &many]).unwrap();
    edit(&disk, FIRST, |bytes| bytes.extend([&big[..], &many].concat()));
    assert!(replay(&disk).unwrap().0 == [big, many].concat().repeat(2));
}

#[test]
fn a_single_file_with_a_preamble_moves_into_the_folder() {
    let disk = new_disk(0);
    let preamble = write_rdb(Vec::new(), None, &command(LINES[0])).unwrap();
    disk.put("/data/appendonly.aof", &[preamble, command(LINES[1])].concat());
    resume(&disk).append(&[&command(LINES[2])]).unwrap();
    assert_eq!(replay(&disk).unwrap().0, commands(&LINES));
    assert_eq!(disk.list("/data".as_ref()).unwrap(), ["appendonlydir"]);
}

#[test]
fn the_position_survives_a_rewrite_and_a_peers_appends() {
    let disk = new_disk(0);
    let mut log = log_of(&disk, &LINES);
    rewrite(&disk.shared(), &names(), &mut log, &commands(&LINES)).unwrap();
    let appended = commands(&["SELECT 0", "set d 4"]);
    edit(&disk, SECOND, |bytes| bytes.extend(&appended));
    let position = resume(&disk).position();
    assert_eq!(
        (position.id, position.offset),
        (log.position().id, (commands(&LINES).len() + appended.len()) as u64)
    );
}

#[test]
fn what_a_peer_appended_to_a_torn_batch_is_kept() {
    let mut kept = Vec::new();
    write_select(&mut kept, 12);
    assert_eq!(kept, command("select 12"));
    for repeats in [1, 50] {
        let (disk, lost) = (new_disk(0), command(&"x".repeat(300)));
        log_of(&disk, &[]).append(&[&kept, &lost]).unwrap();
        let appended = [command("SELECT 0"), command("incr n").repeat(repeats)].concat();
        edit(&disk, FIRST, |bytes| _ = bytes.splice(bytes.len() - 13 - lost.len().., appended.clone()));
        resume(&disk).append(&[&lost]).unwrap();
        assert_eq!(replay(&disk).unwrap().0, [&kept[..], &appended, &lost].concat());
    }
}

#[test]
fn what_a_peer_appended_to_a_torn_line_is_kept() {
    let (ours, theirs) = (command(LINES[0]), commands(&["SELECT 0", "incr n"]));
    let closing = MARK_BYTES + 24 + ours.len();
    for cut in (MARK_BYTES..=MARK_BYTES + 24).chain(closing..=closing + 13) {
        for stamp in [&b""[..], b"#TS:17\r\n"] {
            let disk = new_disk(0);
            log_of(&disk, &LINES[..1]);
            edit(&disk, FIRST, |bytes| _ = bytes.splice(cut.., [stamp, &theirs].concat()));
            let kept = if cut >= closing { &ours[..] } else { &[] };
            assert_eq!(replay(&disk).unwrap().0, [kept, &theirs].concat(), "cut at {cut}");
        }
    }
}

#[test]
fn a_log_goes_on_after_a_tear_of_ours_and_then_one_of_a_peers() {
    let (ours, later) = (commands(&["del a", "multi", "del b", "exec"]), command("del c"));
    let theirs = [b"#TS:1\r\n", &command("SELECT 0")[..]].concat();
    let disk = new_disk(0);
    log_of(&disk, &[]).append(&[&ours]).unwrap();
    let whole = disk.contents(FIRST).unwrap();
    let mut loaded_count = 0;
    for cut in MARK_BYTES..whole.len() {
        for appended in (0..=theirs.len()).flat_map(|len| [&theirs[..len], &theirs[len.min(7)..len]]) {
            disk.put(FIRST, &[&whole[..cut], appended].concat());
            let Ok((loaded, _)) = replay(&disk) else { continue };
            resume(&disk).append(&[&later]).unwrap();
            let again = replay(&disk).map(|(data, _)| data).map_err(|error| error.to_string());
            assert_eq!(again, Ok([loaded, later.clone()].concat()), "{cut}, {}", appended.escape_ascii());
            loaded_count += 1;
        }
    }
    assert!(loaded_count > 2000, "{loaded_count}");
}

#[test]
fn mutated_logs_never_panic_or_yield_unverified_batches() {
    let mut rng = fastrand::Rng::with_seed(3);
    let tail = [b"#TS:1\r\n", &commands(&["SELECT 0", "MULTI", "incr n", "EXEC"])[..]].concat();
    for round in 0..3000 {
        let (disk, has_peer_tail) = (new_disk(0), round % 2 == 0);
        log_of(&disk, &LINES);
        edit(&disk, FIRST, |bytes| {
            bytes.extend(tail.iter().filter(|_| has_peer_tail));
            for _ in 0..rng.u8(1..4) {
                let at = rng.usize(..bytes.len());
                let removed = at..bytes.len().min(at + rng.usize(..3));
                bytes.splice(removed, rng.choice(*b"\0\r\n#*$9fB").filter(|_| rng.bool()));
            }
        });
        if let (Ok((data, _)), false) = (replay(&disk), has_peer_tail) {
            assert!(commands(&LINES).starts_with(&data), "round {round}");
        }
    }
}

#[test]
fn stored_logs_load() {
    let expected = commands(&["select 0", "set a 1", "multi", "incr a", "incr a", "exec"]);
    for name in ["redis", "valkey", "slabline"] {
        let (data, end) = replay_in(&local(), &fixture(name)).unwrap();
        assert_eq!(data.to_ascii_lowercase(), expected, "{name}");
        assert_eq!((end.position.is_some(), end.torn_tail), (name == "slabline", None));
    }
}

#[test]
fn real_files_are_private_and_their_names_are_locked() {
    let folder = tempfile::tempdir().unwrap();
    let names = Names { log: "odd \"näme\".aof".into(), ..Names::in_folder(folder.path()) };
    let lock = LocalDisk.lock(&names.folder, "a", Access::Write).unwrap();
    assert!(LocalDisk.lock(&names.folder, "a", Access::Read).is_err());
    LocalDisk.lock(&names.folder, "b", Access::Write).unwrap();
    drop(lock);
    let _readers = [(); 2].map(|()| LocalDisk.lock(&names.folder, "a", Access::Read).unwrap());
    assert!(LocalDisk.lock(&names.folder, "a", Access::Write).is_err());

    let mut log = LogWriter::create(&local(), &names);
    rewrite(&local(), &names, &mut log, &command(LINES[0])).unwrap();
    log.append(&[&command(LINES[1]), &command(LINES[2])]).unwrap();
    assert_eq!(replay_in(&local(), &names).unwrap().0, commands(&LINES));
    let mode = |path: std::path::PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    let files = names.log_folder_path().read_dir().unwrap().map(|entry| mode(entry.unwrap().path()));
    assert_eq!((mode(names.log_folder_path()), files.collect()), (0o700, vec![0o600; 3]));
}
