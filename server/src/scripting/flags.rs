//! What a script declares about itself: its flags, and the `#!` line that can carry them.

use slabline_protocol::split_words;

use crate::error::{Error, Outcome};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
        /// The script has no `#!` line, so it is judged command by command.
        const UNDECLARED = 1 << 5;
    }
}

const NAMES: [(Flags, &str); 5] = [
    (Flags::NO_WRITES, "no-writes"),
    (Flags::ALLOW_OOM, "allow-oom"),
    (Flags::ALLOW_STALE, "allow-stale"),
    (Flags::NO_CLUSTER, "no-cluster"),
    (Flags::ALLOW_CROSS_SLOT_KEYS, "allow-cross-slot-keys"),
];

impl Flags {
    pub fn named(name: &[u8]) -> Option<Self> {
        NAMES.iter().find(|(_, known)| known.as_bytes() == name).map(|&(flag, _)| flag)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> + Clone {
        NAMES.into_iter().filter(move |&(flag, _)| self.contains(flag)).map(|(_, name)| name)
    }
}

/// Splits off the first line. The code keeps the line break, so that its line numbers hold.
fn split_first_line(source: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'\n', source).map(|end| source.split_at(end))
}

/// The flags and the code of a script for `EVAL`.
pub fn parse_script(source: &[u8]) -> Outcome<(Flags, &[u8])> {
    if !source.starts_with(b"#!") {
        return Ok((Flags::UNDECLARED, source));
    }
    let (line, code) = split_first_line(source).ok_or(Error::fixed("ERR Invalid script shebang"))?;
    let words = split_words(line).map_err(|_| Error::fixed("ERR Invalid engine in script shebang"))?;
    if words[0] != b"#!lua" {
        return Err(Error::quoting("ERR Unexpected engine in script shebang: ", &words[0], ""));
    }
    let mut flags = Flags::empty();
    for option in &words[1..] {
        let Some(names) = option.strip_prefix(b"flags=") else {
            return Err(Error::quoting("ERR Unknown lua shebang option: ", option, ""));
        };
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            let unknown = || Error::quoting("ERR Unexpected flag in script shebang: ", name, "");
            flags |= Flags::named(name).ok_or_else(unknown)?;
        }
    }
    Ok((flags, code))
}

pub const BAD_NAME: &str = "ERR Library names can only contain letters, numbers, or underscores(_) and must be at least one character long";

/// The name of a library or function.
pub fn parse_name(name: &[u8]) -> Option<&str> {
    let is_valid = !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    str::from_utf8(name).ok().filter(|_| is_valid)
}

/// The name and the code of a library.
pub fn parse_library(source: &[u8]) -> Outcome<(String, &[u8])> {
    const INVALID: Error = Error::fixed("ERR Invalid library metadata");
    if !source.starts_with(b"#!") {
        return Err(Error::fixed("ERR Missing library metadata"));
    }
    let (line, code) = split_first_line(source).ok_or(INVALID)?;
    let words = split_words(line).map_err(|_| INVALID)?;
    let mut name = None;
    for option in &words[1..] {
        let Some((_, value)) =
            option.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="))
        else {
            return Err(Error::quoting("ERR Invalid metadata value given: ", option, ""));
        };
        if name.replace(value).is_some() {
            return Err(Error::fixed("ERR Invalid metadata value, name argument was given multiple times"));
        }
    }
    let name = name.ok_or(Error::fixed("ERR Library name was not given"))?;
    let name = parse_name(name).ok_or(Error::fixed(BAD_NAME))?;
    match &words[0][2..] {
        engine if engine.eq_ignore_ascii_case(b"lua") => Ok((name.into(), code)),
        engine => Err(Error::quoting("ERR Engine '", engine, "' not found")),
    }
}
