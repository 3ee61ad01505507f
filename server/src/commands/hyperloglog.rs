//! HyperLogLog: counting distinct elements in a string of at most 12 KB.

use std::ops::Range;

use slabline_storage::{Entry, Store, Str};

use super::prelude::*;
use crate::engine::Gates;
use crate::hyperloglog::sparse::Run;
use crate::hyperloglog::{EMPTY, Fault, REGISTERS, Registers, Sketch, SketchMut, observe, self_test};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "hyperloglog", categories: category::HYPERLOGLOG, rows: &[
    row("pfadd", -2, WRITE | GROWS | FAST, pfadd).keys(&[key(1, RW | INSERT)])
        .doc("2.8.9", "key [element [element ...]]", "Adds elements to a HyperLogLog, and says whether that changed it."),
    row("pfcount", -2, READ | MAY_WRITE, pfcount).keys(&[keys(1, -1, 1, RW | ACCESS)])
        .doc("2.8.9", "key [key ...]", "Estimates how many distinct elements some HyperLogLogs have seen between them."),
    row("pfmerge", -2, WRITE | GROWS, pfmerge).keys(&[key(1, RW | ACCESS | INSERT), keys(2, -1, 1, RO | ACCESS)])
        .doc("2.8.9", "destkey [sourcekey [sourcekey ...]]", "Adds to a HyperLogLog all that others have seen."),
    row("pfdebug", 3, WRITE | GROWS | ADMIN, pfdebug).keys(&[key(2, RW | ACCESS)])
        .doc("2.8.9", "<ENCODING|DECODE|TODENSE|GETREG> key", "Shows how a HyperLogLog is stored. TODENSE and GETREG make it dense."),
    row("pfselftest", 1, ADMIN, pfselftest)
        .doc("2.8.9", "", "Checks the HyperLogLog code on this processor."),
]};

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::fixed(match fault {
            Fault::Foreign => "WRONGTYPE Key is not a valid HyperLogLog string value.",
            Fault::Corrupt => "INVALIDOBJ Corrupted HLL object detected",
        })
    }
}

/// An integer is no sketch, so its digits are not needed.
#[inline(always)]
fn bytes_of(string: Str<'_>) -> &[u8] {
    match string {
        Str::Int(_) => b"",
        Str::Short(bytes) => bytes,
        Str::Long(blob) => blob,
    }
}

#[inline(always)]
fn view(item: Item<'_>) -> Outcome<Sketch<'_>> {
    Ok(Sketch::new(bytes_of(item.string()?))?)
}

impl SketchMut for Entry<'_> {
    #[inline(always)]
    fn bytes(&self) -> &[u8] {
        self.string().ok().flatten().map_or(b"", bytes_of)
    }

    #[inline]
    fn splice(&mut self, removed: Range<usize>, len: usize, fill: impl FnOnce(&mut [u8])) {
        self.splice_string(removed, len, fill);
    }
}

/// True if the key was missing.
#[inline(always)]
fn create_if_missing(entry: &mut Entry<'_>) -> Outcome<bool> {
    let is_missing = entry.string()?.is_none();
    if is_missing {
        entry.set_string(EMPTY, Expiry::Never);
    }
    Ok(is_missing)
}

fn pfadd(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut entry = cx.store.entry(args.key()?);
    let is_new = create_if_missing(&mut entry)?;
    let has_risen = entry.add(args.map(observe), cx.server.config.hll_sparse_max_bytes)?;
    cx.reply.count(usize::from(is_new || has_risen));
    Ok(())
}

/// Merges the sketches of some keys, and says whether any is dense.
fn merge(store: &mut Store, keys: Args<'_>, union: &mut Registers) -> Outcome<bool> {
    let mut is_any_dense = false;
    for key in keys.keys() {
        if let Some(sketch) = store.get(key).map(view).transpose()? {
            sketch.merge_into(union)?;
            is_any_dense |= sketch.is_dense();
        }
    }
    Ok(is_any_dense)
}

fn pfcount(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    if args.len() > 1 {
        return count_union(cx, args);
    }
    let key = args.key()?;
    let sketch = cx.store.get(key).map(view).transpose()?;
    let count = match sketch.map(|sketch| (sketch, sketch.cached_count())) {
        None => 0,
        Some((_, Some(count))) => count,
        Some((sketch, None)) => {
            let count = sketch.count()?;
            // The cache is part of the string, so filling it is a write, which a failing disk could not log.
            if !cx.server.gates.contains(Gates::WRITES_REFUSED) {
                cx.store.entry(key).cache_count(count);
                cx.log(args.request());
            }
            count
        }
    };
    cx.reply.int(count);
    Ok(())
}

/// Apart, to keep its large frame off the path of a cached count.
#[inline(never)]
fn count_union(cx: &mut Context<'_>, keys: Args<'_>) -> Outcome {
    let mut union = Registers::new();
    merge(cx.store, keys, &mut union)?;
    cx.reply.int(union.count()?);
    Ok(())
}

fn pfmerge(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut union = Registers::new();
    let is_any_dense = merge(cx.store, args.clone(), &mut union)?;
    let writes_before = cx.store.write_count();
    let mut entry = cx.store.entry(args.key()?);
    create_if_missing(&mut entry)?;
    if is_any_dense {
        entry.set_dense(&union);
    } else {
        entry.add(union.observations(), cx.server.config.hll_sparse_max_bytes)?;
    }
    entry.forget_count();
    cx.store.journal().count_as_one_since(writes_before);
    cx.reply.ok();
    Ok(())
}

fn pfdebug(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (action, mut entry) = (args.bytes()?, cx.store.entry(args.key()?));
    let sketch = view(entry.item().ok_or(Error::fixed("ERR The specified key does not exist"))?)?;
    match &*crate::args::Keyword::new(action) {
        b"encoding" => cx.reply.status(if sketch.is_dense() { "dense" } else { "sparse" }),
        b"decode" => {
            let runs = sketch.runs()?.ok_or(Error::fixed("ERR HLL encoding is not sparse"))?;
            cx.reply.bulk(runs.map(describe).collect::<Vec<_>>().join(" "));
        }
        b"todense" => cx.reply.count(usize::from(entry.make_dense()?)),
        b"getreg" => {
            sketch.with_registers(|registers| {
                cx.reply.array(REGISTERS);
                registers.ranks().for_each(|rank| cx.reply.count(rank.into()));
            })?;
            entry.make_dense()?;
        }
        _ => return Err(Error::quoting("ERR Unknown PFDEBUG subcommand '", action, "'")),
    }
    Ok(())
}

fn describe(Run { rank, len, is_wide }: Run) -> String {
    match rank {
        0 if is_wide => format!("Z:{len}"),
        0 => format!("z:{len}"),
        _ => format!("v:{rank},{len}"),
    }
}

fn pfselftest(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    self_test().map_err(|failure| Error::new(format!("ERR TESTFAILED {failure}")))?;
    cx.reply.ok();
    Ok(())
}
