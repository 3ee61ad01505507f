//! How memcached's flags and stale mark travel in the log and to replicas. Redis has no command for them, so
//! they follow their write as an `ECHO`, which it passes over.

use slabline_storage::{Key, Tag, Text, parse_int};

use super::{Context, Mode};

const LEAD: &[u8] = b"slabline-tag ";

impl Context<'_> {
    /// Comes after the write itself has been logged, if that left the key with another tag.
    pub fn log_tag(&mut self, key: Key<'_>, tag: Tag) {
        if self.is_logging() {
            self.log(&[b"ECHO", &[LEAD, &Text::from(tag.to_stored()), b" ", key.bytes].concat()]);
        }
    }

    /// Acts on the message of an `ECHO`, if it is a tag and comes from the log or from a primary.
    #[inline]
    pub fn replay_tag(&mut self, message: &[u8]) -> Option<()> {
        let rest = message.strip_prefix(LEAD).filter(|_| self.session.mode.contains(Mode::REPLAYING))?;
        let space = memchr::memchr(b' ', rest)?;
        let (tag, key) = (Tag::from_stored(parse_int(&rest[..space])?), Key::new(&rest[space + 1..]));
        let mut entry = self.store.entry(key);
        entry.string().ok()??;
        entry.count_as_written();
        entry.set_tag(tag);
        self.log_tag(key, tag);
        Some(())
    }
}
