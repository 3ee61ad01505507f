//! Putting SORT's elements in order.
//!
//! Each element is reduced to an integer that orders as its number does, or as the start of its text.
//! Only elements whose integers are equal are looked at again.

use std::cmp::Ordering;
use std::ops::Range;

use ahash::AHashMap;
use slabline_storage::{Element, Store};

use super::pattern::{Pattern, look_up};
use crate::decimal::parse_double;
use crate::error::{Error, Outcome};

#[derive(Clone, Copy, Default)]
pub struct Order<'a> {
    /// Leads to each element's weight. Without it, an element is its own.
    pub by: Option<Pattern<'a>>,
    pub is_textual: bool,
    pub is_descending: bool,
    /// Whether elements with the same textual weight go by their own text, or stay as they stand.
    pub breaks_ties: bool,
}

impl Order<'_> {
    /// The elements that have these `ranks` once all are in order.
    pub fn select<'e>(
        &self,
        store: &mut Store,
        elements: &[Element<'e>],
        ranks: Range<usize>,
    ) -> Outcome<Vec<Element<'e>>> {
        let (mut entries, mut texts) = (Vec::with_capacity(elements.len()), Texts::default());
        let keeps_texts = self.is_textual && self.by.is_some();
        let mut weigh = |element, weight: Option<Element<'_>>| {
            if keeps_texts {
                texts.push(element, weight);
            }
            let key = if self.is_textual { text_key(weight) } else { number_key(weight)? };
            entries.push((if self.is_descending { !key } else { key }, entries.len()));
            Outcome::Ok(())
        };
        match &self.by {
            Some(by) => look_up(store, elements.iter().map(|&element| (by, element)), weigh)?,
            None => elements.iter().try_for_each(|&element| weigh(element, Some(element)))?,
        }

        let compare_closely = |left: usize, right: usize| {
            let by_element = || compare_texts(elements[left], elements[right]);
            let order = match keeps_texts {
                true if self.breaks_ties => texts.get(left).cmp(&texts.get(right)).then_with(by_element),
                true => texts.get(left).cmp(&texts.get(right)),
                false => by_element(),
            };
            let order = if self.is_descending { order.reverse() } else { order };
            if keeps_texts { order.then(left.cmp(&right)) } else { order }
        };
        let sorted = sort_ranks(&mut entries, ranks, |left, right| {
            left.0.cmp(&right.0).then_with(|| compare_closely(left.1, right.1))
        });
        Ok(sorted.iter().map(|&(_, position)| elements[position]).collect())
    }
}

/// Sorts no more than it takes to fill these ranks.
fn sort_ranks<T>(mut entries: &mut [T], ranks: Range<usize>, compare: impl Fn(&T, &T) -> Ordering) -> &[T] {
    if ranks.is_empty() {
        return &[];
    }
    if ranks.end < entries.len() {
        entries = entries.select_nth_unstable_by(ranks.end, &compare).0;
    }
    if ranks.start > 0 {
        entries = entries.select_nth_unstable_by(ranks.start - 1, &compare).2;
    }
    entries.sort_unstable_by(compare);
    entries
}

#[inline]
fn compare_texts(left: Element<'_>, right: Element<'_>) -> Ordering {
    match (left, right) {
        (Element::Bytes(left), Element::Bytes(right)) => left.cmp(right),
        // Numbers of one sign and length read in the order of their sizes.
        (Element::Int(left), Element::Int(right))
            if left.signum() == right.signum()
                && left.unsigned_abs().checked_ilog10() == right.unsigned_abs().checked_ilog10() =>
        {
            left.unsigned_abs().cmp(&right.unsigned_abs())
        }
        _ => (*left.text()).cmp(&right.text()),
    }
}

/// A missing weight counts as zero.
fn number_key(weight: Option<Element<'_>>) -> Outcome<u64> {
    const NOT_A_NUMBER: Error = Error::fixed("ERR One or more scores can't be converted into double");
    let number = match weight {
        None => 0.0,
        Some(Element::Int(value)) => value as f64,
        // Adding zero turns -0 into 0.
        Some(Element::Bytes(text)) => parse_double(text).ok_or(NOT_A_NUMBER)? + 0.0,
    };
    Ok(if number < 0.0 { !number.to_bits() } else { number.to_bits() | 1 << 63 })
}

fn text_key(weight: Option<Element<'_>>) -> u64 {
    let mut start = [0; 8];
    if let Some(weight) = weight {
        start.iter_mut().zip(&*weight.text()).for_each(|(to, byte)| *to = *byte);
    }
    u64::from_be_bytes(start)
}

/// Copies of the weights, by the position of their elements.
#[derive(Default)]
struct Texts<'e> {
    bytes: Vec<u8>,
    places: Vec<Option<Range<usize>>>,
    /// A long weight is copied once, however often a list repeats its element.
    long: AHashMap<Element<'e>, Range<usize>>,
}

impl<'e> Texts<'e> {
    const MAX_SHORT_BYTES: usize = 64;

    fn push(&mut self, element: Element<'e>, weight: Option<Element<'_>>) {
        let place = weight.map(Element::text).map(|text| {
            let mut copy = || {
                self.bytes.extend_from_slice(&text);
                self.bytes.len() - text.len()..self.bytes.len()
            };
            if text.len() <= Self::MAX_SHORT_BYTES {
                copy()
            } else {
                self.long.entry(element).or_insert_with(copy).clone()
            }
        });
        self.places.push(place);
    }

    fn get(&self, position: usize) -> Option<&[u8]> {
        self.places[position].clone().map(|place| &self.bytes[place])
    }
}
