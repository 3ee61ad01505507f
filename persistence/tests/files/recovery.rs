//! The choice between a log and a snapshot.

use slabline_persistence::Error;
use slabline_persistence::custody::Custody;
use slabline_persistence::disk::{Disk, SimDisk};
use slabline_persistence::rdb::{Version, Writer};
use slabline_persistence::recovery::{self, Likeness, Plan, Relation};

use crate::support::*;

/// The outcomes with `appendonly` on and off.
fn plans(disk: &SimDisk) -> [Result<Plan, Relation>; 2] {
    [true, false].map(|appendonly| {
        recovery::plan(&Custody::new(disk.shared()), &names(), appendonly).map_err(|error| {
            let message = error.to_string();
            assert!(message.contains(SNAPSHOT) && message.contains(LOG_FOLDER) && message.contains("move"));
            let Error::Conflict(conflict) = error else { panic!("{message}") };
            conflict.relation
        })
    })
}

#[test]
fn a_lone_data_set_is_never_ignored() {
    let disk = new_disk(0);
    assert_eq!(plans(&disk), [Ok(Plan::Nothing), Ok(Plan::Nothing)]);
    let mut log = log_of(&disk, &[]);
    assert_eq!(plans(&disk), [Ok(Plan::Log), Ok(Plan::Nothing)]);
    log.append(&[&command("set a 1")]).unwrap();
    assert_eq!(plans(&disk), [Ok(Plan::Log), Err(Relation::Alone)]);

    let disk = new_disk(0);
    save(&disk.shared(), None, b"x").unwrap();
    assert_eq!(plans(&disk), [Ok(Plan::Snapshot), Ok(Plan::Snapshot)]);
}

#[test]
fn positions_decide_within_one_log() {
    let disk = new_disk(0);
    let mut log = log_of(&disk, &["set a 1"]);
    let (earlier, shorter) = (log.position(), disk.contents(FIRST).unwrap());
    log.append(&[&command("set b 2")]).unwrap();
    save(&disk.shared(), Some(earlier), b"x").unwrap();
    assert_eq!(plans(&disk), [Ok(Plan::Log), Err(Relation::Ahead)]);
    save(&disk.shared(), Some(log.position()), b"x").unwrap();
    assert_eq!(plans(&disk), [Ok(Plan::Log), Ok(Plan::Snapshot)]);
    disk.put(FIRST, &shorter);
    assert_eq!(plans(&disk), [Err(Relation::Ahead), Ok(Plan::Snapshot)]);
}

#[test]
fn data_decides_between_unrelated_files_whichever_was_written_last() {
    let disk = new_disk(0);
    let mut log = log_of(&disk, &["set a 1"]);
    save(&disk.shared(), None, b"x").unwrap();
    for _ in 0..2 {
        let [Ok(Plan::LogUnless(doubt)), Ok(Plan::Snapshot)] = plans(&disk) else { panic!() };
        assert_eq!(doubt.harmless, None);
        log.append(&[&command("set b 2")]).unwrap();
    }
    disk.put(SNAPSHOT, &Writer::new(Vec::new(), Version::Classic).finish().unwrap());
    let [Ok(Plan::LogUnless(on)), Ok(Plan::SnapshotUnless(off))] = plans(&disk) else { panic!() };
    assert_eq!([on.harmless, off.harmless], [Likeness::Earlier, Likeness::Different].map(Some));
}

#[test]
fn a_lost_or_shortened_manifest_does_not_make_litter_of_data() {
    let disk = new_disk(0);
    log_of(&disk, &["set a 1"]);
    let assert_refused = || {
        assert!(matches!(
            recovery::plan(&Custody::new(disk.shared()), &names(), true),
            Err(Error::Layout { .. })
        ));
        assert!(recovery::remove_litter(&disk, &names(), true).is_err() && disk.contents(FIRST).is_some());
    };
    disk.put(MANIFEST, b"file appendonly.aof.1.base.rdb seq 1 type b\n");
    assert_refused();
    disk.remove(MANIFEST.as_ref()).unwrap();
    assert_refused();
}

#[test]
fn a_bad_manifest_line_is_refused_with_its_offset() {
    for line in [
        "file ../x seq 2 type i",
        "file x seq 1 type i",
        "file a seq 2 type i",
        "file a seq 2 type b",
        "file x seq 2",
        "file x seq 2 type",
        "\0\0",
    ] {
        let disk = new_disk(0);
        disk.put(MANIFEST, format!("file a seq 1 type i\r\n{line}\n").as_bytes());
        assert!(matches!(replay(&disk), Err(Error::Damaged { offset: 21, .. })), "{line}");
    }
}
