//! `LATENCY`, and the percentiles of `INFO`.

use slabline::engine::latency::{COMMAND, LOOP_TURN};
use slabline_test_support::Reply;

use crate::transcript::{Conversation, transcript};

#[test]
fn spikes_are_kept_by_the_second_until_they_are_reset() {
    let mut conversation = Conversation::new();
    for (advance_ms, event, ms) in
        [(0, COMMAND, 7), (10, COMMAND, 30), (10, COMMAND, 9), (2000, COMMAND, 12), (0, LOOP_TURN, 5)]
    {
        conversation.advance(advance_ms);
        conversation.server.record_spike(event, ms);
    }
    let graph = conversation.run("LATENCY GRAPH command").text();
    assert!(graph.starts_with("command - high 30 ms, low 12 ms (all time high 30 ms)\n"), "{graph}");
    assert_eq!(graph.lines().map(|line| line.matches('#').count()).collect::<Vec<_>>(), [0, 50, 20]);
    let advice = conversation.run("LATENCY DOCTOR").text();
    assert!(advice.contains("command: spikes in 2 s, 21 ms on average and 30 ms at worst"), "{advice}");
    conversation.play(
        r#"
        LATENCY LATEST           => *[*["command", :2000000002, :12, :30], *["loop-turn", :2000000002, :5, :5]]
        LATENCY HISTORY command  => *[*[:2000000000, :30], *[:2000000002, :12]]
        LATENCY HISTORY other    => *[]
        LATENCY GRAPH other      => -ERR No samples available for event \'other\'
        LATENCY RESET other command command  => :1
        LATENCY RESET            => :1
        LATENCY LATEST           => *[]
    "#,
    );
    for ms in 1..=200 {
        conversation.advance(1000);
        conversation.server.record_spike(COMMAND, ms);
    }
    let history = conversation.run("LATENCY HISTORY command");
    assert_eq!((history.items().len(), history.items()[0].items()[1].int()), (160, 41));
}

#[test]
fn the_monitor_hears_of_a_slow_command_only_with_a_threshold() {
    // No machine sets so many keys in a millisecond.
    let slow = format!("MSET{}", (0..100_000).map(|n| format!(" {n} v")).collect::<String>());
    transcript(&format!(
        r#"
        {slow}
        LATENCY LATEST  => *[]
        CONFIG SET latency-monitor-threshold 1
        {slow}
        LATENCY LATEST  => *[*["command", :2000000000, ...
    "#
    ));
}

#[test]
fn histograms_count_each_call_once() {
    let mut conversation = Conversation::new();
    conversation.play(
        r#"
        LATENCY HISTOGRAM get  => *[]
        SET k v
        GET k
        MULTI
        GET k
        KEYS *
        EXEC
        CONFIG GET port
        CONFIG SET latency-tracking no
        GET k
        CONFIG SET latency-tracking yes
        LATENCY HISTOGRAM Config|Get nothing  => *["config|get", *["calls", :1, "histogram_usec", *[:..., :1]]]
    "#,
    );
    let histograms = conversation.run("LATENCY HISTOGRAM GET get keys config");
    assert_eq!(histograms.items().len(), 8);
    for (name, calls) in [("get", 2), ("keys", 1), ("config|get", 1)] {
        assert_eq!(histograms.field(name).field("calls").int(), calls, "{name}");
        let steps: Vec<_> =
            histograms.field(name).field("histogram_usec").items().iter().map(Reply::int).collect();
        assert!(steps.iter().step_by(2).all(|us| us.count_ones() == 1), "{steps:?}");
        assert_eq!(steps.last(), Some(&calls));
    }
    conversation.play("CONFIG RESETSTAT\nLATENCY HISTOGRAM get => *[]");
}

#[test]
fn info_gives_the_chosen_percentiles() {
    let mut conversation = Conversation::new();
    let mut percentiles_after = |request| {
        conversation.play(request);
        let info = conversation.run("INFO latencystats").text();
        let line = info.lines().find_map(|line| line.strip_prefix("latency_percentiles_usec_get:"));
        let pairs =
            line.into_iter().flat_map(|line| line.split(',')).map(|pair| pair.split_once('=').unwrap());
        pairs.filter(|(_, us)| us.parse::<f64>().is_ok()).map(|(name, _)| name).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(percentiles_after("GET k"), "p50 p99 p99.9");
    assert_eq!(
        percentiles_after("CONFIG SET latency-tracking-info-percentiles '0.0 33.33 100'"),
        "p0 p33.33 p100"
    );
    assert_eq!(percentiles_after("CONFIG SET latency-tracking no"), "");
}
