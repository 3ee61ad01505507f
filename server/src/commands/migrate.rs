//! Moving keys to another server. As in Redis, nothing else runs meanwhile, so no client sees a key on
//! both servers or on neither.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::time::Duration;

use slabline_protocol::write_request;
use slabline_storage::parse_int;
use socket2::SockRef;

use super::prelude::*;
use crate::config::Config;
use crate::net::socket_towards;
use crate::rdb_value;

const MOVED: u32 = RW | ACCESS | DELETE;
const LISTED: KeySpec =
    KeySpec { begin: Begin::After { keyword: "KEYS", from: -2 }, ..keys(1, -1, 1, MOVED | INCOMPLETE) };

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", categories: category::KEYSPACE, rows: &[
    row("migrate", -6, WRITE, migrate).keys(&[key(KEY_AT, MOVED), LISTED]).keys_found_by(find_keys)
        .acl(category::DANGEROUS).tips(&["nondeterministic_output"]).secrets(is_secret)
        .doc("2.6.0",
            "host port key destination-db timeout [COPY] [REPLACE] [AUTH password|AUTH2 username password] [KEYS key [key ...]]",
            "Moves keys to another server. All other clients wait until it is done."),
]};

const KEY_AT: usize = 3;
const OPTIONS_AT: usize = 6;
const DEFAULT_TIMEOUT_MS: u64 = 1000;
const SENT_AT_ONCE_BYTES: usize = 64 * 1024;
const MAX_REPLY_BYTES: u64 = 64 * 1024;

const KEY_BESIDE_KEYS: Error =
    Error::fixed("ERR When using MIGRATE KEYS option, the key argument must be set to the empty string");
const CANNOT_CONNECT: Error = Error::fixed("IOERR error or timeout connecting to the client");
const CANNOT_WRITE: Error = Error::fixed("IOERR error or timeout writing to target instance");
const CANNOT_READ: Error = Error::fixed("IOERR error or timeout reading to target instance");

/// The ranges are positions in the request.
#[derive(Default)]
struct Options {
    copies: bool,
    replaces: bool,
    credentials: Range<usize>,
    keys: Range<usize>,
}

impl Options {
    fn parse(request: &[&[u8]]) -> Outcome<Self> {
        let mut options = Self { keys: KEY_AT..KEY_AT + 1, ..Self::default() };
        let mut args = Args::new(request, &[], 0);
        args.take_args(OPTIONS_AT)?;
        while let Some(option) = args.keyword() {
            let next = request.len() - args.len();
            match &*option {
                b"copy" => options.copies = true,
                b"replace" => options.replaces = true,
                b"auth" => options.credentials = next..next + args.take_args(1)?.len(),
                b"auth2" => options.credentials = next..next + args.take_args(2)?.len(),
                b"keys" if request[KEY_AT].is_empty() => {
                    return Ok(Self { keys: next..request.len(), ..options });
                }
                b"keys" => return Err(KEY_BESIDE_KEYS),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }
}

fn find_keys(request: &[&[u8]]) -> Option<Range<usize>> {
    Options::parse(request).ok().map(|options| options.keys)
}

/// Also holds for a request that does not parse.
fn is_secret(request: &[&[u8]], position: usize) -> bool {
    let follows = |option: &[u8], distance: usize| {
        position >= OPTIONS_AT + distance && request[position - distance].eq_ignore_ascii_case(option)
    };
    follows(b"auth", 1) || follows(b"auth2", 1) || follows(b"auth2", 2)
}

fn migrate(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let request = args.request();
    let options = Options::parse(request)?;
    let (host, port, _) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (db, timeout_ms) = (args.bytes()?, args.int()?);
    crate::args::int(db)?;
    let mut keys: Vec<_> = request[options.keys].iter().map(|key| Key::new(key)).collect();
    keys.retain(|&key| cx.store.contains(key));
    if keys.is_empty() {
        cx.reply.status("NOKEY");
        return Ok(());
    }

    let timeout_ms = if timeout_ms > 0 { timeout_ms.min(i32::MAX.into()) as u64 } else { DEFAULT_TIMEOUT_MS };
    let mut target = Target::connect(host, port, Duration::from_millis(timeout_ms), &cx.server.config)?;
    target.enter(&request[options.credentials], db)?;
    for &key in &keys {
        let (now_ms, compresses) = (cx.store.now_ms(), cx.server.config.rdbcompression);
        let item = cx.store.get(key).expect("the clock stands still during a command");
        let mut digits = itoa::Buffer::new();
        let ttl = digits.format(item.deadline_ms().map_or(0, |deadline_ms| (deadline_ms - now_ms).max(1)));
        let restore = [b"RESTORE", key.bytes, ttl.as_bytes(), &rdb_value::dump(item, compresses), b"REPLACE"];
        target.send(&restore[..4 + usize::from(options.replaces)])?;
    }

    // A key goes only once the target has said that it has it, whatever becomes of the others.
    let (mut deletion, mut outcome) = (vec![&b"DEL"[..]], Ok(()));
    for key in keys {
        match target.receive() {
            Ok(Ok(())) if !options.copies && cx.store.entry(key).remove() => deletion.push(key.bytes),
            Ok(answer) => outcome = outcome.and(answer),
            Err(broken) => {
                outcome = outcome.and(Err(broken));
                break;
            }
        }
    }
    if deletion.len() > 1 {
        cx.log(&deletion);
    }
    outcome.map(|()| cx.reply.ok())
}

/// A connection on which each read and write gives up after the timeout.
struct Target {
    stream: BufReader<TcpStream>,
    unsent: Vec<u8>,
}

impl Target {
    fn connect(host: &[u8], port: &[u8], timeout: Duration, config: &Config) -> Outcome<Self> {
        let port = parse_int(port).and_then(|port| u16::try_from(port).ok()).ok_or(CANNOT_WRITE)?;
        let addresses = (&*String::from_utf8_lossy(host), port)
            .to_socket_addrs()
            .map_err(|error| Error::new(format!("ERR Can't connect to target node: {error}")))?;
        let mut failure = CANNOT_CONNECT;
        for address in addresses {
            let socket = socket_towards(address, &config.bind_source_addr)
                .map_err(|error| Error::new(format!("ERR Can't connect to target node: {error}")));
            let Ok(socket) = socket.map_err(|error| failure = error) else { continue };
            match socket
                .connect_timeout(&address.into(), timeout)
                .and_then(|()| Self::over(socket.into(), timeout))
            {
                Ok(target) => return Ok(target),
                Err(error) if error.kind() == io::ErrorKind::TimedOut => failure = CANNOT_CONNECT,
                // Redis learns of a refusal when it first writes.
                Err(_) => failure = CANNOT_WRITE,
            }
        }
        Err(failure)
    }

    fn over(stream: TcpStream, timeout: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(timeout))?;
        stream.set_write_timeout(Some(timeout))?;
        // Closing by reset frees the port at once, so that a call for each of a million keys works.
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        Ok(Self { stream: BufReader::new(stream), unsent: Vec::new() })
    }

    /// Waits for the answers, so that no key lands in the wrong database.
    fn enter(&mut self, credentials: &[&[u8]], db: &[u8]) -> Outcome {
        if !credentials.is_empty() {
            self.send(&[&[&b"AUTH"[..]], credentials].concat())?;
        }
        self.send(&[b"SELECT", db])?;
        if !credentials.is_empty() {
            self.receive()??;
        }
        self.receive()?
    }

    fn send(&mut self, request: &[&[u8]]) -> Outcome {
        write_request(&mut self.unsent, request);
        if self.unsent.len() < SENT_AT_ONCE_BYTES { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Outcome {
        self.stream.get_mut().write_all(&self.unsent).or(Err(CANNOT_WRITE))?;
        self.unsent.clear();
        Ok(())
    }

    /// The outer error is the connection's, and the inner one the target's answer.
    fn receive(&mut self) -> Outcome<Outcome> {
        self.flush()?;
        let mut line = Vec::new();
        self.stream.by_ref().take(MAX_REPLY_BYTES).read_until(b'\n', &mut line).or(Err(CANNOT_READ))?;
        match line.strip_suffix(b"\r\n") {
            Some(b"+OK") => Ok(Ok(())),
            Some([b'-', text @ ..]) => {
                Ok(Err(Error::quoting("ERR Target instance replied with error: ", text, "")))
            }
            _ => Err(CANNOT_READ),
        }
    }
}
