//! Finds out whether an AOF, as it is replayed, ever holds just what a snapshot does.
//!
//! A peer's files do not say whether its snapshot was saved partway through its AOF, or later with the AOF
//! off. Comparing all keys after each command would take too long, but one key that differs, the witness, is
//! proof enough until a command touches it. Only when it has become equal is another looked for.

use slabline_persistence::recovery::Likeness;
use slabline_storage::{Item, Key, Store, Value};

use crate::rdb_value::{digest_at, same_data};
use crate::table::TABLE;

/// The search ends, with no match, once it has compared this many bytes for each byte of the files.
const BYTES_COMPARED_PER_BYTE: u64 = 256;
const MIN_BYTES_COMPARED: u64 = 256 << 20;

struct Witness {
    db: usize,
    key: Vec<u8>,
    existed: bool,
    is_touched: bool,
}

pub struct Comparison {
    snapshot: Store,
    libraries: Vec<Vec<u8>>,
    witness: Option<Witness>,
    /// The search goes round the databases of the snapshot and then those of the AOF, from where it last stopped.
    part: usize,
    cursor: u64,
    /// Zero once the search is over.
    bytes_left: u64,
    has_matched: bool,
}

impl Comparison {
    /// What has expired by the snapshot's clock does not count. Without `file_bytes`, only the ends are compared.
    pub fn new(snapshot: Store, mut libraries: Vec<Vec<u8>>, file_bytes: Option<u64>) -> Self {
        libraries.sort();
        let bytes_left = file_bytes.map_or(0, |bytes| MIN_BYTES_COMPARED + bytes * BYTES_COMPARED_PER_BYTE);
        Self { snapshot, libraries, witness: None, part: 0, cursor: 0, bytes_left, has_matched: false }
    }

    pub fn is_searching(&self) -> bool {
        self.bytes_left > 0
    }

    /// Whether to [look](Self::look) once this request has run.
    pub fn is_concerned_by(&mut self, request: &[&[u8]]) -> bool {
        let Some(witness) = &mut self.witness else { return true };
        witness.is_touched |= request.contains(&&witness.key[..]);
        witness.is_touched || TABLE.resolve(request).is_none_or(|command| command.keys.is_empty())
    }

    /// Only between transactions.
    pub fn look(&mut self, store: &mut Store) {
        let exists = |store: &Store, db, key: &[u8]| store.inspect_in(db, Key::new(key)).is_some();
        let standing = self.witness.take().filter(|Witness { db, key, existed, is_touched }| {
            (!is_touched && exists(store, *db, key) == *existed) || self.differs(store, *db, key)
        });
        match standing.map(|witness| (witness.db, witness.key)).or_else(|| self.find_difference(store)) {
            Some((db, key)) => {
                self.witness = Some(Witness { db, existed: exists(store, db, &key), key, is_touched: false });
            }
            None => (self.has_matched, self.bytes_left) = (true, 0),
        }
    }

    fn find_difference(&mut self, store: &mut Store) -> Option<(usize, Vec<u8>)> {
        let databases = store.databases();
        // The part in which the search resumes is met twice, since it may resume in its middle.
        let mut parts_left = 2 * databases + usize::from(self.cursor != 0);
        while parts_left > 0 {
            let (db, mut keys) = (self.part % databases, Vec::new());
            let side = if self.part < databases { &mut self.snapshot } else { &mut *store };
            let next =
                side.within(db, |side| side.scan(self.cursor, 1, |item| keys.push(item.key().to_vec())));
            if let Some(key) = keys.into_iter().find(|key| self.differs(store, db, key)) {
                return Some((db, key));
            }
            self.cursor = next;
            if next == 0 {
                (self.part, parts_left) = ((self.part + 1) % (2 * databases), parts_left - 1);
            }
        }
        None
    }

    fn differs(&mut self, store: &Store, db: usize, key: &[u8]) -> bool {
        let now_ms = self.snapshot.now_ms();
        let is_live = |item: &Item<'_>| item.deadline_ms().is_none_or(|deadline_ms| deadline_ms > now_ms);
        let items = [store, &self.snapshot].map(|side| side.inspect_in(db, Key::new(key)).filter(is_live));
        let fields_expire = store.has_field_deadlines() || self.snapshot.has_field_deadlines();
        let [ours, theirs] = items.map(|item| item.map_or(Some(0), |item| live_count(item, fields_expire)));
        ours.zip(theirs).is_some_and(|(ours, theirs)| ours != theirs) || self.digests_differ(store, db, key)
    }

    fn digests_differ(&mut self, store: &Store, db: usize, key: &[u8]) -> bool {
        let [ours, theirs] = [store, &self.snapshot].map(|side| {
            let item = side.inspect_in(db, Key::new(key))?;
            self.bytes_left = self.bytes_left.saturating_sub(item.memory_bytes() as u64);
            digest_at(item, self.snapshot.now_ms())
        });
        ours != theirs
    }

    /// At the AOF's end, with the sources of its libraries.
    pub fn finish(mut self, store: &mut Store, mut libraries: Vec<Vec<u8>>) -> Likeness {
        libraries.sort();
        let likeness = match same_data(store, &mut self.snapshot) {
            true if libraries == self.libraries => Likeness::Same,
            has_same_keys if has_same_keys || self.has_matched => Likeness::Earlier,
            _ => Likeness::Different,
        };
        store.reclaimer().discard(self.snapshot);
        likeness
    }
}

/// Spares a large collection its digest while its size alone tells it apart.
fn live_count(item: Item<'_>, fields_expire: bool) -> Option<usize> {
    match item.value() {
        Value::List(list) => Some(list.len()),
        Value::Set(set) => Some(set.len()),
        Value::Hash(hash) => (!fields_expire).then(|| hash.len()),
        Value::SortedSet(set) => Some(set.len()),
        Value::Stream(stream) => Some(stream.entries.len()),
        _ => None,
    }
}
