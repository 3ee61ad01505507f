use super::*;

fn compact(slab: &mut Slab, model: &mut [(Handle, Vec<u8>)], rng: &mut fastrand::Rng) {
    while let Some(page) = slab.page_to_empty(rng) {
        for (handle, _) in model.iter_mut().filter(|(handle, _)| handle.page() == page) {
            let from = slab.locate(*handle);
            let to = slab.allocate_like(from);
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
            assert!(model.iter().all(|(handle, bytes)| slab.bytes(slab.locate(*handle)).starts_with(bytes)));
        }
        model.drain(..).for_each(|(handle, _)| slab.free(slab.locate(handle)));
        compact(&mut slab, &mut model, &mut rng);
        assert_eq!((slab.frames.len(), slab.live_bytes()), (0, 0));
    }
}
