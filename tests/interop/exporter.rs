//! Prometheus's exporter, as Debian builds it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use slabline_test_support::{PATIENCE, Port, Process, Server, peer_binary, wait_for};

#[test]
fn the_exporter_scrapes_without_an_error() {
    let server = Server::start("--latency-monitor-threshold 1 --slowlog-log-slower-than 0");
    let mut client = server.connect();
    // No machine sets so many keys in a millisecond.
    client.ok(&format!("MSET{}", (0..100_000).map(|n| format!(" {n} v")).collect::<String>()));
    client.pipeline([
        "LCS a b",
        "RPUSH q:list x y z",
        "HSET q:hash f v",
        "SET count 42 EX 1000",
        "INCR q:list",
    ]);

    let port = Port::reserve();
    let exporter = Process::spawn(
        Command::new(peer_binary("prometheus-redis-exporter"))
            .env_clear()
            .args(["-redis.addr", &format!("redis://{}", server.port().address())])
            .args(["-web.listen-address", &port.address().to_string()])
            .args(["-check-keys", "db0=q:*,db0=count", "-include-system-metrics"]),
    );
    let mut stream = wait_for("the exporter to listen", || TcpStream::connect(port.address()).ok());
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).unwrap();

    for expected in [
        "redis_up 1\n",
        "redis_exporter_last_scrape_error{err=\"\"} 0\n",
        "redis_db_keys{db=\"db0\"} 100003\n",
        "redis_db_keys_expiring{db=\"db0\"} 1\n",
        "redis_key_size{db=\"db0\",key=\"q:list\"} 3\n",
        "redis_key_size{db=\"db0\",key=\"q:hash\"} 1\n",
        "redis_key_value{db=\"db0\",key=\"count\"} 42\n",
        "redis_commands_total{cmd=\"rpush\"} 1\n",
        "redis_errors_total{err=\"WRONGTYPE\"} ",
        "redis_latency_percentiles_usec{cmd=\"rpush\",quantile=\"99.9\"} ",
        "redis_latency_spike_duration_seconds{event_name=\"command\"} ",
        "redis_last_slow_execution_duration_seconds ",
        "redis_memory_used_startup_bytes ",
        "redis_config_maxmemory 0\n",
    ] {
        assert!(page.contains(&format!("\n{expected}")), "no `{expected}` in:\n{page}");
    }
    assert!(exporter.output().lines().all(|line| line.contains("level=info")), "{}", exporter.output());
}
