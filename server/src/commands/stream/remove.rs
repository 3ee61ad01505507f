//! Acknowledging and deleting entries by id.

use slabline_storage::{StreamId, StreamMut};

use super::record::Record;
use super::{id, read_option};
use crate::commands::prelude::*;

/// What to do about the groups that still need an entry that is to go.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum References {
    /// `KEEPREF`: it stays pending, though it is gone.
    #[default]
    Keep,
    /// `DELREF`: it is no longer pending in any group.
    Delete,
    /// `ACKED`: it stays until every group has read and acknowledged it.
    Respect,
}

impl References {
    /// Takes a keyword as the choice. False if it is none, or if the choice has been made.
    #[inline]
    pub fn read(keyword: &[u8], choice: &mut Option<Self>) -> bool {
        *choice = Some(match keyword {
            b"keepref" if choice.is_none() => Self::Keep,
            b"delref" if choice.is_none() => Self::Delete,
            b"acked" if choice.is_none() => Self::Respect,
            _ => return false,
        });
        true
    }
}

/// The reply for one id.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Missing = -1,
    Deleted = 1,
    StillNeeded = 2,
}

fn delete(stream: &mut StreamMut<'_>, id: StreamId, references: References, record: &mut Record) -> Fate {
    let Some(view) = stream.view() else { return Fate::Missing };
    let exists = view.entries.get(id).is_some();
    match references {
        References::Respect if view.is_referenced(id) => return Fate::StillNeeded,
        References::Delete => stream.change_quietly(|stream| {
            stream.drop_references(id..=id, false, |group, id| record.acknowledged(group, id));
        }),
        _ => {}
    }
    if !exists {
        return Fate::Missing;
    }
    stream.change(|stream| stream.delete(id));
    record.deleted(id);
    Fate::Deleted
}

pub fn xdel(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut record) = (args.key()?, Record::default());
    let mut stream = cx.store.entry(key).stream()?;
    let ids = stream.view().map(|_| id::parse_all(args)).transpose()?.unwrap_or_default();
    let fates = ids.iter().map(|&id| delete(&mut stream, id, References::Keep, &mut record));
    cx.reply.count(fates.filter(|&fate| fate == Fate::Deleted).count());
    Ok(())
}

pub fn xack(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (mut entry, name) = (cx.store.entry(args.key()?), args.bytes()?);
    entry.count_as_read();
    let mut stream = entry.stream()?;
    let mut count = 0;
    if stream.view().is_some_and(|stream| stream.group(name).is_some()) {
        let ids = id::parse_all(args)?;
        stream.edit_group(name, |group, _| count = ids.iter().filter(|&&id| group.acknowledge(id)).count());
    }
    if count > 0 {
        cx.store.journal().count_write();
    }
    cx.reply.count(count);
    Ok(())
}

pub fn xdelex(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    delete_listed(cx, args.key()?, None, args)
}

pub fn xackdel(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    delete_listed(cx, args.key()?, Some(args.bytes()?), args)
}

/// With a group, only the entries that are pending in it are deleted.
fn delete_listed(cx: &mut Context<'_>, key: Key<'_>, group: Option<&[u8]>, args: Args<'_>) -> Outcome {
    let mut record = Record::new(cx);
    let mut entry = cx.store.entry(key);
    if group.is_some() {
        entry.count_as_read();
    }
    let mut stream = entry.stream()?;
    let (references, ids) = read_listed(args)?;
    if stream.view().is_none_or(|stream| group.is_some_and(|name| stream.group(name).is_none())) {
        cx.reply.array(ids.len());
        ids.for_each(|_| cx.reply.int(Fate::Missing as i64));
        return Ok(());
    }
    let ids = id::parse_all(ids)?;
    cx.reply.array(ids.len());
    for id in ids {
        let fate = match group {
            None => delete(&mut stream, id, references, &mut record),
            Some(name) if stream.edit_group(name, |group, _| group.acknowledge(id)) => {
                record.acknowledged(name, id);
                match delete(&mut stream, id, references, &mut record) {
                    Fate::Missing => Fate::Deleted,
                    fate => fate,
                }
            }
            Some(_) => Fate::Missing,
        };
        cx.reply.int(fate as i64);
    }
    record.finish(cx, key.bytes);
    Ok(())
}

fn read_listed(mut args: Args<'_>) -> Outcome<(References, Args<'_>)> {
    const BAD_COUNT: Error = Error::fixed("ERR Number of IDs must be a positive integer");
    const TOO_FEW: Error = Error::fixed("ERR The `numids` parameter must match the number of arguments");
    let (mut references, mut ids) = (None, None);
    while let Some((option, has_value)) = read_option(&mut args) {
        if *option == *b"ids" && has_value {
            let count = args.int().ok().filter(|&count| count > 0).ok_or(BAD_COUNT)?;
            ids = Some(args.take_args(count as usize).or(Err(TOO_FEW))?);
        } else if !References::read(&option, &mut references) {
            return Err(Error::SYNTAX);
        }
    }
    Ok((references.unwrap_or_default(), ids.ok_or(Error::fixed("ERR IDS option is required"))?))
}
