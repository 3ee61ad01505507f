//! Deadlines of single fields.

use slabline_protocol::Reply;
use slabline_storage::{Element, Hash, Store, Text};

use super::fields::{Fields, Pairs, Wording};
use super::{ANY_OUTPUT, CHANGED, Editor, SHOWN, SHOWN_AND_CHANGED, insert_all, read, remove_all};
use crate::commands::deadline::TimeUnit::{self, Millis, Seconds, UnixMillis, UnixSeconds};
use crate::commands::deadline::{Condition, Fate, invalid_expire_time};
use crate::commands::prelude::*;

const FIELDS_ONLY: &str = "key FIELDS numfields field [field ...]";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "hash", categories: category::HASH, rows: &[
    row("hexpire", -6, WRITE | FAST, |cx, args| expire(cx, args, Seconds)).keys(CHANGED).member(-1)
        .doc("7.4.0", "key seconds [NX|XX|GT|LT] FIELDS numfields field [field ...]", "Makes fields expire after a number of seconds."),
    row("hpexpire", -6, WRITE | FAST, |cx, args| expire(cx, args, Millis)).keys(CHANGED).member(-1)
        .doc("7.4.0", "key milliseconds [NX|XX|GT|LT] FIELDS numfields field [field ...]", "Makes fields expire after a number of milliseconds."),
    row("hexpireat", -6, WRITE | FAST, |cx, args| expire(cx, args, UnixSeconds)).keys(CHANGED).member(-1)
        .doc("7.4.0", "key unix-time-seconds [NX|XX|GT|LT] FIELDS numfields field [field ...]", "Makes fields expire at a Unix time in seconds."),
    row("hpexpireat", -6, WRITE | FAST, |cx, args| expire(cx, args, UnixMillis)).keys(CHANGED).member(-1)
        .doc("7.4.0", "key unix-time-milliseconds [NX|XX|GT|LT] FIELDS numfields field [field ...]", "Makes fields expire at a Unix time in milliseconds."),
    row("hpersist", -5, WRITE | FAST, hpersist).keys(CHANGED).member(-1)
        .doc("7.4.0", FIELDS_ONLY, "Takes away the deadlines of fields."),
    row("httl", -5, READ | FAST, |cx, args| ttl(cx, args, Seconds)).keys(SHOWN).member(-1).tips(ANY_OUTPUT)
        .doc("7.4.0", FIELDS_ONLY, "Returns the seconds that each field has left: -1 if it has no deadline, -2 if it is missing."),
    row("hpttl", -5, READ | FAST, |cx, args| ttl(cx, args, Millis)).keys(SHOWN).member(-1).tips(ANY_OUTPUT)
        .doc("7.4.0", FIELDS_ONLY, "Like HTTL, in milliseconds."),
    row("hexpiretime", -5, READ | FAST, |cx, args| ttl(cx, args, UnixSeconds)).keys(SHOWN).member(-1)
        .doc("7.4.0", FIELDS_ONLY, "Returns each field's deadline as a Unix time in seconds: -1 if it has none, -2 if it is missing."),
    row("hpexpiretime", -5, READ | FAST, |cx, args| ttl(cx, args, UnixMillis)).keys(SHOWN).member(-1)
        .doc("7.4.0", FIELDS_ONLY, "Like HEXPIRETIME, in milliseconds."),
    row("hgetex", -5, WRITE | FAST, hgetex).keys(SHOWN_AND_CHANGED).member(-1)
        .doc("8.0.0", "key [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|PERSIST] FIELDS numfields field [field ...]",
            "Returns the values of fields, and sets or takes away their deadlines."),
    row("hsetex", -6, WRITE | GROWS | FAST, hsetex).keys(CHANGED).member(-2)
        .doc("8.0.0", "key [FNX|FXX] [EX seconds|PX milliseconds|EXAT unix-time-seconds|PXAT unix-time-milliseconds|KEEPTTL] FIELDS numfields field value [field value ...]",
            "Sets fields and their deadlines. With FNX none of the fields may exist, and with FXX all must."),
]};

/// Redis takes none that is later.
const LATEST_DEADLINE_MS: i64 = (1 << 46) - 1;

// What a reply says of each field.
const MISSING: i64 = -2;
const NO_DEADLINE: i64 = -1;
const CONDITION_FAILED: i64 = 0;
const CHANGED_DEADLINE: i64 = 1;
const DELETED: i64 = 2;

fn parse_deadline_ms(cx: &Context<'_>, key: Key<'_>, unit: TimeUnit, amount: &[u8]) -> Outcome<i64> {
    let amount @ 0.. = crate::args::int(amount)? else {
        return Err(Error::fixed("ERR invalid expire time, must be >= 0"));
    };
    let deadline_ms = unit.deadline_ms(cx, key, amount);
    deadline_ms.filter(|&ms| ms <= LATEST_DEADLINE_MS).ok_or_else(|| invalid_expire_time(cx))
}

/// Opens a hash for a command whose `parsed` arguments count for less than a wrong type.
#[inline(always)]
fn open<'a, T>(store: &'a mut Store, key: Key<'a>, parsed: Outcome<T>) -> Outcome<(Editor<'a>, T)> {
    Ok((store.entry(key).hash()?, parsed?))
}

/// `None` if the field is missing.
#[inline]
fn deadline_of(hash: Hash<'_>, field: Element<'_>) -> Option<Option<i64>> {
    match hash.deadline_ms(field) {
        None => hash.get(field).map(|_| None),
        deadline_ms => Some(deadline_ms),
    }
}

/// Applies to a field that exists and keeps its value. False if that changes nothing.
#[inline]
fn apply(fate: Fate, hash: &mut Editor<'_>, field: Element<'_>) -> bool {
    match fate {
        Fate::Lives(Expiry::At(deadline_ms)) => hash.set_deadline(field, Some(deadline_ms)),
        Fate::Lives(Expiry::Never) if hash.view().deadline_ms(field).is_some() => {
            hash.set_deadline(field, None)
        }
        Fate::Lives(_) => return false,
        Fate::Deleted => return hash.remove(field),
    }
    true
}

/// Logs what [`apply`] did to these fields, in commands that Redis 7.4 has.
pub(super) fn log_fate(cx: &mut Context<'_>, key: Key<'_>, fate: Fate, names: &[&[u8]]) {
    if !cx.is_logging() || names.is_empty() {
        return;
    }
    let count = Text::from(names.len() as i64);
    let mut log = |start: &[&[u8]]| cx.log(&[start, names].concat());
    match fate {
        Fate::Lives(Expiry::At(ms)) => log(&[b"HPEXPIREAT", key.bytes, &Text::from(ms), b"FIELDS", &count]),
        Fate::Lives(Expiry::Never) => log(&[b"HPERSIST", key.bytes, b"FIELDS", &count]),
        Fate::Lives(Expiry::Keep) => {}
        Fate::Deleted => log(&[b"HDEL", key.bytes]),
    }
}

fn parse_expire<'a>(
    cx: &Context<'_>,
    key: Key<'_>,
    mut args: Args<'a>,
    unit: TimeUnit,
) -> Outcome<(i64, Condition, Fields<'a>)> {
    let (deadline_ms, mut condition) = (parse_deadline_ms(cx, key, unit, args.bytes()?)?, Condition::empty());
    let fields = Fields::parse_among_options(args, Wording::Expire, |option, _| {
        Ok(Condition::of_option(option).map(|given| condition |= given).is_some())
    })?;
    if condition.bits().count_ones() > 1 {
        return Err(Error::fixed("ERR Multiple condition flags specified"));
    }
    Ok((deadline_ms, condition, fields))
}

fn expire(cx: &mut Context<'_>, mut args: Args<'_>, unit: TimeUnit) -> Outcome {
    let (key, is_logging) = (args.key()?, cx.is_logging());
    let parsed = parse_expire(cx, key, args, unit).map(|parsed| (Fate::at(cx, parsed.0), parsed));
    let (mut hash, (fate, (deadline_ms, condition, mut fields))) = open(cx.store, key, parsed)?;
    let (mut names, mut changed) = (fields.names(), Vec::new());
    cx.reply.array(fields.len());
    while let (Some([field]), Some(name)) = (fields.next(|| hash.view()), names.next()) {
        cx.reply.int(match deadline_of(hash.view(), field) {
            None => MISSING,
            Some(old_ms) if !condition.allows(old_ms, deadline_ms) => CONDITION_FAILED,
            Some(_) => {
                apply(fate, &mut hash, field);
                changed.extend(is_logging.then_some(name));
                if fate == Fate::Deleted { DELETED } else { CHANGED_DEADLINE }
            }
        });
    }
    log_fate(cx, key, fate, &changed);
    Ok(())
}

fn hpersist(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (mut hash, mut fields) = open(cx.store, args.key()?, Fields::parse_last(args))?;
    cx.reply.array(fields.len());
    while let Some([field]) = fields.next(|| hash.view()) {
        cx.reply.int(match deadline_of(hash.view(), field) {
            None => MISSING,
            Some(None) => NO_DEADLINE,
            Some(Some(_)) => {
                hash.set_deadline(field, None);
                CHANGED_DEADLINE
            }
        });
    }
    Ok(())
}

fn ttl(cx: &mut Context<'_>, mut args: Args<'_>, unit: TimeUnit) -> Outcome {
    let since_ms = if matches!(unit, Seconds | Millis) { cx.store.now_ms() } else { 0 };
    let (hash, mut fields) = (read(cx.store, args.key()?)?, Fields::parse_last(args)?);
    cx.reply.array(fields.len());
    while let Some([field]) = fields.next(|| hash) {
        cx.reply.int(match (deadline_of(hash, field), unit) {
            (None, _) => MISSING,
            (Some(None), _) => NO_DEADLINE,
            // Unlike a key's, a field's seconds are rounded up.
            (Some(Some(ms)), Seconds | UnixSeconds) => ((ms - since_ms).max(0) + 999) / 1000,
            (Some(Some(ms)), Millis | UnixMillis) => (ms - since_ms).max(0),
        });
    }
    Ok(())
}

/// The one deadline option of HGETEX or HSETEX.
struct FateOption {
    /// The option without an amount that the command knows, and what it means.
    untimed: (&'static str, Expiry),
    given: Option<Fate>,
}

impl FateOption {
    /// False if `option` is not about deadlines.
    fn take(&mut self, cx: &Context<'_>, option: &[u8], args: &mut Args<'_>) -> Outcome<bool> {
        let key = args.key_at(1);
        let (unit, (name, expiry)) = (TimeUnit::of_option(option), self.untimed);
        if unit.is_none() && !option.eq_ignore_ascii_case(name.as_bytes()) {
            return Ok(false);
        }
        if self.given.is_some() {
            return Err(Error::new(format!(
                "ERR Only one of EX, PX, EXAT, PXAT or {name} arguments can be specified"
            )));
        }
        self.given = Some(match unit {
            Some(unit) => {
                let amount = args.next().ok_or(Error::fixed("ERR missing expire time"))?;
                Fate::at(cx, parse_deadline_ms(cx, key, unit, amount)?)
            }
            None => Fate::Lives(expiry),
        });
        Ok(true)
    }
}

/// Replies with each field's value, and gives the field its fate. False if that changes nothing.
pub(super) fn get_and_apply(
    reply: &mut Reply,
    hash: &mut Editor<'_>,
    mut fields: Fields<'_>,
    fate: Fate,
) -> bool {
    let mut has_changed = false;
    reply.array(fields.len());
    while let Some([field]) = fields.next(|| hash.view()) {
        let value = hash.view().get(field);
        if !reply.has_overflowed() {
            reply.element(value);
        }
        has_changed |= value.is_some() && apply(fate, hash, field);
    }
    has_changed
}

fn hgetex(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, mut fate) = (args.key()?, FateOption { untimed: ("PERSIST", Expiry::Never), given: None });
    let parsed =
        Fields::parse_among_options(args, Wording::GetOrSet { command: cx.command.name }, |option, args| {
            fate.take(cx, option, args)
        });
    let (mut hash, fields) = open(cx.store, key, parsed)?;
    let fate = fate.given.unwrap_or(Fate::Lives(Expiry::Keep));
    if get_and_apply(cx.reply, &mut hash, fields.clone(), fate) {
        log_fate(cx, key, fate, fields.args());
    }
    Ok(())
}

/// Also returns whether each field must exist, or must not.
fn parse_hsetex<'a>(cx: &Context<'_>, args: Args<'a>) -> Outcome<(Pairs<'a>, Fate, Option<bool>)> {
    let (mut fate, mut must_exist) = (FateOption { untimed: ("KEEPTTL", Expiry::Keep), given: None }, None);
    let pairs =
        Pairs::parse_among_options(args, Wording::GetOrSet { command: cx.command.name }, |option, args| {
            match option {
                b"fnx" | b"fxx" => match must_exist.replace(option == b"fxx") {
                    Some(_) => Err(Error::fixed("ERR Only one of FXX or FNX arguments can be specified")),
                    None => Ok(true),
                },
                _ => fate.take(cx, option, args),
            }
        })?;
    Ok((pairs, fate.given.unwrap_or(Fate::Lives(Expiry::Never)), must_exist))
}

fn hsetex(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (key, is_logging) = (args.key()?, cx.is_logging());
    let (pairs, fate, must_exist) = parse_hsetex(cx, args)?;
    let mut hash = cx.store.entry(key).hash()?;
    let is_allowed = must_exist.is_none_or(|must_exist| {
        let (view, mut pairs) = (hash.view(), pairs.clone());
        std::iter::from_fn(|| pairs.next(|| view)).all(|[field, _]| view.get(field).is_some() == must_exist)
    });
    cx.reply.flag(is_allowed);
    if !is_allowed {
        return Ok(());
    }
    let has_changed = match fate {
        Fate::Lives(expiry) => {
            insert_all(&mut hash, pairs.clone(), expiry);
            true
        }
        Fate::Deleted => remove_all(&mut hash, pairs.clone()) > 0,
    };
    if has_changed && is_logging {
        let kept = pairs.names().filter(|_| fate == Fate::Lives(Expiry::Keep));
        let kept: Vec<_> =
            kept.filter_map(|name| Some((name, hash.view().deadline_ms(name.into())?))).collect();
        log_hsetex(cx, key, &pairs, fate, &kept);
    }
    Ok(())
}

/// HSET takes deadlines away, so those that were `kept` are given again.
fn log_hsetex(cx: &mut Context<'_>, key: Key<'_>, pairs: &Pairs<'_>, fate: Fate, kept: &[(&[u8], i64)]) {
    if fate != Fate::Deleted {
        cx.log(&[&[b"HSET", key.bytes], pairs.args()].concat());
    }
    if let Fate::Deleted | Fate::Lives(Expiry::At(_)) = fate {
        log_fate(cx, key, fate, &pairs.names().collect::<Vec<_>>());
    }
    for &(name, deadline_ms) in kept {
        log_fate(cx, key, Fate::Lives(Expiry::At(deadline_ms)), &[name]);
    }
}
