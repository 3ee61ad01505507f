//! The fields of `INFO`, one a line. A field of Redis's for which there is no true value is left out.

use slabline_storage::Summary;

use super::footprint::Hundredths;
use super::{Footprint, Report, Section};
use crate::config::Choice;
use crate::durability::{History, Purpose};
use crate::engine::stats::CommandStats;
use crate::engine::{Context, Mode, Server, Topic};
use crate::scripting::Scripting;
use crate::table::TABLE;
use crate::{REDIS_VERSION, VERSION, system};

pub const ALL: &[Section] = &[
    Section { title: "Server", is_default: true, write: server },
    Section { title: "Clients", is_default: true, write: clients },
    Section { title: "Memory", is_default: true, write: memory },
    Section { title: "Persistence", is_default: true, write: persistence },
    Section { title: "Stats", is_default: true, write: stats },
    Section { title: "Replication", is_default: true, write: replication },
    Section { title: "CPU", is_default: true, write: cpu },
    Section { title: "Modules", is_default: true, write: |_, _| {} },
    Section { title: "Commandstats", is_default: false, write: command_stats },
    Section { title: "Errorstats", is_default: true, write: error_stats },
    Section { title: "Latencystats", is_default: false, write: latency_stats },
    Section { title: "Cluster", is_default: true, write: |_, out| out.field("cluster_enabled", 0) },
    Section { title: "Keyspace", is_default: true, write: keyspace },
];

fn server(cx: &mut Context<'_>, out: &mut Report) {
    let server = &*cx.server;
    let uptime_secs = (server.now_us - server.started_us).max(0) / 1_000_000;
    out.field("redis_version", REDIS_VERSION);
    out.field("slabline_version", VERSION);
    out.field("redis_mode", "standalone");
    out.field("os", system::description());
    out.field("arch_bits", usize::BITS);
    out.field("multiplexing_api", if cfg!(target_os = "linux") { "epoll" } else { "kqueue" });
    out.field("process_id", std::process::id());
    out.field("process_supervised", crate::process::service_manager(&server.config).name());
    out.field("run_id", &server.run_id);
    out.field("tcp_port", if server.config.port == 0 { server.config.tls.port } else { server.config.port });
    out.field("server_time_usec", server.now_us);
    out.field("uptime_in_seconds", uptime_secs);
    out.field("uptime_in_days", uptime_secs / (24 * 60 * 60));
    if let Some(path) = system::executable() {
        out.field("executable", path.display());
    }
    out.field("config_file", server.config.file.clone().unwrap_or_default().display());
    out.field("io_threads_active", 0);
    if let Some(deadline_ms) = cx.server.replication.shutdown_deadline_ms() {
        out.field("shutdown_in_milliseconds", (deadline_ms - cx.server.now_ms()).max(0));
    }
}

fn clients(cx: &mut Context<'_>, out: &mut Report) {
    let clients = &cx.server.clients;
    let uncounted =
        clients.iter().filter(|client| client.session.mode.intersects(Mode::KILLED | Mode::REPLICA)).count();
    out.field("connected_clients", clients.len() - uncounted);
    out.field("cluster_connections", 0);
    out.field("maxclients", cx.server.config.maxclients);
    out.field("blocked_clients", cx.server.blocking.client_count() + cx.server.postponed_count());
    out.field("tracking_clients", cx.server.tracking.client_count());
    out.field("pubsub_clients", cx.server.pubsub.client_count());
    out.field("watching_clients", cx.server.watchers.client_count());
    out.field("clients_in_timeout_table", cx.server.blocking.timed_client_count());
    out.field("total_watched_keys", cx.server.watchers.key_count());
    out.field("total_blocking_keys", cx.server.blocking.key_count());
    out.field("total_blocking_keys_on_nokey", cx.server.keys_awaiting_removal());
}

fn memory(cx: &mut Context<'_>, out: &mut Report) {
    let memory = Footprint::measure(cx);
    out.size("used_memory", memory.used_bytes);
    if let Some(bytes) = memory.resident_bytes {
        out.size("used_memory_rss", bytes);
    }
    out.size("used_memory_peak", memory.peak_bytes);
    out.field("used_memory_peak_perc", format_args!("{}%", Hundredths(memory.percent_of_peak())));
    out.field("used_memory_overhead", memory.overhead_bytes());
    out.field("used_memory_startup", cx.server.startup_bytes);
    out.field("used_memory_dataset", memory.item_bytes);
    out.field("used_memory_dataset_perc", format_args!("{}%", Hundredths(memory.dataset_percent())));
    out.size("total_system_memory", system::physical_memory_bytes());
    script_memory(cx, out);
    out.size("maxmemory", cx.server.config.maxmemory as usize);
    out.field("maxmemory_policy", cx.server.config.policy_name());
    if let Some((ratio, bytes)) = memory.fragmentation() {
        out.field("mem_fragmentation_ratio", Hundredths(ratio));
        out.field("mem_fragmentation_bytes", bytes);
    }
    out.field("mem_not_counted_for_evict", memory.used_bytes - cx.store.memory_bytes());
    out.field("mem_replication_backlog", memory.backlog_bytes);
    out.field("mem_total_replication_buffers", cx.server.replication.memory_bytes());
    out.field("mem_clients_slaves", memory.replica_bytes);
    out.field("mem_clients_normal", memory.client_bytes);
    out.field("mem_index", memory.index_bytes);
    out.field("mem_expiry_wheel", memory.wheel_bytes);
    out.field("mem_slab_slack", memory.slack_bytes);
    out.field("mem_allocator", "slab+jemalloc");
    out.field("lazyfree_pending_objects", cx.store.reclaimer().pending());
    out.field("lazyfreed_objects", cx.store.reclaimer().freed() - cx.server.stats.freed_before_reset);
}

fn script_memory(cx: &Context<'_>, out: &mut Report) {
    let Scripting { scripts, libraries, .. } = &cx.server.scripting;
    let (eval_bytes, function_bytes) = (scripts.interpreter.used_bytes, libraries.interpreter.used_bytes);
    out.size("used_memory_lua", eval_bytes);
    out.field("used_memory_vm_eval", eval_bytes);
    out.field("used_memory_scripts_eval", scripts.overhead_bytes());
    out.field("number_of_cached_scripts", scripts.count());
    out.field("number_of_functions", libraries.function_count());
    out.field("number_of_libraries", libraries.iter().len());
    out.field("used_memory_vm_functions", function_bytes);
    out.size("used_memory_vm_total", eval_bytes + function_bytes);
    out.field("used_memory_functions", libraries.source_bytes());
    out.size("used_memory_scripts", scripts.overhead_bytes() + libraries.source_bytes());
}

/// What Redis reports until its first save.
fn persistence(cx: &mut Context<'_>, out: &mut Report) {
    let (durability, now_ms) = (&cx.server.durability, cx.server.now_ms());
    let (saves, rewrites, log) = (&durability.saves, &durability.rewrites, durability.log());
    let is_running = |purpose| durability.running() == Some(purpose);
    let running_secs = |purpose, history: &History| {
        if is_running(purpose) { (now_ms - history.last_start_ms) / 1000 } else { -1 }
    };
    let last_secs = |history: &History| history.last_duration_ms.map_or(-1, |ms| ms / 1000);
    let status = |has_failed| if has_failed { "err" } else { "ok" };
    out.field("loading", u8::from(durability.load_progress().is_some()));
    out.field("async_loading", u8::from(cx.server.is_loading_async()));
    out.field("rdb_changes_since_last_save", durability.unsaved_changes(cx.store));
    out.field("rdb_bgsave_in_progress", u8::from(is_running(Purpose::Save)));
    out.field("rdb_last_save_time", saves.last_success_ms / 1000);
    out.field("rdb_last_bgsave_status", status(saves.has_failed));
    out.field("rdb_last_bgsave_time_sec", last_secs(saves));
    out.field("rdb_current_bgsave_time_sec", running_secs(Purpose::Save, saves));
    out.field("rdb_saves", saves.count);
    out.field("rdb_last_load_keys_expired", durability.keys_expired_on_load);
    out.field("rdb_last_load_keys_loaded", durability.keys_loaded);
    out.field("aof_enabled", u8::from(cx.server.config.appendonly));
    out.field("aof_rewrite_in_progress", u8::from(is_running(Purpose::Rewrite)));
    out.field(
        "aof_rewrite_scheduled",
        u8::from(rewrites.is_scheduled || (cx.server.config.appendonly && log.is_none())),
    );
    out.field("aof_last_rewrite_time_sec", last_secs(rewrites));
    out.field("aof_current_rewrite_time_sec", running_secs(Purpose::Rewrite, rewrites));
    out.field("aof_last_bgrewrite_status", status(rewrites.has_failed));
    out.field("aof_rewrites", rewrites.count);
    out.field("aof_last_write_status", status(log.is_some_and(|log| log.is_failing())));
    if let Some(log) = log {
        out.field("aof_current_size", log.sizes().current);
        out.field("aof_base_size", log.sizes().baseline);
        out.field("aof_buffer_length", log.backlog_bytes());
    }
    if let Some((loaded_bytes, total_bytes)) = durability.load_progress() {
        out.field("loading_total_bytes", total_bytes);
        out.field("loading_loaded_bytes", loaded_bytes);
        out.field(
            "loading_loaded_perc",
            format_args!("{:.2}", loaded_bytes as f64 * 100.0 / total_bytes.max(1) as f64),
        );
    }
}

fn stats(cx: &mut Context<'_>, out: &mut Report) {
    let (stats, store) = (&cx.server.stats, cx.store.stats());
    let rates = stats.rates(cx.server.now_ms());
    let kilobytes = |bytes: u64| Hundredths(bytes as f64 / 1024.0);
    out.field("total_connections_received", stats.connections_received);
    out.field("total_commands_processed", stats.totals().commands);
    out.field("instantaneous_ops_per_sec", rates.commands);
    out.field("total_net_input_bytes", stats.bytes_received);
    out.field("total_net_output_bytes", stats.bytes_sent);
    out.field("instantaneous_input_kbps", kilobytes(rates.bytes_received));
    out.field("instantaneous_output_kbps", kilobytes(rates.bytes_sent));
    out.field("rejected_connections", stats.rejected_connections);
    out.field("sync_full", stats.full_syncs);
    out.field("sync_partial_ok", stats.partial_syncs);
    out.field("sync_partial_err", stats.refused_partial_syncs);
    out.field("expired_subkeys", store.expired_fields);
    out.field("expired_keys", store.expired_keys);
    out.field("evicted_keys", store.evicted_keys);
    out.field("evicted_clients", stats.evicted_clients);
    out.field("evicted_scripts", stats.evicted_scripts);
    out.field("key_rule_refusals", stats.key_rule_refusals);
    out.field("leases", cx.server.leases.count());
    out.field("keyspace_hits", store.hits);
    out.field("keyspace_misses", store.misses);
    out.field("pubsub_channels", cx.server.pubsub.registry(Topic::Channel).name_count());
    out.field("pubsub_patterns", cx.server.pubsub.registry(Topic::Pattern).name_count());
    out.field("migrate_cached_sockets", 0);
    out.field("pubsubshard_channels", cx.server.pubsub.registry(Topic::Shard).name_count());
    out.field("latest_fork_usec", 0);
    out.field("total_forks", 0);
    out.field("compaction_moved_items", store.moved_items);
    out.field("tracking_total_keys", cx.server.tracking.readers.key_count());
    out.field("tracking_total_items", cx.server.tracking.readers.id_count());
    out.field("tracking_total_prefixes", cx.server.tracking.broadcasts.prefix_count());
    out.field("total_error_replies", stats.errors);
    out.field("total_reads_processed", stats.reads);
    out.field("total_writes_processed", stats.writes);
    out.field("client_query_buffer_limit_disconnections", stats.input_limit_disconnections);
    out.field("client_output_buffer_limit_disconnections", stats.output_limit_disconnections);
    out.field("eventloop_cycles", stats.loop_turns);
    out.field("eventloop_duration_sum", cx.server.stopwatch.micros(stats.loop_ticks));
    out.field("eventloop_duration_max", cx.server.stopwatch.micros(stats.longest_turn_ticks));
    for (reason, count) in ["auth", "cmd", "key", "channel", "tls_cert"].into_iter().zip(stats.denials) {
        out.field(format_args!("acl_access_denied_{reason}"), count);
    }
}

fn replication(cx: &mut Context<'_>, out: &mut Report) {
    cx.server.submit_effects();
    cx.server.describe_replication(&mut |name, value| out.field(name, value));
}

fn cpu(_: &mut Context<'_>, out: &mut Report) {
    for (suffix, who) in [
        ("", libc::RUSAGE_SELF),
        ("_children", libc::RUSAGE_CHILDREN),
        #[cfg(target_os = "linux")]
        ("_main_thread", libc::RUSAGE_THREAD),
    ] {
        let Some(time) = system::cpu_time(who) else { continue };
        out.field(format_args!("used_cpu_sys{suffix}"), format_args!("{:.6}", time.system_secs));
        out.field(format_args!("used_cpu_user{suffix}"), format_args!("{:.6}", time.user_secs));
    }
}

fn command_stats(cx: &mut Context<'_>, out: &mut Report) {
    for command in TABLE.all() {
        let CommandStats { calls, ticks, rejected, failed, .. } = cx.server.stats.commands[command.id];
        if calls + rejected > 0 {
            // Refusals take time too, but without a call there is nothing to charge it to.
            let us = if calls > 0 { cx.server.stopwatch.micros(ticks) } else { 0 };
            let mean_us = Hundredths(us as f64 / calls.max(1) as f64);
            out.field(
                format_args!("cmdstat_{}", command.name),
                format_args!(
                    "calls={calls},usec={us},usec_per_call={mean_us},rejected_calls={rejected},\
                     failed_calls={failed}"
                ),
            );
        }
    }
}

fn error_stats(cx: &mut Context<'_>, out: &mut Report) {
    for (code, count) in &cx.server.stats.errors_by_code {
        out.field(format_args!("errorstat_{}", code.escape_ascii()), format_args!("count={count}"));
    }
}

fn latency_stats(cx: &mut Context<'_>, out: &mut Report) {
    let Server { config, stats, stopwatch, .. } = &*cx.server;
    for command in TABLE.all().filter(|_| config.latency_tracking && !config.latency_percentiles.is_empty()) {
        let histogram = &stats.commands[command.id].histogram;
        if !histogram.is_empty() {
            let us = |percent| stopwatch.nanos(histogram.percentile_ticks(percent)) as f64 / 1000.0;
            let percentiles =
                config.latency_percentiles.iter().map(|&percent| format!("p{percent}={:.3}", us(percent)));
            out.field(
                format_args!("latency_percentiles_usec_{}", command.name),
                percentiles.collect::<Vec<_>>().join(","),
            );
        }
    }
}

fn keyspace(cx: &mut Context<'_>, out: &mut Report) {
    for db in 0..cx.store.databases() {
        if let Summary { keys: keys @ 1.., expiring_keys, average_ttl_ms, timed_hashes, .. } =
            cx.store.summary(db)
        {
            out.field(
                format_args!("db{db}"),
                format_args!(
                    "keys={keys},expires={expiring_keys},avg_ttl={average_ttl_ms},subexpiry={timed_hashes}"
                ),
            );
        }
    }
}
