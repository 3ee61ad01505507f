//! Several servers in one folder.

use std::fs;
use std::os::unix::fs::symlink;

use slabline_test_support::{Folder, Launch, Reply, slabline_binary};

use super::{NO_LOG, keys_of};

#[test]
fn a_file_name_is_shared_only_while_nobody_writes_it() {
    let folder = Folder::default();
    let unsaved = || folder.launch(Launch::slabline(), NO_LOG).args(["--save", ""]);
    {
        let (first, _second) = (unsaved().start(), unsaved().start());
        folder.assert_refused("", &["another server", "dump.rdb"]);
        for request in ["CONFIG SET appendonly yes", "SAVE"] {
            assert!(first.connect().run(request).is_error(), "{request}");
        }
        assert!(folder.names().is_empty());
    }
    let first = folder.start("");
    first.connect().ok("SET key value");
    folder.assert_refused("", &["another server", "dump.rdb"]);
    folder.assert_refused("--dbfilename other.rdb", &["another server", "appendonly.aof"]);
    folder.assert_refused("--appendfilename other.aof", &["another server", "dump.rdb"]);
    assert!(unsaved().refused().contains("dump.rdb"));
    drop(first);
    assert_eq!(folder.start("").connect().run("GET key"), Reply::bulk("value"));
}

#[test]
fn servers_with_different_file_names_share_a_folder() {
    let folder = Folder::default();
    let settings = [
        "--dbfilename a.rdb --appendonly no",
        "--dbfilename b.rdb --appendonly no",
        "--dbfilename c.rdb --appendfilename c.aof",
        "--dbfilename d.rdb --appendfilename d.aof",
        "--dbfilename e.rdb --appenddirname e --appendfilename d.aof",
    ];
    let servers = settings.map(|args| folder.start(args));
    for (number, server) in servers.iter().enumerate() {
        server.connect().pipeline([&format!("SET {number} v"), "SAVE"]);
    }
    servers[2].connect().rewrite_log();
    drop(servers);
    for (number, server) in settings.map(|args| folder.start(args)).iter().enumerate() {
        assert_eq!(keys_of(server), number.to_string());
    }
}

#[test]
fn a_running_server_cannot_take_the_files_of_another() {
    let folder = Folder::default();
    symlink(".", folder.path("link")).unwrap();
    let _first = folder.start("");
    let second = folder.start("--dbfilename b.rdb --appendonly no --enable-protected-configs yes");
    let mut client = second.connect();
    let elsewhere = format!("CONFIG SET dbfilename dump.rdb dir {}", folder.path("link").display());
    for request in ["CONFIG SET dbfilename dump.rdb", "CONFIG SET appendonly yes", &elsewhere] {
        let reply = client.run(request);
        assert!(format!("{reply:?}").contains("another server"), "{request}: {reply:?}");
    }
    client.ok("SAVE");
    let third = folder.launch(Launch::slabline(), "--dbfilename b.rdb --appendonly no");
    assert!(third.refused().contains("another server"));
}

#[test]
fn a_start_removes_only_its_own_unfinished_files() {
    let folder = Folder::default();
    // They hold the CRC-32 of `a.rdb` and of `b.rdb`.
    let (own, others) =
        ("temp-slabline-d7c56304-0123456789abcdef", "temp-slabline-906519d4-0123456789abcdef");
    for name in [own, others, "temp-slabline-0123456789abcdef"] {
        fs::write(folder.path(name), "unfinished").unwrap();
    }
    folder.start("--dbfilename a.rdb --appendonly no");
    assert_eq!(folder.names(), [std::path::PathBuf::from(others)]);
}

#[test]
fn a_stopped_servers_snapshot_is_repaired_beside_a_running_server() {
    let folder = Folder::default();
    folder.start("--dbfilename b.rdb --appendonly no").shut_down("SAVE");
    let running = folder.start("");
    running.connect().ok("SAVE");
    assert_eq!(folder.run(slabline_binary(), "check b.rdb --fix").0, Some(0));
    assert_eq!(folder.run(slabline_binary(), "check dump.rdb --fix").0, Some(1));
}

/// The library stands in for a file system that answers every request for a lock with `ENOLCK`.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_file_system_without_locks_is_usable() {
    const SOURCE: &str = "
        #define _GNU_SOURCE
        #include <errno.h>
        #include <fcntl.h>
        #include <stdarg.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int flock(int fd, int operation) { errno = ENOLCK; return -1; }
        int fcntl(int fd, int command, ...) {
            if (command == F_OFD_SETLK || command == F_OFD_GETLK) return flock(fd, 0);
            va_list rest;
            va_start(rest, command);
            return syscall(SYS_fcntl, fd, command, va_arg(rest, long));
        }";
    let (tools, folder) = (Folder::default(), Folder::default());
    fs::write(tools.path("nolocks.c"), SOURCE).unwrap();
    let (code, output) = tools.run("cc".into(), "-shared -fPIC -o nolocks.so nolocks.c");
    assert_eq!(code, Some(0), "{output}");
    let server = folder.launch(Launch::slabline(), "").env("LD_PRELOAD", tools.path("nolocks.so")).start();
    server.connect().pipeline(["SET key value", "SAVE"]);
    assert!(server.output().contains("cannot be locked"), "{}", server.output());
    assert_eq!(keys_of(&server.restart()), "key");
}
