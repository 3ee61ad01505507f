//! What uses memory, and how much.

use super::help::help;
use super::info::{Footprint, human_size};
use super::prelude::*;
use crate::system;

const REPORT: &[&str] = &["nondeterministic_output", "request_policy:all_shards", "response_policy:special"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    container("memory").doc("4.0.0", "", "Shows what uses memory."),
    row("memory|usage", -3, READ, usage).keys(&[key(2, RO)])
        .doc("4.0.0", "key [SAMPLES count]",
            "Returns the bytes that a key and its value take. They are counted, so SAMPLES changes nothing."),
    row("memory|stats", 2, 0, stats).tips(REPORT)
        .doc("4.0.0", "", "Breaks the server's memory down by use and by database."),
    row("memory|doctor", 2, 0, doctor).tips(REPORT)
        .doc("4.0.0", "", "Points out unusual uses of memory, in words."),
    row("memory|malloc-stats", 2, 0, malloc_stats).tips(REPORT)
        .doc("4.0.0", "", "Returns the report of jemalloc, which holds large values and buffers."),
    row("memory|purge", 2, 0, purge).tips(&["request_policy:all_shards", "response_policy:all_succeeded"])
        .doc("4.0.0", "", "Returns jemalloc's free pages to the system now, rather than within a second."),
    row("memory|help", 2, ANY_TIME, help).doc("4.0.0", "", "Lists these subcommands."),
]};

fn usage(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    while args.take_keyword("samples") {
        if args.int()? < 0 {
            return Err(Error::SYNTAX);
        }
    }
    args.finish()?;
    // Measuring a key is no use of it, and unlike a read, an entry counts as neither hit nor miss.
    cx.store.count_lookups_as_use(false);
    match cx.store.entry(key).item() {
        Some(item) => cx.reply.count(item.memory_bytes()),
        None => cx.reply.null(),
    }
    cx.store.count_lookups_as_use(!cx.session.no_touch);
    Ok(())
}

fn stats(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let memory = Footprint::measure(cx);
    let sizes = [
        ("peak.allocated", memory.peak_bytes),
        ("total.allocated", memory.used_bytes),
        ("startup.allocated", cx.server.startup_bytes),
        ("replication.backlog", memory.backlog_bytes),
        ("clients.slaves", memory.replica_bytes),
        ("clients.normal", memory.client_bytes),
        ("aof.buffer", cx.server.durability.log().map_or(0, |log| log.backlog_bytes() as usize)),
        ("overhead.total", memory.overhead_bytes()),
        ("keys.count", memory.keys),
        ("keys.bytes-per-key", cx.store.memory_bytes().checked_div(memory.keys).unwrap_or(0)),
        ("dataset.bytes", memory.item_bytes),
        ("slab.slack", memory.slack_bytes),
    ];
    let mut ratios =
        vec![("dataset.percentage", memory.dataset_percent()), ("peak.percentage", memory.percent_of_peak())];
    let fragmentation = memory.fragmentation();
    ratios.extend(fragmentation.map(|(ratio, _)| ("fragmentation", ratio)));
    let databases = (0..cx.store.databases()).map(|db| (db, cx.store.summary(db)));
    let databases: Vec<_> = databases.filter(|(_, summary)| summary.keys > 0).collect();

    let reply = &mut *cx.reply;
    reply.map(sizes.len() + databases.len() + ratios.len() + usize::from(fragmentation.is_some()));
    for (name, size) in sizes {
        reply.bulk(name);
        reply.count(size);
    }
    for (db, summary) in databases {
        reply.bulk(format!("db.{db}"));
        reply.map(2);
        reply.bulk("overhead.hashtable.main");
        reply.count(summary.index_bytes);
        reply.bulk("overhead.hashtable.expires");
        reply.count(summary.wheel_bytes);
    }
    for (name, ratio) in ratios {
        reply.bulk(name);
        reply.double(ratio);
    }
    if let Some((_, bytes)) = fragmentation {
        reply.bulk("fragmentation.bytes");
        reply.int(bytes);
    }
    Ok(())
}

fn doctor(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let memory = Footprint::measure(cx);
    cx.reply.verbatim(diagnosis(&memory));
    Ok(())
}

fn diagnosis(memory: &Footprint) -> String {
    /// An amount is worth a remark if it is above both this and half of the memory in use.
    const NOTABLE_BYTES: usize = 32 << 20;
    let unexplained_bytes =
        memory.resident_bytes.unwrap_or(0).saturating_sub(memory.used_bytes + memory.slack_bytes);
    let findings = [
        (memory.client_bytes, "is in clients' buffers. CLIENT LIST shows whose (tot-mem)."),
        (memory.slack_bytes, "is free space in slab pages, which compaction returns to the system."),
        (unexplained_bytes, "is resident but holds no data. MEMORY PURGE returns what has been freed."),
        (memory.peak_bytes - memory.used_bytes, "more was in use at the peak, and may be needed again."),
    ];
    let mut text = format!("{} is in use.\n", human_size(memory.used_bytes));
    let notable = findings.iter().filter(|(bytes, _)| *bytes > NOTABLE_BYTES.max(memory.used_bytes / 2));
    let remarks: String =
        notable.map(|(bytes, remark)| format!("{} {remark}\n", human_size(*bytes))).collect();
    text += if remarks.is_empty() { "Nothing looks unusual.\n" } else { &remarks };
    text
}

fn malloc_stats(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let report = system::allocator_report().map_err(|error| Error::new(format!("ERR {error}")))?;
    cx.reply.verbatim(report);
    Ok(())
}

fn purge(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if !system::purge_allocator() {
        return Err(Error::fixed("ERR Error purging dirty pages"));
    }
    cx.reply.ok();
    Ok(())
}
