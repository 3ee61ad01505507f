//! Which clients have an interest in which keys.

use std::collections::VecDeque;

use super::ClientKey;
use super::sharded::Sharded;

/// For each key, its clients in the order in which they came.
#[derive(Default)]
pub struct KeyClients {
    by_name: Sharded<Box<[u8]>, VecDeque<(usize, ClientKey)>>,
}

impl KeyClients {
    /// About what one client's interest in a key takes, here and in its own list.
    pub fn entry_bytes(key: &[u8]) -> usize {
        2 * key.len() + 96
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    pub fn key_count(&self) -> usize {
        self.by_name.len()
    }

    pub fn add(&mut self, db: usize, key: &[u8], client: ClientKey) {
        match self.by_name.get_mut(key) {
            Some(clients) => clients.push_back((db, client)),
            None => _ = self.by_name.get_or_insert_with(key.into(), || [(db, client)].into()),
        }
    }

    pub fn remove(&mut self, db: usize, key: &[u8], client: ClientKey) {
        let Some(clients) = self.by_name.get_mut(key) else { return };
        clients.iter().position(|&entry| entry == (db, client)).map(|position| clients.remove(position));
        if clients.is_empty() {
            self.by_name.remove(key);
        }
    }

    #[inline]
    pub fn of(&self, db: usize, key: &[u8]) -> impl Iterator<Item = ClientKey> + use<'_> {
        self.by_name.get(key).into_iter().flatten().filter(move |entry| entry.0 == db).map(|entry| entry.1)
    }

    /// The first of a key's clients at or after a position in its queue, with that client's position.
    #[inline]
    pub fn next_of(&self, db: usize, key: &[u8], from: usize) -> Option<(usize, ClientKey)> {
        let clients = self.by_name.get(key)?;
        (from..clients.len()).find(|&at| clients[at].0 == db).map(|at| (at, clients[at].1))
    }

    pub fn keys_in(&self, db: usize) -> impl Iterator<Item = &[u8]> {
        let is_in_db = move |clients: &VecDeque<(usize, _)>| clients.iter().any(|entry| entry.0 == db);
        self.by_name.iter().filter(move |(_, clients)| is_in_db(clients)).map(|(key, _)| &**key)
    }
}
