//! All clients, and the budget that their buffers share.

use std::collections::{BinaryHeap, VecDeque};

use slab::Slab;
use slabline_protocol::{Reply, Version};

use super::Context;
use super::client::{Client, Mode, Peer, Session};
use crate::acl::Users;

/// A client's place among those connected. It is reused after a disconnect.
pub type ClientKey = usize;

const LINK: Mode = Mode::REPLICA.union(Mode::PRIMARY);

/// The client whose commands are running is checked out, so that they can reach all the others.
#[derive(Default)]
pub struct Clients {
    slots: Slab<Option<Box<Client>>>,
    last_id: u64,
    memory_bytes: usize,
    budget_bytes: usize,
    /// Replicas and the primary, with the bytes of their buffers. Those are outside the budget: closing other
    /// clients would not shrink them.
    links: Vec<(ClientKey, Mode, usize)>,
    /// Clients that may hold frozen views, which cost more as the store changes under them.
    with_views: Vec<ClientKey>,
    woken: VecDeque<ClientKey>,
    /// Pushes for clients that are checked out, which must follow the reply that is being written.
    deferred: Vec<(ClientKey, Vec<u8>)>,
}

impl Clients {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The bytes of all buffers, as of each client's last turn.
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes + self.link_bytes(LINK)
    }

    /// The part of that which is for replicas.
    pub fn replica_bytes(&self) -> usize {
        self.link_bytes(Mode::REPLICA)
    }

    fn link_bytes(&self, kind: Mode) -> usize {
        self.links.iter().filter(|(_, mode, _)| mode.intersects(kind)).map(|(.., bytes)| bytes).sum()
    }

    #[inline]
    pub fn budget_bytes(&self) -> usize {
        self.budget_bytes
    }

    pub(super) fn set_budget(&mut self, bytes: usize) {
        self.budget_bytes = bytes;
    }

    pub(super) fn add(&mut self, peer: Peer, users: &Users, now_ms: i64) -> ClientKey {
        self.last_id += 1;
        let (id, key) = (self.last_id, self.slots.vacant_key());
        let mut session =
            Session { id, key, peer, connected_ms: now_ms, last_active_ms: now_ms, ..Session::default() };
        session.log_out(users);
        self.slots.insert(Some(Box::new(Client { session, ..Client::default() })))
    }

    pub(super) fn remove(&mut self, client: &Client) {
        self.memory_bytes -= client.session.counted_bytes;
        self.links.retain(|(key, ..)| *key != client.session.key);
        self.slots.remove(client.session.key);
        self.deferred.retain(|(key, _)| *key != client.session.key);
    }

    #[inline]
    pub fn check_out(&mut self, key: ClientKey) -> Option<Box<Client>> {
        self.slots.get_mut(key)?.take()
    }

    #[inline]
    pub fn check_in(&mut self, mut client: Box<Client>) {
        let view_bytes = if client.reply.has_deferred() { client.view_bytes() } else { 0 };
        let (key, mut bytes) = (client.session.key, client.memory_bytes() + view_bytes);
        if client.session.mode.intersects(LINK) {
            self.links.retain(|(link, ..)| *link != key);
            self.links.push((key, client.session.mode, std::mem::take(&mut bytes)));
        }
        if client.reply.has_deferred() && !self.with_views.contains(&key) {
            self.with_views.push(key);
        }
        self.memory_bytes = self.memory_bytes - client.session.counted_bytes + bytes;
        client.session.counted_bytes = bytes;
        self.slots[key] = Some(client);
    }

    /// Every client but the one that is checked out.
    pub fn iter(&self) -> impl Iterator<Item = &Client> {
        self.slots.iter().filter_map(|(_, client)| client.as_deref())
    }

    /// Searches all but the one that is checked out.
    pub fn with_id(&self, id: i64) -> Option<&Client> {
        self.iter().find(|client| client.session.id as i64 == id)
    }

    pub fn get_mut(&mut self, key: ClientKey) -> Option<&mut Client> {
        self.slots.get_mut(key)?.as_deref_mut()
    }

    /// Gives a client a turn, because something other than its socket has made work for it.
    pub fn wake(&mut self, key: ClientKey) {
        if self.get_mut(key).is_none_or(|client| !std::mem::replace(&mut client.session.is_woken, true)) {
            self.woken.push_back(key);
        }
    }

    /// Sends a client something that is not the reply to its command. `write` is given its output, or
    /// for a client that is running a command, a stand-in that speaks `running_version`.
    #[inline]
    pub fn push(&mut self, key: ClientKey, running_version: Version, write: impl FnOnce(&mut Reply)) {
        if let Some(client) = self.get_mut(key) {
            let before = client.reply.memory_bytes();
            write(&mut client.reply);
            let grown = client.reply.memory_bytes().saturating_sub(before);
            client.session.counted_bytes += grown;
            self.memory_bytes += grown;
            self.wake(key);
        } else {
            let mut stand_in = Reply::default();
            stand_in.version = running_version;
            write(&mut stand_in);
            self.deferred.push((key, stand_in.pieces().flat_map(|piece| piece.to_vec()).collect()));
        }
    }

    #[inline]
    pub fn take_woken(&mut self) -> Option<ClientKey> {
        let key = self.woken.pop_front()?;
        if let Some(client) = self.get_mut(key) {
            client.session.is_woken = false;
        }
        Some(key)
    }

    /// Disconnects a client other than the one that is checked out.
    pub fn kill(&mut self, key: ClientKey) {
        if let Some(client) = self.get_mut(key) {
            client.session.mode |= Mode::KILLED;
            let bytes = std::mem::take(&mut client.session.counted_bytes);
            self.memory_bytes -= bytes;
            self.wake(key);
        }
    }

    /// Brings up to date what clients that are not reading hold.
    pub(super) fn recount_views(&mut self) {
        for key in std::mem::take(&mut self.with_views) {
            if let Some(client) = self.check_out(key) {
                self.check_in(client);
            }
        }
    }

    /// Disconnects the largest holders until the rest are within the budget, and says how many.
    #[inline]
    pub fn enforce_budget(&mut self) -> u64 {
        if self.memory_bytes > self.budget_bytes { self.close_largest() } else { 0 }
    }

    #[cold]
    fn close_largest(&mut self) -> u64 {
        let holders =
            self.iter().map(|client| &client.session).filter(|it| !it.no_evict && it.counted_bytes > 0);
        let mut holders = BinaryHeap::from_iter(holders.map(|session| (session.counted_bytes, session.key)));
        let mut killed = 0;
        while self.memory_bytes > self.budget_bytes
            && let Some((_, key)) = holders.pop()
            && let Some(Client { session: largest, .. }) = self.slots[key].as_deref()
        {
            log::warn!(
                "Closing client {}, which holds {} bytes: clients are past their budget of {} (maxmemory-clients)",
                largest.peer.address,
                largest.counted_bytes,
                self.budget_bytes
            );
            self.kill(key);
            killed += 1;
        }
        killed
    }
}

impl Context<'_> {
    /// Adds what was pushed to this client while its command ran.
    #[inline]
    pub(super) fn take_deferred_pushes(&mut self) {
        self.take_invalidations();
        if !self.server.clients.deferred.is_empty() && self.server.atomic_depth == 0 {
            let own = self.server.clients.deferred.extract_if(.., |(key, _)| *key == self.session.key);
            own.for_each(|(_, push)| self.reply.raw_push(&push));
        }
    }
}
