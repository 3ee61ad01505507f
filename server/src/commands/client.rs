//! Describing, labelling and disconnecting clients.

use std::io::Write;

use ahash::AHashMap;
use slabline_protocol::Reply;

use super::blocking::checked_timeout_ms;
use super::connection::{client_name, label, set_no_evict, set_no_touch};
use super::help::{at_most, help};
use super::prelude::*;
use super::server::ON_ALL_NODES;
use super::tracking::redirect_id;
use crate::args::{Keyword, int};
use crate::engine::{Client, Gates, Mode, Scope, Server, Session, Topic};

pub const CLIENT: u32 = NO_SCRIPT | ANY_TIME;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "connection", categories: category::CONNECTION, rows: &[
    container("client").doc("2.4.0", "", "Describes, labels and disconnects clients."),
    row("client|id", 2, CLIENT, id)
        .doc("5.0.0", "", "Returns this connection's id, which is never used again."),
    row("client|getname", 2, CLIENT, get_name)
        .doc("2.6.9", "", "Returns this connection's name, or null."),
    row("client|setname", 3, CLIENT, set_name).tips(ON_ALL_NODES)
        .doc("2.6.9", "connection-name", "Names this connection. An empty name removes the name."),
    row("client|setinfo", 4, CLIENT, set_info).tips(ON_ALL_NODES)
        .doc("7.2.0", "<LIB-NAME libname|LIB-VER libver>", "Records which library this connection comes from."),
    row("client|info", 2, CLIENT, info).tips(&["nondeterministic_output"])
        .doc("6.2.0", "", "Describes this connection in one line."),
    row("client|list", -2, ADMIN | CLIENT, list).tips(&["nondeterministic_output"])
        .doc("2.4.0", "[TYPE <NORMAL|MASTER|REPLICA|PUBSUB>|ID client-id [client-id ...]]",
            "Describes connections, one a line."),
    row("client|kill", -3, ADMIN | CLIENT, kill)
        .doc("2.4.0",
            "<ip:port|[ID client-id] [TYPE <NORMAL|MASTER|REPLICA|PUBSUB>] [USER username] [ADDR ip:port] \
             [LADDR ip:port] [SKIPME <YES|NO>] [MAXAGE seconds]>",
            "Closes the connection from an address, or all that pass every filter."),
    row("client|no-evict", 3, ADMIN | CLIENT, |cx, args| switch(cx, args, set_no_evict))
        .doc("7.0.0", "<ON|OFF>", "Exempts this connection from maxmemory-clients."),
    row("client|no-touch", 3, CLIENT, |cx, args| switch(cx, args, set_no_touch))
        .doc("7.2.0", "<ON|OFF>", "Keeps this connection's commands, other than TOUCH, from counting as use of a key."),
    row("client|unblock", -3, ADMIN | CLIENT, unblock)
        .doc("5.0.0", "client-id [TIMEOUT|ERROR]", "Ends another connection's wait for a key, as if its time were up or with an error."),
    row("client|reply", 3, CLIENT, set_replies)
        .doc("3.2.0", "<ON|OFF|SKIP>", "Turns this connection's replies on or off, or leaves out the next one."),
    row("client|pause", -3, ADMIN | CLIENT, pause)
        .doc("3.0.0", "timeout [WRITE|ALL]",
            "Holds back all commands, or only writes, for so many milliseconds. No key is removed meanwhile."),
    row("client|unpause", 2, ADMIN | CLIENT, unpause)
        .doc("6.2.0", "", "Ends a pause of writes early."),
    row("client|help", 2, ANY_TIME, help).doc("5.0.0", "", "Lists these subcommands."),
]};

fn id(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.int(cx.session.id as i64);
    Ok(())
}

fn get_name(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulk_or_null(Some(&cx.session.name).filter(|name| !name.is_empty()));
    Ok(())
}

fn set_name(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    cx.session.name = client_name(args.bytes()?)?;
    cx.reply.ok();
    Ok(())
}

fn set_info(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let attribute = args.bytes()?;
    let field = match &*Keyword::new(attribute) {
        b"lib-name" => &mut cx.session.library_name,
        b"lib-ver" => &mut cx.session.library_version,
        _ => return Err(Error::quoting("ERR Unrecognized option '", attribute, "'")),
    };
    *field = label(attribute, args.bytes()?)?;
    cx.reply.ok();
    Ok(())
}

fn switch(cx: &mut Context<'_>, mut args: Args<'_>, set: fn(&mut Context<'_>, bool)) -> Outcome {
    set(cx, either(args.bytes()?, "on", "off")?);
    cx.reply.ok();
    Ok(())
}

fn unblock(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    at_most(cx, &args, 2)?;
    let fails = args.rest().get(1).map_or(Ok(false), |reason| either(reason, "error", "timeout"));
    let fails = fails.or(Err(Error::fixed("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")))?;
    let session = cx.server.clients.with_id(int(args.rest()[0])?).map(|client| &client.session);
    let waiting = session.filter(|session| session.blocked.as_ref().is_some_and(|it| it.can_give_up()));
    let key = waiting.map(|session| session.key);
    match key {
        Some(key) if fails => {
            cx.server.fail_blocked(
                key,
                cx.store,
                &Error::fixed("UNBLOCKED client unblocked via CLIENT UNBLOCK"),
            );
        }
        Some(key) => _ = cx.server.unblock(key, cx.store, None),
        None => {}
    }
    cx.reply.count(key.is_some().into());
    Ok(())
}

fn pause(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    at_most(cx, &args, 2)?;
    let timeout = args.bytes()?;
    let gate = match args.keyword().as_deref() {
        None | Some(b"all") => Gates::ALL_PAUSED,
        Some(b"write") => Gates::WRITES_PAUSED,
        Some(_) => return Err(Error::fixed("ERR CLIENT PAUSE mode must be WRITE or ALL")),
    };
    let timeout_ms = int(timeout).or(Err(Error::fixed("ERR timeout is not an integer or out of range")))?;
    cx.pause(gate, checked_timeout_ms(cx, timeout_ms)?);
    cx.reply.ok();
    Ok(())
}

fn unpause(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.engine().unpause();
    cx.reply.ok();
    Ok(())
}

fn set_replies(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let silence = match args.keyword().as_deref() {
        Some(b"on") => Mode::empty(),
        Some(b"off") => Mode::NO_REPLIES,
        Some(b"skip") if cx.session.mode.contains(Mode::NO_REPLIES) => Mode::NO_REPLIES,
        Some(b"skip") => Mode::SKIP_REPLY,
        _ => return Err(Error::SYNTAX),
    };
    cx.session.mode = (cx.session.mode - Mode::SILENT) | silence;
    // The reply to EXEC has a place for every command.
    if silence.is_empty() || cx.is_nested() {
        cx.reply.ok();
    }
    Ok(())
}

pub fn either(word: &[u8], yes: &str, no: &str) -> Outcome<bool> {
    let is = |keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
    if is(yes) || is(no) { Ok(is(yes)) } else { Err(Error::SYNTAX) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Normal,
    Primary,
    Replica,
    Subscriber,
}

impl Kind {
    fn parse(name: &[u8]) -> Outcome<Self> {
        match &*Keyword::new(name) {
            b"normal" => Ok(Self::Normal),
            b"master" => Ok(Self::Primary),
            b"replica" | b"slave" => Ok(Self::Replica),
            b"pubsub" => Ok(Self::Subscriber),
            _ => Err(Error::quoting("ERR Unknown client type '", name, "'")),
        }
    }
}

/// A client as these commands see it, whether it is the running one or not.
#[derive(Clone, Copy)]
struct View<'a> {
    session: &'a Session,
    reply: &'a Reply,
    input_len: usize,
    input_memory_bytes: usize,
    output_memory_bytes: usize,
    server: &'a Server,
}

impl<'a> View<'a> {
    fn running(cx: &'a Context<'_>) -> Self {
        let session @ &Session { input_len, input_memory_bytes, .. } = &*cx.session;
        // The rest of its buffer is lent to it for this turn.
        let output_memory_bytes = cx.reply.len();
        Self {
            session,
            reply: cx.reply,
            input_len,
            input_memory_bytes,
            output_memory_bytes,
            server: cx.server,
        }
    }

    fn waiting(client: &'a Client, server: &'a Server) -> Self {
        Self {
            session: &client.session,
            reply: &client.reply,
            input_len: client.input.len(),
            input_memory_bytes: client.input.memory_bytes(),
            output_memory_bytes: client.reply.memory_bytes()
                + server.replication.unsent_bytes(client.session.key),
            server,
        }
    }

    /// In no order, and without those that are killed but have not had their last turn.
    fn all(cx: &'a Context<'_>) -> impl Iterator<Item = Self> {
        let others = cx.server.clients.iter().filter(|client| !client.session.mode.contains(Mode::KILLED));
        others.map(|client| Self::waiting(client, cx.server)).chain([Self::running(cx)])
    }

    fn kind(&self) -> Kind {
        let kinds = [
            (Mode::PRIMARY, Kind::Primary),
            (Mode::REPLICA, Kind::Replica),
            (Mode::SUBSCRIBED, Kind::Subscriber),
        ];
        kinds
            .into_iter()
            .find(|(mode, _)| self.session.mode.contains(*mode))
            .map_or(Kind::Normal, |(_, kind)| kind)
    }

    fn seconds_since(&self, then_ms: i64) -> i64 {
        (self.server.now_ms() - then_ms).max(0) / 1000
    }

    fn flags(&self) -> String {
        let (session, tracker) = (self.session, self.server.tracking.tracker(self.session));
        let flags = [
            (session.mode.contains(Mode::MONITORING), 'O'),
            (session.mode.contains(Mode::REPLICA), 'S'),
            (session.mode.contains(Mode::PRIMARY), 'M'),
            (session.mode.contains(Mode::SUBSCRIBED), 'P'),
            (session.mode.contains(Mode::MULTI), 'x'),
            (session.mode.intersects(Mode::BLOCKED | Mode::POSTPONED), 'b'),
            (tracker.is_some(), 't'),
            (tracker.is_some_and(|tracker| tracker.is_redirect_broken), 'R'),
            (tracker.is_some_and(|tracker| tracker.scope == Scope::Prefixes), 'B'),
            (self.server.watchers.is_tripped(session.key), 'd'),
            (session.mode.contains(Mode::CLOSING), 'c'),
            (session.peer.is_unix, 'U'),
            (session.no_evict, 'e'),
            (session.no_touch, 'T'),
        ];
        let letters: String = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, letter)| letter).collect();
        if letters.is_empty() { "N".into() } else { letters }
    }

    /// Exactly the fields of Redis 7.4, since some libraries fail on one that is missing or unknown.
    /// Arguments borrow the input and no buffer is kept in reserve, so several sizes are always zero.
    fn describe(&self, out: &mut Vec<u8>) {
        let Self { session, reply, .. } = self;
        _ = writeln!(
            out,
            "id={id} addr={addr} laddr={laddr} fd={fd} name={name} age={age} idle={idle} flags={flags} db={db} \
             sub={sub} psub={psub} ssub={ssub} multi={multi} watch={watch} qbuf={qbuf} qbuf-free=0 argv-mem=0 \
             multi-mem={queued} rbs=0 rbp=0 \
             obl={obl} oll={oll} omem={omem} tot-mem={total} events={events} cmd={command} user={user} \
             redir={redirect} resp={resp} lib-name={library} lib-ver={version}",
            id = session.id,
            addr = session.peer.address,
            laddr = session.peer.local_address,
            fd = session.peer.descriptor,
            name = String::from_utf8_lossy(&session.name),
            age = self.seconds_since(session.connected_ms),
            idle = self.seconds_since(session.last_active_ms),
            flags = self.flags(),
            db = session.db,
            sub = session.subscriptions.count(Topic::Channel),
            psub = session.subscriptions.count(Topic::Pattern),
            ssub = session.subscriptions.count(Topic::Shard),
            multi = if session.mode.contains(Mode::MULTI) { session.transaction.len() as i64 } else { -1 },
            watch = self.server.watchers.key_count_of(session.key),
            queued = session.transaction.memory_bytes(),
            qbuf = self.input_len,
            obl = reply.len(),
            oll = reply.pieces().filter(|piece| !piece.is_empty()).count(),
            omem = self.output_memory_bytes,
            total = self.input_memory_bytes + self.output_memory_bytes + session.memory_bytes(),
            events = if reply.is_empty() { "r" } else { "rw" },
            command = session.last_command.map_or("NULL", |command| command.name),
            user = String::from_utf8_lossy(session.user_name()),
            redirect = redirect_id(self.server.tracking.tracker(session)),
            resp = reply.version as u8,
            library = String::from_utf8_lossy(&session.library_name),
            version = String::from_utf8_lossy(&session.library_version),
        );
    }
}

pub fn describe_running(cx: &Context<'_>) -> Vec<u8> {
    let mut line = Vec::new();
    View::running(cx).describe(&mut line);
    line
}

pub fn describe_waiting(client: &Client, server: &Server) -> Vec<u8> {
    let mut line = Vec::new();
    View::waiting(client, server).describe(&mut line);
    line
}

fn info(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.verbatim(describe_running(cx));
    Ok(())
}

fn list(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let clients: Vec<_> = if args.len() > 1 && args.take_keyword("id") {
        let by_id: AHashMap<_, _> = View::all(cx).map(|client| (client.session.id as i64, client)).collect();
        let ids = args.map(int).collect::<Outcome<Vec<_>>>();
        let ids = ids.map_err(|_| Error::fixed("ERR Invalid client ID"))?;
        ids.iter().filter_map(|id| by_id.get(id).copied()).collect()
    } else {
        let has_kind = args.len() == 2 && args.take_keyword("type");
        let kind = if has_kind { Some(Kind::parse(args.bytes()?)?) } else { None };
        args.finish()?;
        let mut clients: Vec<_> = View::all(cx).filter(|client| allows(kind, client.kind())).collect();
        clients.sort_unstable_by_key(|client| client.session.id);
        clients
    };
    let mut lines = Vec::new();
    for client in clients {
        // An id can be repeated without end, and a reply past the limit is never sent.
        if lines.len() > cx.server.output_limit_bytes(cx.session) {
            break;
        }
        client.describe(&mut lines);
    }
    cx.reply.verbatim(lines);
    Ok(())
}

fn allows<T: PartialEq>(wanted: Option<T>, actual: T) -> bool {
    wanted.is_none_or(|wanted| wanted == actual)
}

#[derive(Default)]
struct Filter<'a> {
    id: Option<u64>,
    kind: Option<Kind>,
    user: Option<&'a [u8]>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    min_age_secs: i64,
    spares_caller: bool,
}

impl<'a> Filter<'a> {
    fn parse(cx: &Context<'_>, mut args: Args<'a>) -> Outcome<Self> {
        let mut filter = Self { spares_caller: true, ..Self::default() };
        while let Some(option) = args.keyword() {
            let value = args.bytes()?;
            match &*option {
                b"id" => match int(value) {
                    Ok(id @ 1..) => filter.id = Some(id as u64),
                    _ => return Err(Error::fixed("ERR client-id should be greater than 0")),
                },
                b"maxage" => match int(value) {
                    Ok(secs @ 1..) => filter.min_age_secs = secs,
                    Ok(_) => return Err(Error::fixed("ERR maxage should be greater than 0")),
                    Err(_) => return Err(Error::fixed("ERR maxage is not an integer or out of range")),
                },
                b"type" => filter.kind = Some(Kind::parse(value)?),
                b"addr" => filter.address = Some(value),
                b"laddr" => filter.local_address = Some(value),
                b"user" if cx.server.config.users.get(value).is_some() => filter.user = Some(value),
                b"user" => return Err(Error::quoting("ERR No such user '", value, "'")),
                b"skipme" => filter.spares_caller = either(value, "yes", "no")?,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(filter)
    }

    fn passes(&self, client: &View<'_>) -> bool {
        let session = client.session;
        allows(self.id, session.id)
            && allows(self.kind, client.kind())
            && allows(self.user, session.user_name())
            && allows(self.address, session.peer.address.as_bytes())
            && allows(self.local_address, session.peer.local_address.as_bytes())
            && client.seconds_since(session.connected_ms) >= self.min_age_secs
    }

    /// Returns how many clients it closed. The caller still gets its reply.
    fn kill(&self, cx: &mut Context<'_>) -> usize {
        let keys = View::all(cx).filter(|client| self.passes(client)).map(|client| client.session.key);
        let keys: Vec<_> = keys.filter(|&key| !self.spares_caller || key != cx.session.key).collect();
        for &key in &keys {
            if key == cx.session.key {
                cx.session.mode |= Mode::CLOSING;
            } else {
                cx.server.clients.kill(key);
            }
        }
        keys.len()
    }
}

fn kill(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if let [address] = args.rest() {
        if (Filter { address: Some(address), ..Filter::default() }).kill(cx) == 0 {
            return Err(Error::fixed("ERR No such client"));
        }
        cx.reply.ok();
    } else {
        let killed = Filter::parse(cx, args)?.kill(cx);
        cx.reply.count(killed);
    }
    Ok(())
}
