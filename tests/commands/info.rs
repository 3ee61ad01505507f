//! `INFO` and `MEMORY`.

use std::collections::HashMap;

use crate::transcript::{Conversation, transcript};

fn info(conversation: &mut Conversation) -> HashMap<String, String> {
    let text = conversation.run("INFO everything").text();
    let fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.map(|(name, value)| (name.into(), value.into())).collect()
}

#[track_caller]
fn assert_fields(conversation: &mut Conversation, expected: &str) {
    let info = info(conversation);
    for (name, value) in expected.split_whitespace().map(|field| field.split_once(':').unwrap()) {
        assert_eq!(info.get(name).map(String::as_str), Some(value), "{name}");
    }
}

#[test]
fn sections_come_once_each_in_a_fixed_order() {
    let mut conversation = Conversation::new();
    conversation.play(
        r##"
        INFO nosuchsection             => ""
        INFO CLUSTER                   => "# Cluster\r\ncluster_enabled:0\r\n"
        HELLO 3
        INFO keyspace cluster Cluster  => ="txt:# Cluster\r\ncluster_enabled:0\r\n\r\n# Keyspace\r\n"
    "##,
    );
    let mut titles = |request| {
        let text = conversation.run(request).text();
        text.lines().filter_map(|line| line.strip_prefix("# ")).collect::<Vec<_>>().join(" ")
    };
    let all = "Server Clients Memory Persistence Stats Replication CPU Modules Commandstats Errorstats Latencystats Cluster Keyspace";
    for request in ["INFO", "INFO default"] {
        assert_eq!(titles(request), all.replace(" Commandstats", "").replace(" Latencystats", ""));
    }
    for request in ["INFO ALL", "INFO everything", "INFO commandstats default latencystats"] {
        assert_eq!(titles(request), all);
    }
}

#[test]
fn the_fields_that_clients_and_monitors_read_are_there() {
    let mut conversation = Conversation::new();
    assert_fields(
        &mut conversation,
        "redis_version:7.4.0 role:master loading:0 maxmemory:0 maxmemory_policy:noeviction connected_clients:1
         blocked_clients:0 connected_slaves:0 master_repl_offset:0 rdb_last_bgsave_status:ok evicted_keys:0
         rejected_connections:0 total_connections_received:1",
    );
    let info = info(&mut conversation);
    assert_eq!((&*info["slabline_version"], info["run_id"].len()), (slabline::VERSION, 40));
    assert!(!info.contains_key("valkey_version"));
    let mut numbers =
        vec!["used_cpu_sys", "used_cpu_user", "total_net_input_bytes", "total_net_output_bytes"];
    if cfg!(target_os = "linux") {
        numbers.extend(["used_memory_rss", "mem_fragmentation_ratio"]);
    }
    for name in numbers {
        assert!(info[name].parse::<f64>().unwrap().is_finite(), "{name}");
    }
}

#[test]
fn counters_follow_what_happened_until_they_are_reset() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        @advance 86400000ms
        SET brief v PX 10
        SET k v EX 100
        GET k
        GET none
        GET                => -ERR...
        MEMORY USAGE none
        INCR k             => -ERR...
        AUTH nobody pw     => -WRONGPASS...
        SELECT 5
        SET k v
        @advance 2000ms
    "#,
    );
    assert_fields(
        &mut conversation,
        "uptime_in_seconds:86402 uptime_in_days:1 total_commands_processed:9 keyspace_hits:1 keyspace_misses:1
         expired_keys:1 total_error_replies:3 errorstat_ERR:count=2 acl_access_denied_auth:1
         db0:keys=1,expires=1,avg_ttl=98000,subexpiry=0 db5:keys=1,expires=0,avg_ttl=0,subexpiry=0",
    );
    let before = info(&mut conversation);
    assert!(before["cmdstat_get"].starts_with("calls=2,usec="));
    assert!(before["cmdstat_get"].ends_with("rejected_calls=1,failed_calls=0"));
    assert!(before["cmdstat_incr"].ends_with("rejected_calls=0,failed_calls=1"));

    conversation.play("CONFIG RESETSTAT => +OK");
    assert_fields(&mut conversation, "total_commands_processed:1 keyspace_hits:0 total_error_replies:0");
    assert!(!info(&mut conversation).contains_key("cmdstat_get"));
}

#[test]
fn sizes_are_also_given_for_people() {
    let mut conversation = Conversation::new();
    for (size, human) in [("0", "0B"), ("1023", "1023B"), ("1536", "1.50K"), ("3gb", "3.00G")] {
        conversation.play(&format!("CONFIG SET maxmemory {size}"));
        assert_fields(&mut conversation, &format!("maxmemory_human:{human}"));
    }
}

#[test]
fn memory_figures_follow_a_large_value() {
    const LEN: i64 = 40 << 20;
    let mut conversation = Conversation::new();
    conversation.play(&format!("SELECT 1\nSET k {}", "x".repeat(LEN as usize)));
    let is_about_len = |bytes: i64| (LEN..LEN + LEN / 4).contains(&bytes);
    assert!(is_about_len(conversation.run("MEMORY USAGE k SAMPLES 0").int()));
    assert!(is_about_len(info(&mut conversation)["used_memory"].parse().unwrap()));
    let stats = conversation.run("MEMORY STATS");
    let figure = |name| stats.field(name).int();
    assert!(is_about_len(figure("dataset.bytes")));
    assert_eq!(figure("keys.count"), 1);
    assert_eq!(figure("dataset.bytes") + figure("overhead.total"), figure("total.allocated"));
    assert!(stats.field("db.1").field("overhead.hashtable.main").int() > 0);

    conversation.play("DEL k");
    let after = info(&mut conversation);
    assert!(after["used_memory"].parse::<i64>().unwrap() < 1 << 20);
    assert!(is_about_len(after["used_memory_peak"].parse().unwrap()));
    assert!(conversation.run("MEMORY DOCTOR").text().contains("more was in use at the peak"));
}

#[test]
fn memory_checks_its_options_and_reaches_the_allocator() {
    transcript(
        r#"
        MEMORY USAGE none                      => $-1
        MEMORY USAGE none SAMPLES 1 samples 2  => $-1
        MEMORY USAGE none SAMPLES -1           => -ERR syntax error
        MEMORY USAGE none SAMPLES x            => -ERR value is not an integer or out of range
        MEMORY USAGE none SAMPLES              => -ERR syntax error
        MEMORY USAGE none other                => -ERR syntax error
        MEMORY PURGE                           => +OK
        MEMORY MALLOC-STATS                    => "___ Begin jemalloc statistics...
    "#,
    );
}

#[test]
fn subexpiry_counts_the_hashes_that_have_a_field_with_a_ttl() {
    let mut conversation = Conversation::new();
    conversation.play("HSET plain f v\n HSETEX one EX 100 FIELDS 2 f v g v\n HSETEX two EX 100 FIELDS 1 f v");
    assert_fields(&mut conversation, "db0:keys=3,expires=0,avg_ttl=0,subexpiry=2");
    conversation.play("HPERSIST two FIELDS 1 f");
    assert_fields(&mut conversation, "db0:keys=3,expires=0,avg_ttl=0,subexpiry=1");
}
