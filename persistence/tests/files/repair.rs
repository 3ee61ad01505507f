//! `check` and `fix`.

use slabline_persistence::disk::{Access, Disk};
use slabline_persistence::rdb::{Attributes, Element, Version, Writer};
use slabline_persistence::{check, fix};

use crate::support::*;

#[test]
fn any_part_of_a_sound_log_checks() {
    let disk = new_disk(0);
    log_of(&disk, &["set a 1"]);
    for (path, files) in [(LOG_FOLDER, 2), (MANIFEST, 2), (BASE, 1), (FIRST, 1)] {
        let report = check(&disk.shared(), path.as_ref()).unwrap();
        assert!(report.is_sound() && report.files.len() == files, "{report}");
    }
    assert!(check(&disk.shared(), "/data/absent".as_ref()).is_err());
}

#[test]
fn fixing_a_log_keeps_the_prefix_and_every_original() {
    let disk = new_disk(0);
    let mut log = log_of(&disk, &["set a 1", "set b 2"]);
    log.begin_rewrite().and_then(|_| log.append(&[&command("set c 3")])).unwrap();
    edit(&disk, FIRST, |bytes| *bytes.iter_mut().nth_back(15).unwrap() ^= 1);
    let originals = [MANIFEST, FIRST, SECOND].map(|path| (path, disk.contents(path)));
    assert!(!check(&disk.shared(), LOG_FOLDER.as_ref()).unwrap().is_sound());

    let server = disk.lock("/data".as_ref(), &names().log_lock_name(), Access::Write).unwrap();
    assert!(fix(&disk.shared(), LOG_FOLDER.as_ref()).is_err());
    drop(server);
    assert!(fix(&disk.shared(), LOG_FOLDER.as_ref()).unwrap().is_sound());
    disk.restart_machine();
    assert_eq!(replay(&disk).unwrap().0, command("set a 1"));
    slabline_persistence::recovery::remove_litter(&disk, &names(), true).unwrap();
    for (path, bytes) in originals {
        assert_eq!(disk.contents(format!("{path}.orig")), bytes);
    }
}

#[test]
fn a_repair_leaves_no_torn_line_behind() {
    for rest in ["#T#TS:\n", "#T*2\r\n$6\r\nSELECT\r\nx", "#T*2\r\nx"] {
        let disk = new_disk(0);
        disk.put("/data/log", &[&command("set a 1"), rest.as_bytes()].concat());
        assert!(fix(&disk.shared(), "/data/log".as_ref()).unwrap().is_sound());
        let report = check(&disk.shared(), "/data/log".as_ref()).unwrap();
        assert!(report.fault.is_none(), "{rest:?}: {report}");
    }
}

#[test]
fn fixing_a_snapshot_keeps_its_whole_keys() {
    let mut writer = Writer::new(Vec::new(), Version::Classic);
    for key in [b"a", b"b", b"c"] {
        writer.string(key, Attributes::default(), Element::Bytes(b"value")).unwrap();
    }
    let (disk, file) = (new_disk(0), writer.finish().unwrap());
    disk.put(SNAPSHOT, &file[..file.len() - 11]);
    assert!(fix(&disk.shared(), SNAPSHOT.as_ref()).unwrap().is_sound());
    let report = check(&disk.shared(), SNAPSHOT.as_ref()).unwrap();
    assert!(report.fault.is_none() && report.files[0].keys == 2, "{report}");
    assert_eq!(disk.contents("/data/dump.rdb.orig").unwrap(), file[..file.len() - 11]);
}

#[test]
fn fix_leaves_alone_what_it_does_not_understand() {
    let array = include_bytes!("../fixtures/redis/array.rdb");
    for (path, bytes) in
        [(SNAPSHOT, &array[..]), (SNAPSHOT, b"junk"), ("/data/notes", b"junk"), (MANIFEST, b"junk")]
    {
        let disk = new_disk(0);
        disk.put(path, bytes);
        assert!(!fix(&disk.shared(), path.as_ref()).unwrap().is_sound());
        assert_eq!(disk.contents(path).unwrap(), bytes);
    }
}
