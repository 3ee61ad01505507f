//! Eviction among keys that rules spare. Nothing counts those, so when sampling meets only them, a search of
//! every index goes on in steps, until it finds a victim or shows that there is none.

use crate::key::Key;
use crate::memory::Handle;
use crate::store::{Common, Store};

const KEYS_PER_STEP: usize = 512;

#[derive(Default)]
pub struct Search {
    db: usize,
    cursor: u32,
    /// How many indexes it has come to the end of since it last had cause to expect a victim.
    barren_ends: Option<usize>,
}

impl Search {
    pub fn expect_victims(&mut self) {
        self.barren_ends = None;
    }
}

impl Common {
    /// Any write may make a key evictable, by creating it or by giving it a deadline.
    #[inline(always)]
    pub(crate) fn note_possible_victim(&mut self, key: Key<'_>) {
        if self.search.barren_ends.is_some() && !self.settings.rules.spares(key.bytes) {
            self.search.expect_victims();
        }
    }
}

impl Store {
    /// Whether the search has seen every key since then. It began in the middle of its first index.
    pub(crate) fn has_only_spared_keys(&self) -> bool {
        self.common.search.barren_ends.is_some_and(|ends| ends > self.databases())
    }

    /// Adds the next items to `found`, and says which database they are of.
    pub(crate) fn search_step(&mut self, found: &mut Vec<Handle>) -> usize {
        let Search { db, cursor, barren_ends } = &mut self.common.search;
        let (searched, ends) = (*db, barren_ends.get_or_insert(0));
        let keyspace = &self.keyspaces[searched];
        while found.len() < KEYS_PER_STEP {
            *cursor = keyspace.index.scan(*cursor, |handle| {
                crate::index::Items::prefetch(&keyspace.contents, handle);
                found.push(handle);
            });
            if *cursor == 0 {
                (*db, *ends) = ((searched + 1) % self.keyspaces.len(), *ends + 1);
                break;
            }
        }
        searched
    }
}
