//! The patterns of SORT's `BY` and `GET`, which lead from an element to the value of another key.

use slabline_storage::{Element, Key, KeyHash, Store};

/// Keys that are looked up together, so that their cache misses overlap.
const BATCH_LEN: usize = 32;

#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    /// `#`
    Itself,
    /// A pattern without `*`, which names no key.
    Nothing,
    /// `before*after`, for a string, or `before*after->field`, for a field of a hash.
    Key { before: &'a [u8], after: &'a [u8], field: Option<Element<'a>> },
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let Some(star) = memchr::memchr(b'*', text) else {
            return if text == b"#" { Self::Itself } else { Self::Nothing };
        };
        let (before, rest) = (&text[..star], &text[star + 1..]);
        match memchr::memmem::find(rest, b"->").map(|arrow| (&rest[..arrow], &rest[arrow + 2..])) {
            Some((after, field @ [_, ..])) => Self::Key { before, after, field: Some(field.into()) },
            _ => Self::Key { before, after: rest, field: None },
        }
    }
}

/// Visits, in order, each element with the value that its pattern leads to. A key of the wrong type has none.
pub fn look_up<'a, E>(
    store: &mut Store,
    mut wanted: impl Iterator<Item = (&'a Pattern<'a>, Element<'a>)>,
    mut visit: impl FnMut(Element<'a>, Option<Element<'_>>) -> Result<(), E>,
) -> Result<(), E> {
    let (mut batch, mut names) = (smallvec::SmallVec::<[_; BATCH_LEN]>::new(), Vec::new());
    loop {
        let (mut hashes, mut key_count) = ([KeyHash::default(); BATCH_LEN], 0);
        for (pattern, element) in wanted.by_ref().take(BATCH_LEN) {
            let (start, mut hash) = (names.len(), KeyHash::default());
            if let Pattern::Key { before, after, .. } = *pattern {
                [before, &element.text(), after].iter().for_each(|part| names.extend_from_slice(part));
                hash = KeyHash::of(&names[start..]);
                store.prefetch_bucket(hash);
                hashes[key_count] = hash;
                key_count += 1;
            }
            batch.push((pattern, element, start..names.len(), hash));
        }
        if batch.is_empty() {
            return Ok(());
        }
        store.prefetch_items(&hashes[..key_count]);
        for (pattern, element, name, hash) in batch.drain(..) {
            match *pattern {
                Pattern::Itself => visit(element, Some(element))?,
                Pattern::Nothing => visit(element, None)?,
                Pattern::Key { field, .. } => {
                    let item = store.get(Key::prehashed(&names[name], hash));
                    if let Some(field) = field {
                        visit(element, item.and_then(|item| item.hash().ok()?.get(field)))?;
                    } else {
                        let text = item.and_then(|item| Some(item.string().ok()?.text()));
                        visit(element, text.as_deref().map(Element::from))?;
                    }
                }
            }
        }
        names.clear();
    }
}
