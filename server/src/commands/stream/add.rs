//! Appending entries, and setting the id that they must exceed.

use slabline_storage::{Element, StreamId, Text};
use smallvec::SmallVec;

use super::record::Record;
use super::trim::TrimOptions;
use super::{id, read_natural, read_option};
use crate::commands::prelude::*;

/// The most that Redis would load from a snapshot of ours.
const MAX_ENTRY_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
enum WantedId {
    Any,
    AtTime(u64),
    Exactly(StreamId),
}

impl WantedId {
    #[inline]
    fn after(self, last: StreamId, now_ms: i64) -> Outcome<StreamId> {
        let Some(next) = last.next() else {
            return Err(Error::fixed(
                "ERR The stream has exhausted the last possible ID, unable to add more items",
            ));
        };
        match self {
            Self::Any => Ok(next.max(StreamId { ms: now_ms as u64, sequence: 0 })),
            Self::AtTime(ms) if ms > last.ms => Ok(StreamId { ms, sequence: 0 }),
            Self::AtTime(ms) if ms == next.ms => Ok(next),
            Self::Exactly(id) if id > last => Ok(id),
            _ => Err(Error::fixed(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

pub fn xadd(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut options, mut creates) = (args.key()?, TrimOptions::default(), true);
    let wanted = loop {
        match args.next() {
            None | Some(b"*") => break WantedId::Any,
            Some(word) if word.eq_ignore_ascii_case(b"nomkstream") => creates = false,
            Some(word) if options.read(word, &mut args)? => {}
            Some(word) => match id::parse_time(word) {
                Some(ms) => break WantedId::AtTime(ms),
                None => break WantedId::Exactly(id::parse(word)?),
            },
        }
    };
    let (trim, fields) = (options.finish(cx, false)?, args.rest());
    if fields.is_empty() || !fields.len().is_multiple_of(2) {
        return Err(Error::arity(cx.command.name));
    }
    if wanted == WantedId::Exactly(StreamId::MIN) {
        return Err(Error::fixed("ERR The ID specified in XADD must be greater than 0-0"));
    }
    if fields.iter().map(|field| field.len()).sum::<usize>() > MAX_ENTRY_BYTES {
        return Err(Error::fixed("ERR Elements are too large to be stored"));
    }

    let (now_ms, mut record) = (cx.store.now_ms(), Record::new(cx));
    let mut stream = cx.store.entry(key).stream()?;
    let last_id = stream.view().map(|stream| stream.last_id);
    if last_id.is_none() && !creates {
        cx.reply.null();
        return Ok(());
    }
    let id = wanted.after(last_id.unwrap_or_default(), now_ms)?;
    let elements: SmallVec<[Element<'_>; 16]> = args.map(Element::from).collect();
    stream.change(|stream| stream.append(id, &elements));
    let kept_len = trim.and_then(|trim| trim.apply(&mut stream, &mut record).kept_len);

    let id = id::text(id);
    cx.reply.bulk(&id);
    if cx.is_logging() {
        let kept_len = kept_len.map(|len| Text::from(len as i64));
        let mut request = SmallVec::<[&[u8]; 24]>::from_slice(&[b"XADD", key.bytes]);
        request.extend(kept_len.iter().flat_map(|len| [&b"MAXLEN"[..], b"=", len]));
        request.push(&id);
        request.extend_from_slice(fields);
        cx.log(&request);
        record.finish(cx, key.bytes);
    }
    Ok(())
}

pub fn xsetid(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let too_small =
        |what, limit| Err(Error::new(format!("ERR The {what} specified in XSETID is smaller than {limit}")));
    let (key, last_id) = (args.key()?, id::parse(args.bytes()?)?);
    let (mut added, mut max_deleted_id) = (None, StreamId::MIN);
    while let Some((option, has_value)) = read_option(&mut args) {
        match &*option {
            b"entriesadded" if has_value => {
                added = Some(read_natural(&mut args, "ERR entries_added must be positive")?)
            }
            b"maxdeletedid" if has_value => max_deleted_id = id::parse(args.bytes()?)?,
            _ => return Err(Error::SYNTAX),
        }
        if last_id < max_deleted_id {
            return too_small("ID", "the provided max_deleted_entry_id");
        }
    }

    let mut stream = cx.store.entry(key).stream()?;
    let old = stream.view().ok_or(Error::NO_SUCH_KEY)?;
    if last_id < old.max_deleted_id {
        return too_small("ID", "current max_deleted_entry_id");
    }
    if Some(last_id) < old.entries.last_id() {
        return too_small("ID", "the target stream top item");
    }
    if added.is_some_and(|added| added < old.entries.len()) {
        return too_small("entries_added", "the target stream length");
    }
    stream.change(|stream| {
        stream.last_id = last_id;
        stream.entries_added = added.map_or(stream.entries_added, |added| added as u64);
        if max_deleted_id != StreamId::MIN {
            stream.max_deleted_id = max_deleted_id;
        }
    });
    cx.reply.ok();
    Ok(())
}
