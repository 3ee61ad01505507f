//! Choosing elements of a collection at random, each as likely as any other.

use ahash::AHashSet;
use fastrand::Rng;
use slabline_storage::Element;

use super::prelude::*;

/// The shortest reply that an element can have, which is that of an empty string.
const LEAST_REPLY_BYTES: usize = b"$0\r\n\r\n".len();
/// One pick from a large collection takes about as long as stepping over this many elements.
const STEPS_PER_PICK: usize = 12;
/// A collection up to this length is usually packed, and then every pick walks half of it.
const SHORT_LEN: usize = 128;

const OUT_OF_RANGE: Error = Error::fixed("ERR value is out of range");

/// A member, alone or with its value or score.
pub trait Choice<'a>: Copy {
    fn member(self) -> Element<'a>;
}

impl<'a> Choice<'a> for Element<'a> {
    fn member(self) -> Self {
        self
    }
}

impl<'a, V: Copy> Choice<'a> for (Element<'a>, V) {
    fn member(self) -> Element<'a> {
        self.0
    }
}

/// How many elements to choose.
#[derive(Clone, Copy)]
pub struct Count {
    wanted: usize,
    may_repeat: bool,
}

impl Count {
    pub fn distinct(wanted: usize) -> Self {
        Self { wanted, may_repeat: false }
    }

    /// A negative count allows repeats.
    pub fn parse(arg: &[u8]) -> Outcome<Self> {
        match crate::args::int(arg)? {
            i64::MIN => Err(Error::NOT_NEGATABLE),
            count => Ok(Self { wanted: count.unsigned_abs() as usize, may_repeat: count < 0 }),
        }
    }

    /// Reads `count [option]`, where the option asks for each member's value or score too.
    pub fn parse_with_option(mut args: Args<'_>, option: &str) -> Outcome<(Self, bool)> {
        let (count, has_option) = (Self::parse(args.bytes()?)?, args.take_keyword(option));
        args.finish()?;
        if has_option && count.wanted > i64::MAX as usize / 2 {
            return Err(OUT_OF_RANGE);
        }
        Ok((count, has_option))
    }

    /// How many are chosen from a collection of `len` elements.
    pub fn chosen_of(self, len: usize) -> usize {
        if self.may_repeat && len > 0 { self.wanted } else { self.wanted.min(len) }
    }

    /// Whether the choice is just the whole collection.
    pub fn takes_all_of(self, len: usize) -> bool {
        !self.may_repeat && self.wanted >= len
    }

    /// [`Self::chosen_of`], unless there are more repeats than the client's output could ever hold.
    pub fn reply_len(self, len: usize, output_limit_bytes: usize) -> Outcome<usize> {
        // A client may have no limit, and yet must not be able to ask for all the memory there is.
        const MOST_REPEATS: usize = 1 << 26;
        match self.chosen_of(len) {
            chosen if chosen > len.max(MOST_REPEATS.min(output_limit_bytes / LEAST_REPLY_BYTES)) => {
                Err(OUT_OF_RANGE)
            }
            chosen => Ok(chosen),
        }
    }

    /// Yields [`Self::chosen_of`] elements of a collection, given its length, all of its elements, and a way
    /// to pick one. A loop that replies with them should stop once the reply has overflowed.
    #[inline]
    pub fn choose<'a, T: Choice<'a>>(
        self,
        len: usize,
        mut all: impl Iterator<Item = T>,
        mut pick: impl FnMut(&mut Rng) -> Option<T>,
    ) -> impl Iterator<Item = T> {
        let (mut rng, mut left) = (Rng::new(), self.chosen_of(len));
        let is_dense = left > len / STEPS_PER_PICK || len <= SHORT_LEN;
        let mut method = match (self.may_repeat, is_dense) {
            _ if left <= 1 => Method::Pick,
            (true, true) if left > 3 => Method::Index(all.by_ref().collect()),
            (true, _) => Method::Pick,
            (false, true) => Method::Walk { unseen: len },
            (false, false) => Method::PickNew(AHashSet::with_capacity(left)),
        };
        std::iter::from_fn(move || {
            let wanted = left;
            left = left.checked_sub(1)?;
            match &mut method {
                Method::Pick => pick(&mut rng),
                Method::Index(elements) => Some(elements[rng.usize(..len)]),
                Method::Walk { unseen } => all.find(|_| {
                    *unseen -= 1;
                    rng.usize(..=*unseen) < wanted
                }),
                Method::PickNew(taken) => {
                    std::iter::from_fn(|| pick(&mut rng)).find(|choice| taken.insert(choice.member()))
                }
            }
        })
    }
}

enum Method<'a, T> {
    Pick,
    /// Picks from a list of all the elements.
    Index(Vec<T>),
    /// Takes each element with the chance `wanted / unseen`, which makes all subsets equally likely.
    Walk {
        unseen: usize,
    },
    /// Picks until it finds an element that has not been taken.
    PickNew(AHashSet<Element<'a>>),
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(count: Count, len: usize) -> Vec<usize> {
        let pick = |rng: &mut Rng| rng.choice(0..len).map(|at| (Element::Int(at as i64), at));
        let all = (0..len).map(|at| (Element::Int(at as i64), at));
        count.choose(len, all, pick).map(|(_, at)| at).collect()
    }

    #[test]
    fn every_method_is_uniform() {
        fastrand::seed(1);
        for (wanted, len) in [(1, 5), (3, 5), (5, 5), (9, 5), (10, 200), (150, 200)] {
            for may_repeat in [false, true] {
                let (count, mut tally) = (Count { wanted, may_repeat }, vec![0usize; len]);
                for _ in 0..500 * len / count.chosen_of(len) {
                    let chosen = choose(count, len);
                    assert_eq!(chosen.len(), count.chosen_of(len));
                    assert!(may_repeat || chosen.iter().collect::<AHashSet<_>>().len() == chosen.len());
                    chosen.into_iter().for_each(|at| tally[at] += 1);
                }
                assert!(tally.iter().all(|times| times.abs_diff(500) < 110), "{wanted} of {len}: {tally:?}");
            }
        }
    }

    #[test]
    fn only_repeats_are_bounded() {
        let [repeats, distinct] = [b"-99999", b"999999"].map(|arg| Count::parse(arg).unwrap());
        assert_eq!(repeats.reply_len(3, 1 << 20), Ok(99999));
        assert_eq!(repeats.reply_len(3, 1 << 10), Err(OUT_OF_RANGE));
        assert_eq!(repeats.reply_len(0, 1 << 10), Ok(0));
        assert_eq!(distinct.reply_len(5000, 1 << 10), Ok(5000));
        assert!(choose(repeats, 0).is_empty());
    }
}
