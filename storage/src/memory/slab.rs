//! The slab allocator: 64 KB pages, each cut into equal chunks.
//!
//! ```text
//! Handle ──page──▶ page table ──frame──▶ frames, packed densely on huge pages
//!        └─slot──▶ × the page's chunk size = offset in the frame
//! ```
//!
//! Memory goes back to the system in two steps. The owner moves items out of a sparse page
//! ([`Slab::page_to_empty`]), which frees its frame for any class. Then the last frame is copied into
//! the gap ([`Slab::pack_frames`]); only the page table changes, and the array of frames gets shorter.
//!
//! A free chunk starts with a zero byte, followed by the next free slot. A chunk in use must not
//! start with zero.
//!
//! Under AddressSanitizer the rest of a free chunk is poisoned, until its page next moves.

use std::ops::Range;

use super::region::{poison, unpoison};
use super::region_vec::RegionVec;
use super::size_class::{MIN_CHUNK_BYTES, PAGE_BYTES, SizeClass};

const SLOT_BITS: u32 = (PAGE_BYTES / MIN_CHUNK_BYTES).ilog2();
const NO_SLOT: u16 = u16::MAX;
const NO_PAGE: u32 = u32::MAX;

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

    /// Whether allocating `len` bytes would give a chunk of this size.
    #[inline(always)]
    pub fn suits(self, len: usize) -> bool {
        SizeClass::holding(len).chunk_bytes == self.len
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
    live: u16,
    first_free: u16,
    /// Slots from here on have never been handed out, or touched.
    first_fresh: u16,
    open_position: u32,
}

#[derive(Clone, Default)]
struct ClassUse {
    /// Pages with room. The last is the one being filled.
    open_pages: Vec<u32>,
    pages: u32,
    chunks_per_page: u16,
    /// Free chunks, as whole pages' worth and a remainder.
    spare_pages: u32,
    spare_chunks: u16,
}

#[derive(Default)]
pub struct Slab {
    frames: RegionVec<[u8; PAGE_BYTES]>,
    frame_pages: Vec<u32>,
    /// May name frames past the end, which were dropped while free.
    free_frames: Vec<u32>,
    places: Vec<PagePlace>,
    uses: Vec<PageUse>,
    free_pages: Vec<u32>,
    classes: Vec<ClassUse>,
    spare_pages: usize,
    live_bytes: usize,
}

/// One size class, in figures.
pub struct ClassSummary {
    /// From one up.
    pub id: usize,
    pub chunk_bytes: usize,
    pub chunks_per_page: usize,
    pub pages: usize,
    pub page_bytes: usize,
    pub used_chunks: usize,
}

impl ClassSummary {
    pub(crate) fn id_for(chunk_bytes: usize) -> usize {
        usize::from(SizeClass::holding(chunk_bytes).id) + 1
    }
}

impl Slab {
    /// The classes that have pages.
    pub fn classes(&self) -> impl Iterator<Item = ClassSummary> {
        SizeClass::all().zip(&self.classes).filter(|(_, class)| class.pages > 0).map(|(size, class)| {
            let (chunk_bytes, chunks_per_page) = (size.chunk_bytes.into(), class.chunks_per_page.into());
            let pages = class.pages as usize;
            let used_chunks =
                (pages - class.spare_pages as usize) * chunks_per_page - usize::from(class.spare_chunks);
            let id = ClassSummary::id_for(chunk_bytes);
            ClassSummary { id, chunk_bytes, chunks_per_page, pages, page_bytes: PAGE_BYTES, used_chunks }
        })
    }

    /// The bytes of all allocated chunks.
    #[inline]
    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    /// The bytes that compaction could return.
    #[inline]
    pub fn slack_bytes(&self) -> usize {
        (self.spare_pages + self.gap_frames()) * PAGE_BYTES
    }

    fn gap_frames(&self) -> usize {
        self.frames.len() + self.free_pages.len() - self.places.len()
    }

    #[inline(always)]
    pub fn locate(&self, handle: Handle) -> Chunk {
        let PagePlace { frame, class } = self.places[handle.page()];
        Chunk { handle, frame, offset: handle.slot() * class.chunk_bytes, len: class.chunk_bytes }
    }

    #[inline(always)]
    pub fn bytes(&self, chunk: Chunk) -> &[u8] {
        &self.frames[chunk.frame as usize][chunk.range()]
    }

    #[inline(always)]
    pub fn bytes_mut(&mut self, chunk: Chunk) -> &mut [u8] {
        &mut self.frames[chunk.frame as usize][chunk.range()]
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
        if from.frame == to.frame {
            self.frames[to.frame as usize].copy_within(source, at);
        } else {
            let [from, to] = self.frames.pair_mut(from.frame as usize, to.frame as usize);
            to[at..at + source.len()].copy_from_slice(&from[source]);
        }
    }

    /// A chunk of at least `len` bytes, with unspecified contents.
    #[inline]
    pub fn allocate(&mut self, len: usize) -> Chunk {
        let size = SizeClass::holding(len);
        let page = match self.classes.get(usize::from(size.id)).and_then(|class| class.open_pages.last()) {
            Some(&page) => page as usize,
            None => self.add_page(size),
        };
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

        let class = &mut self.classes[usize::from(size.id)];
        if self.uses[page].live == class.chunks_per_page {
            class.open_pages.pop();
        }
        if class.spare_chunks == 0 {
            class.spare_chunks = class.chunks_per_page;
            class.spare_pages -= 1;
            self.spare_pages -= 1;
        }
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
        let class = &mut self.classes[usize::from(self.places[page].class.id)];
        if usage.live == class.chunks_per_page {
            usage.open_position = class.open_pages.len() as u32;
            class.open_pages.push(page as u32);
        }
        usage.first_free = chunk.handle.slot();
        usage.live -= 1;
        class.spare_chunks += 1;
        if class.spare_chunks == class.chunks_per_page {
            class.spare_chunks = 0;
            class.spare_pages += 1;
            self.spare_pages += 1;
        }
        if usage.live == 0 {
            self.remove_page(page);
        }
    }

    #[cold]
    fn add_page(&mut self, size: SizeClass) -> usize {
        let mapped = self.frames.len();
        let frame = self.take_free_frame(mapped).unwrap_or_else(|| {
            self.frame_pages.push(NO_PAGE);
            self.frames.grow()
        });
        poison(&self.frames[frame]);
        let place = PagePlace { frame: frame as u32, class: size };
        let page = self.free_pages.pop().map_or(self.places.len(), |page| page as usize);
        if page == self.places.len() {
            assert!(page < 1 << (Handle::BITS - SLOT_BITS), "a database's slab is limited to 256 GB");
            self.places.push(place);
            self.uses.push(PageUse::default());
        }
        self.places[page] = place;
        self.uses[page] = PageUse { first_free: NO_SLOT, ..PageUse::default() };
        self.frame_pages[frame] = page as u32;

        self.classes.resize(self.classes.len().max(usize::from(size.id) + 1), ClassUse::default());
        let class = &mut self.classes[usize::from(size.id)];
        class.pages += 1;
        class.chunks_per_page = size.chunks_per_page();
        class.open_pages.push(page as u32);
        class.spare_pages += 1;
        self.spare_pages += 1;
        page
    }

    fn take_free_frame(&mut self, below: usize) -> Option<usize> {
        std::iter::from_fn(|| self.free_frames.pop()).map(|frame| frame as usize).find(|&frame| frame < below)
    }

    fn remove_page(&mut self, page: usize) {
        let PagePlace { frame, class } = self.places[page];
        let class = &mut self.classes[usize::from(class.id)];
        let position = std::mem::take(&mut self.uses[page]).open_position;
        class.pages -= 1;
        class.open_pages.swap_remove(position as usize);
        if let Some(&moved) = class.open_pages.get(position as usize) {
            self.uses[moved as usize].open_position = position;
        }
        class.spare_pages -= 1;
        self.spare_pages -= 1;
        self.frame_pages[frame as usize] = NO_PAGE;
        self.free_frames.push(frame);
        self.free_pages.push(page as u32);
    }

    /// Pages are numbered from zero up to this.
    pub fn page_count(&self) -> usize {
        self.places.len()
    }

    /// The pages in use, those with the largest chunks first. Each size that is reached costs a pass over
    /// the page table.
    pub fn pages_by_chunk_size(&self) -> impl Iterator<Item = usize> {
        let classes = (0..self.classes.len()).rev().filter(|&id| self.classes[id].pages > 0);
        classes.flat_map(move |id| {
            (0..self.places.len()).filter(move |&page| usize::from(self.places[page].class.id) == id)
        })
    }

    /// Every chunk that a page has handed out, freed ones too.
    pub fn chunks_of(&self, page: usize) -> impl Iterator<Item = Chunk> + use<> {
        let PagePlace { frame, class: SizeClass { chunk_bytes: len, .. } } = self.places[page];
        let chunk = move |slot| Chunk { handle: Handle::new(page, slot), frame, offset: slot * len, len };
        (0..self.uses[page].first_fresh).map(chunk)
    }

    #[inline]
    pub fn is_live(&self, chunk: Chunk) -> bool {
        self.bytes(chunk)[0] != 0
    }

    /// Picks a sparse page whose chunks all fit in the other pages of its class. It is made the last
    /// that the class would fill, so reallocating each of its chunks frees it.
    pub fn page_to_empty(&mut self, rng: &mut fastrand::Rng) -> Option<usize> {
        const TRIES: usize = 16;
        let class = self.classes.iter_mut().filter(|class| class.spare_pages > 0);
        let open = &mut class.max_by_key(|class| class.spare_pages)?.open_pages;
        let tried = (0..TRIES).map(|_| rng.usize(..open.len()));
        let position = tried.min_by_key(|&position| self.uses[open[position] as usize].live)?;
        open.swap(0, position);
        for moved in [0, position] {
            self.uses[open[moved] as usize].open_position = moved as u32;
        }
        Some(open[0] as usize)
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
mod tests {
    use super::*;

    fn compact(slab: &mut Slab, model: &mut [(Handle, Vec<u8>)], rng: &mut fastrand::Rng) {
        while let Some(page) = slab.page_to_empty(rng) {
            for (handle, _) in model.iter_mut().filter(|(handle, _)| handle.page() == page) {
                let from = slab.locate(*handle);
                let to = slab.allocate(from.len());
                slab.copy(from, 0..from.len(), to, 0);
                slab.free(from);
                *handle = to.handle;
            }
            assert_eq!(slab.chunks_of(page).count(), 0, "the page was freed");
        }
        while slab.pack_frames() {}
    }

    /// The sanitizer ends the process, so each misuse runs in a copy of this test.
    #[cfg(address_sanitizer)]
    #[test]
    fn the_sanitizer_catches_a_read_of_a_free_chunk_or_of_padding() {
        if let Ok(misuse) = std::env::var("SLAB_MISUSE") {
            let mut slab = Slab::default();
            let chunk = slab.allocate(2000);
            match &*misuse {
                "free" => slab.free(chunk),
                _ => crate::layout::set_used_len(slab.bytes_mut(chunk), 1000),
            }
            std::hint::black_box(slab.bytes(chunk)[1500]);
            return;
        }
        for misuse in ["free", "padding"] {
            let mut copy = std::process::Command::new(std::env::current_exe().unwrap());
            let output = copy.arg("the_sanitizer_catches").env("SLAB_MISUSE", misuse).output().unwrap();
            assert!(String::from_utf8_lossy(&output.stderr).contains("use-after-poison"), "{misuse}");
        }
    }

    #[test]
    fn chunks_keep_their_bytes_through_churn_and_compaction() {
        for seed in 0..8 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut slab, mut model) = (Slab::default(), Vec::new());
            for round in 0..8 {
                let sizes = [rng.usize(1..100), rng.usize(100..2000), rng.usize(2000..=16384)];
                for _ in 0..3000 {
                    if !model.is_empty() && rng.u8(..10) < [2, 8][round % 2] {
                        let (handle, _) = model.swap_remove(rng.usize(..model.len()));
                        slab.free(slab.locate(handle));
                    } else {
                        let bytes = vec![rng.u8(1..); sizes[rng.usize(..3)]];
                        let chunk = slab.allocate(bytes.len());
                        slab.bytes_mut(chunk)[..bytes.len()].copy_from_slice(&bytes);
                        model.push((chunk.handle, bytes));
                    }
                }
                if rng.bool() {
                    compact(&mut slab, &mut model, &mut rng);
                    assert_eq!(slab.slack_bytes(), 0);
                }
                let chunks = (0..slab.page_count()).flat_map(|page| slab.chunks_of(page));
                let live: Vec<_> = chunks.filter(|&chunk| slab.is_live(chunk)).collect();
                assert_eq!(live.len(), model.len(), "seed {seed}");
                assert_eq!(live.iter().map(|chunk| chunk.len()).sum::<usize>(), slab.live_bytes());
                assert!(
                    model.iter().all(|(handle, bytes)| slab.bytes(slab.locate(*handle)).starts_with(bytes))
                );
            }
            model.drain(..).for_each(|(handle, _)| slab.free(slab.locate(handle)));
            compact(&mut slab, &mut model, &mut rng);
            assert_eq!((slab.frames.len(), slab.live_bytes()), (0, 0));
        }
    }
}
