//! The slab allocator: pages of up to 64 KB, each cut into equal chunks.
//!
//! ```text
//! Handle ──page──▶ page table ──frame──▶ frames, packed densely on huge pages
//!        └─slot──▶ × the page's chunk size = offset in the frame
//! ```
//!
//! A class starts with tiny pages, and each new one is a little larger, so a class that has few items in a
//! database costs little more than those items. Until they are full-sized, and always for chunks that fit a
//! frame badly, pages are *loose*: they come from the global allocator.
//!
//! Memory goes back to the system in two steps. The owner moves items out of a sparse page
//! ([`Slab::page_to_empty`]), which frees its frame for any class. Then the last frame is copied into
//! the gap ([`Slab::pack_frames`]); only the page table changes, and the array of frames gets shorter.
//!
//! A free chunk starts with a zero byte, followed by the next free slot. A chunk in use must not
//! start with zero.
//!
//! Under AddressSanitizer the rest of a free chunk is poisoned, until its page next moves.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use smallvec::SmallVec;

use super::region::{poison, unpoison};
use super::region_vec::RegionVec;
use super::size_class::{MIN_CHUNK_BYTES, PAGE_BYTES, PAGE_OVERHEAD_BYTES, SizeClass};

const SLOT_BITS: u32 = (PAGE_BYTES / MIN_CHUNK_BYTES).ilog2();
const NO_SLOT: u16 = u16::MAX;
const NO_PAGE: u32 = u32::MAX;
const NO_FRAME: u32 = u32::MAX;

/// The position of a page that is being emptied.
const CLOSED: u32 = u32::MAX;

/// So many empty pages are kept, for items that come and go in turn.
const MAX_IDLE_PAGES: usize = 32;

/// What the page table has for each page, in use or not.
const TABLE_ENTRY_BYTES: usize = size_of::<(PagePlace, PageUse, Box<[u8]>)>();

/// With more classes than this in use, a new item goes to a coarse class until that has so many bytes.
const FEW_CLASSES: usize = 16;
const MAX_COARSE_BYTES: usize = 128 * 1024;

/// Names a chunk for as long as it is allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

impl Handle {
    /// 2^22 pages: 256 GB.
    pub const BITS: u32 = 34;

    fn new(page: usize, slot: u16) -> Self {
        Self((page as u64) << SLOT_BITS | u64::from(slot))
    }

    fn page(self) -> usize {
        (self.0 >> SLOT_BITS) as usize
    }

    fn slot(self) -> u16 {
        self.0 as u16 & ((1 << SLOT_BITS) - 1)
    }
}

/// A handle that has been looked up. It holds until frames are next packed.
#[derive(Clone, Copy, Debug)]
pub struct Chunk {
    pub handle: Handle,
    frame: u32,
    offset: u16,
    len: u16,
}

impl Chunk {
    #[inline(always)]
    fn range(self) -> Range<usize> {
        usize::from(self.offset)..usize::from(self.offset) + self.len()
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len.into()
    }

    /// Whether an item of `len` bytes may stay in this chunk. One that wavers a little is not moved each time.
    #[inline(always)]
    pub fn suits(self, len: usize) -> bool {
        len <= self.len() && (self.len() - len <= self.len() / 16 + 2 || self.len() == MIN_CHUNK_BYTES)
    }
}

/// What every lookup reads, kept apart from [`PageUse`] so that more of it stays in cache.
#[derive(Clone, Copy)]
struct PagePlace {
    frame: u32,
    class: SizeClass,
}

#[derive(Clone, Copy, Default)]
struct PageUse {
    is_listed_as_idle: bool,
    capacity: u16,
    live: u16,
    first_free: u16,
    /// Slots from here on have never been handed out, or touched.
    first_fresh: u16,
    open_position: u32,
}

#[derive(Clone, Default)]
struct ClassUse {
    /// Pages with room. The last is the one being filled.
    open_pages: SmallVec<[u32; 4]>,
    chunks: usize,
    pages: u32,
    /// Free chunks, less those that a page still being filled would have anyway. Compaction can return these.
    spare_chunks: isize,
    tolerated_chunks: u16,
}

impl ClassUse {
    fn free_chunks(&self) -> usize {
        (self.spare_chunks + self.tolerated_chunks as isize) as usize
    }

    fn spare_bytes(&self, size: SizeClass) -> usize {
        self.spare_chunks.max(0) as usize * usize::from(size.chunk_bytes)
    }

    /// The page being filled is taken to be half empty, so that freeing an item always lowers the total.
    fn overhead_bytes(&self, size: SizeClass) -> usize {
        self.pages as usize * (PAGE_OVERHEAD_BYTES - TABLE_ENTRY_BYTES)
            + usize::from(self.pages > 0) * size_of::<Self>()
            + usize::from(self.tolerated_chunks) * usize::from(size.chunk_bytes) / 2
    }
}

#[derive(Default)]
pub struct Slab {
    frames: RegionVec<[u8; PAGE_BYTES]>,
    frame_pages: Vec<u32>,
    /// May name frames past the end, which were dropped while free.
    free_frames: Vec<u32>,
    places: Vec<PagePlace>,
    uses: Vec<PageUse>,
    /// The bytes of each page that has no frame.
    loose: Vec<Box<[u8]>>,
    /// The lowest is used first, so that the table can shrink. May name pages past its end.
    free_pages: BinaryHeap<Reverse<u32>>,
    /// Pages that were kept when they became empty. They may have been filled, or removed, since.
    idle_pages: Vec<u32>,
    /// `None` for a class without pages.
    classes: Vec<Option<Box<ClassUse>>>,
    classes_in_use: usize,
    framed_pages: usize,
    spare_bytes: usize,
    overhead_bytes: usize,
    live_bytes: usize,
}

impl Drop for Slab {
    fn drop(&mut self) {
        self.loose.drain(..).for_each(|_| super::give_way());
    }
}

/// One size class, in figures.
pub struct ClassSummary {
    /// From one up.
    pub id: usize,
    pub chunk_bytes: usize,
    /// Of a full page.
    pub chunks_per_page: usize,
    pub pages: usize,
    pub chunks: usize,
    pub used_chunks: usize,
}

/// For a class that has a page.
#[inline(always)]
fn class_mut(classes: &mut [Option<Box<ClassUse>>], size: SizeClass) -> &mut ClassUse {
    classes[usize::from(size.id)].as_mut().expect("the class has a page")
}

impl ClassSummary {
    pub(crate) fn id_for(chunk_bytes: usize) -> usize {
        usize::from(SizeClass::holding(chunk_bytes).id) + 1
    }
}

impl Slab {
    /// The classes that have pages.
    pub fn classes(&self) -> impl Iterator<Item = ClassSummary> {
        self.classes_in_use().map(|(size, class)| ClassSummary {
            id: ClassSummary::id_for(size.chunk_bytes.into()),
            chunk_bytes: size.chunk_bytes.into(),
            chunks_per_page: size.chunks_per_page().into(),
            pages: class.pages as usize,
            chunks: class.chunks,
            used_chunks: class.chunks - class.free_chunks(),
        })
    }

    fn classes_in_use(&self) -> impl Iterator<Item = (SizeClass, &ClassUse)> {
        SizeClass::all().zip(&self.classes).filter_map(|(size, class)| Some((size, class.as_deref()?)))
    }

    #[inline(always)]
    fn class(&self, size: SizeClass) -> Option<&ClassUse> {
        self.classes.get(usize::from(size.id))?.as_deref()
    }

    /// What the slab needs beside its chunks, and compaction cannot return.
    #[inline]
    pub fn overhead_bytes(&self) -> usize {
        let tables = self.places.capacity() * TABLE_ENTRY_BYTES + size_of_val(self.classes.as_slice());
        if self.live_bytes == 0 { 0 } else { self.overhead_bytes + tables }
    }

    /// The bytes of all allocated chunks.
    #[inline]
    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    /// The bytes that compaction could return.
    #[inline]
    pub fn slack_bytes(&self) -> usize {
        self.spare_bytes + self.gap_frames() * PAGE_BYTES
    }

    fn gap_frames(&self) -> usize {
        self.frames.len() - self.framed_pages
    }

    #[inline(always)]
    pub fn locate(&self, handle: Handle) -> Chunk {
        let PagePlace { frame, class } = self.places[handle.page()];
        Chunk { handle, frame, offset: handle.slot() * class.chunk_bytes, len: class.chunk_bytes }
    }

    #[inline(always)]
    pub fn bytes(&self, chunk: Chunk) -> &[u8] {
        match self.frames.get(chunk.frame as usize) {
            Some(frame) => &frame[chunk.range()],
            None => &self.loose[chunk.handle.page()][chunk.range()],
        }
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self, chunk: Chunk) -> &mut [u8] {
        &mut self.page_mut(chunk)[chunk.range()]
    }

    #[inline(always)]
    fn page_mut(&mut self, chunk: Chunk) -> &mut [u8] {
        match self.frames.get_mut(chunk.frame as usize) {
            Some(frame) => frame,
            None => &mut self.loose[chunk.handle.page()],
        }
    }

    /// Lets the padding of a chunk be touched, under AddressSanitizer.
    #[inline(always)]
    pub fn unpoison(&self, chunk: Chunk) {
        if cfg!(address_sanitizer) {
            unpoison(self.bytes(chunk));
        }
    }

    /// Copies `range` of `from` to offset `at` of `to`, which may be the same chunk.
    pub fn copy(&mut self, from: Chunk, range: Range<usize>, to: Chunk, at: usize) {
        debug_assert!(range.end <= from.len() && at + range.len() <= to.len());
        let source = from.range().start + range.start..from.range().start + range.end;
        let at = to.range().start + at;
        let pages = [from.handle.page(), to.handle.page()];
        let [from, to]: [&mut [u8]; 2] = match [from.frame, to.frame] {
            _ if pages[0] == pages[1] => return self.page_mut(to).copy_within(source, at),
            [NO_FRAME, NO_FRAME] => {
                self.loose.get_disjoint_mut(pages).expect("they differ").map(|page| &mut **page)
            }
            [NO_FRAME, to] => [&mut self.loose[pages[0]], &mut self.frames[to as usize]],
            [from, NO_FRAME] => [&mut self.frames[from as usize], &mut self.loose[pages[1]]],
            [from, to] => self.frames.pair_mut(from as usize, to as usize).map(|frame| &mut frame[..]),
        };
        to[at..at + source.len()].copy_from_slice(&from[source]);
    }

    /// Another chunk of the same size, for an item that is moving.
    pub fn allocate_like(&mut self, chunk: Chunk) -> Chunk {
        let size = SizeClass::holding(chunk.len());
        let open_page = self.class(size).and_then(|class| class.open_pages.last());
        let page = open_page.map(|&page| page as usize).unwrap_or_else(|| self.add_page(size));
        self.take_chunk(page)
    }

    /// A chunk of at least `len` bytes, with unspecified contents.
    #[inline]
    pub fn allocate(&mut self, len: usize) -> Chunk {
        let open_page = |size| Some(*self.class(size)?.open_pages.last()? as usize);
        let page =
            open_page(SizeClass::holding(len)).unwrap_or_else(|| self.find_room(SizeClass::holding(len)));
        self.take_chunk(page)
    }

    #[inline(always)]
    fn take_chunk(&mut self, page: usize) -> Chunk {
        let size = self.places[page].class;
        let PageUse { first_free, first_fresh, .. } = self.uses[page];
        let chunk = self.locate(Handle::new(page, first_free.min(first_fresh)));
        if first_free == NO_SLOT {
            self.uses[page].first_fresh += 1;
        } else {
            let link = self.bytes(chunk);
            self.uses[page].first_free = u16::from_le_bytes([link[1], link[2]]);
        }
        self.unpoison(chunk);
        self.live_bytes += chunk.len();
        self.uses[page].live += 1;

        let class = class_mut(&mut self.classes, size);
        if self.uses[page].live == self.uses[page].capacity {
            class.open_pages.pop();
        }
        self.spare_bytes -= if class.spare_chunks > 0 { chunk.len() } else { 0 };
        class.spare_chunks -= 1;
        chunk
    }

    #[inline]
    pub fn free(&mut self, chunk: Chunk) {
        let page = chunk.handle.page();
        let [low, high] = self.uses[page].first_free.to_le_bytes();
        self.bytes_mut(chunk)[..3].copy_from_slice(&[0, low, high]);
        poison(&self.bytes(chunk)[3..]);
        self.live_bytes -= chunk.len();

        let usage = &mut self.uses[page];
        let class = class_mut(&mut self.classes, self.places[page].class);
        if usage.live == usage.capacity {
            usage.open_position = class.open_pages.len() as u32;
            class.open_pages.push(page as u32);
        }
        usage.first_free = chunk.handle.slot();
        usage.live -= 1;
        class.spare_chunks += 1;
        self.spare_bytes += if class.spare_chunks > 0 { chunk.len() } else { 0 };
        if usage.live > 0 {
            return;
        }
        // It is kept if it is small, and its class has no other room.
        if chunk.frame != NO_FRAME || class.open_pages.len() > 1 || usage.open_position == CLOSED {
            self.remove_page(page);
        } else if !std::mem::replace(&mut usage.is_listed_as_idle, true) {
            self.idle_pages.push(page as u32);
            if self.idle_pages.len() > MAX_IDLE_PAGES {
                self.remove_idle_pages();
            }
        }
    }

    #[inline]
    pub fn has_idle_pages(&self) -> bool {
        !self.idle_pages.is_empty()
    }

    /// Frees the empty pages that were kept for reuse.
    pub fn remove_idle_pages(&mut self) {
        for page in std::mem::take(&mut self.idle_pages) {
            let Some(usage) = self.uses.get_mut(page as usize) else { continue };
            if std::mem::take(&mut usage.is_listed_as_idle) && usage.live == 0 {
                self.remove_page(page as usize);
            }
        }
    }

    /// A page for a class that has no room of its own.
    #[inline(never)]
    fn find_room(&mut self, size: SizeClass) -> usize {
        let coarse = size.coarse();
        let is_small = |class: &ClassUse| class.chunks * usize::from(coarse.chunk_bytes) < MAX_COARSE_BYTES;
        if self.classes_in_use <= FEW_CLASSES || !self.class(coarse).is_none_or(is_small) {
            return self.add_page(size);
        }
        let open_page = self.class(coarse).and_then(|class| class.open_pages.last());
        open_page.map(|&page| page as usize).unwrap_or_else(|| self.add_page(coarse))
    }

    fn add_page(&mut self, size: SizeClass) -> usize {
        let id = usize::from(size.id);
        if id >= self.classes.len() {
            self.classes.reserve_exact((id + 1).next_multiple_of(16) - self.classes.len());
            self.classes.resize(id + 1, None);
        }
        self.classes_in_use += usize::from(self.classes[id].is_none());
        let class = self.classes[id].get_or_insert_default();
        let capacity = size.next_page_chunks(class.chunks - class.free_chunks());
        let page =
            self.free_pages.pop().map_or(usize::MAX, |Reverse(page)| page as usize).min(self.places.len());
        if page == self.places.len() {
            self.free_pages.clear();
            assert!(page < 1 << (Handle::BITS - SLOT_BITS), "a database's slab is limited to 256 GB");
            if page == self.places.capacity() {
                let more = page / 4 + 4;
                self.places.reserve_exact(more);
                self.uses.reserve_exact(more);
                self.loose.reserve_exact(more);
            }
            self.places.push(PagePlace { frame: NO_FRAME, class: size });
            self.uses.push(PageUse::default());
            self.loose.push(Box::default());
        }
        let frame = if size.is_framed() && capacity == size.chunks_per_page() {
            self.take_frame(page)
        } else {
            self.loose[page] = vec![0; usize::from(capacity) * usize::from(size.chunk_bytes)].into();
            NO_FRAME
        };
        self.places[page] = PagePlace { frame, class: size };
        self.uses[page] = PageUse { capacity, first_free: NO_SLOT, ..PageUse::default() };
        class_mut(&mut self.classes, size).open_pages.push(page as u32);
        self.count_page(size, 1, capacity);
        page
    }

    fn take_frame(&mut self, page: usize) -> u32 {
        let frame = self.take_free_frame(self.frames.len()).unwrap_or_else(|| {
            self.frame_pages.push(NO_PAGE);
            self.frames.grow()
        });
        poison(&self.frames[frame]);
        self.frame_pages[frame] = page as u32;
        self.framed_pages += 1;
        frame as u32
    }

    /// Adds an empty page to the figures, or with a `sign` of -1 takes it out of them.
    fn count_page(&mut self, size: SizeClass, sign: i32, capacity: u16) {
        let (class, added) = (class_mut(&mut self.classes, size), sign as isize * capacity as isize);
        self.spare_bytes -= class.spare_bytes(size);
        self.overhead_bytes -= class.overhead_bytes(size);
        let free_chunks = class.free_chunks() as isize + added;
        (class.pages, class.chunks) =
            (class.pages.strict_add_signed(sign), class.chunks.strict_add_signed(added));
        class.tolerated_chunks = size.next_page_chunks(class.chunks) - 1;
        class.spare_chunks = free_chunks - class.tolerated_chunks as isize;
        self.spare_bytes += class.spare_bytes(size);
        if class.pages == 0 {
            self.classes[usize::from(size.id)] = None;
            self.classes_in_use -= 1;
        } else {
            self.overhead_bytes += class.overhead_bytes(size);
        }
    }

    fn take_free_frame(&mut self, below: usize) -> Option<usize> {
        std::iter::from_fn(|| self.free_frames.pop()).map(|frame| frame as usize).find(|&frame| frame < below)
    }

    /// Takes a page off its class's list of those with room.
    fn close(&mut self, page: usize) {
        let position = std::mem::replace(&mut self.uses[page].open_position, CLOSED);
        if position != CLOSED {
            let open_pages = &mut class_mut(&mut self.classes, self.places[page].class).open_pages;
            open_pages.swap_remove(position as usize);
            if let Some(&moved) = open_pages.get(position as usize) {
                self.uses[moved as usize].open_position = position;
            }
        }
    }

    fn remove_page(&mut self, page: usize) {
        self.close(page);
        let (PagePlace { frame, class }, usage) = (self.places[page], std::mem::take(&mut self.uses[page]));
        self.count_page(class, -1, usage.capacity);
        if frame == NO_FRAME {
            unpoison(&std::mem::take(&mut self.loose[page]));
        } else {
            self.frame_pages[frame as usize] = NO_PAGE;
            self.free_frames.push(frame);
            self.framed_pages -= 1;
        }
        self.free_pages.push(Reverse(page as u32));
        self.shorten_table();
    }

    /// Drops unused pages from the end of the table. One is left, to show that the slab has been used.
    fn shorten_table(&mut self) {
        let len = self.uses.iter().rposition(|usage| usage.capacity > 0).unwrap_or(0) + 1;
        self.places.truncate(len);
        self.uses.truncate(len);
        self.loose.truncate(len);
        if len + 4 < self.places.capacity() / 2 {
            self.places.shrink_to_fit();
            self.uses.shrink_to_fit();
            self.loose.shrink_to_fit();
            self.free_pages.retain(|&Reverse(page)| (page as usize) < len);
            self.free_pages.shrink_to_fit();
        }
    }

    /// Pages are numbered from zero up to this.
    pub fn page_count(&self) -> usize {
        self.places.len()
    }

    /// The pages in use, those with the largest chunks first. Each size that is reached costs a pass over
    /// the page table.
    pub fn pages_by_chunk_size(&self) -> impl Iterator<Item = usize> {
        let classes = (0..self.classes.len()).rev().filter(|&id| self.classes[id].is_some());
        classes.flat_map(move |id| {
            (0..self.places.len()).filter(move |&page| usize::from(self.places[page].class.id) == id)
        })
    }

    /// Every chunk that a page has handed out, freed ones too.
    pub fn chunks_of(&self, page: usize) -> impl Iterator<Item = Chunk> + use<> {
        let (frame, len) =
            self.places.get(page).map_or((NO_FRAME, 0), |place| (place.frame, place.class.chunk_bytes));
        let chunk = move |slot| Chunk { handle: Handle::new(page, slot), frame, offset: slot * len, len };
        (0..self.uses.get(page).map_or(0, |usage| usage.first_fresh)).map(chunk)
    }

    #[inline]
    pub fn is_live(&self, chunk: Chunk) -> bool {
        self.bytes(chunk)[0] != 0
    }

    /// Picks a sparse page of the class with the most to spare, and closes it. The caller must then reallocate
    /// each of its chunks, which frees it. A page that this adds is too small to leave any chunks spare.
    pub fn page_to_empty(&mut self, rng: &mut fastrand::Rng) -> Option<usize> {
        const TRIES: usize = 16;
        let classes = self.classes_in_use().filter(|(_, class)| class.spare_chunks > 0);
        let open = &classes.max_by_key(|&(size, class)| class.spare_bytes(size))?.1.open_pages;
        let fullness =
            |&page: &usize| (u32::from(self.uses[page].live) << 16) / u32::from(self.uses[page].capacity);
        let page = (0..TRIES).map(|_| open[rng.usize(..open.len())] as usize).min_by_key(fullness)?;
        if self.uses[page].live == 0 {
            self.remove_page(page)
        } else {
            self.close(page)
        }
        Some(page)
    }

    pub fn promote(&mut self, can_wait: bool) -> bool {
        self.frames.promote(can_wait)
    }

    /// Shortens the array of frames by one, if it has a gap.
    pub fn pack_frames(&mut self) -> bool {
        if self.gap_frames() == 0 {
            return false;
        }
        let last = self.frames.len() - 1;
        let page = self.frame_pages[last];
        if page != NO_PAGE {
            let gap = self.take_free_frame(last).expect("a gap is on the free list");
            let place = &mut self.places[page as usize];
            let used =
                usize::from(self.uses[page as usize].first_fresh) * usize::from(place.class.chunk_bytes);
            let [from, to] = self.frames.pair_mut(last, gap);
            unpoison(&from[..used]);
            unpoison(&to[..used]);
            to[..used].copy_from_slice(&from[..used]);
            place.frame = gap as u32;
            self.frame_pages[gap] = page;
        }
        self.frame_pages.pop();
        self.frames.shrink();
        true
    }
}

#[cfg(test)]
mod tests;
