//! A config file, and after a form feed, lines for `CONFIG SET`. Whatever config comes of them, `CONFIG REWRITE`
//! gives a file that loads to the same, and has nothing more to change.

use std::path::Path;

use slabline::config::{Config, Loader};
use slabline_protocol::split_words;

const CHANGES: u8 = 0x0c;
const EXAMPLE: &str = include_str!("../../redis.conf.example");

pub fn check(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == CHANGES);
    let (text, changes) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    if lines(text).chain(lines(changes)).any(|words| reaches_outside(&words)) {
        return;
    }
    let Ok(mut config) = load(text) else { return };
    for words in lines(changes) {
        if let [name, value @ ..] = &words[..]
            && let Ok(changed) = config.with_changes(&[(name, &value.join(&b' '))], true)
        {
            config = changed;
        }
    }
    let rewrite = |text| config.rewritten(Path::new("fuzzed"), text).expect("the file can be rewritten");
    let rewritten = rewrite(text);
    let loaded = load(&rewritten).expect("the rewritten file loads");
    for (had, has) in settings(&config).zip(settings(&loaded)) {
        assert!(had == has, "{} has become {}", had.escape_ascii(), has.escape_ascii());
    }
    assert!(rewrite(&rewritten) == rewritten, "a second rewrite changes {}", rewritten.escape_ascii());
}

fn lines(text: &[u8]) -> impl Iterator<Item = Vec<Vec<u8>>> {
    text.split(|byte| b"\r\n".contains(byte)).filter_map(|line| {
        split_words(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()).ok()
    })
}

/// Whether a directive would read a file, look at a folder, or resolve a host's name.
fn reaches_outside(words: &[Vec<u8>]) -> bool {
    let [name, values @ ..] = words else { return false };
    match &name.to_ascii_lowercase()[..] {
        b"include" | b"dir" => true,
        b"bind" => values.iter().flatten().any(u8::is_ascii_alphabetic),
        _ => false,
    }
}

fn load(text: &[u8]) -> Result<Config, slabline::config::ConfigError> {
    let mut loader = Loader::default();
    loader.load_text("fuzzed", text)?;
    loader.finish()
}

/// The users as one line, and then a line for each directive. The default user has what `requirepass` last was.
fn settings(config: &Config) -> impl Iterator<Item = Vec<u8>> {
    let users = config.users.iter().filter(|_| config.aclfile.is_none());
    let mut users: Vec<_> = users.map(|user| user.line()).collect();
    users.sort();
    let directives = config.get(&[b"*"]).into_iter().map(|(name, value)| [name, value].join(&b' '));
    std::iter::once(users.join(&b'\n')).chain(directives)
}

const FILES: &[&str] = &[
    "\u{feff}# A comment\r\nbind 127.0.0.1 -::1\r\nsave 1 2\r\nsave \"3 4\"\r\n\x0csave \"\"\nmaxmemory 1gb",
    "user a on >pw ~k* %R~r* &c +@read -get +config|get (~x +set)\nuser default off\n\x0crequirepass \"a b\"",
    "requirepass 'x\\'y'\nacl-pubsub-default allchannels\nrename-command get fetch\nuser b +fetch\n\x0crequirepass \"\"",
    "key-rule a: jitter 10 max-bytes 1kb\nkey-rule \"b c\" max-elements 5 evict no\n\x0ckey-rule d: jitter 1",
    "client-output-buffer-limit pubsub 1mb 2k 3\nreplicaof 127.0.0.1 1\n\x0cnotify-keyspace-events KEA",
    "latency-tracking-info-percentiles 1 99.5\nmaxmemory-clients 10%\nunixsocketperm 700\n\x0cshutdown-on-sigint now",
];

pub fn seeds() -> Vec<Vec<u8>> {
    let defaults = Config::default().get(&[b"*"]).into_iter().filter(|(name, _)| name != b"dir");
    let lines: Vec<_> = defaults
        .map(|(name, value)| format!("{} \"{}\"\n", name.escape_ascii(), value.escape_ascii()))
        .collect();
    let twice = lines.chunks(4).map(|lines| format!("{0}\x0c{0}", lines.concat()).into());
    FILES.iter().map(|&file| file.into()).chain(twice).collect()
}

pub fn words() -> Vec<Vec<u8>> {
    let names = Config::default().get(&[b"*"]).into_iter().map(|(name, _)| name);
    let choices = EXAMPLE.split([' ', '\n', ',']).filter(|word| word.contains('-') && word.len() < 40);
    let rules =
        "nopass reset resetkeys allkeys allchannels nocommands clearselectors yes no \\x00 \\n \\r \"\"";
    names.chain(choices.map(Vec::from)).chain(crate::words_of(rules)).collect()
}
