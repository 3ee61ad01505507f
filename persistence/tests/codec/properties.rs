//! Seeded round trips and mutations.

use std::io::{self, Read};

use fastrand::Rng;
use slabline_persistence::rdb::{Attributes, ErrorKind, Reader, Version};

use crate::handmade::older_encodings;
use crate::model::{DataSet, Owned, dump, fixture, load, load_from, restore, sample, save};

fn text(rng: &mut Rng) -> Vec<u8> {
    let len = match rng.u32(..400) {
        0 => rng.usize(60_000..200_000),
        1..20 => rng.usize(..17_000),
        _ => rng.usize(..100),
    };
    match rng.u8(..4) {
        0 => (rng.i64(..) >> rng.u32(..64)).to_string().into(),
        1 => (0..len).map(|_| rng.u8(..)).collect(),
        2 => (0..len).map(|_| rng.u8(..3)).collect(),
        _ => {
            Vec::from_iter((0..rng.usize(1..40)).map(|_| rng.u8(..))).into_iter().cycle().take(len).collect()
        }
    }
}

fn value(rng: &mut Rng) -> Owned {
    let mut texts = Vec::from_iter((0..rng.usize(1..8)).map(|_| text(rng)));
    match rng.u8(..5) {
        0 => Owned::String(text(rng)),
        1 => Owned::List(texts),
        2 => {
            texts.sort();
            Owned::Set(texts)
        }
        3 => Owned::Hash(
            texts
                .into_iter()
                .map(|name| (name, (text(rng), rng.bool().then(|| rng.u64(..1 << 48)))))
                .collect(),
        ),
        _ => Owned::SortedSet(texts.into_iter().map(|member| (member, rng.i64(..) as f64 / 7.0)).collect()),
    }
}

fn data_set(rng: &mut Rng) -> DataSet {
    let key = |_| {
        let attributes = Attributes {
            deadline_ms: rng.bool().then(|| rng.u64(..1 << 63)),
            idle_secs: rng.bool().then(|| rng.u64(..) >> rng.u32(..64)),
            frequency: rng.bool().then(|| rng.u8(..)),
        };
        ((rng.u64(..100), text(rng)), (attributes, value(rng)))
    };
    (0..12).map(key).collect()
}

/// Hands out a few bytes at a time, and, if asked, is often not ready.
struct Trickle<'a> {
    bytes: &'a [u8],
    rng: Rng,
    blocks: bool,
}

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.blocks && self.rng.bool() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let len = buffer.len().min(self.rng.usize(1..20));
        self.bytes.read(&mut buffer[..len])
    }
}

#[test]
fn files_round_trip_and_end_exactly() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let data = data_set(&mut rng);
        let file = save(&data, Version::FieldDeadlines, rng.bool());
        let longer = [&file[..], b"*1\r\n"].concat();
        assert!(load(&longer).unwrap() == data, "seed {seed}");
        let mut reader = Reader::new(Trickle { bytes: &longer, rng, blocks: false });
        assert!(load_from(&mut reader).unwrap() == data, "seed {seed}");
        assert_eq!(reader.offset(), file.len() as u64);
    }
}

#[test]
fn payloads_round_trip() {
    for seed in 0..300 {
        let value = value(&mut Rng::with_seed(seed));
        assert!(restore(&dump(&value)).unwrap() == value, "seed {seed}");
    }
}

#[test]
fn a_source_that_would_block_can_be_tried_again() {
    let file = fixture("redis/packed.rdb");
    let count_records = |blocks| {
        let mut reader = Reader::new(Trickle { bytes: &file, rng: Rng::with_seed(1), blocks });
        let mut records = 0;
        loop {
            match reader.next_record() {
                Ok(Some(_)) => records += 1,
                Ok(None) => return records,
                Err(error) => assert!(matches!(*error.kind, ErrorKind::Io(_)), "{error}"),
            }
        }
    };
    assert_eq!(count_records(true), count_records(false));
}

#[test]
fn every_cut_and_every_flipped_bit_of_our_file_is_an_error() {
    let mut data = sample();
    data.remove(&(0, "list".into()));
    let mut file = save(&data, Version::FieldDeadlines, true);
    for at in 0..file.len() {
        assert!(matches!(*load(&file[..at]).unwrap_err().kind, ErrorKind::Truncated), "cut at {at}");
        for bit in 0..8 {
            file[at] ^= 1 << bit;
            // A version below 5 has no checksum, so a flip that yields one is not seen; the data is intact.
            assert!(load(&file).is_err() || (at < 9 && load(&file).unwrap() == data), "byte {at}, bit {bit}");
            file[at] ^= 1 << bit;
        }
    }
}

#[test]
fn mutated_files_never_panic_or_overrun() {
    let mut files = Vec::from_iter(older_encodings().into_iter().map(|(file, _)| file));
    files.extend(
        ["redis/packed.rdb", "redis/plain.rdb", "valkey/packed.rdb", "redis/cluster.rdb"].map(fixture),
    );
    let (mut rng, mut refused) = (Rng::with_seed(7), 0);
    for _ in 0..20_000 {
        let mut file = files[rng.usize(..files.len())].clone();
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(9..file.len());
            match rng.u8(..4) {
                0 => file[at] ^= 1 << rng.u8(..8),
                1 => {
                    file[at] =
                        rng.choice([0, 0x7f, 0x80, 0x81, 0xc3, 0xf0, 0xf3, 0xf7, 0xfc, 0xfe, 0xff]).unwrap()
                }
                2 => file.insert(at, rng.u8(..)),
                _ => _ = file.remove(at),
            }
        }
        if let Err(error) = load(&file) {
            assert!(error.offset <= file.len() as u64);
            refused += 1;
        }
    }
    assert!(refused > 10_000);
}
