//! The table of memcached's commands. A row takes its name, id, flags and categories from the Redis command
//! that does the same, and no RESP request can reach it.

use std::sync::LazyLock;

use slabline_protocol::memcached::{Letters, Verb};

use super::item::{Direction, Mode};
use super::{flush, meta, session, stats, text};
use crate::table::flags::*;
use crate::table::key_spec::{Find, KeySpec, key, keys};
use crate::table::{Command, Handler, TABLE, Table};

const READS: &[KeySpec] = &[key(1, RO | ACCESS)];
const READS_ALL: &[KeySpec] = &[keys(1, -1, 1, RO | ACCESS)];
const INSPECTS: &[KeySpec] = &[key(1, RO)];
const OVERWRITES: &[KeySpec] = &[key(1, OW | UPDATE)];
const CHANGES: &[KeySpec] = &[key(1, RW | UPDATE)];
const EXTENDS: &[KeySpec] = &[key(1, RW | INSERT)];
const DELETES: &[KeySpec] = &[key(1, RM | DELETE)];
const READS_AND_CHANGES: &[KeySpec] = &[key(1, RW | ACCESS | UPDATE)];
const READS_AND_CHANGES_ALL: &[KeySpec] = &[keys(2, -1, 1, RW | ACCESS | UPDATE)];

macro_rules! rows {
    ($($row:ident: $equivalent:literal, $keys:expr, $handler:expr;)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Row { $($row),* }

        const DEFINITIONS: &[(Row, &str, &[KeySpec], Handler)] = &[$((Row::$row, $equivalent, $keys, $handler)),*];
    };
}

rows! {
    Get:            "get",              READS,                 text::get::<false>;
    GetMany:        "mget",             READS_ALL,             text::get::<false>;
    Gets:           "get",              READS,                 text::get::<true>;
    GetsMany:       "mget",             READS_ALL,             text::get::<true>;
    Gat:            "getex",            READS_AND_CHANGES_ALL, text::get_and_touch::<false>;
    Gats:           "getex",            READS_AND_CHANGES_ALL, text::get_and_touch::<true>;
    Set:            "set",              OVERWRITES,            text::set;
    Add:            "set",              OVERWRITES,            |cx, args| text::store(cx, args, Mode::Add);
    Replace:        "set",              OVERWRITES,            |cx, args| text::store(cx, args, Mode::Replace);
    Append:         "append",           EXTENDS,               |cx, args| text::store(cx, args, Mode::Append);
    Prepend:        "append",           EXTENDS,               |cx, args| text::store(cx, args, Mode::Prepend);
    Cas:            "set",              CHANGES,               text::compare_and_set;
    Oversized:      "set",              OVERWRITES,            text::refuse_oversized;
    Delete:         "del",              DELETES,               text::delete;
    Incr:           "incrby",           READS_AND_CHANGES,     |cx, args| text::count(cx, args, Direction::Up);
    Decr:           "decrby",           READS_AND_CHANGES,     |cx, args| text::count(cx, args, Direction::Down);
    Touch:          "expire",           CHANGES,               text::touch;
    MetaGet:        "get",              READS,                 meta::get;
    MetaLease:      "lease.get",        READS_AND_CHANGES,     meta::get;
    MetaTouch:      "getex",            READS_AND_CHANGES,     meta::get;
    MetaSet:        "set",              OVERWRITES,            meta::set;
    MetaAppend:     "append",           EXTENDS,               meta::set;
    MetaDelete:     "del",              DELETES,               meta::delete;
    MetaInvalidate: "expire",           CHANGES,               meta::delete;
    MetaEmpty:      "set",              OVERWRITES,            meta::delete;
    MetaArithmetic: "incrby",           READS_AND_CHANGES,     meta::arithmetic;
    MetaDebug:      "object|idletime",  INSPECTS,              meta::debug;
    FlushAll:       "flushdb",          &[],                   flush::flush_all;
    Stats:          "info",             &[],                   stats::report;
    ResetStats:     "config|resetstat", &[],                   stats::reset;
    LogIn:          "auth",             &[],                   session::log_in;
    Quit:           "quit",             &[],                   session::quit;
    Version:        "ping",             &[],                   session::version;
    Verbosity:      "ping",             &[],                   session::verbosity;
    MetaNoop:       "ping",             &[],                   session::noop;
}

/// Each row as it is, and as it is under `noreply`.
pub struct Rows([[Command; 2]; DEFINITIONS.len()]);

pub static ROWS: LazyLock<Rows> = LazyLock::new(|| {
    Rows(std::array::from_fn(|number| {
        let (row, name, keys, handler) = DEFINITIONS[number];
        let equivalent = TABLE.named(name.as_bytes()).expect("every equivalent is in the table");
        let flags = match row {
            Row::Oversized => equivalent.flags & !GROWS,
            Row::MetaLease => equivalent.flags & !BLOCKING,
            // Clients send these of their own accord, and wait for the answer to end a pipeline.
            Row::Version | Row::Verbosity | Row::MetaNoop => {
                equivalent.flags | NO_AUTH | ANY_TIME | WHILE_BUSY
            }
            _ => equivalent.flags,
        };
        let only_key = matches!(keys, [KeySpec { find: Find::Range { last: 0, .. }, .. }]).then_some(1);
        // The parser has counted the words.
        let command =
            Command { arity: -1, first_arg: 1, flags, keys, only_key, handler, ..equivalent.clone() };
        // Whoever takes a login for a `set` must learn that nothing is being stored.
        let noreply = if row == Row::LogIn { 0 } else { NO_REPLY };
        [command.clone(), Command { flags: flags | noreply, ..command }]
    }))
});

impl Rows {
    #[inline(always)]
    pub fn get(&self, row: Row, noreply: bool) -> &Command {
        &self.0[row as usize][usize::from(noreply)]
    }
}

/// False if `rename-command` has hidden the row's equivalent.
#[inline]
pub fn is_offered(command: &Command, table: &Table) -> bool {
    let name = command.name.as_bytes();
    command.is(NO_AUTH)
        || table.find(name).or_else(|| table.named(name)).is_some_and(|it| it.id == command.id)
}

pub struct Choice {
    pub row: Row,
    pub has_encoded_key: bool,
}

#[inline(always)]
fn by_flags(words: &[&[u8]], row: impl FnOnce(Letters) -> Row) -> Choice {
    let letters = Letters::of(words);
    Choice { row: row(letters), has_encoded_key: letters.has(b'b') }
}

/// The row for a request. A meta command has several, since its flags decide what it may do.
#[inline(always)]
pub fn choose(verb: Verb, request: &[&[u8]], is_logged_in: bool) -> Choice {
    let row = match verb {
        Verb::Get if request.len() == 2 => Row::Get,
        Verb::Get => Row::GetMany,
        Verb::Gets if request.len() == 2 => Row::Gets,
        Verb::Gets => Row::GetsMany,
        Verb::Gat => Row::Gat,
        Verb::Gats => Row::Gats,
        Verb::Set if is_logged_in => Row::Set,
        Verb::Set => Row::LogIn,
        Verb::Add => Row::Add,
        Verb::Replace => Row::Replace,
        Verb::Append => Row::Append,
        Verb::Prepend => Row::Prepend,
        Verb::Cas => Row::Cas,
        Verb::Delete => Row::Delete,
        Verb::Incr => Row::Incr,
        Verb::Decr => Row::Decr,
        Verb::Touch => Row::Touch,
        Verb::FlushAll => Row::FlushAll,
        Verb::Stats if matches!(request, [_, b"reset", ..]) => Row::ResetStats,
        Verb::Stats => Row::Stats,
        Verb::Version => Row::Version,
        Verb::Verbosity => Row::Verbosity,
        Verb::Quit => Row::Quit,
        Verb::MetaNoop => Row::MetaNoop,
        Verb::MetaGet => {
            return by_flags(&request[2..], |letters| {
                match (letters.has(b'T'), letters.has(b'N') | letters.has(b'R')) {
                    (true, _) => Row::MetaTouch,
                    (false, true) => Row::MetaLease,
                    (false, false) => Row::MetaGet,
                }
            });
        }
        Verb::MetaSet => {
            let words = &request[3..request.len() - 1];
            let extends = || words.iter().any(|word| matches!(*word, b"MA" | b"MP"));
            return by_flags(words, |letters| {
                if letters.has(b'M') && extends() { Row::MetaAppend } else { Row::MetaSet }
            });
        }
        Verb::MetaDelete => {
            return by_flags(&request[2..], |letters| match (letters.has(b'x'), letters.has(b'I')) {
                (true, _) => Row::MetaEmpty,
                (false, true) => Row::MetaInvalidate,
                (false, false) => Row::MetaDelete,
            });
        }
        Verb::MetaArithmetic => return by_flags(&request[2..], |_| Row::MetaArithmetic),
        Verb::MetaDebug => return by_flags(&request[2..], |_| Row::MetaDebug),
    };
    Choice { row, has_encoded_key: false }
}

/// A row is needed only if the item would have replaced any other, which is then out of date.
#[cold]
pub fn choose_for_oversized(verb: Verb, words: &[&[u8]]) -> Option<Choice> {
    let flags = match verb {
        Verb::Set => &[],
        Verb::MetaSet => &words[3..],
        _ => return None,
    };
    let has_condition = flags.iter().any(|word| matches!(word[0], b'C' | b'M') && *word != b"MS");
    (!has_condition).then(|| by_flags(flags, |_| Row::Oversized))
}
