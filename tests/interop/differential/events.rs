//! The keyspace notifications of a round, for comparing one server's with the other's.

use slabline_test_support::{Client, Reply, Server};

use super::family::Request;

const END: &str = "__keyspace@end";

pub struct Listener(Client);

impl Listener {
    /// `classes` is the value for `notify-keyspace-events`.
    pub fn start(server: &Server, classes: &str) -> Self {
        let mut client = server.connect();
        let settings = ["notify-keyspace-events", classes, "client-output-buffer-limit", "pubsub 0 0 0"];
        assert_eq!(client.call(&[&["CONFIG", "SET"], &settings[..]].concat()), Reply::status("OK"));
        client.run("PSUBSCRIBE __key*");
        Self(client)
    }

    /// The channel and message of everything that has been published.
    pub fn finish(mut self, server: &Server) -> Vec<Reply> {
        server.connect().call(&["PUBLISH", END, ""]);
        let events = std::iter::repeat_with(|| Reply::Array(self.0.read().items()[2..].to_vec()));
        let mut events: Vec<_> = events.take_while(|event| event.items()[0] != Reply::bulk(END)).collect();
        // SORT looks up the weights of a set or sorted set in an order that nobody is promised.
        let is_miss = |event: &Reply| event.items().iter().any(|part| part.bytes().ends_with(b"keymiss"));
        events.chunk_by_mut(|left, right| is_miss(left) && is_miss(right)).for_each(<[_]>::sort_unstable);
        events
    }
}

/// Whether a request can be in a round whose events are compared, given Redis's reply to it. Those that
/// cannot are the exceptions in `docs/pubsub.md`, and one that disconnects the listener.
pub fn is_comparable(request: &Request, reply: &Reply) -> bool {
    let name = request.args.first().map(|name| name.to_ascii_lowercase()).unwrap_or_default();
    let reads_several = [&b"bitop"[..], b"lcs"].contains(&&name[..])
        || [&b"inter"[..], b"union", b"diff"]
            .iter()
            .any(|verb| name.get(1..).is_some_and(|it| it.starts_with(verb)));
    let is_mistyped = matches!(reply, Reply::Error(text) if text.starts_with(b"WRONGTYPE"));
    let has_overflowed = name == b"bitfield"
        && reply.as_items().is_some_and(|items| items.iter().any(|item| !matches!(item, Reply::Int(_))));
    let is_failed_sort = name.starts_with(b"sort") && reply.is_error();
    let is_kill =
        name == b"client" && request.args.get(1).is_some_and(|arg| arg.eq_ignore_ascii_case(b"kill"));
    !((reads_several && is_mistyped)
        || has_overflowed
        || is_failed_sort
        || is_kill
        || name == b"migrate"
        || announces_stillborn_values(request))
}

/// Given a deadline that has passed, Redis's `MSETEX` and `HSETEX` write the values and announce them,
/// and take them away afterwards. Ours never write them.
fn announces_stillborn_values(request: &Request) -> bool {
    let is = |arg: &[u8], word: &str| arg.eq_ignore_ascii_case(word.as_bytes());
    let is_past = |[option, amount]: &[Vec<u8>; 2]| {
        let amount = str::from_utf8(amount).ok().and_then(|text| text.parse::<i64>().ok());
        let latest = [("EX", 0), ("PX", 0), ("EXAT", 1_000_000_000), ("PXAT", 1_000_000_000_000)];
        latest.iter().any(|(name, latest)| is(option, name) && amount.is_some_and(|it| it <= *latest))
    };
    request.args.first().is_some_and(|name| is(name, "MSETEX") || is(name, "HSETEX"))
        && request.args.array_windows().any(is_past)
}
