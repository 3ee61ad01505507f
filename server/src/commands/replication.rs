//! Following another server, being followed, and waiting for replicas.

use super::blocking::checked_timeout_ms;
use super::prelude::*;
use crate::args::{Keyword, int};
use crate::config::Address;
use crate::engine::Mode;
use crate::replication::{Failover, Introduction, Product};

const FOLLOWS: u32 = ADMIN | NO_SCRIPT | WHILE_STALE | NO_ASYNC_LOADING;
const SYNCS: u32 = ADMIN | NO_SCRIPT | NO_ASYNC_LOADING | NO_MULTI;
const LOWEST_OF_ALL_SHARDS: &[&str] = &["request_policy:all_shards", "response_policy:agg_min"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    row("replicaof", 3, FOLLOWS, replicaof)
        .doc("5.0.0", "<host port|NO ONE>", "Makes this server a replica of another, or a primary again."),
    row("slaveof", 3, FOLLOWS, replicaof)
        .doc("1.0.0", "<host port|NO ONE>", "Another name for REPLICAOF."),
    row("role", 1, NO_SCRIPT | ANY_TIME | FAST, role).acl(category::ADMIN | category::DANGEROUS)
        .doc("2.8.12", "", "Says whether this server is a primary or a replica, with its offset and its peers."),
    row("failover", -1, ADMIN | NO_SCRIPT | WHILE_STALE, failover)
        .doc("6.2.0", "[TO host port [FORCE]] [ABORT] [TIMEOUT milliseconds]",
            "Pauses writes until a replica has caught up, and then changes roles with it."),
    row("psync", -3, SYNCS, psync)
        .doc("2.8.0", "replicationid offset", "For replicas: asks for the stream from an offset on, or else for a snapshot first."),
    row("sync", 1, SYNCS, |cx, _| attach(cx, None))
        .doc("1.0.0", "", "For replicas and backups: asks for a snapshot, and then the stream."),
    row("replconf", -1, ADMIN | NO_SCRIPT | ANY_TIME | WHILE_BUSY, replconf)
        .doc("3.0.0", "", "For replicas and their primaries: settings and acknowledgements."),
]};

#[rustfmt::skip]
pub const WAITING: Family = Family { group: "generic", categories: category::CONNECTION, rows: &[
    row("wait", 3, BLOCKING, wait).tips(LOWEST_OF_ALL_SHARDS)
        .doc("3.0.0", "numreplicas timeout", "Waits until so many replicas have this connection's writes, and counts those that do."),
    row("waitaof", 4, BLOCKING, waitaof).tips(LOWEST_OF_ALL_SHARDS)
        .doc("7.2.0", "numlocal numreplicas timeout",
            "Waits until this connection's writes are synced to the log here and on so many replicas."),
]};

fn address(host: &[u8], port: &[u8]) -> Outcome<Address> {
    Address::parse(host, port).map_err(|problem| Error::new(format!("ERR {problem}")))
}

fn replicaof(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (host, port) = (args.bytes()?, args.bytes()?);
    if cx.server.replication.pauses_writes() {
        return Err(Error::fixed("ERR REPLICAOF not allowed while failing over."));
    }
    if cx.session.mode.intersects(Mode::REPLICA | Mode::REPLAYING) {
        return Err(Error::fixed("ERR Command is not valid when client is a replica."));
    }
    if host.eq_ignore_ascii_case(b"no") && port.eq_ignore_ascii_case(b"one") {
        cx.engine().become_primary();
    } else {
        let primary = address(host, port)?;
        if cx.server.follows(&primary) {
            cx.reply.status("OK Already connected to specified master");
            return Ok(());
        }
        cx.engine().follow(primary);
    }
    cx.reply.ok();
    Ok(())
}

fn role(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.server.submit_effects();
    cx.server.write_role(cx.reply);
    Ok(())
}

fn failover(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    if args.len() == 1 && args.take_keyword("abort") {
        if !cx.engine().abort_failover("FAILOVER ABORT") {
            return Err(Error::fixed("ERR No failover in progress."));
        }
        cx.reply.ok();
        return Ok(());
    }
    let mut failover = Failover { target: None, deadline_ms: None, is_forced: false };
    while let Some(option) = args.keyword() {
        match &*option {
            b"timeout" if failover.deadline_ms.is_none() => match args.int()? {
                timeout_ms @ 1.. => {
                    failover.deadline_ms = Some(cx.server.now_ms().saturating_add(timeout_ms))
                }
                _ => return Err(Error::fixed("ERR FAILOVER timeout must be greater than 0")),
            },
            b"to" if failover.target.is_none() => {
                let (host, port) = (args.bytes()?, args.bytes()?);
                failover.target = Some(int(port).and_then(|_| address(host, port))?);
            }
            b"force" if !failover.is_forced => failover.is_forced = true,
            _ => return Err(Error::SYNTAX),
        }
    }
    cx.begin_failover(failover)?;
    cx.reply.ok();
    Ok(())
}

fn psync(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (id, offset) = (args.bytes()?, args.int()?);
    if args.take_keyword("failover") {
        cx.accept_failover(id)?;
    }
    attach(cx, Some((id, offset)))
}

fn attach(cx: &mut Context<'_>, position: Option<(&[u8], i64)>) -> Outcome {
    if cx.session.mode.intersects(Mode::REPLICA | Mode::MONITORING | Mode::REPLAYING) {
        return Ok(());
    }
    if cx.server.replication.is_failing_over() {
        return Err(Error::fixed("NOMASTERLINK Can't SYNC while failing over"));
    }
    if cx.session.mode.intersects(Mode::SUBSCRIBED | Mode::TRACKING) {
        return Err(Error::fixed("ERR a client that is sent messages cannot be sent the stream too"));
    }
    if cx.session.introduction.as_ref().is_some_and(|it| it.wants_functions_only) {
        let snapshot = cx.server.snapshot_of_functions(cx.store);
        cx.reply.open_bulk(snapshot.len());
        cx.reply.raw(&snapshot);
        cx.session.mode |= Mode::CLOSING;
        return Ok(());
    }
    cx.attach_replica(position)
}

fn replconf(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (pairs, []) = args.rest().as_chunks() else { return Err(Error::SYNTAX) };
    let offset = |text| int(text).ok().and_then(|offset| u64::try_from(offset).ok());
    match pairs {
        // These two have no reply.
        [[option, acknowledged], rest @ ..] if option.eq_ignore_ascii_case(b"ack") => {
            let synced = rest.first().filter(|[option, _]| option.eq_ignore_ascii_case(b"fack"));
            cx.acknowledge(offset(acknowledged).unwrap_or(0), synced.and_then(|[_, synced]| offset(synced)));
        }
        [[option, _], ..] if option.eq_ignore_ascii_case(b"getack") => cx.server.owe_acknowledgement(),
        _ => {
            let introduction = cx.session.introduction.get_or_insert_default();
            pairs.iter().try_for_each(|[option, value]| introduce(introduction, option, value))?;
            cx.reply.ok();
        }
    }
    Ok(())
}

fn introduce(introduction: &mut Introduction, option: &[u8], value: &[u8]) -> Outcome {
    match (&*Keyword::new(option), &*Keyword::new(value)) {
        (b"listening-port", _) => {
            introduction.port = int(value)?.try_into().or(Err(Error::NOT_AN_INTEGER))?
        }
        (b"ip-address", _) => {
            let host =
                Address::parse_host(value).ok_or(Error::fixed("ERR REPLCONF ip-address is not a host"))?;
            introduction.host = Some(host);
        }
        (b"capa", b"eof") => introduction.knows_end_mark = true,
        (b"capa", b"psync2") => introduction.knows_ids = true,
        (b"capa", b"slabline") => introduction.product = Product::Slabline,
        (b"capa", b"rdb-channel-repl") | (b"rdb-no-compress" | b"rdb-no-checksum", _) => {
            introduction.product = introduction.product.max(Product::Redis8)
        }
        (b"version", _) => introduction.product = introduction.product.max(Product::with_version(value)),
        // Newer replicas offer what they can do without.
        (b"capa", _) => {}
        (b"rdb-only", _) => introduction.wants_snapshot_only = zero_or_one(int(value)?)?,
        (b"rdb-filter-only", b"functions") => introduction.wants_functions_only = true,
        (b"rdb-filter-only", _) => {
            return Err(Error::quoting("ERR Unsupported rdb-filter-only option: ", value, ""));
        }
        _ => return Err(Error::quoting("ERR Unrecognized REPLCONF option: ", option, "")),
    }
    Ok(())
}

fn zero_or_one(number: i64) -> Outcome<bool> {
    match number {
        0 | 1 => Ok(number == 1),
        _ => Err(Error::fixed("ERR value is out of range, value must between 0 and 1")),
    }
}

fn timeout_ms(cx: &Context<'_>, args: &mut Args<'_>) -> Outcome<i64> {
    checked_timeout_ms(cx, args.int().or(Err(Error::fixed("ERR timeout is not an integer or out of range")))?)
}

fn refuse_on_replica(cx: &Context<'_>) -> Outcome {
    if !cx.server.replication.is_replica() {
        return Ok(());
    }
    let name = cx.command.name.to_uppercase();
    Err(Error::new(format!(
        "ERR {name} cannot be used with replica instances. Their own writes go no further."
    )))
}

fn wait(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    refuse_on_replica(cx)?;
    let (count, timeout_ms) = (args.int()?, timeout_ms(cx, &mut args)?);
    cx.await_confirmations(count, None, timeout_ms);
    Ok(())
}

fn waitaof(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let own_log = zero_or_one(args.int()?)?;
    let count = args.int().ok().filter(|&count| count >= 0);
    let count = count.ok_or(Error::fixed("ERR value is out of range, must be positive"))?;
    let timeout_ms = timeout_ms(cx, &mut args)?;
    refuse_on_replica(cx)?;
    if own_log && !cx.server.config.appendonly {
        return Err(crate::replication::LOG_IS_OFF);
    }
    cx.await_confirmations(count, Some(own_log), timeout_ms);
    Ok(())
}
