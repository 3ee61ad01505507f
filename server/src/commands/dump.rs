//! Values as RDB payloads.

use std::io;

use slabline_persistence::rdb::{self, Attributes, ErrorKind, Writer};
use slabline_protocol::Reply;
use slabline_storage::{Store, Value};

use super::bloom;
use super::prelude::*;
use crate::engine::Mode;
use crate::engine::gather::{self, Pace};
use crate::rdb_value::{self, Payload};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", categories: category::KEYSPACE, rows: &[
    row("dump", 2, READ, dump).keys(&[key(1, RO | ACCESS)]).tips(&["nondeterministic_output"])
        .doc("2.6.0", "key", "Returns a value as a payload for RESTORE, here or in Redis."),
    row("restore", -4, WRITE | GROWS, restore).keys(&[key(1, OW | UPDATE)]).acl(category::DANGEROUS)
        .doc("2.6.0", RESTORE_SYNTAX, "Creates a key from the payload of a DUMP."),
    row("restore-asking", -4, WRITE | GROWS | ASKING, restore).keys(&[key(1, OW | UPDATE)]).acl(category::DANGEROUS)
        .doc("3.0.0", RESTORE_SYNTAX, "RESTORE, as a cluster node's MIGRATE sends it."),
]};

const RESTORE_SYNTAX: &str =
    "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]";

const NAME_TAKEN: Error = Error::fixed("BUSYKEY Target key name already exists.");
const BAD_TTL: Error = Error::fixed("ERR Invalid TTL value, must be >= 0");
const BAD_IDLE_TIME: Error = Error::fixed("ERR Invalid IDLETIME value, must be >= 0");
const BAD_FREQUENCY: Error = Error::fixed("ERR Invalid FREQ value, must be >= 0 and <= 255");
const BAD_FOOTER: Error = Error::fixed("ERR DUMP payload version or checksum are wrong");
const BAD_DATA: Error = Error::fixed("ERR Bad data format");

/// A larger value is encoded in steps. A string is then not compressed, which would have to be done whole.
const AT_ONCE_BYTES: usize = 256 * 1024;
const STEP_BYTES: usize = 16 * 1024;

fn dump(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let compresses = cx.server.config.rdbcompression;
    match cx.store.get(args.key()?).map(|item| (item, item.memory_bytes())) {
        None => cx.reply.null(),
        Some((item, ..=AT_ONCE_BYTES)) => cx.reply.bulk_shared(rdb_value::dump(item, compresses).into()),
        Some((item, bytes)) => gather::in_steps(cx.reply, &[Some(item)], move |job, mut reply| async move {
            let value = job.values().flatten().next().expect("the job has the item");
            let encoding = encode(value, bytes, compresses, &mut reply, &job.pace);
            encoding.await.expect("writing to memory cannot fail");
            reply
        }),
    }
    Ok(())
}

/// Replies with the payload of a value that takes `bytes` of memory.
async fn encode(
    value: Value<'_>,
    bytes: usize,
    compresses: bool,
    reply: &mut Reply,
    pace: &Pace,
) -> io::Result<()> {
    let start = reply.mark();
    let mut writer = Writer::payload(&mut **reply).with_compression(compresses);
    let step_len = |part_count: usize| (part_count * STEP_BYTES / bytes).max(1);
    if let Value::Stream(stream) = value {
        let mut encoder = rdb_value::StreamEncoder::default();
        while encoder.step(
            &mut writer,
            (b"", Attributes::default()),
            stream,
            step_len(stream.entries.len()),
        )? {
            pace.hold_reply(writer.sink_mut());
            pace.pause().await;
        }
    } else {
        let part_count = rdb_value::begin_value(&mut writer, b"", Attributes::default(), value)?;
        for first in (0..part_count).step_by(step_len(part_count)) {
            rdb_value::write_parts(&mut writer, value, first..part_count.min(first + step_len(part_count)))?;
            pace.hold_reply(writer.sink_mut());
            pace.pause().await;
        }
    }
    let len = writer.finish()?.len();
    reply.bulk_since(start, len);
    Ok(())
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
    idle_secs: Option<u64>,
    frequency: Option<u8>,
}

impl Options {
    fn parse(mut args: Args<'_>) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"replace" => options.replaces = true,
                b"absttl" => options.is_absolute = true,
                b"idletime" if options.frequency.is_none() => {
                    options.idle_secs = Some(args.int()?.try_into().or(Err(BAD_IDLE_TIME))?);
                }
                b"freq" if options.idle_secs.is_none() => {
                    options.frequency = Some(args.int()?.try_into().or(Err(BAD_FREQUENCY))?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

fn restore(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, ttl, bytes) = (args.key()?, args.bytes()?, args.bytes()?);
    let options = Options::parse(args.clone())?;
    if !options.replaces && cx.store.contains(key) {
        return Err(NAME_TAKEN);
    }
    let deadline_ms = match crate::args::int(ttl)? {
        ..0 => return Err(BAD_TTL),
        0 => None,
        deadline_ms if options.is_absolute => Some(deadline_ms),
        ttl_ms => Some(super::deadline::TimeUnit::Millis.deadline_ms(cx, key, ttl_ms).unwrap_or(i64::MAX)),
    };
    let payload = Payload::verify(bytes, cx.max_string_bytes()).or(Err(BAD_FOOTER))?;
    let is_replayed = cx.session.mode.contains(Mode::REPLAYING);
    let fits = |store: &Store, bytes| is_replayed || bloom::fits(store, bytes, 0).is_ok();
    if deadline_ms.is_some_and(|deadline_ms| cx.store.is_past(deadline_ms)) {
        if payload.decode(cx.store, fits, |store, _| Ok(store.entry(key).remove())).map_err(refusal)? {
            cx.log(&[b"DEL", key.bytes]);
        }
    } else {
        // Redis and Valkey each pass over the other's payloads in a log, and so would lose the key.
        let is_recoded = cx.is_logging() && !payload.is_portable();
        let compresses = cx.server.config.rdbcompression;
        let recoded = payload.decode(cx.store, fits, |store, value| {
            let mut entry = store.entry(key);
            value.put(&mut entry, deadline_ms.into())?;
            entry.set_usage(options.idle_secs, options.frequency);
            Ok(entry.item().filter(|_| is_recoded).map(|item| rdb_value::dump(item, compresses)))
        });
        let recoded = recoded.map_err(refusal)?;
        let mut digits = itoa::Buffer::new();
        let deadline = digits.format(deadline_ms.unwrap_or(0)).as_bytes();
        let head = [b"RESTORE", key.bytes, deadline, recoded.as_deref().unwrap_or(bytes), b"ABSTTL"];
        cx.log(&[&head, args.rest()].concat());
    }
    cx.reply.ok();
    Ok(())
}

fn refusal(error: rdb::Error) -> Error {
    match *error.kind {
        ErrorKind::Unsupported(_) => Error::new(format!("ERR {}", error.kind)),
        ErrorKind::Io(cause) if cause.kind() == io::ErrorKind::OutOfMemory => Error::OUT_OF_MEMORY,
        _ => BAD_DATA,
    }
}
