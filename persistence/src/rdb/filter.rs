//! A Bloom filter, which travels as the value of a module: a list of strings that mean nothing here.
//! Redis knows no such module, so it refuses the value and says which one it lacks.

use std::io::{self, Write};

use super::cursor::{Cursor, Text};
use super::{Attributes, Writer, codes};
use crate::window::Stop;

/// `SlabBloom`, version 1.
pub(super) const MODULE_ID: u64 = 0x4a56_9b06_5a28_9801;

const END_TAG: u64 = 0;
const STRING_TAG: u64 = 5;

pub(super) fn next_piece(cursor: &mut Cursor<'_>) -> Result<Option<Text>, Stop> {
    match cursor.length()? {
        END_TAG => Ok(None),
        STRING_TAG => cursor.string().map(Some),
        _ => Err(Stop::Bad("a Bloom filter has an unknown field")),
    }
}

impl<W: Write> Writer<W> {
    /// [`Self::filter_piece`] follows for each piece, and then [`Self::end_filter`].
    pub fn begin_filter(&mut self, key: &[u8], attributes: Attributes) -> io::Result<()> {
        self.key(key, attributes, codes::MODULE)?;
        self.output.length(MODULE_ID);
        self.owed = 1;
        Ok(())
    }

    /// Pieces are close to random, so they are not compressed.
    pub fn filter_piece(&mut self, piece: &[u8]) -> io::Result<()> {
        self.output.make_room()?;
        self.output.length(STRING_TAG);
        self.output.length(piece.len() as u64);
        self.output.raw(piece)
    }

    pub fn end_filter(&mut self) -> io::Result<()> {
        self.pay(1).map(|()| self.output.length(END_TAG))
    }
}
