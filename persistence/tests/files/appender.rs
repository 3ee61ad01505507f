//! The threads. Each wait is for a wake-up, so a missing one fails the test.

use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use slabline_persistence::disk::{Disk, SimDisk};
use slabline_persistence::log::{Appender, Fsync, LogWriter, Rewrite, Settings};

use crate::support::*;

struct Loop {
    disk: SimDisk,
    log: Appender,
    wakes: Receiver<()>,
    data: Vec<u8>,
}

impl Loop {
    fn new(fsync: Fsync) -> Self {
        let disk = new_disk(0);
        Self::of(log_of(&disk, &[]), disk, fsync)
    }

    fn of(writer: LogWriter, disk: SimDisk, fsync: Fsync) -> Self {
        let (waker, wakes) = mpsc::channel();
        let log =
            Appender::start(writer, Settings { fsync, ..Settings::default() }, move || _ = waker.send(()));
        Self { disk, log: log.unwrap(), wakes, data: Vec::new() }
    }

    fn write(&mut self) -> u64 {
        let effects = command(&format!("set key {}", self.data.len()));
        self.data.extend(&effects);
        let mut effects = effects.into();
        let end = self.log.submit(&mut effects);
        assert!(effects.is_empty());
        end
    }

    fn until(&self, condition: impl Fn(&Appender) -> bool) {
        while !condition(&self.log) {
            self.wakes.recv_timeout(Duration::from_secs(60)).expect("no wake-up");
        }
    }

    fn install(&self, rewrite: Rewrite) -> std::io::Result<()> {
        let data = &self.data[..rewrite.position().offset as usize];
        let base = write_rdb(rewrite.create_base()?, Some(rewrite.position()), data)?;
        rewrite.install(base)
    }

    fn assert_all_survives_a_power_cut(&self) {
        self.disk.restart_machine();
        assert!(replay(&self.disk).unwrap().0 == self.data);
    }
}

#[test]
fn always_acknowledges_after_the_sync_and_commits_in_groups() {
    let mut server = Loop::new(Fsync::Always);
    let before = server.disk.operations();
    server.disk.hold_syncs(true);
    let end = (0..100).map(|_| server.write()).last().unwrap();
    assert_eq!(server.log.acknowledged(), 0);
    server.disk.hold_syncs(false);
    server.until(|log| log.acknowledged() == end);
    assert!(server.disk.operations() - before <= 4);
    server.assert_all_survives_a_power_cut();
}

#[test]
fn everysec_acknowledges_during_a_slow_sync_and_syncs_by_itself() {
    let mut server = Loop::new(Fsync::EverySecond);
    server.disk.hold_syncs(true);
    server.write();
    let point = server.log.sync_point();
    let waiter = std::thread::spawn(move || point.wait());
    for _ in 0..50 {
        let end = server.write();
        server.until(|log| log.acknowledged() == end);
    }
    assert_eq!((server.log.synced(), server.log.backlog_bytes()), (0, 0));
    server.disk.hold_syncs(false);
    waiter.join().unwrap().unwrap();
    let end = server.write();
    server.until(|log| log.synced() == end);
    server.assert_all_survives_a_power_cut();
}

#[test]
fn paused_syncs_catch_up_when_they_resume() {
    let mut server = Loop::new(Fsync::Always);
    server.log.configure(Settings { fsync: Fsync::Always, pause_syncs: true, ..Settings::default() });
    let end = server.write();
    server.until(|log| log.acknowledged() == end);
    assert_eq!(server.log.synced(), 0);
    server.log.configure(Settings { fsync: Fsync::Always, ..Settings::default() });
    server.until(|log| log.synced() == end);
}

#[test]
fn a_full_disk_holds_writes_until_there_is_room() {
    let mut server = Loop::new(Fsync::Always);
    server.disk.set_capacity(Some(server.disk.used_bytes() + 30));
    let end = server.write();
    server.until(Appender::is_failing);
    assert_eq!((server.log.acknowledged(), server.log.backlog_bytes()), (0, end));
    assert!(server.log.failure().is_some() && server.log.sync_point().wait().is_err());
    server.disk.set_capacity(None);
    server.until(|log| log.acknowledged() == end && !log.is_failing());
    server.assert_all_survives_a_power_cut();
}

#[test]
fn bytes_lost_in_a_failed_sync_call_for_a_rewrite() {
    let mut server = Loop::new(Fsync::Never);
    let first = server.write();
    server.until(|log| log.written() == first);
    server.disk.set_evicts_on_failed_sync(true);
    server.disk.fail(0, 1);
    assert!(server.log.sync_point().wait().is_err());
    server.until(|log| log.needs_rewrite() && log.is_failing());
    server.write();
    let rewrite = server.log.begin_rewrite();
    let end = server.write();
    assert_eq!(server.log.acknowledged(), first);
    server.install(rewrite).unwrap();
    server.until(|log| log.acknowledged() == end && !log.is_failing());
    server.assert_all_survives_a_power_cut();
}

#[test]
fn rewrites_split_the_stream_at_their_instant() {
    let mut server = Loop::new(Fsync::Never);
    for round in 0..30 {
        server.write();
        let (superseded, rewrite) = (server.log.begin_rewrite(), server.log.begin_rewrite());
        server.write();
        assert!(server.install(superseded).is_err());
        if round % 3 > 0 {
            server.install(rewrite).unwrap();
        }
    }
    assert_eq!(server.disk.list(LOG_FOLDER.as_ref()).unwrap().len(), 3);
    assert_eq!(
        server.log.sizes().current as usize + server.disk.contents(MANIFEST).unwrap().len(),
        server.disk.used_bytes()
    );
    server.write();
    server.log.close().unwrap();
    server.disk.restart_machine();
    assert!(replay(&server.disk).unwrap().0 == server.data);
}

#[test]
fn a_new_log_has_no_manifest_until_its_base_is_whole() {
    let disk = new_disk(0);
    let mut server = Loop::of(LogWriter::create(&disk.shared(), &names()), disk, Fsync::Always);
    let rewrite = server.log.begin_rewrite();
    let end = server.write();
    server.until(|log| log.acknowledged() == end);
    drop(rewrite);
    server.until(Appender::needs_rewrite);
    let rewrite = server.log.begin_rewrite();
    server.write();
    assert_eq!(server.disk.contents(MANIFEST), None);
    server.install(rewrite).unwrap();
    server.assert_all_survives_a_power_cut();
}
