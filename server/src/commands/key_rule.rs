//! Changing the key rules of a running server.

use super::help::help;
use super::prelude::*;
use super::server::ON_ALL_NODES;
use crate::engine::Gates;

const CONFIG: u32 = ADMIN | NO_SCRIPT | ANY_TIME;
/// A change goes to the AOF and to replicas, so it must wait for a load and for a pause.
const CHANGES: u32 = ADMIN | NO_SCRIPT | WHILE_STALE | PUBLISHES;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    container("keyrule").doc("7.4.0", "", "Manages the rules for keys with a prefix."),
    row("keyrule|set", -3, CHANGES, set).tips(ON_ALL_NODES)
        .doc("7.4.0", "prefix [JITTER percent] [MAX-BYTES size] [MAX-ELEMENTS count] [EVICT yes-or-no]",
            "Adds a rule, or replaces the one with this prefix."),
    row("keyrule|del", 3, CHANGES, del).tips(ON_ALL_NODES).doc("7.4.0", "prefix", "Removes a rule."),
    row("keyrule|list", 2, CONFIG, list).doc("7.4.0", "", "Returns all rules, in the order of their prefixes."),
    row("keyrule|help", 2, ANY_TIME, help).doc("7.4.0", "", "Lists these subcommands."),
]};

fn set(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let prefix = args.bytes()?;
    let rule = cx.server.config.parse_key_rule(prefix, args.rest());
    let rule = rule.map_err(|problem| Error::new(format!("ERR {problem}")))?;
    check_disk(cx)?;
    cx.change_key_rule(prefix, Some(rule));
    cx.reply.ok();
    Ok(())
}

fn del(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    check_disk(cx)?;
    let existed = cx.change_key_rule(args.bytes()?, None);
    cx.reply.count(existed.into());
    Ok(())
}

/// A read-only replica may have rules of its own, so this is all that they share with writes.
fn check_disk(cx: &Context<'_>) -> Outcome {
    if cx.server.gates.contains(Gates::WRITES_REFUSED) { Err(cx.server.durability.refusal()) } else { Ok(()) }
}

fn list(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (rules, reply) = (&cx.server.config.key_rules, &mut *cx.reply);
    reply.array(rules.len());
    for rule in rules.iter() {
        reply.map(5);
        reply.bulk("prefix");
        reply.bulk(&rule.prefix);
        let jitter = Some(rule.jitter_percent as usize);
        for (name, number) in
            [("jitter", jitter), ("max-bytes", rule.max_bytes), ("max-elements", rule.max_elements)]
        {
            reply.bulk(name);
            reply.count(number.unwrap_or(0));
        }
        reply.bulk("evict");
        reply.bulk(if rule.is_spared { "no" } else { "yes" });
    }
    Ok(())
}
