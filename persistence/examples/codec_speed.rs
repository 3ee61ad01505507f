//! Times the RDB codec alone, in memory: `cargo run --release -p slabline-persistence --example codec_speed`

use std::hint::black_box;
use std::io::{self, Write};
use std::time::Instant;

use slabline_persistence::rdb::{Attributes, Element, Item, Reader, Shape, Version, Writer};

const COUNT: usize = 1_000_000;
const KEY_BYTES: usize = 16;
const VALUE_BYTES: usize = 40;

fn write<W: Write>(sink: W, pairs: &[u8], as_hash: bool) -> io::Result<W> {
    let mut writer = Writer::new(sink, Version::Classic).with_compression(true);
    let pairs = pairs.chunks_exact(KEY_BYTES + VALUE_BYTES).map(|pair| pair.split_at(KEY_BYTES));
    if as_hash {
        let fields = pairs.map(|(name, value)| Item::Field {
            name: Element::Bytes(name),
            value: Element::Bytes(value),
            deadline_ms: None,
        });
        writer.collection(b"hash", Attributes::default(), Shape::Hash, fields)?;
    } else {
        for (key, value) in pairs {
            writer.string(key, Attributes::default(), Element::Bytes(value))?;
        }
    }
    writer.finish()
}

fn read(file: &[u8]) {
    let mut reader = Reader::new(file);
    while let Some(record) = reader.next_record().expect("a sound file") {
        black_box(&record);
        while let Some(item) = reader.next_item().expect("a sound file") {
            black_box(&item);
        }
    }
}

fn best_ns_each(work: impl Fn()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed()
    };
    (0..7).map(time).min().unwrap_or_default().as_nanos() as f64 / COUNT as f64
}

fn main() -> io::Result<()> {
    let mut pairs = vec![0; COUNT * (KEY_BYTES + VALUE_BYTES)];
    fastrand::Rng::with_seed(1).fill(&mut pairs);
    for (name, as_hash) in [("string key", false), ("hash field", true)] {
        let file = write(Vec::new(), &pairs, as_hash)?;
        let writing = best_ns_each(|| _ = black_box(write(io::sink(), &pairs, as_hash)));
        println!("{name}: write {writing:.1} ns, read {:.1} ns", best_ns_each(|| read(&file)));
    }
    Ok(())
}
