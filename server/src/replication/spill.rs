//! The part of a [spool](super::spool) that is on the disk, in nameless files that a thread writes and reads.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use bytes::Bytes;
use slabline_storage::{give_way, run_in_background};

use crate::durability::Wake;

/// A file is dropped once all readers have passed it.
const FILE_BYTES: u64 = 32 << 20;
const PIECE_BYTES: usize = 256 << 10;
const MAX_UNWRITTEN_BYTES: u64 = 4 << 20;

enum Order {
    Append(u64, Bytes),
    Read(u64),
    Trim(u64),
}

enum Answer {
    Read(io::Result<(u64, Bytes)>),
    /// Nothing more is written, but what has been can still be read.
    WriteFailed(io::Error),
}

pub struct Spill {
    orders: mpsc::Sender<Order>,
    answers: mpsc::Receiver<Answer>,
    /// The offset up to which the thread has been given blocks.
    ordered_end: u64,
    written_end: Arc<AtomicU64>,
    write_failure: Option<io::Error>,
    /// The offsets that were asked for, with what has come of them.
    reads: Vec<(u64, Option<Bytes>)>,
}

impl Spill {
    pub fn start(offset: u64, folder: &Path, wake: Wake) -> io::Result<Self> {
        let ((orders, queue), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        let mut files = Files { folder: folder.into(), files: VecDeque::new() };
        let written_end = Arc::new(AtomicU64::new(offset));
        let written = Arc::clone(&written_end);
        let serve = move || {
            run_in_background();
            for order in queue {
                match order {
                    Order::Append(start, block) if start == written.load(Relaxed) => {
                        match files.append(start, &block) {
                            Ok(()) => written.store(start + block.len() as u64, Relaxed),
                            Err(error) => _ = answer.send(Answer::WriteFailed(error)),
                        }
                    }
                    Order::Append(..) => continue,
                    Order::Read(offset) => {
                        _ = answer.send(Answer::Read(files.read(offset).map(|piece| (offset, piece))));
                    }
                    Order::Trim(offset) => {
                        files.files.retain(|(range, _)| range.end > offset);
                        continue;
                    }
                }
                wake();
            }
        };
        thread::Builder::new().name("spill".into()).spawn(serve)?;
        Ok(Self { orders, answers, ordered_end: offset, written_end, write_failure: None, reads: Vec::new() })
    }

    pub fn ordered_end(&self) -> u64 {
        self.ordered_end
    }

    /// All before this offset is on the disk.
    pub fn written_end(&self) -> u64 {
        self.written_end.load(Relaxed)
    }

    pub fn write_failure(&self) -> Option<&io::Error> {
        self.write_failure.as_ref()
    }

    pub fn has_room(&self) -> bool {
        self.write_failure.is_none() && self.ordered_end - self.written_end() < MAX_UNWRITTEN_BYTES
    }

    /// The thread lives for as long as this does.
    fn order(&self, order: Order) {
        _ = self.orders.send(order);
    }

    pub fn append(&mut self, block: Bytes) {
        let start = self.ordered_end;
        self.ordered_end += block.len() as u64;
        self.order(Order::Append(start, block));
    }

    pub fn trim(&mut self, offset: u64) {
        self.reads.retain(|&(start, _)| start >= offset);
        self.order(Order::Trim(offset));
    }

    /// Takes in the thread's answers. An error means that what is on the disk cannot be read.
    pub fn collect(&mut self) -> io::Result<()> {
        for answer in self.answers.try_iter() {
            match answer {
                Answer::WriteFailed(error) => self.write_failure = Some(error),
                Answer::Read(outcome) => {
                    let (offset, piece) = outcome?;
                    if let Some((_, asked)) = self.reads.iter_mut().find(|(start, _)| *start == offset) {
                        *asked = Some(piece);
                    }
                }
            }
        }
        Ok(())
    }

    /// The piece at `offset`, if it has been read. The next, short of `end`, is then fetched.
    pub fn take(&mut self, offset: u64, end: u64) -> Option<Bytes> {
        let ready = self.reads.iter().position(|(start, piece)| *start == offset && piece.is_some());
        let piece = ready.and_then(|number| self.reads.swap_remove(number).1);
        let next = offset + piece.as_ref().map_or(0, |piece| piece.len() as u64);
        if next < end && self.reads.iter().all(|&(start, _)| start != next) {
            self.reads.push((next, None));
            self.order(Order::Read(next));
        }
        piece
    }
}

struct Files {
    folder: PathBuf,
    files: VecDeque<(std::ops::Range<u64>, File)>,
}

impl Files {
    fn append(&mut self, mut start: u64, block: &[u8]) -> io::Result<()> {
        for piece in block.chunks(PIECE_BYTES) {
            if self.files.back().is_none_or(|(range, _)| range.end - range.start >= FILE_BYTES) {
                // The log must never run out of room for the sake of a replica.
                let disk = rustix::fs::statvfs(&self.folder)?;
                if disk.f_bavail * disk.f_frsize < (self.files.len() as u64 + 2) * FILE_BYTES {
                    return Err(io::Error::other("it would take more than half of the free disk space"));
                }
                self.files.push_back((start..start, tempfile::tempfile_in(&self.folder)?));
            }
            let Some((range, file)) = self.files.back_mut() else { continue };
            file.write_all_at(piece, start - range.start)?;
            start += piece.len() as u64;
            range.end = start;
            give_way();
        }
        Ok(())
    }

    fn read(&self, offset: u64) -> io::Result<Bytes> {
        let (range, file) =
            self.files.iter().find(|(range, _)| range.contains(&offset)).ok_or(io::ErrorKind::NotFound)?;
        let mut piece = vec![0; PIECE_BYTES.min((range.end - offset) as usize)];
        file.read_exact_at(&mut piece, offset - range.start)?;
        Ok(piece.into())
    }
}
