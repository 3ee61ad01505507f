//! Parts of strings.

use std::ops::Range;

use bytes::Bytes;
use slabline_storage::Str;

use super::prelude::*;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", categories: category::STRING, rows: &[
    row("strlen", 2, READ | FAST, strlen).keys(&[key(1, RO)])
        .doc("2.2.0", "key", "Returns a string's length in bytes."),
    row("getrange", 4, READ, getrange).keys(&[key(1, RO | ACCESS)])
        .doc("2.4.0", "key start end", "Returns the bytes from one offset to another. Negative offsets count from the end."),
    row("substr", 4, READ, getrange).keys(&[key(1, RO | ACCESS)])
        .doc("1.0.0", "key start end", "Another name for GETRANGE."),
    row("setrange", 4, WRITE | GROWS | EDITS_STRING, setrange).keys(&[key(1, RW | UPDATE)])
        .doc("2.2.0", "key offset value", "Overwrites part of a string, padding it with zeros to reach the offset."),
    row("append", 3, WRITE | GROWS | FAST | EDITS_STRING, append).keys(&[key(1, RW | INSERT)])
        .doc("2.0.0", "key value", "Adds to the end of a string, or creates it."),
]};

/// Up to here, copying a part costs less than the risk of making the next write copy the whole string.
const MAX_COPIED_BYTES: usize = 512 * 1024;
const PIECE_BYTES: usize = 64 * 1024;

fn len_of(string: Option<Str<'_>>) -> usize {
    string.map_or(0, |string| string.text().len())
}

fn strlen(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.reply.count(len_of(cx.store.get(args.key()?).map(Item::string).transpose()?));
    Ok(())
}

/// The bytes from `first` to `last`. Unlike in a list, a `last` before the start means the first byte.
pub fn byte_range(first: i64, last: i64, len: usize) -> Range<usize> {
    if last < first && first < 0 {
        return 0..0;
    }
    let offset = |at: i64| (if at < 0 { (at + len as i64).max(0) } else { at }) as usize;
    let end = len.min(offset(last) + 1);
    offset(first).min(end)..end
}

fn getrange(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, first, last) = (args.key()?, args.int()?, args.int()?);
    let string = cx.store.get(key).map_or(Ok(Str::Short(b"")), Item::string)?;
    let text = string.text();
    let range = byte_range(first, last, text.len());
    match string {
        Str::Long(blob) if range.len() > blob.len() / 2 => {
            cx.reply.bulk_shared(Bytes::from_owner(blob.clone()).slice(range));
        }
        // A lesser part holds far more than its length, so it is sent from a view, which counts for that.
        Str::Long(blob) if range.len() > MAX_COPIED_BYTES => {
            let (view, mut left) = (blob.clone(), range);
            cx.reply.open_bulk(left.len());
            cx.reply.later(view.memory_bytes(), move |_, reply| {
                let piece = &view[left.clone()][..left.len().min(PIECE_BYTES)];
                reply.raw(piece);
                left.start += piece.len();
                !left.is_empty()
            });
            cx.reply.close_bulk();
        }
        _ => cx.reply.bulk(&text[range]),
    }
    Ok(())
}

/// Where `part` goes if it is written at `offset`.
fn place(part: &[u8], offset: usize, max_len: usize) -> Outcome<Range<usize>> {
    let end = offset.checked_add(part.len()).filter(|&end| end <= max_len);
    Ok(offset..end.ok_or(Error::fixed("ERR string exceeds maximum allowed size (proto-max-bulk-len)"))?)
}

fn setrange(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, offset, part) = (args.key()?, args.int()?, args.bytes()?);
    let offset = usize::try_from(offset).or(Err(Error::fixed("ERR offset is out of range")))?;
    let max_len = cx.max_string_bytes();
    let mut entry = cx.store.entry(key);
    let mut len = len_of(entry.string()?);
    if !part.is_empty() {
        let range = place(part, offset, max_len)?;
        len = len.max(range.end);
        entry.edit_string(range, |bytes| bytes.copy_from_slice(part))?;
    }
    cx.reply.count(len);
    Ok(())
}

fn append(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let max_len = cx.max_string_bytes();
    let (mut entry, part) = (cx.store.entry(args.key()?), args.bytes()?);
    let range = place(part, len_of(entry.string()?), max_len)?;
    if entry.exists() {
        entry.edit_string(range.clone(), |bytes| bytes.copy_from_slice(part))?;
    } else {
        cx.source.store(&mut entry, part, Expiry::Never);
    }
    cx.reply.count(range.end);
    Ok(())
}
