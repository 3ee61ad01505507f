//! Reads config files, and the files that they include.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use slabline_protocol::split_words;

use super::Config;
use super::access::{has_wildcard, is_sensitive};
use super::directive::{Directive, Traits};
use super::syntax::Syntax;
use super::values::{as_path, os_message};
use crate::acl::Declarations;
use crate::glob;
use crate::table::absent;

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_INCLUDE_DEPTH: usize = 64;
/// A word of this length that starts with `#` is a password's hash.
const HASH_RULE_LEN: usize = 65;
const WRONG_COUNT: &str = "wrong number of arguments";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Why the server cannot start with this config. It never holds a password.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    place: String,
    problem: String,
}

impl ConfigError {
    pub(super) fn new(place: impl ToString, problem: impl ToString) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }

    pub(super) fn io(place: impl ToString, error: &io::Error) -> Self {
        Self::new(place, os_message(error))
    }
}

/// Applies directives in order, starting from the defaults.
#[derive(Default)]
pub struct Loader {
    config: Config,
    /// The chain of includes being read, by real path.
    open_files: Vec<PathBuf>,
    /// The cumulative directives that no longer hold their default.
    begun: BTreeSet<&'static str>,
    sets_appendonly: bool,
    /// The words of each `user` line. What they mean depends on directives that may follow.
    user_lines: Vec<Vec<Vec<u8>>>,
}

impl Loader {
    pub fn finish(self) -> Result<Config, ConfigError> {
        let mut config = self.config;
        // In Redis, `save ""` alone means that nothing goes to the disk.
        if config.save.is_empty() && !self.sets_appendonly {
            (config.appendonly, config.appendonly_follows_folder) = (false, true);
        }
        if config.aclfile.is_some() && !self.user_lines.is_empty() {
            return Err(ConfigError::new(
                "aclfile",
                "users belong either in that file or in user lines, not in both",
            ));
        }
        let mut declarations = Declarations::new(&config);
        for words in &self.user_lines {
            declare(&mut declarations, words).map_err(|problem| ConfigError::new("user", problem))?;
        }
        config.users = declarations.users;
        // Within the current folder a path stays as it is, since a socket's may be only about 100 bytes.
        if config.dir != Config::default().dir {
            for path in
                [&mut config.unixsocket, &mut config.pidfile, &mut config.logfile].into_iter().flatten()
            {
                *path = config.dir.join(&*path);
            }
        }
        Ok(config)
    }

    pub(super) fn without_users(self) -> Self {
        Self { user_lines: Vec::new(), ..self }
    }

    pub fn load_file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let text =
            File::open(path).and_then(read_text).map_err(|error| ConfigError::io(path.display(), &error))?;
        // A pipe, as from a shell's `<(...)`, has no real path.
        let real_path = path.canonicalize().unwrap_or_else(|_| path.into());
        if self.open_files.contains(&real_path) {
            return Err(ConfigError::new(path.display(), "this file includes itself"));
        }
        if self.open_files.len() == MAX_INCLUDE_DEPTH {
            return Err(ConfigError::new(path.display(), "includes are nested too deeply"));
        }
        self.open_files.push(real_path);
        self.load_text(&path.display().to_string(), &text)?;
        self.open_files.pop();
        Ok(())
    }

    pub fn load_text(&mut self, source: &str, text: &[u8]) -> Result<(), ConfigError> {
        check_encoding(text).map_err(|problem| ConfigError::new(source, problem))?;
        for (index, line) in lines(text).enumerate() {
            let applied = words_of(line).and_then(|words| match words.split_first() {
                Some((name, args)) => self.apply(name, args),
                None => Ok(()),
            });
            applied.map_err(|problem| ConfigError::new(format!("{source}, line {}", index + 1), problem))?;
        }
        Ok(())
    }

    pub fn apply(&mut self, name: &[u8], args: &[Vec<u8>]) -> Result<(), String> {
        let (name, directive) = Directive::find(name).ok_or_else(|| unknown_directive(name, args))?;
        self.apply_known(directive, args).map_err(|reason| {
            let has_comment =
                args.iter().any(|arg| arg.starts_with(b"#") && arg.len() != HASH_RULE_LEN) && args.len() > 1;
            format!(
                "{name}: {reason}{}",
                if has_comment { " (a comment needs a line of its own)" } else { "" }
            )
        })
    }

    fn apply_known(&mut self, directive: &Directive, args: &[Vec<u8>]) -> Result<(), String> {
        let words = match (&directive.syntax, args) {
            (Syntax::Words(_), [list]) => split_words(list).map_err(|error| error.to_string())?,
            (Syntax::Words(_), [_, ..]) | (_, [_]) => args.to_vec(),
            (_, []) if directive.name() == "save" => Vec::new(),
            _ => return Err(WRONG_COUNT.into()),
        };
        let mut value = words.join(&b' ');
        match (directive.name(), &words[..]) {
            ("appendonly", _) => self.sets_appendonly = true,
            ("include", _) => return self.include(as_path(&value)),
            ("user" | "rename-command", []) => return Ok(()),
            ("rename-command", [name, _]) if absent::is_command(&name.to_ascii_lowercase()) => return Ok(()),
            ("rename-command", [name, new_name]) => {
                return Ok(self.config.commands.to_mut().rename(name, new_name)?);
            }
            ("rename-command", _) => return Err(WRONG_COUNT.into()),
            ("key-rule", [prefix, options @ ..]) => return self.config.set_key_rule(prefix, options),
            ("user", _) => {
                // Tried now, so that an error names its line.
                declare(&mut Declarations::new(&Config::default()), &words)?;
                self.user_lines.push(words);
                return Ok(());
            }
            _ => {}
        }
        if directive.has(Traits::CUMULATIVE) && !self.begun.insert(directive.name()) && !value.is_empty() {
            value = [directive.get(&self.config), value].join(&b' ').trim_ascii_start().to_vec();
        }
        directive.set(&mut self.config, &value)
    }

    fn include(&mut self, pattern: &Path) -> Result<(), String> {
        let paths = expand(&self.config.dir, pattern).map_err(|error| error.to_string())?;
        paths.iter().try_for_each(|path| self.load_file(path)).map_err(|error| error.to_string())
    }
}

fn declare(declarations: &mut Declarations, words: &[Vec<u8>]) -> Result<(), String> {
    declarations.add(&words.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

pub fn check_encoding(text: &[u8]) -> Result<(), &'static str> {
    let is_utf16 = text.starts_with(b"\xff\xfe")
        || text.starts_with(b"\xfe\xff")
        || text.iter().take(4).any(|&byte| byte == 0);
    if is_utf16 { Err("this looks like UTF-16; save it as UTF-8") } else { Ok(()) }
}

pub fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

pub fn read_text(source: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if source.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("a config file may have at most {} MB", MAX_FILE_BYTES >> 20)));
    }
    Ok(text)
}

/// Each line with its ending, which is LF, CRLF or CR.
pub fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = match memchr::memchr2(b'\r', b'\n', text) {
            Some(end) if text[end..].starts_with(b"\r\n") => end + 2,
            Some(end) => end + 1,
            None => text.len(),
        };
        text.split_off(..len).filter(|line| !line.is_empty())
    })
}

/// None for a comment or a blank line.
pub fn words_of(line: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    match without_byte_order_mark(line).trim_ascii() {
        [b'#', ..] => Ok(Vec::new()),
        line => split_words(line).map_err(|error| error.to_string()),
    }
}

/// The paths that a shell would give for `pattern` in `dir`, in its order.
fn expand(dir: &Path, pattern: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let mut paths = vec![dir.to_path_buf()];
    for part in pattern {
        if !has_wildcard(part.as_bytes()) {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let part = part.as_bytes();
        let is_wanted = |name: &[u8]| glob::matches(part, name) && (name[0] != b'.' || part[0] == b'.');
        for folder in std::mem::take(&mut paths).iter().filter(|folder| folder.is_dir()) {
            let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
            let entries = entries.map_err(|error| ConfigError::io(folder.display(), &error))?;
            let wanted = entries.iter().filter(|entry| is_wanted(entry.file_name().as_bytes()));
            paths.extend(wanted.map(fs::DirEntry::path));
        }
    }
    if has_wildcard(pattern.as_os_str().as_bytes()) {
        paths.retain(|path| path.exists() && !path.is_dir());
    }
    paths.sort();
    Ok(paths)
}

/// The start of `word` that could be a directive's name, and so is safe to print.
pub fn leading_name(word: &[u8]) -> String {
    const MAX_NAME_LEN: usize = 64;
    let is_name_byte = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    word.iter().take_while(is_name_byte).take(MAX_NAME_LEN).map(|&byte| char::from(byte)).collect()
}

fn unknown_directive(word: &[u8], args: &[Vec<u8>]) -> String {
    let name = leading_name(word);
    let lowercase = name.to_ascii_lowercase();
    let nearest = Directive::spellings()
        .map(|(known, _)| (strsim::osa_distance(&lowercase, known), known))
        .min()
        .filter(|(distance, known)| *distance <= known.len().div_ceil(4));

    // A word on its own may be a password that slipped off its line, or lost the space before it.
    let mut problem = match nearest {
        Some((0, known)) => {
            return format!("{known}: a plain space must separate a directive from its value");
        }
        _ if !word.is_ascii() => "unknown directive, with a character that is not ASCII".into(),
        Some((_, known)) if args.is_empty() && is_sensitive(known.as_bytes()) => "unknown directive".into(),
        None if args.is_empty() || name.is_empty() => "unknown directive".into(),
        _ => format!("unknown directive '{name}'"),
    };
    if let Some((_, known)) = nearest {
        problem += &format!("; did you mean '{known}'?");
    }
    problem
}
