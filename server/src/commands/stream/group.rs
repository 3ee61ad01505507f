//! Creating, moving and removing groups and consumers.

use slabline_storage::{Group, Stream, StreamId, StreamMut};

use super::{bad_options, group_of, id, read_option};
use crate::commands::prelude::*;

const NEEDS_KEY: Error = Error::fixed(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM \
     option to create an empty stream automatically.",
);

/// Where a group is to read on from.
struct Position<'a> {
    id: &'a [u8],
    entries_read: Option<u64>,
    makes_stream: bool,
    /// Redis finds these only after it has looked at the key.
    has_too_many_options: bool,
}

impl<'a> Position<'a> {
    fn parse(args: &mut Args<'a>, is_new: bool) -> Outcome<Self> {
        let id = args.bytes()?;
        let has_too_many_options = args.len() > 2 + usize::from(is_new);
        let mut position = Self { id, entries_read: None, makes_stream: false, has_too_many_options };
        while let Some((option, has_value)) = read_option(args) {
            match &*option {
                b"mkstream" if is_new => position.makes_stream = true,
                b"entriesread" if has_value => match args.int()? {
                    ..-1 => return Err(Error::fixed("ERR value for ENTRIESREAD must be positive or -1")),
                    count => position.entries_read = count.try_into().ok(),
                },
                _ => return Err(bad_options(args, "XGROUP")),
            }
        }
        Ok(position)
    }

    /// The last delivered id and the count of entries read.
    fn resolve(
        &self,
        args: &Args<'_>,
        stream: Option<&Stream>,
        parse_id: fn(&[u8]) -> Outcome<StreamId>,
    ) -> Outcome<(StreamId, Option<u64>)> {
        if self.has_too_many_options {
            return Err(bad_options(args, "XGROUP"));
        }
        let (last_id, added) =
            stream.map(|stream| (stream.last_id, stream.entries_added)).unwrap_or_default();
        let id = if self.id == b"$" { last_id } else { parse_id(self.id)? };
        Ok((id, self.entries_read.map(|count| count.min(added))))
    }
}

fn existing<'a>(stream: &'a StreamMut<'_>, key: Key<'_>, name: &[u8]) -> Outcome<&'a Group> {
    group_of(stream.view().ok_or(NEEDS_KEY)?, key, name)
}

pub fn create(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, name, position) = (args.key()?, args.bytes()?, Position::parse(&mut args, true)?);
    let mut stream = cx.store.entry(key).stream()?;
    let view = stream.view();
    if view.is_none() && !position.makes_stream {
        return Err(NEEDS_KEY);
    }
    let mut group = Group::default();
    (group.last_delivered_id, group.entries_read) = position.resolve(&args, view, id::parse)?;
    match view.map(|stream| stream.group(name)) {
        Some(Some(_)) => return Err(Error::fixed("BUSYGROUP Consumer Group name already exists")),
        Some(None) => {
            stream.change_quietly(|stream| stream.add_group(name, group));
            cx.store.journal().count_write();
        }
        None => stream.change(|stream| stream.add_group(name, group)),
    }
    cx.reply.ok();
    Ok(())
}

pub fn setid(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, name, position) = (args.key()?, args.bytes()?, Position::parse(&mut args, false)?);
    let mut stream = cx.store.entry(key).stream()?;
    existing(&stream, key, name)?;
    let resolved = position.resolve(&args, stream.view(), |text| id::parse_or_extreme(text, 0))?;
    stream.edit_group(name, |group, _| (group.last_delivered_id, group.entries_read) = resolved);
    cx.store.journal().count_write();
    cx.reply.ok();
    Ok(())
}

pub fn destroy(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut stream = cx.store.entry(args.key()?).stream()?;
    stream.view().ok_or(NEEDS_KEY)?;
    cx.reply.flag(stream.remove_group(args.bytes()?));
    Ok(())
}

pub fn createconsumer(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, name, consumer, now_ms) = (args.key()?, args.bytes()?, args.bytes()?, cx.store.now_ms());
    let mut stream = cx.store.entry(key).stream()?;
    let is_new = existing(&stream, key, name)?.find_consumer(consumer).is_none();
    if is_new {
        stream.edit_group(name, |group, _| group.add_consumer(consumer, now_ms));
        cx.store.journal().count_write();
    }
    cx.reply.flag(is_new);
    Ok(())
}

pub fn delconsumer(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, name, consumer) = (args.key()?, args.bytes()?, args.bytes()?);
    let mut stream = cx.store.entry(key).stream()?;
    let mut pending_len = 0;
    if let Some(number) = existing(&stream, key, name)?.find_consumer(consumer) {
        pending_len = stream.edit_group(name, |group, _| group.remove_consumer(number));
        cx.store.journal().count_write();
    }
    cx.reply.count(pending_len);
    Ok(())
}
