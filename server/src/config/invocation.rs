//! The command line.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::Config;
use super::load::{ConfigError, Loader, leading_name, read_text, words_of};
use super::values::as_path;
use crate::check::Check;
use crate::inspect::Inspect;

pub const USAGE: &str = "\
Usage: slabline [redis.conf] [--directive value ...] [-]
       slabline check PATH [--fix] [--config FILE]
       slabline inspect FILE [options]

A Redis-compatible in-memory server.

  redis.conf             Read this config file
  -                      Read a config from standard input, after the file
  --directive value ...  Set any directive, overriding the file
  -h, --help             Show this help
  -v, --version          Show the version

  check PATH             Verify a snapshot, an AOF file, a manifest or an AOF's folder, and load it
                         into memory; the exit status is 0 only if a start would accept it
  --fix                  Keep what precedes the first fault, and the original as NAME.orig
  --config FILE          Load with the settings of this config file, not the defaults

  inspect FILE           Report a snapshot's largest keys, its memory by prefix and type,
                         and when its TTLs fall due
  --largest N            List N keys (20, or with --bytes up to 100000)
  --bytes MIN            List only keys of at least this size, such as 10kb
  --type TYPE            List only keys of this type; may be repeated
  --prefixes N           List N prefixes (20)
  --depth N              End a prefix at its Nth colon (2)
  --format FORMAT        table (the default), csv, json or html

Examples:
  slabline --port 7000 --maxmemory 1gb --maxmemory-policy allkeys-lru
  slabline /etc/redis/redis.conf --loglevel verbose

redis.conf.example explains every directive.
";

pub enum Invocation {
    Help,
    Version,
    Check(Check),
    Inspect(Inspect),
    Serve(Box<Config>),
}

impl Invocation {
    /// Takes the arguments after the program's name, and reads the files that they name.
    pub fn parse(args: impl Iterator<Item = OsString>) -> Result<Self, ConfigError> {
        let (mut file, mut reads_stdin) = (None, false);
        // Each is a directive's name, then its values.
        let mut options: Vec<Vec<Vec<u8>>> = Vec::new();
        let mut args = args.map(OsString::into_vec).peekable();
        if args.next_if(|arg| arg == b"check").is_some() {
            return Self::parse_check(args);
        }
        if args.next_if(|arg| arg == b"inspect").is_some() {
            return Ok(Inspect::parse(args.map(OsString::from_vec))
                .map_err(misuse)?
                .map_or(Self::Help, Self::Inspect));
        }
        while let Some(arg) = args.next() {
            match (&arg[..], options.last_mut()) {
                // A first value may start with dashes, as a password can. Only `--save` may go without.
                (_, Some(option))
                    if option.len() == 1 && !(is_bare_save(option) && arg.starts_with(b"--")) =>
                {
                    option.push(arg);
                }
                (b"-h" | b"--help", _) => return Ok(Self::Help),
                (b"-v" | b"--version", _) => return Ok(Self::Version),
                ([b'-', b'-', option @ ..], _) => options.push(split_option(option)?),
                (b"-", option) if option.is_none() || args.peek().is_none() => reads_stdin = true,
                (_, Some(option)) => option.push(arg),
                (_, None) if file.is_none() && !arg.starts_with(b"-") => file = Some(arg),
                (_, None) => {
                    return Err(misuse("expected one config file, then --directive value; see --help"));
                }
            }
        }

        let mut loader = Loader::default();
        let file = file.as_deref().map(as_path);
        if let Some(file) = file {
            loader.load_file(file)?;
        }
        if reads_stdin {
            const SOURCE: &str = "standard input";
            let text = read_text(std::io::stdin()).map_err(|error| ConfigError::io(SOURCE, &error))?;
            loader.load_text(SOURCE, &text)?;
        }
        for option in options {
            let place = format!("option --{}", leading_name(&option[0]));
            loader.apply(&option[0], &option[1..]).map_err(|problem| ConfigError::new(place, problem))?;
        }
        let mut config = loader.finish()?;
        if let Some(file) = &config.aclfile {
            config.users = config.read_users(file).map_err(|problem| ConfigError::new("aclfile", problem))?;
        }
        config.file = file.map(std::path::absolute).transpose().map_err(misuse)?;
        Ok(Self::Serve(Box::new(config)))
    }

    fn parse_check(mut args: impl Iterator<Item = Vec<u8>>) -> Result<Self, ConfigError> {
        let expected = || misuse("expected: slabline check PATH [--fix] [--config FILE]");
        let (mut path, mut fixes, mut loader) = (None, false, Loader::default());
        while let Some(arg) = args.next() {
            match &arg[..] {
                b"-h" | b"--help" => return Ok(Self::Help),
                b"--fix" => fixes = true,
                b"--config" => loader.load_file(as_path(&args.next().ok_or_else(expected)?))?,
                _ if path.is_none() && !arg.starts_with(b"-") => path = Some(as_path(&arg).into()),
                _ => return Err(expected()),
            }
        }
        Ok(Self::Check(Check { path: path.ok_or_else(expected)?, fixes, config: Box::new(loader.finish()?) }))
    }
}

fn misuse(problem: impl ToString) -> ConfigError {
    ConfigError::new("command line", problem)
}

fn is_bare_save(option: &[Vec<u8>]) -> bool {
    matches!(option, [name] if name.eq_ignore_ascii_case(b"save"))
}

/// One argument may hold values too: `--port=7000` or `"--port 7000"`.
fn split_option(option: &[u8]) -> Result<Vec<Vec<u8>>, ConfigError> {
    let words = match memchr::memchr2(b'=', b' ', option) {
        Some(end) if option[end] == b'=' => vec![option[..end].to_vec(), option[end + 1..].to_vec()],
        _ => words_of(option).map_err(misuse)?,
    };
    if words.is_empty() { Err(misuse("a directive's name must follow --")) } else { Ok(words) }
}
