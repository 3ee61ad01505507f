//! Subscribing, publishing and `MONITOR`.

use super::help::help;
use super::prelude::*;
use crate::engine::Mode;
use crate::engine::Topic::{self, Channel, Pattern, Shard};
use crate::glob;

const LEAVES: u32 = PUBSUB | NO_SCRIPT | ANY_TIME | WHILE_SUBSCRIBED;
const JOINS: u32 = LEAVES | GROWS;
const SENDS: u32 = PUBSUB | ANY_TIME | FAST | PUBLISHES;
const DESCRIBES: u32 = PUBSUB | ANY_TIME;
const SHARD_CHANNELS: &[KeySpec] = &[keys(1, -1, 1, NOT_KEY)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "pubsub", categories: 0, rows: &[
    row("subscribe", -2, JOINS, |cx, args| subscribe(cx, args, Channel)).channels(Channel)
        .doc("2.0.0", "channel [channel ...]", "Begins to receive the messages of channels."),
    row("psubscribe", -2, JOINS, |cx, args| subscribe(cx, args, Pattern)).channels(Pattern)
        .doc("2.0.0", "pattern [pattern ...]", "Begins to receive the messages of all channels that match glob patterns."),
    row("ssubscribe", -2, JOINS, |cx, args| subscribe(cx, args, Shard)).keys(SHARD_CHANNELS).channels(Shard)
        .doc("7.0.0", "shardchannel [shardchannel ...]", "Begins to receive the messages of shard channels."),
    row("unsubscribe", -1, LEAVES, |cx, args| unsubscribe(cx, args, Channel))
        .doc("2.0.0", "[channel [channel ...]]", "Leaves these channels, or all."),
    row("punsubscribe", -1, LEAVES, |cx, args| unsubscribe(cx, args, Pattern))
        .doc("2.0.0", "[pattern [pattern ...]]", "Leaves these patterns, or all."),
    row("sunsubscribe", -1, LEAVES, |cx, args| unsubscribe(cx, args, Shard)).keys(SHARD_CHANNELS)
        .doc("7.0.0", "[shardchannel [shardchannel ...]]", "Leaves these shard channels, or all."),
    row("publish", 3, SENDS, publish).channels(Channel)
        .doc("2.0.0", "channel message", "Sends a message, and counts the subscriptions that it reached."),
    row("spublish", 3, SENDS, publish_to_shard).keys(&[key(1, NOT_KEY)]).channels(Shard)
        .doc("7.0.0", "shardchannel message", "Sends a message to a shard channel, and counts its subscribers."),
    container("pubsub").doc("2.8.0", "", "Describes the subscriptions of all clients."),
    row("pubsub|channels", -2, DESCRIBES, |cx, args| list_channels(cx, args, Channel))
        .doc("2.8.0", "[pattern]", "Lists the channels that have subscribers."),
    row("pubsub|numsub", -2, DESCRIBES, |cx, args| count_subscribers(cx, args, Channel))
        .doc("2.8.0", "[channel [channel ...]]", "Counts the subscribers of each channel, leaving patterns out."),
    row("pubsub|numpat", 2, DESCRIBES, count_patterns)
        .doc("2.8.0", "", "Counts the different patterns that have subscribers."),
    row("pubsub|shardchannels", -2, DESCRIBES, |cx, args| list_channels(cx, args, Shard))
        .doc("7.0.0", "[pattern]", "Lists the shard channels that have subscribers."),
    row("pubsub|shardnumsub", -2, DESCRIBES, |cx, args| count_subscribers(cx, args, Shard))
        .doc("7.0.0", "[shardchannel [shardchannel ...]]", "Counts the subscribers of each shard channel."),
    row("pubsub|help", 2, ANY_TIME, help).doc("6.2.0", "", "Lists these subcommands."),
]};

#[rustfmt::skip]
pub const MONITOR: Family = Family { group: "server", categories: 0, rows: &[
    row("monitor", 1, ADMIN | NO_SCRIPT | ANY_TIME, monitor)
        .doc("1.0.0", "", "Streams a line for each command that runs, other than administrative ones, with secrets hidden."),
]};

fn monitor(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if cx.is_nested() {
        return Err(Error::fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    // As in Redis, a second request has no reply.
    if !cx.session.mode.contains(Mode::MONITORING) {
        cx.server.start_monitoring(cx.session);
        cx.reply.ok();
    }
    Ok(())
}

fn subscribe(cx: &mut Context<'_>, args: Args<'_>, topic: Topic) -> Outcome {
    if topic == Shard && cx.is_nested() {
        return Err(Error::fixed("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    cx.subscribe(topic, args.rest());
    Ok(())
}

fn unsubscribe(cx: &mut Context<'_>, args: Args<'_>, topic: Topic) -> Outcome {
    cx.unsubscribe(topic, args.rest());
    Ok(())
}

fn publish(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.server.send_to_replicas_only(args.request());
    cx.reply.count(cx.server.pubsub.publish(&mut cx.server.clients, args.bytes()?, args.bytes()?));
    Ok(())
}

fn publish_to_shard(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.server.send_to_replicas_only(args.request());
    cx.reply.count(cx.server.pubsub.publish_to_shard(&mut cx.server.clients, args.bytes()?, args.bytes()?));
    Ok(())
}

fn list_channels(cx: &mut Context<'_>, mut args: Args<'_>, topic: Topic) -> Outcome {
    let pattern = args.next().unwrap_or(b"*");
    if !args.is_empty() {
        let lead = "ERR unknown subcommand or wrong number of arguments for '";
        return Err(Error::quoting(lead, args.request()[1], "'. Try PUBSUB HELP."));
    }
    let start = cx.reply.mark();
    let names = cx.server.pubsub.registry(topic).names().filter(|name| glob::matches(pattern, name));
    let len = names.inspect(|name| cx.reply.bulk(name)).count();
    cx.reply.array_since(start, len);
    Ok(())
}

fn count_subscribers(cx: &mut Context<'_>, args: Args<'_>, topic: Topic) -> Outcome {
    cx.reply.array(2 * args.len());
    for channel in args {
        cx.reply.bulk(channel);
        cx.reply.count(cx.server.pubsub.registry(topic).subscribers(channel).len());
    }
    Ok(())
}

fn count_patterns(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.count(cx.server.pubsub.registry(Pattern).name_count());
    Ok(())
}
