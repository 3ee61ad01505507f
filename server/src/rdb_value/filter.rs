//! Bloom filters in RDB.

use std::io::Read;

use slabline_persistence::rdb::{self, Reader};
use slabline_storage::{Entry, Expiry, Filter};

/// Begins the filter that the reader has just come to. It has no bit set, and takes no memory yet.
pub fn read_header<R: Read>(reader: &mut Reader<R>) -> Result<Filter, rdb::Error> {
    let filter = reader.next_filter_piece()?.and_then(Filter::from_header);
    filter.ok_or_else(|| reader.corrupt("a Bloom filter has a malformed header"))
}

/// Loads the next chunk, and returns its length. `None` at the filter's end.
pub fn read_chunk<R: Read>(reader: &mut Reader<R>, filter: &mut Filter) -> Result<Option<usize>, rdb::Error> {
    let Some(bytes) = reader.next_filter_piece()? else { return Ok(None) };
    let Some(chunk) = filter.check_chunk(bytes) else {
        return Err(reader.corrupt("a Bloom filter has a malformed chunk"));
    };
    filter.load(&chunk);
    Ok(Some(bytes.len()))
}

/// Replaces any value of the key.
pub fn put(filter: Filter, entry: &mut Entry<'_>, expiry: Expiry) {
    entry.put(filter.into());
    if let Expiry::At(deadline_ms) = expiry {
        entry.set_deadline(Some(deadline_ms));
    }
}
