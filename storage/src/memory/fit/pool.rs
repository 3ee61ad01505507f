//! Blocks of any size, cut from large arenas and joined with their free neighbours when they are freed.
//!
//! ```text
//! in use  │ header, 8 bytes │ the owner's bytes, aligned to 16                    │
//! free    │ header          │ links in its bin │ links among the dirty │ its dirty pages │ ... │
//! ```
//!
//! Free blocks wait in bins, 32 to each doubling of size, and a request takes from the lowest bin that can serve
//! it, in constant time. A *dirty* page is a whole page inside a free block that may still be resident.
//!
//! Cutting blocks up leaves slivers that no request fits. So short blocks that are freed are first *shelved* as they
//! are, for a request of about their size. Where sizes keep recurring, as in a growing table, few are ever cut.
//!
//! Invariants, which hold whenever no method is running:
//! - Blocks tile each arena. Its first has a `previous_len` of zero, and its last is an empty one in use.
//! - No two free blocks are neighbours. A shelved block counts as in use.
//! - A free block is in its bin's list, and in the dirty list exactly if it has dirty pages.

use std::ops::Range;
use std::ptr::{self, NonNull};

pub const ALIGN: usize = 16;
const HEADER_BYTES: usize = size_of::<Header>();
const MIN_BLOCK_BYTES: usize = 64;
const ARENA_BYTES: usize = 32 << 20;

const BINS_PER_DOUBLING: usize = 32;
const BIN_COUNT: usize = bin_of(ARENA_BYTES);

/// The bin of a request's own size may hold only smaller blocks, so few of them are tried.
const TRIES_IN_OWN_BIN: usize = 4;

const MAX_SHELVED_LEN: usize = 16 << 10;
const SHELF_COUNT: usize = bin_of(MAX_SHELVED_LEN) + 2;

/// The shelves hold this many bytes, and one part in so many of those in use.
const MIN_SHELVED_BYTES: usize = 64 << 10;
const SHELVED_PARTS: usize = 128;

/// No request fits a shorter block.
const USEFUL_BYTES: usize = super::MAX_CLASS_BYTES + ALIGN;

const IS_FREE: u32 = 1;

#[repr(C)]
struct Header {
    previous_len: u32,
    len_and_flag: u32,
}

#[derive(Clone, Copy)]
struct Links {
    before: Option<Block>,
    after: Option<Block>,
}

/// The two lists that a free block can be in.
const IN_BIN: usize = 0;
const AMONG_DIRTY: usize = 1;

#[repr(C)]
struct FreeHeader {
    header: Header,
    links: [Links; 2],
    dirty: Range<usize>,
}

const _: () = assert!(size_of::<FreeHeader>() <= MIN_BLOCK_BYTES && HEADER_BYTES == ALIGN / 2);

/// The size of the block that holds `len` bytes.
#[inline]
pub fn block_bytes(len: usize) -> usize {
    (len + HEADER_BYTES).next_multiple_of(ALIGN).max(MIN_BLOCK_BYTES)
}

#[inline]
const fn bin_of(len: usize) -> usize {
    let doublings = (len.ilog2() - BINS_PER_DOUBLING.ilog2()) as usize;
    doublings * BINS_PER_DOUBLING + (len >> doublings) - BINS_PER_DOUBLING
}

/// The smallest range that holds both.
#[inline]
fn hull(one: Range<usize>, other: Range<usize>) -> Range<usize> {
    match (one.is_empty(), other.is_empty()) {
        (true, _) => other,
        (_, true) => one,
        _ => one.start.min(other.start)..one.end.max(other.end),
    }
}

/// The start of a block. Only the pool makes these, and uses them only while it is borrowed mutably.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Block(NonNull<FreeHeader>);

impl Block {
    #[inline]
    fn header<'a>(self) -> &'a mut Header {
        // SAFETY: every block starts with a header that only the pool touches, one at a time.
        unsafe { self.0.cast().as_mut() }
    }

    /// The block must not be in use.
    #[inline]
    fn free_header<'a>(mut self) -> &'a mut FreeHeader {
        // SAFETY: as for `header`. A block is long enough, and any bytes are a valid `FreeHeader`.
        unsafe { self.0.as_mut() }
    }

    #[inline]
    fn len(self) -> usize {
        (self.header().len_and_flag & !IS_FREE) as usize
    }

    #[inline]
    fn is_free(self) -> bool {
        self.header().len_and_flag & IS_FREE != 0
    }

    /// Makes it a block in use of this length.
    #[inline]
    fn set_len(self, len: usize) {
        self.header().len_and_flag = len as u32;
        self.next().header().previous_len = len as u32;
    }

    #[inline]
    fn next(self) -> Self {
        // SAFETY: an arena's last block is never asked, so the next is in the same arena.
        Self(unsafe { self.0.byte_add(self.len()) })
    }

    #[inline]
    fn previous(self) -> Option<Self> {
        let len = self.header().previous_len as usize;
        // SAFETY: the length is that of the block before this one in its arena.
        (len > 0).then(|| Self(unsafe { self.0.byte_sub(len) }))
    }

    #[inline]
    fn address(self) -> usize {
        self.0.addr().get()
    }
}

/// A free block that is out of the pool while its pages are returned to the system.
pub struct Dirty(Block, Range<usize>);

pub struct Clean(Block);

impl Dirty {
    pub fn purge(self) -> Clean {
        let Self(block, pages) = self;
        // SAFETY: the pages lie inside a block that nobody else has, past its header.
        unsafe {
            libc::madvise(block.0.as_ptr().with_addr(pages.start).cast(), pages.len(), libc::MADV_DONTNEED)
        };
        Clean(block)
    }
}

pub struct Pool {
    bins: [Option<Block>; BIN_COUNT],
    /// A bit for each bin that has a block.
    filled: [u64; BIN_COUNT / 64 + 1],
    /// Stacks, by the same sizes as the bins.
    shelves: [Option<Block>; SHELF_COUNT],
    /// The shelf that was last made to give up a block.
    hand: usize,
    shelved_bytes: usize,
    newest_dirty: Option<Block>,
    oldest_dirty: Option<Block>,
    /// Zero until the first arena is mapped.
    page_bytes: usize,
    used_bytes: usize,
    dirty_bytes: usize,
    /// Whether a thread waits to hear of too many dirty pages.
    pub is_watched: bool,
}

// SAFETY: the pool owns the free blocks that it points to, and they have no thread affinity.
unsafe impl Send for Pool {}

impl Pool {
    pub const fn new() -> Self {
        Self {
            bins: [None; BIN_COUNT],
            filled: [0; BIN_COUNT / 64 + 1],
            shelves: [None; SHELF_COUNT],
            hand: 0,
            shelved_bytes: 0,
            newest_dirty: None,
            oldest_dirty: None,
            page_bytes: 0,
            used_bytes: 0,
            dirty_bytes: 0,
            is_watched: false,
        }
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    #[inline]
    pub fn dirty_bytes(&self) -> usize {
        self.dirty_bytes
    }

    /// `None` if the system has no more memory, or `len` is more than half an arena.
    pub fn allocate(&mut self, len: usize) -> Option<NonNull<u8>> {
        let len = block_bytes((len <= ARENA_BYTES / 2).then_some(len)?);
        let block = [0, 1]
            .into_iter()
            .find_map(|up| self.take_shelved(bin_of(len) + up, len..len + len / 40))
            .or_else(|| {
                let block = self.find(len).or_else(|| self.add_arena())?;
                let dirty = self.unlist(block);
                self.cut(block, len, dirty);
                Some(block)
            })?;
        self.used_bytes += block.len();
        // SAFETY: the owner's bytes follow the header, inside the block.
        Some(unsafe { block.0.byte_add(HEADER_BYTES).cast() })
    }

    /// # Safety
    /// The bytes must have come from this pool, and must not be used again.
    pub unsafe fn free(&mut self, bytes: NonNull<u8>) {
        // SAFETY: the header stands before the bytes.
        let block = Block(unsafe { bytes.byte_sub(HEADER_BYTES).cast() });
        self.used_bytes -= block.len();
        if block.len() > MAX_SHELVED_LEN {
            return self.join(block, block.address()..block.next().address());
        }
        block.free_header().links[IN_BIN].after = self.shelves[bin_of(block.len())].replace(block);
        self.shelved_bytes += block.len();
        self.clear_shelves_to(MIN_SHELVED_BYTES + self.used_bytes / SHELVED_PARTS);
    }

    /// Frees shelved blocks, one of each size in turn, until at most so many bytes are left.
    #[inline]
    pub fn clear_shelves_to(&mut self, bytes: usize) {
        while self.shelved_bytes > bytes {
            self.hand = if self.hand + 1 < SHELF_COUNT { self.hand + 1 } else { 0 };
            if let Some(block) = self.take_shelved(self.hand, 0..usize::MAX) {
                self.join(block, block.address()..block.next().address());
            }
        }
    }

    /// The top block of a shelf, if it has one of these lengths.
    #[inline]
    fn take_shelved(&mut self, shelf: usize, lens: Range<usize>) -> Option<Block> {
        let block = (*self.shelves.get(shelf)?).filter(|block| lens.contains(&block.len()))?;
        self.shelves[shelf] = block.free_header().links[IN_BIN].after;
        self.shelved_bytes -= block.len();
        Some(block)
    }

    /// Makes a block hold `len` bytes where it stands. False if it cannot, or if that would leave a new sliver.
    ///
    /// # Safety
    /// The bytes must have come from this pool, and be in use.
    pub unsafe fn resize(&mut self, bytes: NonNull<u8>, len: usize) -> bool {
        // SAFETY: the header stands before the bytes.
        let block = Block(unsafe { bytes.byte_sub(HEADER_BYTES).cast() });
        let (old_len, next) = (block.len(), block.next());
        let (len, spare_len) = (block_bytes(len), if next.is_free() { next.len() } else { 0 });
        let is_sliver = |len| (MIN_BLOCK_BYTES..USEFUL_BYTES).contains(&len);
        if (old_len + spare_len).checked_sub(len).is_none_or(|rest| is_sliver(rest) && !is_sliver(spare_len))
        {
            return false;
        }
        let mut dirty = block.address()..next.address() + MIN_BLOCK_BYTES;
        if spare_len > 0 {
            dirty = hull(dirty, self.unlist(next));
            block.set_len(old_len + spare_len);
        }
        self.cut(block, len, dirty);
        self.used_bytes = self.used_bytes - old_len + block.len();
        true
    }

    /// The block that has been dirty for longest.
    pub fn take_dirty(&mut self) -> Option<Dirty> {
        let block = self.oldest_dirty?;
        Some(Dirty(block, self.unlist(block)))
    }

    pub fn put_back(&mut self, Clean(block): Clean) {
        self.join(block, 0..0);
    }

    #[inline]
    fn find(&self, len: usize) -> Option<Block> {
        let in_own_bin =
            std::iter::successors(self.bins[bin_of(len)], |block| block.free_header().links[IN_BIN].after);
        let in_own_bin = in_own_bin.take(TRIES_IN_OWN_BIN).find(|block| block.len() >= len);
        in_own_bin.or_else(|| self.above(len))
    }

    /// A block of the lowest bin whose blocks are all longer than this.
    #[inline]
    fn above(&self, len: usize) -> Option<Block> {
        let first = bin_of(len) + 1;
        let (mut word, mut mask) = (first / 64, u64::MAX << (first % 64));
        while self.filled.get(word)? & mask == 0 {
            (word, mask) = (word + 1, u64::MAX);
        }
        self.bins[word * 64 + (self.filled[word] & mask).trailing_zeros() as usize]
    }

    #[cold]
    fn add_arena(&mut self) -> Option<Block> {
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        // SAFETY: a new anonymous mapping overlaps nothing. It is zeroed, so the headers at both of its ends are
        // as the invariants say. The other calls change no contents.
        let block = unsafe {
            self.page_bytes = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let mapped = libc::mmap(ptr::null_mut(), ARENA_BYTES, protection, flags, -1, 0);
            let mapped = NonNull::new(mapped).filter(|mapped| mapped.as_ptr() != libc::MAP_FAILED)?;
            // A huge page would make the holes in it resident again.
            #[cfg(target_os = "linux")]
            libc::madvise(mapped.as_ptr(), ARENA_BYTES, libc::MADV_NOHUGEPAGE);
            Block(mapped.byte_add(HEADER_BYTES).cast())
        };
        block.set_len(ARENA_BYTES - 2 * HEADER_BYTES);
        self.list(block, 0..0);
        Some(block)
    }

    /// Frees what a block has beyond `len`, if that is enough for a block. Its next neighbour is in use.
    #[inline]
    fn cut(&mut self, block: Block, len: usize, dirty: Range<usize>) {
        let rest_len = block.len() - len;
        if rest_len >= MIN_BLOCK_BYTES {
            block.set_len(len);
            block.next().set_len(rest_len);
            self.list(block.next(), dirty);
        }
    }

    /// Frees a block together with its free neighbours.
    #[inline]
    fn join(&mut self, mut block: Block, mut dirty: Range<usize>) {
        let (mut len, next) = (block.len(), block.next());
        // The page that a header was on is resident, even between two clean blocks.
        let header_of = |block: Block| block.address()..block.address() + MIN_BLOCK_BYTES;
        if next.is_free() {
            dirty = hull(hull(dirty, header_of(next)), self.unlist(next));
            len += next.len();
        }
        if let Some(previous) = block.previous().filter(|previous| previous.is_free()) {
            dirty = hull(hull(dirty, header_of(block)), self.unlist(previous));
            (block, len) = (previous, len + previous.len());
        }
        block.set_len(len);
        self.list(block, dirty);
    }

    /// Marks a block free. Its whole pages that touch `dirty` are dirty.
    #[inline]
    fn list(&mut self, block: Block, dirty: Range<usize>) {
        let (bin, mask) = (bin_of(block.len()), self.page_bytes - 1);
        let start = (dirty.start & !mask).max((block.address() + MIN_BLOCK_BYTES + mask) & !mask);
        let end = ((dirty.end + mask) & !mask).min(block.next().address() & !mask);
        block.header().len_and_flag |= IS_FREE;
        block.free_header().dirty = start..end;
        push(&mut self.bins[bin], block, IN_BIN);
        self.filled[bin / 64] |= 1 << (bin % 64);
        if start < end {
            self.dirty_bytes += end - start;
            self.oldest_dirty.get_or_insert(block);
            push(&mut self.newest_dirty, block, AMONG_DIRTY);
        }
    }

    /// Marks a free block as in use, and returns its dirty pages.
    #[inline]
    fn unlist(&mut self, block: Block) -> Range<usize> {
        let (bin, dirty) = (bin_of(block.len()), block.free_header().dirty.clone());
        block.header().len_and_flag &= !IS_FREE;
        unlink(&mut self.bins[bin], block, IN_BIN);
        if self.bins[bin].is_none() {
            self.filled[bin / 64] &= !(1 << (bin % 64));
        }
        if dirty.is_empty() {
            return 0..0;
        }
        self.dirty_bytes -= dirty.len();
        if self.oldest_dirty == Some(block) {
            self.oldest_dirty = block.free_header().links[AMONG_DIRTY].before;
        }
        unlink(&mut self.newest_dirty, block, AMONG_DIRTY);
        dirty
    }
}

#[inline]
fn push(first: &mut Option<Block>, block: Block, list: usize) {
    let after = first.replace(block);
    block.free_header().links[list] = Links { before: None, after };
    if let Some(after) = after {
        after.free_header().links[list].before = Some(block);
    }
}

#[inline]
fn unlink(first: &mut Option<Block>, block: Block, list: usize) {
    let Links { before, after } = block.free_header().links[list];
    match before {
        Some(before) => before.free_header().links[list].after = after,
        None => *first = after,
    }
    if let Some(after) = after {
        after.free_header().links[list].before = before;
    }
}
