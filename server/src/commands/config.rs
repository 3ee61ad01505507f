//! Reading and changing the config of a running server.

use super::help::help;
use super::prelude::*;
use super::server::ON_ALL_NODES;
use crate::config::{is_directive, is_sensitive};
use crate::engine::stats::Stats;

const CONFIG: u32 = ADMIN | NO_SCRIPT | ANY_TIME;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    container("config").doc("2.0.0", "", "Reads and changes the server's settings."),
    row("config|get", -3, CONFIG, get)
        .doc("2.0.0", "parameter [parameter ...]", "Returns the directives that match any name or glob pattern."),
    row("config|set", -4, CONFIG, set).tips(ON_ALL_NODES).secrets(is_secret)
        .doc("2.0.0", "parameter value [parameter value ...]", "Changes all of these directives, or none."),
    row("config|rewrite", 2, CONFIG, rewrite).tips(ON_ALL_NODES)
        .doc("2.8.0", "", "Saves the running settings in the config file."),
    row("config|resetstat", 2, CONFIG, resetstat).tips(ON_ALL_NODES)
        .doc("2.0.0", "", "Starts the counters of INFO again from zero."),
    row("config|help", 2, ANY_TIME, help).doc("5.0.0", "", "Lists these subcommands."),
]};

fn get(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let found = cx.server.config.get(args.rest());
    cx.reply.map(found.len());
    for (name, value) in found {
        cx.reply.bulk(name);
        cx.reply.bulk(value);
    }
    Ok(())
}

fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pairs, []) = args.rest().as_chunks() else { return Err(Error::SYNTAX) };
    let pairs: Vec<_> = pairs.iter().map(|&[name, value]| (name, value)).collect();
    let config = cx.server.config.with_changes(&pairs, cx.session.peer.is_local).map_err(Error::new)?;
    cx.server.reconfigure(config, cx.store).map_err(Error::new)?;
    cx.reply.ok();
    Ok(())
}

/// A pair that names no directive may hold a password too: after a typo, or one with a space and no quotes.
fn is_secret(request: &[&[u8]], position: usize) -> bool {
    is_sensitive(request[position - 1]) || !is_directive(request[position - position % 2])
}

fn rewrite(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.server.config.rewrite().map_err(Error::new)?;
    cx.server.note_rules_rewritten();
    cx.reply.ok();
    Ok(())
}

pub fn reset_stats(cx: &mut Context<'_>) {
    let old = std::mem::replace(&mut cx.server.stats, Stats::new());
    cx.server.stats.peak_memory_bytes = old.peak_memory_bytes;
    cx.server.stats.freed_before_reset = cx.store.reclaimer().freed();
    (cx.server.durability.saves.count, cx.server.durability.rewrites.count) = (0, 0);
    cx.store.reset_stats();
}

fn resetstat(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    reset_stats(cx);
    cx.reply.ok();
    Ok(())
}
