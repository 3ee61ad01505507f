//! Plays a round on both servers and finds the first difference.

use std::{fmt, io, thread};

use slabline_test_support::{Client, Launch, Reply, Server, encode};

use super::check::{Check, agree};
use super::events::{Listener, is_comparable};
use super::family::{Grammar, Request, Step};

const DATABASES: usize = 16;
const MAX_PAGES_PER_WALK: usize = 100_000;

pub struct Difference {
    request: Request,
    ours: String,
    theirs: Reply,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "  at        {}\n  Slabline  {}\n  Redis     {:?}", self.request, self.ours, self.theirs)
    }
}

pub struct Servers {
    slabline: Server,
    redis: Server,
    /// The keyspace notifications to compare, in place of replies.
    pub event_classes: Option<String>,
}

impl Servers {
    pub fn start() -> Self {
        Self { slabline: Server::start(""), redis: Launch::peer("redis-server").start(), event_classes: None }
    }

    /// Runs the steps on new connections, then audits the whole keyspace.
    pub fn play(&mut self, grammar: &Grammar, setup: &[Step<'_>], steps: &[Step<'_>]) -> Option<Difference> {
        let requests: Vec<_> = setup.iter().chain(steps).flat_map(|step| &step.requests).collect();
        if let Some(classes) = &self.event_classes {
            return self.compare_events(classes, requests);
        }
        let mut clients = [self.slabline.connect(), self.redis.connect()];
        self.compare(&mut clients, &requests).or_else(|| {
            let audit = audit_requests(grammar, &mut self.redis.connect());
            self.compare(&mut clients, &audit.iter().collect::<Vec<_>>())
        })
    }

    fn compare_events(&self, classes: &str, mut requests: Vec<&Request>) -> Option<Difference> {
        const SHOWN_EVENTS: usize = 6;
        let run = |server: &Server, requests: &[&Request]| {
            let mut replies = Vec::new();
            exchange(&mut server.connect(), requests, &mut replies).expect("talking to a server");
            replies
        };
        let mut rehearsal = run(&self.redis, &requests).into_iter();
        requests.retain(|request| rehearsal.next().is_some_and(|reply| is_comparable(request, &reply)));
        let [ours, theirs] = [&self.slabline, &self.redis].map(|server| {
            let listener = Listener::start(server, classes);
            run(server, &requests);
            listener.finish(server)
        });
        let first = (0..ours.len().max(theirs.len())).find(|&i| ours.get(i) != theirs.get(i))?;
        let [ours, theirs] = [ours, theirs]
            .map(|events| Reply::Array(events.into_iter().skip(first).take(SHOWN_EVENTS).collect()));
        let request = Request::new(&["event", &first.to_string(), "of", classes], Check::Exact);
        Some(Difference { request, ours: format!("{ours:?}"), theirs })
    }

    fn compare(&mut self, [slabline, redis]: &mut [Client; 2], requests: &[&Request]) -> Option<Difference> {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        let outcome = thread::scope(|scope| {
            scope.spawn(|| exchange(redis, requests, &mut theirs).expect("talking to Redis"));
            exchange(slabline, requests, &mut ours)
        });
        let failure = outcome.err().map(|error| {
            let log = self.slabline.output();
            self.slabline = Server::start("");
            format!("no reply: {error}; its log:\n{log}")
        });

        let agrees = |&i: &usize| agree(requests[i], &theirs[i.saturating_sub(1)], &ours[i], &theirs[i]);
        let (index, ours) = match (0..ours.len()).find(|i| !agrees(i)) {
            Some(index) => (index, format!("{:?}", ours[index])),
            None => (ours.len(), failure?),
        };
        Some(Difference { request: requests[index].clone(), ours, theirs: theirs.swap_remove(index) })
    }
}

fn audit_requests(grammar: &Grammar, redis: &mut Client) -> Vec<Request> {
    let mut requests = Vec::new();
    let listings =
        redis.pipeline((0..DATABASES).flat_map(|db| [format!("SELECT {db}"), "KEYS *".to_owned()]));
    for (db, listing) in listings.chunks(2).enumerate() {
        let select = ["SELECT", &db.to_string()];
        requests.push(Request::new(&select, Check::Exact));
        requests.push(Request::new(&["KEYS", "*"], Check::Unordered { width: 1, only_if_large: false }));

        let mut keys: Vec<_> = listing[1].items().iter().map(Reply::bytes).collect();
        keys.sort_unstable();
        redis.send(&select);
        keys.iter().for_each(|&key| redis.send(&[b"TYPE", key]));
        redis.read();
        for key in keys {
            requests.extend(grammar.audit(&redis.read().text(), key));
        }
    }
    requests
}

/// Pipelines the requests, pausing only for walks. Keeps the replies that came before a failure.
pub fn exchange(client: &mut Client, requests: &[&Request], replies: &mut Vec<Reply>) -> io::Result<()> {
    for batch in requests.split_inclusive(|request| request.cursor_position().is_some()) {
        let last = batch[batch.len() - 1];
        let pipelined = &batch[..batch.len() - usize::from(last.cursor_position().is_some())];
        let mut bytes = Vec::new();
        pipelined.iter().for_each(|request| encode(&mut bytes, &request.args));
        client.try_write(&bytes)?;
        for _ in pipelined {
            replies.push(client.try_read()?);
        }
        if let Some(position) = last.cursor_position() {
            replies.push(walk(client, last, position)?);
        }
    }
    Ok(())
}

/// The elements of all pages as one array, or the first reply that is not a page.
fn walk(client: &mut Client, request: &Request, cursor_position: usize) -> io::Result<Reply> {
    let mut args = request.args.clone();
    args[cursor_position] = b"0".to_vec();
    let mut elements = Vec::new();
    for _ in 0..MAX_PAGES_PER_WALK {
        let mut bytes = Vec::new();
        encode(&mut bytes, &args);
        client.try_write(&bytes)?;
        let reply = client.try_read()?;
        let Reply::Array(parts) = &reply else { return Ok(reply) };
        let [Reply::Bulk(cursor), Reply::Array(page)] = &parts[..] else { return Ok(reply) };
        elements.extend_from_slice(page);
        if cursor == b"0" {
            return Ok(Reply::Array(elements));
        }
        args[cursor_position].clone_from(cursor);
    }
    Err(io::Error::other("the walk does not end"))
}
