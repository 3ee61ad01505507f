//! Files that Redis 8.8, Valkey 9.1 and the first Slabline wrote.

use slabline_persistence::rdb::stream::{Id, Part, Summary};
use slabline_persistence::rdb::{Element, ErrorKind, Reader, Record};

use crate::model::{Owned, fixture, load, restore, sample};

const PEERS: [&str; 2] = ["redis", "valkey"];

#[test]
fn every_encoding_of_the_peers_loads() {
    for peer in PEERS {
        for (name, has_idle) in [("packed", true), ("plain", false)] {
            let mut data = load(&fixture(&format!("{peer}/{name}.rdb"))).unwrap();
            for (attributes, _) in data.values_mut() {
                assert_eq!(attributes.idle_secs.take().is_some(), has_idle);
                assert_eq!(attributes.frequency.take().is_some(), !has_idle);
            }
            assert!(data == sample(), "{peer}/{name}");
        }
    }
}

#[test]
fn our_first_files_load() {
    let mut expected = sample();
    assert!(load(&fixture("slabline/version-12.rdb")).unwrap() == expected);
    expected.remove(&(0, "expiring".into()));
    assert!(load(&fixture("slabline/version-9.rdb")).unwrap() == expected);
}

#[test]
fn payloads_of_the_peers_restore() {
    for peer in PEERS {
        for key in ["text", "list", "ints64", "set", "hash", "zset", "expiring"] {
            let value = restore(&fixture(&format!("{peer}/{key}.dump"))).unwrap();
            assert!(value == sample()[&(0, key.into())].1, "{peer}/{key}");
        }
    }
}

#[test]
fn a_cluster_nodes_slot_sizes_are_passed_over() {
    for peer in PEERS {
        let data = load(&fixture(&format!("{peer}/cluster.rdb"))).unwrap();
        assert_eq!(data[&(0, "a".into())].1, Owned::String("1".into()));
    }
}

#[test]
fn streams_of_the_peers_load() {
    for peer in PEERS {
        let file = fixture(&format!("{peer}/stream.rdb"));
        let mut reader = Reader::new(&file[..]);
        while !matches!(reader.next_record().unwrap().unwrap(), Record::Key(_)) {}
        let (last_id, fields) = (Id { ms: 1, sequence: 1 }, [Element::Bytes(b"a"), Element::Bytes(b"b")]);
        assert_eq!(reader.next_stream_part().unwrap(), Some(Part::Entry(last_id, fields[..].into())));
        let summary = Summary { last_id, max_deleted_id: Id::default(), entries_added: 1 };
        assert_eq!(reader.next_stream_part().unwrap(), Some(Part::Summary(summary)));
        assert_eq!(reader.next_stream_part().unwrap(), None);
        assert_eq!(reader.next_record().unwrap(), None);
    }
}

#[test]
fn what_we_lack_is_named() {
    let error = load(&fixture("redis/array.rdb")).unwrap_err();
    assert!(matches!(*error.kind, ErrorKind::Unsupported(_)));
    assert!(error.to_string().ends_with(r#"key "cells": Slabline cannot load an array"#), "{error}");
}

#[test]
fn a_function_library_is_a_record() {
    for peer in PEERS {
        let file = fixture(&format!("{peer}/function.rdb"));
        let (mut reader, mut sources) = (Reader::new(file.as_slice()), Vec::new());
        while let Some(record) = reader.next_record().unwrap() {
            if let Record::Library(source) = record {
                sources.push(source.to_vec());
            }
        }
        assert_eq!(sources, [b"#!lua name=tools\nredis.register_function('one', function() return 1 end)"]);
    }
}
