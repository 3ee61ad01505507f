//! `stats`. A field of memcached's for which there is no true value is left out.

use std::fmt::Display;

use slabline_protocol::Reply;
use slabline_protocol::memcached::UNKNOWN;
use slabline_storage::{ClassSummary, EvictionPolicy};

use super::VERSION;
use crate::args::Args;
use crate::engine::Context;
use crate::error::{Error, Outcome};
use crate::system;

#[derive(Clone, Copy, Default)]
pub struct Lookups {
    hits: u64,
    misses: u64,
}

impl Lookups {
    #[inline(always)]
    pub fn count(&mut self, is_hit: bool) {
        if is_hit { self.hits += 1 } else { self.misses += 1 }
    }
}

/// What memcached's clients have done, under memcached's names.
#[derive(Default)]
pub struct Counters {
    pub(super) get: Lookups,
    pub(super) touch: Lookups,
    pub(super) delete: Lookups,
    pub(super) incr: Lookups,
    pub(super) decr: Lookups,
    pub(super) cas: Lookups,
    pub(super) cas_badval: u64,
    pub(super) cmd_set: u64,
    pub(super) cmd_flush: u64,
    pub(super) total_items: u64,
    pub(super) auth_cmds: u64,
    pub(super) auth_errors: u64,
    pub(super) protocol_errors: u64,
}

fn stat(reply: &mut Reply, name: impl Display, value: impl Display) {
    reply.block(format!("STAT {name} {value}").as_bytes());
}

pub fn report(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    match args.next() {
        None => general(cx),
        Some(b"settings") => settings(cx),
        Some(b"items") => items(cx),
        Some(b"slabs") => slabs(cx),
        Some(b"sizes") => stat(cx.reply, "sizes_status", "disabled"),
        Some(_) => return Err(Error::fixed(UNKNOWN)),
    }
    cx.reply.raw(b"END\r\n");
    Ok(())
}

pub fn reset(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    crate::commands::reset_stats(cx);
    cx.reply.raw(b"RESET\r\n");
    Ok(())
}

fn general(cx: &mut Context<'_>) {
    let (server, out) = (&*cx.server, &mut *cx.reply);
    let (stats, own, summary) = (&server.stats, &server.stats.memcached, cx.store.summary(0));
    stat(out, "pid", std::process::id());
    stat(out, "uptime", (server.now_us - server.started_us).max(0) / 1_000_000);
    stat(out, "time", server.now_us / 1_000_000);
    stat(out, "version", VERSION);
    stat(out, "slabline_version", crate::VERSION);
    stat(out, "pointer_size", usize::BITS);
    if let Some(time) = system::cpu_time(libc::RUSAGE_SELF) {
        stat(out, "rusage_user", format_args!("{:.6}", time.user_secs));
        stat(out, "rusage_system", format_args!("{:.6}", time.system_secs));
    }
    stat(out, "max_connections", server.config.maxclients);
    stat(out, "curr_connections", server.clients.len());
    stat(out, "total_connections", stats.connections_received);
    stat(out, "rejected_connections", stats.rejected_connections);
    stat(out, "cmd_get", own.get.hits + own.get.misses);
    stat(out, "cmd_set", own.cmd_set);
    stat(out, "cmd_flush", own.cmd_flush);
    stat(out, "cmd_touch", own.touch.hits + own.touch.misses);
    for (name, lookups) in [
        ("get", own.get),
        ("delete", own.delete),
        ("incr", own.incr),
        ("decr", own.decr),
        ("cas", own.cas),
        ("touch", own.touch),
    ] {
        stat(out, format_args!("{name}_hits"), lookups.hits);
        stat(out, format_args!("{name}_misses"), lookups.misses);
    }
    stat(out, "cas_badval", own.cas_badval);
    stat(out, "auth_cmds", own.auth_cmds);
    stat(out, "auth_errors", own.auth_errors);
    stat(out, "bytes_read", stats.bytes_received);
    stat(out, "bytes_written", stats.bytes_sent);
    stat(out, "limit_maxbytes", server.config.maxmemory);
    stat(out, "accepting_conns", 1);
    stat(out, "threads", 1);
    stat(out, "hash_bytes", summary.index_bytes);
    stat(out, "bytes", summary.item_bytes);
    stat(out, "curr_items", summary.keys);
    stat(out, "total_items", own.total_items);
    stat(out, "evictions", cx.store.stats().evicted_keys);
    stat(out, "reclaimed", cx.store.stats().expired_keys);
}

fn settings(cx: &mut Context<'_>) {
    let (config, out) = (&cx.server.config, &mut *cx.reply);
    let addresses: Vec<_> = config.bind.iter().map(|bind| bind.ip.to_string()).collect();
    stat(out, "maxbytes", config.maxmemory);
    stat(out, "maxconns", config.maxclients);
    stat(out, "tcpport", config.memcached_port);
    stat(out, "udpport", 0);
    stat(out, "inter", addresses.join(","));
    stat(out, "evictions", if config.maxmemory_policy == EvictionPolicy::NoEviction { "off" } else { "on" });
    stat(out, "num_threads", 1);
    stat(out, "cas_enabled", "yes");
    stat(out, "tcp_backlog", config.tcp_backlog);
    stat(out, "binding_protocol", "ascii");
    stat(out, "auth_enabled_sasl", "no");
    stat(out, "auth_enabled_ascii", if config.users.require_login() { "yes" } else { "no" });
    stat(out, "item_size_max", config.memcached_item_limit());
    stat(out, "idle_timeout", config.timeout_secs);
    stat(out, "ssl_enabled", "no");
}

fn items(cx: &mut Context<'_>) {
    for ClassSummary { id, used_chunks, .. } in cx.store.size_classes(0).filter(|class| class.used_chunks > 0)
    {
        stat(cx.reply, format_args!("items:{id}:number"), used_chunks);
    }
}

fn slabs(cx: &mut Context<'_>) {
    let (mut class_count, mut total_bytes) = (0, 0);
    for ClassSummary { id, chunk_bytes, chunks_per_page, pages, chunks, used_chunks } in
        cx.store.size_classes(0)
    {
        for (name, value) in [
            ("chunk_size", chunk_bytes),
            ("chunks_per_page", chunks_per_page),
            ("total_pages", pages),
            ("total_chunks", chunks),
            ("used_chunks", used_chunks),
            ("free_chunks", chunks - used_chunks),
        ] {
            stat(cx.reply, format_args!("{id}:{name}"), value);
        }
        (class_count, total_bytes) = (class_count + 1, total_bytes + chunks * chunk_bytes);
    }
    stat(cx.reply, "active_slabs", class_count);
    stat(cx.reply, "total_malloced", total_bytes);
}
