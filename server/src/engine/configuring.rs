//! Passing the config on to the parts that it concerns.

use std::sync::Arc;

use slabline_storage::{PackedLimits, Settings, Store};

use super::Server;
use crate::config::Config;
use crate::system;

impl Server {
    /// Switches to a changed config. On an error, which is `CONFIG SET`'s reply, the old one stays.
    pub fn reconfigure(&mut self, config: Config, store: &mut Store) -> Result<(), String> {
        if config.maxclients > self.config.maxclients {
            let possible = system::allow_clients(config.maxclients);
            if possible < config.maxclients {
                let reason = format!(
                    "The operating system is not able to handle the specified number of clients, try with {possible}"
                );
                return Err(crate::config::set_failure("maxclients", &reason));
            }
        }
        self.durability.prepare_for(&self.config, &config)?;
        if let Some(listeners) = &mut self.listeners {
            listeners.rebind(&self.config, &config)?;
        }
        self.config = config;
        self.apply_config(store);
        Ok(())
    }

    pub fn apply_config(&mut self, store: &mut Store) {
        let config = &self.config;
        store.configure(Settings {
            memory_limit_bytes: if config.maxmemory == 0 || self.replication.is_replica() {
                usize::MAX
            } else {
                config.maxmemory as usize
            },
            policy: config.maxmemory_policy,
            eviction_samples: config.maxmemory_samples,
            lfu_log_factor: config.lfu_log_factor,
            lfu_decay_minutes: config.lfu_decay_minutes,
            packed: PackedLimits {
                hash_entries: config.hash_max_listpack_entries,
                hash_value_bytes: config.hash_max_listpack_value,
                set_ints: config.set_max_intset_entries,
                set_entries: config.set_max_listpack_entries,
                set_value_bytes: config.set_max_listpack_value,
                sorted_set_entries: config.zset_max_listpack_entries,
                sorted_set_value_bytes: config.zset_max_listpack_value,
                list_size: config.list_max_listpack_size,
            },
            rules: Arc::clone(&config.key_rules),
        });
        self.limited_flags = if config.key_rules.has_limits() { crate::table::flags::WRITE } else { 0 };
        let slower_than_us = u64::try_from(config.slowlog_log_slower_than_us);
        self.slow_ticks = slower_than_us.map_or(u64::MAX, |us| self.stopwatch.ticks_in(us));
        self.slowlog.configure(config);
        // Without a budget, one request that names a value many times could exhaust the machine.
        let default_budget = || config.default_client_memory_budget(system::usable_memory_bytes());
        self.clients
            .set_budget(config.client_memory_budget().map_or_else(default_budget, |bytes| bytes as usize));
        self.renew_output_limits();
        self.notifications.configure(&self.config.notify_keyspace_events);
        self.update_listeners(store);
        self.apply_latency_threshold();
        self.update_replication_gates();
        crate::process::adjust_oom_score(&self.config, self.replication.is_replica());
        crate::logging::configure(&self.config);
    }
}
