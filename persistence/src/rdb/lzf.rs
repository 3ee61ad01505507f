//! LZF, the compression of RDB strings.
//!
//! ```text
//! 000LLLLL <L + 1 bytes>         literal bytes
//! LLLddddd dddddddd              L + 2 bytes from d + 1 back, for L of 1 to 6
//! 111ddddd LLLLLLLL dddddddd     L + 9 bytes from d + 1 back
//! ```

const MAX_LITERALS: usize = 32;
const MAX_MATCH: usize = 264;
const MAX_DISTANCE: usize = 8192;
const TABLE_BITS: u32 = 12;

/// Shorter strings save too little to pay for the attempt.
const MIN_INPUT: usize = 48;
/// The compressed length comes first, so the output must be held whole; this bounds memory and delay.
const MAX_INPUT: usize = 1 << 20;
/// A string that has not shrunk by this point is given up.
const PROBE_BYTES: usize = 4096;
/// After a run of failures, at most this many short strings pass untried.
const MAX_REST: u32 = 64;

#[derive(Default)]
pub struct Compressor {
    /// Where each hash of four bytes was last seen. Never cleared, as every candidate is compared.
    table: Vec<u32>,
    output: Vec<u8>,
    failures: u32,
    rest: u32,
}

impl Compressor {
    /// The compressed form, if it is worth having.
    #[inline]
    pub fn compress(&mut self, input: &[u8]) -> Option<&[u8]> {
        if !(MIN_INPUT..=MAX_INPUT).contains(&input.len()) {
            return None;
        }
        if self.rest > 0 && input.len() < PROBE_BYTES {
            self.rest -= 1;
            return None;
        }
        if self.shrink(input) {
            self.failures = 0;
            return Some(&self.output);
        }
        self.failures = self.failures.saturating_add(1);
        self.rest = (self.failures / 4).min(MAX_REST);
        None
    }

    fn shrink(&mut self, input: &[u8]) -> bool {
        self.table.resize(1 << TABLE_BITS, 0);
        self.output.clear();
        let (mut at, mut literals_from, mut misses) = (0, 0, 0);
        while let Some(word) = input.get(at..).and_then(<[u8]>::first_chunk::<4>) {
            let slot = (u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS)) as usize;
            let earlier = std::mem::replace(&mut self.table[slot], at as u32) as usize;
            if earlier < at && at - earlier <= MAX_DISTANCE && input[earlier..earlier + 4] == *word {
                let len = common_prefix(&input[earlier..], &input[at..input.len().min(at + MAX_MATCH)]);
                self.literals(&input[literals_from..at]);
                self.reference(at - earlier, len);
                at += len;
                (literals_from, misses) = (at, 0);
            } else if at >= PROBE_BYTES && self.output.len() >= literals_from {
                return false;
            } else {
                // Stride faster through bytes that yield nothing.
                misses += 1;
                at += 1 + misses / 32;
            }
        }
        if literals_from == 0 {
            return false;
        }
        self.literals(&input[literals_from..]);
        self.output.len() + 8 <= input.len()
    }

    fn literals(&mut self, bytes: &[u8]) {
        for run in bytes.chunks(MAX_LITERALS) {
            self.output.push(run.len() as u8 - 1);
            self.output.extend_from_slice(run);
        }
    }

    fn reference(&mut self, distance: usize, len: usize) {
        let [high, low] = (distance as u16 - 1).to_be_bytes();
        match len - 2 {
            short @ ..7 => self.output.extend([(short as u8) << 5 | high, low]),
            long => self.output.extend([7 << 5 | high, (long - 7) as u8, low]),
        }
    }
}

fn common_prefix(left: &[u8], right: &[u8]) -> usize {
    let words = left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(left, right)| left == right).count();
    whole + left[whole..].iter().zip(&right[whole..]).take_while(|(left, right)| left == right).count()
}

enum Token<'a> {
    /// The first `len` bytes of what is left of the input.
    Literals {
        rest: &'a [u8],
        len: usize,
    },
    Reference {
        distance: usize,
        len: usize,
    },
}

/// Visits the tokens of `input`, so long as they are sound and expand to exactly `expanded_len` bytes.
#[inline(always)]
fn walk(mut input: &[u8], expanded_len: usize, mut visit: impl FnMut(Token<'_>)) -> Option<()> {
    let mut produced = 0;
    while let Some(&control) = input.split_off_first() {
        let (mut len, low_bits) = (usize::from(control >> 5), usize::from(control & 0x1f));
        let token = if len == 0 {
            produced += low_bits + 1;
            let rest = input;
            Token::Literals { rest, len: input.split_off(..=low_bits)?.len() }
        } else {
            if len == 7 {
                len += usize::from(*input.split_off_first()?);
            }
            let distance = (low_bits << 8 | usize::from(*input.split_off_first()?)) + 1;
            if distance > produced {
                return None;
            }
            produced += len + 2;
            Token::Reference { distance, len: len + 2 }
        };
        if produced > expanded_len {
            return None;
        }
        visit(token);
    }
    (produced == expanded_len).then_some(())
}

/// Appends the `expanded_len` bytes that `input` stands for, or returns `None` if it does not.
pub fn expand(input: &[u8], expanded_len: usize, output: &mut Vec<u8>) -> Option<()> {
    // Most tokens are short. Copying a whole stride, and overwriting the excess later, spares them a call.
    const STRIDE: usize = 16;
    // A large claim is proved before any memory is spent on it.
    if expanded_len > 64 << 10 {
        walk(input, expanded_len, |_| {})?;
    }
    output.try_reserve(expanded_len + STRIDE).ok()?;
    let (start, mut end) = (output.len(), 0);
    output.resize(start + expanded_len + STRIDE, 0);
    let room = &mut output[start..];
    let expanded = walk(
        input,
        expanded_len,
        #[inline(always)]
        |token| match token {
            Token::Literals { rest, len } => {
                match rest.first_chunk::<STRIDE>().filter(|_| len <= STRIDE) {
                    Some(stride) => room[end..][..STRIDE].copy_from_slice(stride),
                    None => room[end..][..len].copy_from_slice(&rest[..len]),
                }
                end += len;
            }
            Token::Reference { distance, len } if len <= distance.min(STRIDE) => {
                room.copy_within(end - distance..end - distance + STRIDE, end);
                end += len;
            }
            Token::Reference { distance, len } => {
                // A reference that overlaps its own output repeats a pattern, which doubles with each copy.
                let (from, last) = (end - distance, end + len);
                while end < last {
                    let count = (last - end).min(end - from);
                    room.copy_within(from..from + count, end);
                    end += count;
                }
            }
        },
    );
    output.truncate(start + end);
    expanded
}
