//! Client-side caching: telling clients when keys that they may have cached change.
//!
//! A client is told once of a key that it has read, at the key's next change, or else of every change under
//! its prefixes. A message never comes inside a reply, nor before the reply that it makes stale.

mod broadcasts;
mod readers;

use std::collections::BTreeSet;

use ahash::AHashMap;
use broadcasts::Broadcasts;
use readers::Readers;
use slabline_protocol::Reply;
use slabline_storage::{Change, Event, Store};

use super::key_clients::KeyClients;
use super::{ClientKey, Clients, Context, Mode, Server, Session};
use crate::table::Command;
use crate::table::flags::{READ, category};

/// How many keys a turn of the loop drops from a table whose limit has been lowered.
const DROPS_PER_TURN: usize = 512;

/// Which keys a client is told of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Reads,
    /// Only reads that follow `CLIENT CACHING YES`.
    OptIn,
    /// All reads but those that follow `CLIENT CACHING NO`.
    OptOut,
    Prefixes,
}

/// One client that has tracking on.
pub struct Tracker {
    key: ClientKey,
    pub scope: Scope,
    pub ignores_own_writes: bool,
    /// The id of the client that gets its messages.
    pub redirect: Option<u64>,
    pub is_redirect_broken: bool,
    pub prefixes: BTreeSet<Box<[u8]>>,
}

enum Message<Keys> {
    /// `None` is every key.
    Invalidate {
        keys: Option<Keys>,
        is_redirected: bool,
    },
    RedirectBroken(u64),
}

impl<Keys> Message<Keys> {
    /// RESP2 has no pushes, so there only a subscriber to which messages are redirected gets any.
    fn write<Key: AsRef<[u8]>>(&self, reply: &mut Reply, mode: Mode)
    where
        Keys: std::ops::Deref<Target = [Key]>,
    {
        match self {
            Self::Invalidate { keys, is_redirected } => {
                let head: &[&str] =
                    match (reply.is_resp3(), *is_redirected && mode.contains(Mode::SUBSCRIBED)) {
                        (true, _) => &["invalidate"],
                        (false, true) => &["message", "__redis__:invalidate"],
                        (false, false) => return,
                    };
                reply.push(head.len() + 1);
                head.iter().for_each(|word| reply.bulk(word));
                let Some(keys) = keys else { return reply.null() };
                reply.array(keys.len());
                keys.iter().for_each(|key| reply.bulk(key));
            }
            Self::RedirectBroken(id) if reply.is_resp3() => {
                reply.push(2);
                reply.bulk("tracking-redir-broken");
                reply.int(*id as i64);
            }
            Self::RedirectBroken(_) => {}
        }
    }
}

impl Message<&[&[u8]]> {
    fn kept(&self) -> Message<Vec<Vec<u8>>> {
        match *self {
            Self::Invalidate { keys, is_redirected } => {
                let keys = keys.map(|keys| keys.iter().map(|key| key.to_vec()).collect());
                Message::Invalidate { keys, is_redirected }
            }
            Self::RedirectBroken(id) => Message::RedirectBroken(id),
        }
    }
}

/// The clients that track, and the ways to reach them.
#[derive(Default)]
struct Audience {
    trackers: AHashMap<u64, Tracker>,
    /// By id, the connected clients that some tracker has redirected to.
    targets: AHashMap<u64, ClientKey>,
    /// For clients that are running a command. They are encoded after it, since it may change the protocol.
    held: Vec<(ClientKey, Message<Vec<Vec<u8>>>)>,
}

impl Audience {
    fn tell(&mut self, clients: &mut Clients, id: u64, keys: Option<&[&[u8]]>) {
        let Some(tracker) = self.trackers.get_mut(&id) else { return };
        let (recipient, message) = match tracker.redirect.map(|id| (id, self.targets.get(&id))) {
            None => (tracker.key, Message::Invalidate { keys, is_redirected: false }),
            Some((_, Some(&target))) => (target, Message::Invalidate { keys, is_redirected: true }),
            Some((target_id, None)) => {
                tracker.is_redirect_broken = true;
                (tracker.key, Message::RedirectBroken(target_id))
            }
        };
        match clients.get_mut(recipient).map(|client| (client.session.mode, client.reply.version)) {
            Some((mode, version)) => clients.push(recipient, version, |reply| message.write(reply, mode)),
            None => self.held.push((recipient, message.kept())),
        }
    }

    fn tell_readers(&mut self, clients: &mut Clients, ids: &[u64], key: &[u8], writer: Option<u64>) {
        for &id in ids {
            let wants_it =
                |it: &Tracker| it.scope != Scope::Prefixes && !(it.ignores_own_writes && writer == Some(id));
            if self.trackers.get(&id).is_some_and(wants_it) {
                self.tell(clients, id, Some(&[key]));
            }
        }
    }
}

#[derive(Default)]
pub struct Tracking {
    audience: Audience,
    pub readers: Readers,
    pub broadcasts: Broadcasts,
}

impl Tracking {
    #[inline]
    pub fn client_count(&self) -> usize {
        self.audience.trackers.len()
    }

    pub fn tracker(&self, session: &Session) -> Option<&Tracker> {
        self.audience.trackers.get(&session.id)
    }

    fn forget_reads(&mut self, store: &mut Store) {
        let bytes = self.readers.memory_bytes();
        store.reclaimer().discard_buffer(std::mem::take(&mut self.readers), bytes);
    }
}

impl Server {
    /// `writer` is the id of the client whose command was running.
    #[inline]
    pub(super) fn invalidate(&mut self, change: Change<'_>, writer: Option<u64>) {
        let Tracking { audience, readers, broadcasts } = &mut self.tracking;
        if audience.trackers.is_empty() {
            return;
        }
        // A client cannot know of an expiry or an eviction, even one that its own command set off.
        let writer = writer.filter(|_| matches!(change.event, Event::Written | Event::Deleted));
        broadcasts.note(change.key, writer);
        if let Some(ids) = readers.take(change.key) {
            audience.tell_readers(&mut self.clients, &ids, change.key, writer);
        }
    }

    pub(super) fn invalidate_all(&mut self, store: &mut Store) {
        self.tracking.forget_reads(store);
        let audience = &mut self.tracking.audience;
        for id in audience.trackers.keys().copied().collect::<Vec<_>>() {
            audience.tell(&mut self.clients, id, None);
        }
    }

    /// Sends what was gathered while a group of clients, or background work, had its turn.
    #[inline]
    pub(super) fn send_invalidations(&mut self) {
        if self.tracking.client_count() + self.tracking.audience.held.len() > 0 && self.atomic_depth == 0 {
            self.send_gathered();
        }
    }

    fn send_gathered(&mut self) {
        self.shrink_tracking(DROPS_PER_TURN);
        let Tracking { audience, broadcasts, .. } = &mut self.tracking;
        for (key, message) in std::mem::take(&mut audience.held) {
            let Some(client) = self.clients.get_mut(key) else { continue };
            let (mode, version) = (client.session.mode, client.reply.version);
            self.clients.push(key, version, |reply| message.write(reply, mode));
        }
        while let Some((prefix, changed)) = broadcasts.take_changed() {
            let all: Vec<&[u8]> = changed.keys().map(|key| &**key).collect();
            for id in broadcasts.followers_of(&prefix) {
                let of_others: Option<Vec<_>> = audience.trackers[&id].ignores_own_writes.then(|| {
                    changed.iter().filter(|(_, writer)| **writer != Some(id)).map(|(key, _)| &**key).collect()
                });
                let keys = of_others.as_ref().unwrap_or(&all);
                if !keys.is_empty() {
                    audience.tell(&mut self.clients, id, Some(keys));
                }
            }
        }
    }

    /// Keys can be long, so the table also keeps within the budget for clients' memory.
    #[inline]
    pub(super) fn tracks_too_much(&self) -> bool {
        let (readers, max_keys) = (&self.tracking.readers, self.config.tracking_table_max_keys);
        (1..readers.key_count()).contains(&max_keys) || readers.memory_bytes() > self.clients.budget_bytes()
    }

    /// Drops up to `count` keys from a table that is too large, telling their readers as if they had changed.
    #[inline]
    fn shrink_tracking(&mut self, count: usize) {
        for _ in 0..count {
            let dropped = self.tracks_too_much().then(|| self.tracking.readers.take_random());
            let Some((key, ids)) = dropped.flatten() else { return };
            self.tracking.audience.tell_readers(&mut self.clients, &ids, &key, None);
        }
    }

    pub fn stop_tracking(&mut self, session: &mut Session, store: &mut Store) {
        let Some(tracker) = self.tracking.audience.trackers.remove(&session.id) else { return };
        session.mode -= Mode::TRACKING | Mode::CACHING;
        for prefix in &tracker.prefixes {
            self.tracking.broadcasts.leave(prefix, session.id);
            session.interest_bytes -= KeyClients::entry_bytes(prefix);
        }
        if self.tracking.client_count() == 0 {
            self.tracking.forget_reads(store);
            self.tracking.broadcasts = Broadcasts::default();
            self.update_listeners(store);
        }
    }

    pub(super) fn forget_tracker(&mut self, session: &mut Session, store: &mut Store) {
        self.stop_tracking(session, store);
        self.tracking.audience.targets.remove(&session.id);
        self.tracking.audience.held.retain(|(key, _)| *key != session.key);
    }
}

impl Context<'_> {
    /// Turns tracking on, or changes its options. Prefixes add to those that the client has.
    pub fn track(
        &mut self,
        scope: Scope,
        ignores_own_writes: bool,
        redirect: Option<(u64, ClientKey)>,
        new_prefixes: &[&[u8]],
    ) {
        let (Tracking { audience, broadcasts, .. }, session) =
            (&mut self.server.tracking, &mut *self.session);
        let mut prefixes = audience.trackers.remove(&session.id).map(|old| old.prefixes).unwrap_or_default();
        for &prefix in new_prefixes.iter().filter(|&&prefix| prefixes.insert(prefix.into())) {
            broadcasts.follow(prefix, session.id);
            session.interest_bytes += KeyClients::entry_bytes(prefix);
        }
        audience.targets.extend(redirect);
        let (key, redirect) = (session.key, redirect.map(|(id, _)| id));
        let tracker =
            Tracker { key, scope, ignores_own_writes, redirect, is_redirect_broken: false, prefixes };
        audience.trackers.insert(session.id, tracker);
        session.mode |= Mode::TRACKING;
        self.server.update_listeners(self.store);
    }

    /// A script's keys are those of the commands that it runs, not those that it declares.
    pub(super) fn remember_reads(&mut self, command: &Command, request: &[&[u8]]) {
        if !command.is(READ) || command.categories & category::SCRIPTING != 0 {
            return;
        }
        let is_marked = self.session.mode.contains(Mode::CACHING);
        match self.server.tracking.tracker(self.session).map(|tracker| (tracker.scope, is_marked)) {
            Some((Scope::Reads, _) | (Scope::OptIn, true) | (Scope::OptOut, false)) => {}
            _ => return,
        }
        command.locate_keys(request, |at, _| {
            let Tracking { audience, readers, .. } = &mut self.server.tracking;
            readers.add(request[at], self.session.id, |id| audience.trackers.contains_key(&id));
            self.server.shrink_tracking(2);
        });
    }

    /// Adds the messages that came for this client while its command ran.
    #[inline]
    pub(super) fn take_invalidations(&mut self) {
        let held = &mut self.server.tracking.audience.held;
        if !held.is_empty() && self.server.atomic_depth == 0 {
            let own = held.extract_if(.., |(key, _)| *key == self.session.key);
            own.for_each(|(_, message)| message.write(self.reply, self.session.mode));
        }
    }
}
