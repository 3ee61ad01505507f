//! `slabline check`.

use std::fs;

use slabline_test_support::{Folder, Reply, slabline_binary};

use super::{NO_LOG, damage, keys_of, logged_folder};

#[track_caller]
fn assert_check(folder: &Folder, args: &str, code: i32, expected: &str) {
    let (found, output) = folder.run(slabline_binary(), &format!("check {args}"));
    assert!(found == Some(code) && output.contains(expected), "check {args}: {found:?}\n{output}");
}

#[test]
fn sound_files_pass_and_stay_as_they_are() {
    let (folder, increment) = logged_folder();
    folder.start("").shut_down("SAVE");
    let files = folder.files();
    for path in ["dump.rdb", "appendonlydir", "appendonlydir/appendonly.aof.manifest", &increment] {
        assert_check(&folder, path, 0, "No fault found");
        assert_check(&folder, &format!("--fix {path}"), 0, "No fault found");
    }
    assert_check(&folder, "dump.rdb", 0, "RDB version 9, 4 keys");
    assert!(folder.files() == files);
}

#[test]
fn a_damaged_log_is_reported_and_then_repaired() {
    let (folder, increment) = logged_folder();
    damage(&folder, &increment, "second-value");
    let files = folder.files();
    assert_check(&folder, "appendonlydir", 1, &format!("{increment}, offset"));
    assert!(folder.files() == files);

    assert_check(&folder, "appendonlydir --fix", 0, ".orig");
    assert_check(&folder, "appendonlydir", 0, "No fault found");
    assert_eq!(keys_of(&folder.start("")), "base first");
    let original = fs::read(folder.path(format!("{increment}.orig"))).unwrap();
    assert_eq!(original, files[std::path::Path::new(&increment)]);
}

#[test]
fn a_cut_snapshot_is_repaired_to_its_whole_keys() {
    let folder = Folder::default();
    let server = folder.start(NO_LOG);
    server.connect().ok("MSET a value b value c value");
    server.shut_down("");
    folder.edit("dump.rdb", |bytes| bytes.truncate(bytes.len() - 11));
    assert_check(&folder, "dump.rdb", 1, "ends too early");
    assert_check(&folder, "dump.rdb --fix", 0, "Kept 2 keys");
    assert_eq!(folder.start(NO_LOG).connect().run("DBSIZE").int(), 2);
}

#[test]
fn what_cannot_be_checked_or_repaired_fails() {
    let (folder, _) = logged_folder();
    fs::write(folder.path("notes.txt"), "not a data file\n").unwrap();
    assert_check(&folder, "notes.txt --fix", 1, "cannot repair");
    assert_check(&folder, "absent.rdb", 1, "absent.rdb does not exist");
    for args in ["", "--fix", "a b", "--repair a"] {
        assert_check(&folder, args, 1, "slabline check PATH [--fix]");
    }
    let _server = folder.start("");
    assert_check(&folder, "appendonlydir", 0, "No fault found");
    assert_check(&folder, "appendonlydir --fix", 1, "another");
}

/// The commands in RESP. Words end at spaces.
fn resp(lines: &[&str]) -> String {
    let word = |word: &str| format!("${}\r\n{word}\r\n", word.len());
    let command = |line: &&str| {
        format!("*{}\r\n{}", line.split(' ').count(), String::from_iter(line.split(' ').map(word)))
    };
    lines.iter().map(command).collect()
}

#[test]
fn a_check_and_a_start_name_the_same_command_and_place() {
    let many = vec!["SET a 1"; 10_000];
    for (before, bad, cause) in [
        (&["SET a 1"][..], &["NO.SUCH secret"][..], "NO.SUCH is an unknown command"),
        (&many, &["NO.SUCH"], "NO.SUCH is an unknown command"),
        (&["MULTI", "SET a 1"], &["NO.SUCH secret", "EXEC"], "NO.SUCH is an unknown command"),
        (&["SET a 1"], &["SET a"], "the command SET fails: ERR wrong number"),
        (&["SET a 1", "INCR a"], &["LPUSH a b"], "the command LPUSH fails: WRONGTYPE"),
        (&["SET a 1"], &["SELECT 16"], "the command SELECT fails"),
        (&["SET a 1", "MULTI", "LPUSH a b"], &["EXEC"], "a command of the transaction that ends here fails"),
    ] {
        let (folder, text) = (Folder::default(), [resp(before), resp(bad), resp(&["SET z 1"])].concat());
        fs::write(folder.path("appendonly.aof"), &text).unwrap();
        let expected = format!("appendonly.aof, offset {}: {cause}", resp(before).len());
        folder.assert_refused("", &[&expected]);
        assert_check(&folder, "appendonly.aof", 1, &expected);
        assert_check(&folder, "appendonly.aof --fix", 1, &expected);
        assert_eq!(fs::read_to_string(folder.path("appendonly.aof")).unwrap(), text);
    }
}

#[test]
fn an_unknown_command_is_found_through_the_folder_or_in_its_file_alone() {
    let (folder, increment) = logged_folder();
    let offset =
        fs::metadata(folder.path(&increment)).unwrap().len() as usize + resp(&["RENAME base b"]).len();
    folder.edit(&increment, |bytes| bytes.extend(resp(&["RENAME base b", "WIPE"]).bytes()));
    let expected = format!("{increment}, offset {offset}: WIPE is an unknown command");
    folder.assert_refused("", &[&expected]);
    fs::write(folder.path("redis.conf"), "rename-command FLUSHDB WIPE").unwrap();
    for path in ["appendonlydir", &increment] {
        assert_check(&folder, path, 1, &expected);
        assert_check(&folder, &format!("{path} --config redis.conf"), 0, "No fault found");
    }
}

#[test]
fn a_snapshot_is_checked_against_the_servers_settings() {
    let folder = Folder::default();
    let server = folder.start("--appendonly no --databases 32");
    server.connect().pipeline(["SELECT 20", "SET k v", "SAVE"]);
    fs::write(folder.path("redis.conf"), "databases 32").unwrap();
    assert_check(&folder, "dump.rdb", 1, "databases");
    assert_check(&folder, "dump.rdb --config redis.conf", 0, "No fault found");
}

#[test]
fn a_logged_script_that_meets_an_error_keeps_its_writes() {
    for ending in [
        "return(redis.error_reply('no'))",
        "return{1,{err='no'}}",
        "error('no')",
        "redis.call('lpush','n','x')",
        "redis.pcall('lpush','n','x');redis.call('decr','n');redis.call('incr','n')",
    ] {
        let (folder, script) = (Folder::default(), format!("EVAL redis.call('incr','n');{ending} 0"));
        let commands = resp(&[&script, "MULTI", &script, "INCR n", "EXEC", "INCR n"]);
        fs::write(folder.path("appendonly.aof"), &commands).unwrap();
        assert_check(&folder, "appendonly.aof", 0, "No fault found");
        fs::write(folder.path("bad.aof"), commands + &resp(&["MULTI", "LPUSH n x", &script, "EXEC"]))
            .unwrap();
        assert_check(&folder, "bad.aof", 1, "WRONGTYPE");
        assert_eq!(folder.start("").connect().run("GET n"), Reply::bulk("4"), "{ending}");
    }
}

#[test]
fn a_manifest_that_lacks_later_writes_fails_the_check_as_it_does_the_start() {
    let (folder, increment) = logged_folder();
    folder.edit("appendonlydir/appendonly.aof.manifest", |text| {
        text.truncate(memchr::memchr(b'\n', text).unwrap() + 1);
    });
    folder.assert_refused("", &[&increment, "later writes"]);
    assert_check(&folder, "appendonlydir", 1, &format!("{increment}: this file holds later writes"));
}
