//! The longest common subsequence of two strings, chosen among equals as Redis chooses it.
//!
//! In the textbook table, a cell exceeds its left neighbour by 0 or 1, so one bit describes it, and one
//! addition takes 64 cells from a row to the next (the bit-vector method of Crochemore and others).
//! The table is filled in strips of 64 columns, top to bottom, with one carry per row between strips.

const STRIP_WIDTH: usize = u64::BITS as usize;

/// A run of the subsequence that is contiguous in both strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Match {
    pub a_start: usize,
    pub b_start: usize,
    pub len: usize,
}

/// Needs a byte of memory for each byte of the shorter string.
pub fn length(a: &[u8], b: &[u8]) -> usize {
    let (rows, columns) = if a.len() < b.len() { (a, b) } else { (b, a) };
    fill_table(rows, columns, |_| {})
}

/// The runs of the subsequence, last first. Needs a bit of memory for each pair of bytes.
pub fn matches(a: &[u8], b: &[u8]) -> Vec<Match> {
    let mut table = Vec::with_capacity(a.len() * b.len().div_ceil(STRIP_WIDTH));
    fill_table(a, b, |cells| table.push(cells));

    let mut runs: Vec<Match> = Vec::new();
    let (mut a_left, mut b_left) = (a.len(), b.len());
    while a_left > 0 && b_left > 0 {
        let (row, column) = (a_left - 1, b_left - 1);
        if a[row] == b[column] {
            match runs.last_mut() {
                Some(run) if (run.a_start, run.b_start) == (a_left, b_left) => {
                    *run = Match { a_start: row, b_start: column, len: run.len + 1 };
                }
                _ => runs.push(Match { a_start: row, b_start: column, len: 1 }),
            }
            (a_left, b_left) = (row, column);
        } else if table[column / STRIP_WIDTH * a.len() + row] >> (column % STRIP_WIDTH) & 1 == 1 {
            // Redis gives up a byte of `b` whenever that costs nothing.
            b_left = column;
        } else {
            a_left = row;
        }
    }
    runs
}

/// Shows `visit` each row of each strip, where a set bit is a cell equal to its left neighbour.
/// Returns the last cell's value.
fn fill_table(rows: &[u8], columns: &[u8], mut visit: impl FnMut(u64)) -> usize {
    let mut carries = vec![false; rows.len()];
    let mut columns_holding = [0u64; 256];
    let mut length = 0;
    for strip in columns.chunks(STRIP_WIDTH) {
        for (column, &byte) in strip.iter().enumerate() {
            columns_holding[usize::from(byte)] |= 1 << column;
        }
        let mut cells = u64::MAX;
        for (&byte, carry) in rows.iter().zip(&mut carries) {
            let equal = columns_holding[usize::from(byte)];
            let (sum, carry_out) = cells.carrying_add(cells & equal, *carry);
            (cells, *carry) = (sum | (cells & !equal), carry_out);
            visit(cells);
        }
        length += cells.count_zeros() as usize;
        for &byte in strip {
            columns_holding[usize::from(byte)] = 0;
        }
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_runs_last_first() {
        let runs = [Match { a_start: 4, b_start: 5, len: 4 }, Match { a_start: 2, b_start: 0, len: 2 }];
        assert_eq!(matches(b"ohmytext", b"mynewtext"), runs);
    }

    #[test]
    fn breaks_ties_as_redis_does() {
        assert_eq!(matches(b"ab", b"ba"), [Match { a_start: 1, b_start: 0, len: 1 }]);
    }

    fn pairs_by_integer_table(a: &[u8], b: &[u8]) -> Vec<(usize, usize)> {
        let mut table = vec![vec![0; b.len() + 1]; a.len() + 1];
        for (i, j) in (0..a.len()).flat_map(|i| (0..b.len()).map(move |j| (i, j))) {
            let diagonal = table[i][j] + usize::from(a[i] == b[j]);
            table[i + 1][j + 1] = diagonal.max(table[i][j + 1]).max(table[i + 1][j]);
        }
        let (mut i, mut j, mut pairs) = (a.len(), b.len(), Vec::new());
        while table[i][j] > 0 {
            if a[i - 1] == b[j - 1] {
                (i, j) = (i - 1, j - 1);
                pairs.push((i, j));
            } else if table[i][j - 1] == table[i][j] {
                j -= 1;
            } else {
                i -= 1;
            }
        }
        pairs
    }

    #[test]
    fn agrees_with_a_table_of_integers() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..400 {
            let last_letter = rng.u8(..20);
            let mut draw = || (0..rng.usize(..200)).map(|_| rng.u8(..=last_letter)).collect::<Vec<_>>();
            let (a, b) = (draw(), draw());
            let pairs: Vec<_> = matches(&a, &b)
                .iter()
                .flat_map(|run| (0..run.len).rev().map(|step| (run.a_start + step, run.b_start + step)))
                .collect();
            assert_eq!(pairs, pairs_by_integer_table(&a, &b), "{a:?} {b:?}");
            assert_eq!(length(&a, &b), pairs.len());
        }
    }
}
