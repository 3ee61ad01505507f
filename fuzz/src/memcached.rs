//! memcached's requests. However they are cut, they get the same well-formed replies and leave the same data.

use slabline::engine::Service;

use crate::rig;
use crate::stream::{self, Stream};

const REPLY_WORDS: &str = "VALUE END STORED NOT_STORED EXISTS NOT_FOUND DELETED TOUCHED OK RESET STAT VERSION \
    ERROR CLIENT_ERROR SERVER_ERROR VA HD EN NS EX NF MN ME";

pub fn check(input: &[u8]) {
    let Some(stream) = Stream::new(input) else { return };
    let mut config = rig::config();
    config.memcached_max_item_size = 50_000;
    let is_repeatable = !crate::mentions(&stream.sent, "stats");
    stream.check_cuts(config, Service::Memcached, is_repeatable).inspect(|output| {
        assert!(read_replies(output).is_some(), "malformed replies: {}", output.escape_ascii());
    });
}

fn read_replies(mut output: &[u8]) -> Option<()> {
    let number = |word: &[u8]| str::from_utf8(word).ok()?.parse::<u64>().ok();
    while !output.is_empty() {
        let line = output.split_off(..=memchr::memchr(b'\n', output)?)?.strip_suffix(b"\r\n")?;
        match line.split(|&byte| byte == b' ').collect::<Vec<_>>()[..] {
            [b"VALUE", _, _, len, ..] | [b"VA", len, ..] => {
                output = output.get(number(len)? as usize..)?.strip_prefix(b"\r\n")?;
            }
            [count] if number(count).is_some() => {}
            ref words => _ = REPLY_WORDS.split(' ').find(|word| word.as_bytes() == words[0])?,
        }
    }
    Some(())
}

const CONVERSATIONS: &[&str] = &[
    "set k 1 0 1|1|add j 0 100 2 noreply|ab|replace j 4294967295 -1 0||get k j|gets k|cas k 0 0 1 1|x|",
    "set k 0 0 14|default secret|append k 0 0 20000|^|prepend k 0 0 40000|^^|gat 10 k ~|gats 0 k|",
    "set k 0 0 60000|^^^|set ~ 0 2000000005 2|10|incr ~ 18446744073709551615|decr ~ 3|touch ~ 5|delete ~|",
    "ms k 2 T10 F3 c k Oabc|10|mg k v f t s c h l|ma k MD D3 v|ma n N10 J5 t v q|md k I T30|mg k v|me k|mn|",
    "mg k N30 v|mg k R40 v|ms k 1 MA N5|x|ms k 1 C1 I E7|y|md k x|ms aw== 1 b|z|mg aw== b k v u T1|md k C2 q|",
    "version|verbosity 1|set k 0 0 1|x|stats|stats slabs|stats items|stats settings|stats reset|quit|",
    "set k 0 0 1|x|flush_all 10|get k|flush_all noreply|get k ^|set k 0 0 1|xy|",
];

pub fn seeds() -> Vec<Vec<u8>> {
    stream::seeds(CONVERSATIONS)
}

pub fn words() -> Vec<Vec<u8>> {
    let mut words = crate::words_of(&CONVERSATIONS.concat().replace('|', " "));
    words.extend(
        ["\r\n", " noreply", "9223372036854775807", "-9223372036854775808", "2592001"].map(Vec::from),
    );
    words.sort();
    words.dedup();
    words
}
