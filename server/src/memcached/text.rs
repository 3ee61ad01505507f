//! The commands of the text protocol.

use slabline_protocol::memcached::{BAD_LINE, TOO_LARGE, signed, unsigned};
use slabline_storage::Key;

use super::item::{self, Absence, Declined, Direction, Mode, State, Write};
use crate::args::Args;
use crate::engine::Context;
use crate::error::{Error, Outcome};
use crate::table::flags::NO_REPLY;

const NOT_FOUND: &[u8] = b"NOT_FOUND\r\n";

#[inline(always)]
pub fn answer(cx: &mut Context<'_>, line: &[u8]) -> Outcome {
    if !cx.command.is(NO_REPLY) {
        cx.reply.raw(line);
    }
    Ok(())
}

/// The words after the name of a command that has no data, less its `noreply`.
pub fn operands<'a>(cx: &Context<'_>, args: &Args<'a>) -> &'a [&'a [u8]] {
    &args.rest()[..args.len() - usize::from(cx.command.is(NO_REPLY))]
}

pub fn parse_expiry(word: &[u8]) -> Outcome<i64> {
    signed(word).ok_or(Error::fixed("CLIENT_ERROR invalid exptime argument"))
}

#[inline(always)]
fn show<const WITH_CAS: bool>(cx: &mut Context<'_>, key: Key<'_>) -> Option<State> {
    item::read(
        cx,
        key,
        WITH_CAS,
        #[inline(always)]
        |reply, state, value| {
            reply.value_line(key.bytes, state.tag.flags, state.len, WITH_CAS.then_some(state.tag.cas));
            item::write_value(reply, value);
            state
        },
    )
}

pub fn get<const WITH_CAS: bool>(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    for key in args.keys() {
        show::<WITH_CAS>(cx, key);
    }
    cx.reply.raw(b"END\r\n");
    Ok(())
}

pub fn get_and_touch<const WITH_CAS: bool>(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let expiry = parse_expiry(args.bytes()?)?;
    for key in args.keys() {
        let state = show::<WITH_CAS>(cx, key);
        item::touch(cx, key, state, expiry);
    }
    cx.reply.raw(b"END\r\n");
    Ok(())
}

pub fn touch(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, expiry) = (args.key()?, parse_expiry(args.bytes()?)?);
    let state = item::find(cx, key).ok();
    item::touch(cx, key, state, expiry);
    answer(cx, if state.is_some() { b"TOUCHED\r\n" } else { NOT_FOUND })
}

pub fn set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    store_if(cx, args, Mode::Set, None)
}

#[inline(never)]
pub fn store(cx: &mut Context<'_>, args: Args<'_>, mode: Mode) -> Outcome {
    store_if(cx, args, mode, None)
}

pub fn compare_and_set(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let cas = unsigned(args.request()[5]).ok_or(Error::fixed(BAD_LINE))?;
    store_if(cx, args, Mode::Set, Some(cas))
}

#[inline(always)]
fn store_if(cx: &mut Context<'_>, args: Args<'_>, mode: Mode, compared_cas: Option<u64>) -> Outcome {
    let &[_, _, flags, expiry, .., value] = args.request() else { return Err(Error::fixed(BAD_LINE)) };
    let (Some(flags), Some(expiry)) = (unsigned(flags), signed(expiry)) else {
        return Err(Error::fixed(BAD_LINE));
    };
    let write = Write { mode, value, flags: flags as u32, expiry, compared_cas, ..Write::default() };
    match item::store(cx, args.key_at(1), &write) {
        Ok(_) => answer(cx, b"STORED\r\n"),
        Err(Declined::NotStored) => answer(cx, b"NOT_STORED\r\n"),
        Err(Declined::NotFound) => answer(cx, NOT_FOUND),
        Err(Declined::Exists) => answer(cx, b"EXISTS\r\n"),
    }
}

/// The item that was to be replaced goes, or readers would take it for the current one.
pub fn refuse_oversized(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    if item::find(cx, key) != Err(Absence::OtherType) {
        item::remove(cx, key);
    }
    Err(Error::fixed(TOO_LARGE))
}

pub fn delete(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    // Old clients send a delay of zero.
    if !matches!(operands(cx, &args), [_] | [_, b"0"]) {
        return Err(Error::fixed("CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]"));
    }
    let key = args.key_at(1);
    if item::find_to_delete(cx, key, None).is_err() {
        return answer(cx, NOT_FOUND);
    }
    item::remove(cx, key);
    answer(cx, b"DELETED\r\n")
}

pub fn count(cx: &mut Context<'_>, mut args: Args<'_>, direction: Direction) -> Outcome {
    let key = args.key()?;
    let step = unsigned(args.bytes()?).ok_or(Error::fixed("CLIENT_ERROR invalid numeric delta argument"))?;
    let Ok(old) = item::find_counter(cx, key, direction) else { return answer(cx, NOT_FOUND) };
    let number = item::counted(cx, key, direction, step)?;
    item::put_number(cx, key, number, old.deadline_ms, old.tag.flags, 0);
    if !cx.command.is(NO_REPLY) {
        cx.reply.number_after(b"", number);
    }
    answer(cx, b"\r\n")
}
