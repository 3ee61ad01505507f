//! A stream of bytes that several readers follow, each at its own pace. Its newest part is in memory, and what
//! a slow reader has yet to read beyond that goes to the disk. A block leaves memory only once it is
//! written, so a disk that is full or read-only loses nothing.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use bytes::Bytes;
use slabline_protocol::Reply;
use slabline_storage::Reclaimer;

use super::spill::Spill;
use crate::durability::Wake;

const BLOCK_BYTES: usize = 64 << 10;
const MAX_SENT_BYTES: usize = 256 << 10;

pub struct Spool {
    /// The oldest byte that can be read.
    start: u64,
    spill: Option<Spill>,
    has_reported_disk: bool,
    /// Each with its offset.
    blocks: VecDeque<(u64, Bytes)>,
    open_start: u64,
    open: Vec<u8>,
}

impl Spool {
    pub fn starting_at(start: u64) -> Self {
        Self {
            start,
            spill: None,
            has_reported_disk: false,
            blocks: VecDeque::new(),
            open_start: start,
            open: Vec::new(),
        }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.open_start + self.open.len() as u64
    }

    fn memory_start(&self) -> u64 {
        self.blocks.front().map_or(self.open_start, |&(start, _)| start)
    }

    pub fn memory_bytes(&self) -> usize {
        (self.end() - self.memory_start()) as usize
    }

    pub fn disk_bytes(&self) -> u64 {
        self.memory_start() - self.start
    }

    #[inline]
    pub fn push_copy(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let room = BLOCK_BYTES - self.open.len();
            self.open.reserve_exact(room);
            self.open.extend_from_slice(bytes.split_off(..room.min(bytes.len())).unwrap_or_default());
            if self.open.len() == BLOCK_BYTES {
                let full = std::mem::take(&mut self.open);
                self.push_block(full.into());
            }
        }
    }

    pub fn push(&mut self, bytes: Bytes) {
        let before = Bytes::copy_from_slice(&self.open);
        self.open.clear();
        [before, bytes]
            .into_iter()
            .filter(|block| !block.is_empty())
            .for_each(|block| self.push_block(block));
    }

    fn push_block(&mut self, block: Bytes) {
        let start = self.open_start;
        self.open_start += block.len() as u64;
        self.blocks.push_back((start, block));
    }

    /// Adds some bytes from `offset` on to `output`, and says how many. It may be none until the disk has answered.
    pub fn send(&mut self, offset: u64, output: &mut Reply) -> usize {
        if let Some(within) = offset.checked_sub(self.open_start) {
            let rest = &self.open[within as usize..];
            output.raw(rest);
            return rest.len();
        }
        let memory_start = self.memory_start();
        let piece = match self.blocks.partition_point(|&(start, _)| start <= offset).checked_sub(1) {
            Some(number) => {
                let (start, block) = &self.blocks[number];
                let from = (offset - start) as usize;
                block.slice(from..block.len().min(from + MAX_SENT_BYTES))
            }
            None => {
                self.spill.as_mut().and_then(|spill| spill.take(offset, memory_start)).unwrap_or_default()
            }
        };
        let len = piece.len();
        if len > 0 {
            output.raw_shared(piece);
        }
        len
    }

    /// Lets go of what lies before `offset`, in whole blocks.
    pub fn trim(&mut self, offset: u64, reclaimer: &mut Reclaimer) {
        while let Some((_, block)) =
            self.blocks.pop_front_if(|(start, block)| *start + block.len() as u64 <= offset)
        {
            let len = block.len();
            reclaimer.discard_buffer(block, len);
        }
        self.spill.take_if(|spill| offset >= spill.ordered_end());
        let start = offset.min(self.memory_start());
        if start > self.start {
            self.start = start;
            if let Some(spill) = &mut self.spill {
                spill.trim(start);
            }
        }
    }

    /// Whether the disk has refused a block, so that all since is in memory. It is tried again once the readers
    /// have passed that block.
    pub fn lacks_disk(&self) -> bool {
        self.spill.as_ref().is_some_and(|spill| spill.write_failure().is_some())
    }

    /// Moves the oldest blocks to files in `folder`, as fast as the disk takes them, while more than
    /// `max_memory_bytes` lie behind them. After an error, all that was on the disk is gone.
    pub fn spill_past(&mut self, max_memory_bytes: usize, folder: &Path, wake: &Wake) -> io::Result<()> {
        let outcome = self.try_spill_past(max_memory_bytes, folder, wake);
        outcome.inspect_err(|_| (self.start, self.spill) = (self.memory_start(), None))
    }

    fn try_spill_past(&mut self, max_memory_bytes: usize, folder: &Path, wake: &Wake) -> io::Result<()> {
        if let Some(spill) = &mut self.spill {
            spill.collect()?;
            let written_end = spill.written_end();
            while self.blocks.pop_front_if(|(start, _)| *start < written_end).is_some() {}
            if let Some(error) = spill.write_failure()
                && !std::mem::replace(&mut self.has_reported_disk, true)
            {
                log::warn!("What replicas have yet to get stays in memory: {}: {error}", folder.display());
            }
        }
        let ordered_end = self.spill.as_ref().map_or(0, Spill::ordered_end);
        let kept_from = self.end().saturating_sub(max_memory_bytes as u64);
        let unordered = self.blocks.range(self.blocks.partition_point(|(start, _)| *start < ordered_end)..);
        for (start, block) in unordered.take_while(|(start, block)| start + (block.len() as u64) < kept_from)
        {
            let spill = match &mut self.spill {
                Some(spill) => spill,
                none => none.insert(Spill::start(*start, folder, wake.clone())?),
            };
            if !spill.has_room() {
                break;
            }
            spill.append(block.clone());
        }
        Ok(())
    }
}

#[cfg(test)]
#[test]
fn readers_get_every_byte_whether_or_not_the_disk_works() {
    let folder = tempfile::tempdir().unwrap();
    assert!(most_on_disk_for_three_readers(folder.path()) > 1 << 20);
    assert_eq!(most_on_disk_for_three_readers(&folder.path().join("missing")), 0);
}

#[cfg(test)]
fn most_on_disk_for_three_readers(folder: &Path) -> u64 {
    let wake: Wake = std::sync::Arc::new(|| {});
    let (mut rng, mut reclaimer) = (fastrand::Rng::with_seed(1), Reclaimer::default());
    let (mut spool, mut model, mut cursors) = (Spool::starting_at(7), vec![0; 7], [7; 3]);
    let mut most_on_disk = 0;
    for step in 0.. {
        if step < 600 {
            let bytes = Vec::from_iter((0..rng.usize(..[100, 50_000][step % 2])).map(|at| (at + step) as u8));
            model.extend(&bytes);
            if rng.u8(..9) == 0 { spool.push(bytes.into()) } else { spool.push_copy(&bytes) }
        } else if cursors == [spool.end(); 3] {
            break;
        }
        for (cursor, pace) in cursors.iter_mut().zip([1, 9, 200]).filter(|(_, pace)| step % pace == 0) {
            let mut output = Reply::default();
            let len = spool.send(*cursor, &mut output);
            let sent = Vec::from_iter(output.pieces().map(|piece| piece.to_vec())).concat();
            assert!(sent == model[*cursor as usize..][..len], "the reader of pace {pace}");
            *cursor += len as u64;
        }
        spool.trim(cursors.into_iter().min().unwrap(), &mut reclaimer);
        spool.spill_past(100_000, folder, &wake).unwrap();
        most_on_disk = most_on_disk.max(spool.disk_bytes());
    }
    assert!(spool.disk_bytes() == 0 && spool.memory_bytes() < BLOCK_BYTES);
    most_on_disk
}
