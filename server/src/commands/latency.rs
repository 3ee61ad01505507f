//! Reading the latency monitor's spikes, and the commands' histograms.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::help::help;
use super::prelude::*;
use crate::engine::latency::{COMMAND, FAST_COMMAND, Spikes};

const LATENCY: u32 = ADMIN | NO_SCRIPT | ANY_TIME;
const REPORT: &[&str] = &["nondeterministic_output", "request_policy:all_nodes", "response_policy:special"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    container("latency").doc("2.8.13", "", "Shows how long commands take, and what passed latency-monitor-threshold."),
    row("latency|latest", 2, LATENCY, latest).tips(REPORT)
        .doc("2.8.13", "", "Returns each event's name, the Unix time and milliseconds of its latest spike, and its worst."),
    row("latency|history", 3, LATENCY, history).tips(REPORT)
        .doc("2.8.13", "event", "Returns the Unix time and milliseconds of an event's last 160 spikes."),
    row("latency|graph", 3, LATENCY, graph).tips(REPORT)
        .doc("2.8.13", "event", "Draws an event's spikes as text."),
    row("latency|doctor", 2, LATENCY, doctor).tips(REPORT)
        .doc("2.8.13", "", "Sums the spikes up in words, and says where to look next."),
    row("latency|reset", -2, LATENCY, reset).tips(&["request_policy:all_nodes", "response_policy:agg_sum"])
        .doc("2.8.13", "[event [event ...]]", "Forgets the spikes of these events, or of all, and counts the events."),
    row("latency|histogram", -2, LATENCY, histogram).tips(REPORT)
        .doc("7.0.0", "[command [command ...]]",
            "Returns how many calls of these commands, or of all, took at most 1, 2, 4 and so on microseconds."),
    row("latency|help", 2, ANY_TIME, help).doc("2.8.13", "", "Lists these subcommands."),
]};

fn latest(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.array(cx.server.latency.events.len());
    for (event, spikes) in &cx.server.latency.events {
        let last = spikes.recent.back().expect("an event begins with a spike");
        cx.reply.array(4);
        cx.reply.bulk(event);
        cx.reply.int(last.unix_seconds);
        cx.reply.int(last.ms as i64);
        cx.reply.int(spikes.worst_ms as i64);
    }
    Ok(())
}

fn history(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let spikes = cx.server.latency.events.get(&*String::from_utf8_lossy(args.bytes()?));
    cx.reply.array(spikes.map_or(0, |spikes| spikes.recent.len()));
    for spike in spikes.into_iter().flat_map(|spikes| &spikes.recent) {
        cx.reply.array(2);
        cx.reply.int(spike.unix_seconds);
        cx.reply.int(spike.ms as i64);
    }
    Ok(())
}

fn graph(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    const BAR_WIDTH: u64 = 50;
    let name = args.bytes()?;
    let Some((event, spikes)) = cx.server.latency.events.get_key_value(&*String::from_utf8_lossy(name))
    else {
        return Err(Error::quoting("ERR No samples available for event '", name, "'"));
    };
    let (low, high) = spikes
        .recent
        .iter()
        .fold((u64::MAX, 0), |(low, high), spike| (spike.ms.min(low), spike.ms.max(high)));
    let mut text = format!("{event} - high {high} ms, low {low} ms (all time high {} ms)\n", spikes.worst_ms);
    for spike in &spikes.recent {
        let age_secs = cx.server.now_us / 1_000_000 - spike.unix_seconds;
        let bar = "#".repeat((spike.ms * BAR_WIDTH).div_ceil(high.max(1)) as usize);
        _ = writeln!(text, "{age_secs:>7} s ago {:>6} ms {bar}", spike.ms);
    }
    cx.reply.verbatim(text);
    Ok(())
}

fn doctor(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let mut text = match cx.server.config.latency_monitor_threshold_ms {
        0 => "The latency monitor is off. CONFIG SET latency-monitor-threshold MILLISECONDS turns it on.\n"
            .into(),
        ms if cx.server.latency.events.is_empty() => format!("Nothing has taken {ms} ms or more.\n"),
        ms => format!("The threshold is {ms} ms.\n"),
    };
    text.extend(cx.server.latency.events.iter().map(|(event, spikes)| diagnosis(event, spikes)));
    let longest_us = cx.server.stopwatch.micros(cx.server.stats.longest_turn_ticks);
    _ = writeln!(text, "The longest turn of the event loop took {:.1} ms.", longest_us as f64 / 1000.0);
    cx.reply.verbatim(text);
    Ok(())
}

fn diagnosis(event: &str, spikes: &Spikes) -> String {
    let advice = match event {
        COMMAND => "SLOWLOG GET names the commands, and TOPKEYS BIG the keys that make them slow.",
        FAST_COMMAND => {
            "These commands do little, so look for very large arguments, swapping, or a shortage of CPU time."
        }
        _ => "No one command was slow. Look for very many busy clients, swapping, or a shortage of CPU time.",
    };
    let count = spikes.recent.len();
    let mean_ms = spikes.recent.iter().map(|spike| spike.ms).sum::<u64>() / count as u64;
    format!(
        "{event}: spikes in {count} s, {mean_ms} ms on average and {} ms at worst. {advice}\n",
        spikes.worst_ms
    )
}

fn reset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let events = &mut cx.server.latency.events;
    let before = events.len();
    events.retain(|event, _| !args.is_empty() && !args.rest().contains(&event.as_bytes()));
    cx.reply.count(before - events.len());
    Ok(())
}

fn histogram(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut is_chosen = vec![args.is_empty(); TABLE.id_count()];
    for command in args.filter_map(|name| cx.server.config.commands.named(name)) {
        std::iter::once(command).chain(command.subcommands).for_each(|command| is_chosen[command.id] = true);
    }
    let histograms = TABLE.all().filter(|command| is_chosen[command.id]);
    let histograms =
        histograms.map(|command| (command.name, &cx.server.stats.commands[command.id].histogram));
    let histograms: Vec<_> = histograms.filter(|(_, histogram)| !histogram.is_empty()).collect();
    cx.reply.map(histograms.len());
    for (name, histogram) in histograms {
        let mut calls_within_us = BTreeMap::new();
        for (ticks, calls) in histogram.cumulative() {
            calls_within_us
                .insert(cx.server.stopwatch.nanos(ticks).div_ceil(1000).next_power_of_two(), calls);
        }
        cx.reply.bulk(name);
        cx.reply.map(2);
        cx.reply.bulk("calls");
        cx.reply.int(histogram.calls() as i64);
        cx.reply.bulk("histogram_usec");
        cx.reply.map(calls_within_us.len());
        for (us, calls) in calls_within_us {
            cx.reply.int(us as i64);
            cx.reply.int(calls as i64);
        }
    }
    Ok(())
}
