//! What `PFSELFTEST` checks, with whichever vector code this processor runs.

use super::{EMPTY, Fault, HEADER_BYTES, REGISTERS, Sketch, SketchMut, dense, observe};

/// Six standard errors, of 1.04 / √registers each.
const TOLERANCE: f64 = 0.05;

/// Fills a sparse and a dense sketch alike. An error says what went wrong.
pub fn self_test() -> Result<(), &'static str> {
    find_failure().unwrap_or(Some("a sketch became corrupt")).map_or(Ok(()), Err)
}

fn find_failure() -> Result<Option<&'static str>, Fault> {
    let (mut sparse, mut dense, mut ranks) = (EMPTY.to_vec(), EMPTY.to_vec(), vec![0; REGISTERS]);
    dense.make_dense()?;
    for count in 1..=1u32 << 16 {
        let observation = observe(&count.to_le_bytes());
        ranks[observation.index] = observation.rank.max(ranks[observation.index]);
        sparse.add([observation].into_iter(), 3000)?;
        dense.add([observation].into_iter(), 0)?;
        if !count.is_power_of_two() {
            continue;
        }
        let (sketch, estimate) = (Sketch::new(&sparse)?, Sketch::new(&dense)?.count()?);
        if !sketch.with_registers(|registers| registers.ranks().eq(ranks.iter().copied()))?
            || (0..REGISTERS).any(|index| dense::get(&dense[HEADER_BYTES..], index) != ranks[index])
        {
            return Ok(Some("a register is wrong"));
        } else if sketch.count()? != estimate {
            return Ok(Some("the sparse and dense counts differ"));
        } else if (estimate as f64 / f64::from(count) - 1.0).abs() > TOLERANCE {
            return Ok(Some("a count is too far off"));
        }
    }
    Ok(None)
}
