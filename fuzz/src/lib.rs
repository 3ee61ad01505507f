//! The bodies of the fuzz targets, with the seeds and dictionary of each. `scripts/fuzz` runs them.
//!
//! A target panics when an input breaks one of the promises at the top of its module. None opens a socket
//! or a real file, or looks up a name.

pub mod commands;
pub mod config;
pub mod log;
pub mod memcached;
pub mod rdb;
// The tests' strict reader, without the TLS and process handling of its crate.
#[path = "../../tests/support/src/reply.rs"]
pub mod reply;
pub mod resp;
mod rig;
mod stream;

pub struct Target {
    pub name: &'static str,
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Its dictionary.
    pub words: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        pub const TARGETS: &[Target] =
            &[$(Target { name: stringify!($name), seeds: $name::seeds, words: $name::words }),*];

        #[cfg(test)]
        mod passes_its_seeds {
            $(#[test]
            fn $name() {
                let seeds = super::$name::seeds();
                assert!(!seeds.is_empty());
                seeds.iter().for_each(|seed| super::$name::check(seed));
            })*
        }
    };
}

targets!(resp, memcached, rdb, log, config, commands);

fn words_of(text: &str) -> Vec<Vec<u8>> {
    text.split_ascii_whitespace().map(Vec::from).collect()
}

/// Whether `input` has any of the lower-case `words`, in any letter case.
fn mentions(input: &[u8], words: &str) -> bool {
    let input = input.to_ascii_lowercase();
    words.split(' ').any(|word| memchr::memmem::find(&input, word.as_bytes()).is_some())
}

/// Lines of words, as clients send them.
fn requests(lines: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines.lines() {
        let words = slabline_protocol::split_words(line.as_bytes()).expect("the quotes are balanced");
        bytes.extend(request(&words));
    }
    bytes
}

fn request(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    slabline_protocol::write_request(&mut bytes, &words.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    bytes
}

/// A small value of each type, under a key that names it.
const SAMPLE_DATA: &str = "SET string 10
    SET text \"some text\" PX 5000
    RPUSH list 3 a 1 b a
    SADD set a b 1
    SADD ints 1 2 70000
    HSET hash a 1 b text
    HSET timed a 1 b 2 c 3
    HPEXPIRE timed 1500 FIELDS 2 a c
    ZADD zset 1 a 2 b 2 c -inf 1
    GEOADD geo 13.36 38.11 a 15.08 37.5 b
    PFADD hll a b
    BF.RESERVE filter 0.01 4
    BF.ADD filter a
    XADD stream 1-1 a 1
    XADD stream 2-0 a 2
    XADD stream 3-0 b 3 c 4
    XGROUP CREATE stream a 0
    XREADGROUP GROUP a a COUNT 2 STREAMS stream >
    XDEL stream 2-0";
