//! What a handler works with.

use bytes::Bytes;
use slabline_protocol::Reply;
use slabline_storage::{Blob, Element, Entry, Expiry, Store, Str};

use super::{Client, Engine, Mode, Server, Session, Sockets};
use crate::table::{Command, TABLE};

pub struct Context<'a> {
    /// With the client's database selected.
    pub store: &'a mut Store,
    pub reply: &'a mut Reply,
    pub session: &'a mut Session,
    pub server: &'a mut Server,
    pub(super) sockets: &'a mut dyn Sockets,
    /// The command that is running.
    pub command: &'static Command,
    pub source: Source<'a>,
    /// When the last command ended, which is when the next begins.
    pub(super) last_tick: u64,
    /// Whether the running command has said what the log gets.
    pub(super) has_logged: bool,
}

impl Engine<'_> {
    #[inline]
    pub fn context<'a>(&'a mut self, client: &'a mut Client, source: Option<&'a Blob>) -> Context<'a> {
        let (Self { store, server, sockets }, Client { session, reply, .. }) = (self, client);
        session.last_active_ms = server.now_ms();
        reply.set_limit(server.output_limit_bytes(session));
        let (command, source) = (&TABLE.commands()[0], Source(source));
        let mut cx = Context {
            store,
            reply,
            session,
            server,
            sockets: *sockets,
            command,
            source,
            last_tick: 0,
            has_logged: false,
        };
        cx.resume();
        cx
    }
}

impl Context<'_> {
    /// Sets the store up for this client, after another has used it.
    #[inline]
    pub(super) fn resume(&mut self) {
        self.store.select(self.session.db);
        self.store.count_lookups_as_use(!self.session.no_touch);
    }

    pub fn engine(&mut self) -> Engine<'_> {
        Engine { store: self.store, server: self.server, sockets: self.sockets }
    }

    /// A limit on bytes that the config sets for clients. What comes from the AOF or a primary was accepted
    /// under another config, so only the machine limits it.
    #[inline(always)]
    pub fn client_limit(&self, configured_bytes: usize) -> usize {
        if self.session.mode.contains(Mode::REPLAYING) {
            configured_bytes.max(crate::system::physical_memory_bytes())
        } else {
            configured_bytes
        }
    }

    /// The longest string that a command may make.
    #[inline(always)]
    pub fn max_string_bytes(&self) -> usize {
        self.client_limit(self.server.config.proto_max_bulk_len)
    }

    /// Switches the client to a database that exists.
    pub fn select(&mut self, db: usize) {
        self.session.db = db;
        self.store.select(db);
    }
}

/// The buffer of a large request, which its value can keep instead of being copied out.
#[derive(Clone, Copy)]
pub struct Source<'a>(pub(super) Option<&'a Blob>);

impl Source<'_> {
    /// Sets a string to one of the request's arguments.
    #[inline(always)]
    pub fn store(self, entry: &mut Entry<'_>, value: &[u8], expiry: Expiry) {
        match self.0.and_then(|buffer| buffer.share(value)) {
            Some(blob) => entry.set_blob(blob, expiry),
            None => entry.set_string(value, expiry),
        }
    }
}

/// Replies with what the store holds.
pub trait ReplyStored {
    /// A string, or null. A long one is sent from where it lies.
    fn string(&mut self, string: Option<Str<'_>>);

    /// A member, field or value of a collection, or null.
    fn element<'a>(&mut self, element: impl Into<Option<Element<'a>>>);
}

impl ReplyStored for Reply {
    #[inline(always)]
    fn element<'a>(&mut self, element: impl Into<Option<Element<'a>>>) {
        match element.into() {
            Some(Element::Bytes(bytes)) => self.bulk(bytes),
            Some(Element::Int(value)) => self.bulk_int(value),
            None => self.null(),
        }
    }

    #[inline(always)]
    fn string(&mut self, string: Option<Str<'_>>) {
        match string {
            Some(Str::Short(bytes)) => self.bulk(bytes),
            Some(Str::Int(value)) => self.bulk_int(value),
            Some(Str::Long(blob)) => self.bulk_shared(Bytes::from_owner(blob.clone())),
            None => self.null(),
        }
    }
}
