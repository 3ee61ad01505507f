//! The commands that a client has queued, and the keys that it watches.

use std::ops::Range;

use ahash::{AHashMap, AHashSet};
use slabline_storage::{Change, Event, Key, KeyHash, Store};

use super::key_clients::KeyClients;
use super::{ClientKey, Context, Mode, Server, Session};
use crate::table::Command;

/// Requests that are kept to run later, packed into a few allocations.
#[derive(Default)]
pub struct Transaction {
    bytes: Vec<u8>,
    arg_ends: Vec<usize>,
    hashes: Vec<KeyHash>,
    commands: Vec<(&'static Command, Range<usize>)>,
    /// Those of all the commands together.
    pub flags: u32,
    /// A command was refused, so `EXEC` will be.
    pub is_doomed: bool,
}

impl Transaction {
    pub fn len(&self) -> usize {
        self.commands.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes.len() + self.arg_ends.len() * 12 + self.commands.len() * 24
    }

    #[inline]
    pub fn push(&mut self, command: &'static Command, request: &[&[u8]], hashes: &[KeyHash]) {
        let first = self.arg_ends.len();
        for arg in request {
            self.bytes.extend_from_slice(arg);
            self.arg_ends.push(self.bytes.len());
        }
        self.hashes.extend_from_slice(hashes);
        self.hashes.resize(self.arg_ends.len(), KeyHash::default());
        self.commands.push((command, first..self.arg_ends.len()));
        self.flags |= command.flags;
    }

    /// The last command and its last argument, if it has one besides its name.
    #[inline]
    pub(super) fn last_argument(&self) -> Option<(&'static Command, &[u8])> {
        let (command, args) = self.commands.last().filter(|(_, args)| args.len() > 1)?;
        Some((command, &self.bytes[self.arg_ends[args.end - 2]..]))
    }

    /// Shows `visit` each command with its request and the hashes of its keys.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(&'static Command, &[&[u8]], &[KeyHash])) {
        let mut start = 0;
        let args = self.arg_ends.iter().map(|&end| &self.bytes[std::mem::replace(&mut start, end)..end]);
        let args: smallvec::SmallVec<[_; 32]> = args.collect();
        for (command, range) in &self.commands {
            visit(command, &args[range.clone()], &self.hashes[range.clone()]);
        }
    }

    fn cleared(mut self) -> Self {
        const KEPT_BYTES: usize = 64 * 1024;
        if self.memory_bytes() > KEPT_BYTES {
            return Self::default();
        }
        self.bytes.clear();
        self.arg_ends.clear();
        self.hashes.clear();
        self.commands.clear();
        Self { flags: 0, is_doomed: false, ..self }
    }
}

/// By database and key, whether the key existed when the client began to watch it.
pub type WatchedKeys = AHashMap<(usize, Box<[u8]>), bool>;

#[derive(Default)]
pub struct Watchers {
    clients: KeyClients,
    by_client: AHashMap<ClientKey, WatchedKeys>,
    tripped: AHashSet<ClientKey>,
}

impl Watchers {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_client.is_empty()
    }

    pub fn client_count(&self) -> usize {
        self.by_client.len()
    }

    pub fn key_count(&self) -> usize {
        self.clients.key_count()
    }

    pub fn key_count_of(&self, client: ClientKey) -> usize {
        self.by_client.get(&client).map_or(0, |keys| keys.len())
    }

    pub fn is_tripped(&self, client: ClientKey) -> bool {
        self.tripped.contains(&client)
    }
}

impl Server {
    #[inline]
    pub(super) fn trip_watchers(&mut self, Change { event, db, key, .. }: Change<'_>) {
        let Watchers { clients, by_client, tripped } = &mut self.watchers;
        // A pause keeps expired keys, so one that was watched as missing may be removed later.
        let is_news = |client: &_| event != Event::Expired || by_client[client][&(db, key.into())];
        tripped.extend(clients.of(db, key).filter(is_news));
    }

    /// A flush or a swap changes the keys that were there before it, or are after.
    pub(super) fn trip_watchers_of_db(&mut self, db: usize, store: &mut Store) {
        for (&client, keys) in &self.watchers.by_client {
            let mut in_db = keys.iter().filter(|((held_in, _), _)| *held_in == db);
            if in_db.any(|((_, key), &existed)| existed || store.inspect_in(db, Key::new(key)).is_some()) {
                self.watchers.tripped.insert(client);
            }
        }
    }

    #[inline]
    pub fn unwatch(&mut self, session: &mut Session, store: &mut Store) {
        let Some(keys) = self.watchers.by_client.remove(&session.key) else { return };
        for (db, key) in keys.keys() {
            self.watchers.clients.remove(*db, key, session.key);
            session.interest_bytes -= KeyClients::entry_bytes(key);
        }
        self.watchers.tripped.remove(&session.key);
        self.update_listeners(store);
    }
}

impl Context<'_> {
    pub fn watch(&mut self, key: Key<'_>) {
        // A key that expired before it was watched has not changed since.
        let exists = self.store.contains(key);
        self.server.follow_changes(self.store, None);
        let (db, client, watchers) = (self.session.db, self.session.key, &mut self.server.watchers);
        watchers.by_client.entry(client).or_default().entry((db, key.bytes.into())).or_insert_with(|| {
            watchers.clients.add(db, key.bytes, client);
            self.session.interest_bytes += KeyClients::entry_bytes(key.bytes);
            exists
        });
        self.server.update_listeners(self.store);
    }

    /// Whether a watched key has changed, or has expired even if it is not yet removed.
    #[inline]
    pub fn watch_is_tripped(&mut self) -> bool {
        let Some(keys) = self.server.watchers.by_client.get(&self.session.key) else { return false };
        let any_is_gone = keys.iter().any(|((db, key), &existed)| {
            existed && !self.store.within(*db, |store| store.contains(Key::new(key)))
        });
        self.server.follow_changes(self.store, None);
        any_is_gone || self.server.watchers.is_tripped(self.session.key)
    }

    #[inline]
    pub fn begin_transaction(&mut self) {
        self.session.mode |= Mode::MULTI;
        self.session.transaction = std::mem::take(&mut self.server.spare_transaction);
    }

    /// Leaves `MULTI`, stops watching, and gives `work` what was queued.
    #[inline]
    pub fn end_transaction_with(&mut self, work: impl FnOnce(&mut Self, &Transaction)) {
        self.session.mode -= Mode::MULTI;
        self.server.unwatch(self.session, self.store);
        let transaction = std::mem::take(&mut self.session.transaction);
        work(self, &transaction);
        self.server.spare_transaction = transaction.cleared();
    }

    pub fn end_transaction(&mut self) {
        self.end_transaction_with(|_, _| {});
    }
}
