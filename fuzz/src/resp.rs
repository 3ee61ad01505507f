//! RESP requests. However they are cut, they get the same well-formed replies and leave the same data, and
//! the parser's short cuts agree with its long way.

use std::borrow::Cow;
use std::sync::LazyLock;

use slabline::engine::Service;
use slabline::table::Table;
use slabline_protocol::{Limits, Opening, Parsed, parse_request, parse_whole_array};

use crate::rig;
use crate::stream::{self, Stream};

/// Their replies depend on the input alone.
const COMMANDS: &str = "ping echo set get mset mget append del rpush lrange multi exec auth hello reset quit";

pub fn check(input: &[u8]) {
    static TABLE: LazyLock<Table> =
        LazyLock::new(|| rig::table_with(|name| COMMANDS.split(' ').any(|kept| kept == name)));
    let Some(stream) = Stream::new(input) else { return };
    check_short_cuts(&stream.sent);
    let mut config = rig::config();
    config.commands = Cow::Borrowed(&TABLE);
    stream.check_cuts(config, Service::Plain, true).inspect(|output| _ = rig::replies(output));
}

fn check_short_cuts(mut input: &[u8]) {
    let (limits, mut opening) = (Limits::new(1 << 20), Opening::NONE);
    while !input.is_empty() {
        let [mut args, mut whole_args, mut repeated_args] = [const { Vec::new() }; 3];
        let parsed = parse_request(input, &limits, &mut args);
        let whole = parse_whole_array(input, &limits, &mut whole_args);
        let repeated = opening.parse(input, &limits, &mut repeated_args);
        for (len, quick_args) in [(whole, whole_args), (repeated, repeated_args)] {
            match len {
                Some(len) => assert!(parsed == Ok(Parsed::Request { len }) && quick_args == args),
                None => assert!(quick_args.is_empty()),
            }
        }
        if whole.is_some() {
            opening = Opening::of(input, &args);
        }
        match parsed {
            Ok(Parsed::Request { len } | Parsed::Quoted { len, .. }) => input = &input[len..],
            Ok(Parsed::Partial(partial)) => return assert!(partial.needed_bytes() > input.len()),
            Err(_) => return,
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    stream::seeds(&[
        "*3|$3|SET|$1|k|$1|v|*2|$3|GET|$1|k|*2|$3|GET|$2|kk|*1|$4|PING|",
        "*2|$4|AUTH|$6|secret|*3|$3|SET|$1|k|$40000|^^|*3|$3|SET|$1|j|$40000|^^|*3|$4|MGET|$1|k|$1|j|",
        "AUTH secret|*3|$6|APPEND|$250|~|$160000|^^^^^^^^|*2|$3|GET|$250|~|QUIT|PING|",
        "HELLO 3 AUTH default secret|MULTI|RPUSH l a \"b\\x00\\n\" 'c d'\nLRANGE l 0 -1|EXEC|RESET|GET l|",
        "*0|*-1||*11|$4|MSET|$1|a|$0||$1|b|$1|1|$1|c|$1|2|$1|d|$1|3|$1|e|$1|4|DEL a b|",
        "ECHO ^^^|ECHO ^^^^|",
        "*1|$1048577|",
    ])
}

pub fn words() -> Vec<Vec<u8>> {
    let framing = ["\r\n", "*2\r\n", "$1\r\n", "$250\r\n", "$20000\r\n", "2147483647", "9223372036854775807"];
    crate::words_of(COMMANDS).into_iter().chain(framing.map(Vec::from)).collect()
}
