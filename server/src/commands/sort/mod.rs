//! SORT and SORT_RO.

mod order;
mod pattern;

use std::ops::Range;

use order::Order;
use pattern::{Pattern, look_up};
use slabline_storage::{Direction, Draft, Element, End, List, ListMut, OwnedItem, Store, Value};

use super::prelude::*;

const SOURCE: KeySpec = key(1, RO | ACCESS);
/// The keys of `BY` and `GET` depend on the data, so no request names them.
const PATTERNS: KeySpec = KeySpec { begin: Begin::Custom(|_| Vec::new()), ..SOURCE };
const DESTINATION: KeySpec = KeySpec { begin: Begin::Custom(find_destination), ..key(1, OW | UPDATE) };
const CATEGORIES: u32 = category::SET | category::SORTED_SET | category::LIST | category::DANGEROUS;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "generic", categories: CATEGORIES, rows: &[
    row("sort", -2, WRITE | GROWS, sort).keys(&[SOURCE, PATTERNS, DESTINATION])
        .doc("1.0.0", "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC|DESC] [ALPHA] [STORE destination]",
            "Returns or stores the elements of a list, set or sorted set in order. ALPHA compares bytes, in any locale."),
    row("sort_ro", -2, READ, sort).keys(&[SOURCE, PATTERNS])
        .doc("7.0.0", "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] [ASC|DESC] [ALPHA]",
            "SORT without STORE, for clients that may only read."),
]};

/// The last `STORE` counts.
fn find_destination(request: &[&[u8]]) -> Vec<usize> {
    let (mut args, mut destination) = (Args::new(request, &[], request.len().min(2)), None);
    while let Some(option) = args.keyword() {
        match &*option {
            b"limit" => _ = args.nth(1),
            b"by" | b"get" => _ = args.next(),
            b"store" if args.next().is_some() => destination = Some(request.len() - args.len() - 1),
            _ => {}
        }
    }
    Vec::from_iter(destination)
}

#[derive(Default)]
struct Options<'a> {
    order: Order<'a>,
    /// Asked for with a `BY` that names no key.
    is_unsorted: bool,
    /// A script gets even an unsorted set in order, as in Redis.
    is_for_script: bool,
    offset: usize,
    count: Option<usize>,
    gets: Vec<Pattern<'a>>,
    destination: Option<Key<'a>>,
}

impl<'a> Options<'a> {
    fn parse(cx: &Context<'_>, mut args: Args<'a>) -> Outcome<Self> {
        let may_look_up = cx.session.may_read_any_key(cx.command, args.request());
        let permit = |option: &str| {
            let denial = || {
                Error::new(format!("ERR {option} option of SORT denied due to insufficient ACL permissions."))
            };
            may_look_up.then_some(()).ok_or_else(denial)
        };
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"asc" => options.order.is_descending = false,
                b"desc" => options.order.is_descending = true,
                b"alpha" => options.order.is_textual = true,
                b"limit" if args.len() >= 2 => {
                    options.offset = args.int()?.max(0) as usize;
                    options.count = args.int()?.try_into().ok();
                }
                b"by" => match Pattern::parse(args.bytes()?) {
                    by @ Pattern::Key { .. } => options.order.by = permit("BY").and(Ok(Some(by)))?,
                    _ => options.is_unsorted = true,
                },
                b"get" if !args.is_empty() => {
                    options.gets.push(Pattern::parse(permit("GET").and(args.bytes())?))
                }
                b"store" if cx.command.is(WRITE) => options.destination = Some(args.key()?),
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    /// The ranks that `LIMIT` leaves of `len`.
    fn ranks(&self, len: usize) -> Range<usize> {
        let start = self.offset.min(len);
        start..start + self.count.unwrap_or(len).min(len - start)
    }

    /// What `LIMIT` and `DESC` select from `len` elements that keep their own order.
    fn unsorted_range(&self, len: usize) -> (Range<usize>, Direction) {
        match (self.ranks(len), self.order.is_descending) {
            (ranks, false) => (ranks, Direction::Forward),
            (ranks, true) => (len - ranks.end..len - ranks.start, Direction::Backward),
        }
    }

    /// The elements of the result, in order.
    fn select<'e>(&self, store: &mut Store, source: Value<'e>) -> Outcome<Vec<Element<'e>>> {
        let mut order = self.order;
        let elements: Vec<_> = match source {
            Value::List(list) if self.is_unsorted => {
                let (positions, direction) = self.unsorted_range(list.len());
                return Ok(list.range(positions, direction).collect());
            }
            Value::SortedSet(set) if self.is_unsorted => {
                let (ranks, direction) = self.unsorted_range(set.len());
                return Ok(set.range(ranks, direction).map(|(member, _)| member).collect());
            }
            Value::Set(set) if self.is_unsorted && self.destination.is_none() && !self.is_for_script => {
                let ranks = self.ranks(set.len());
                return Ok(set.iter().skip(ranks.start).take(ranks.len()).collect());
            }
            Value::List(list) => list.iter().collect(),
            Value::SortedSet(set) => set.iter().map(|(member, _)| member).collect(),
            Value::Set(set) => {
                // A set's own order must not reach a stored result: an older AOF holds the SORT itself.
                order.breaks_ties = self.destination.is_some();
                if self.is_unsorted {
                    order = Order { by: None, is_textual: true, ..order };
                }
                set.iter().collect()
            }
            Value::Filter(_) | Value::Stream(_) | Value::String(_) | Value::Hash(_) => {
                return Err(Error::WRONG_TYPE);
            }
        };
        order.select(store, &elements, self.ranks(elements.len()))
    }

    /// Visits what each `GET` gives for each element, or the elements themselves if there is none.
    fn visit_result<E>(
        &self,
        store: &mut Store,
        elements: &[Element<'_>],
        mut visit: impl FnMut(Option<Element<'_>>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.gets.is_empty() {
            return elements.iter().try_for_each(|&element| visit(Some(element)));
        }
        let wanted = elements.iter().flat_map(|&element| self.gets.iter().map(move |get| (get, element)));
        look_up(store, wanted, |_, value| visit(value))
    }

    fn build_list(&self, cx: &mut Context<'_>, elements: &[Element<'_>]) -> Outcome<ListMut<Draft>> {
        // `GET` multiplies the data, so a short request can ask for more than would ever fit.
        let mut room_bytes = cx.client_limit(cx.store.settings().memory_limit_bytes);
        let mut list = ListMut::draft(cx.store.draft());
        self.visit_result(cx.store, elements, |value| {
            let value = value.unwrap_or(Element::Bytes(b""));
            let least_bytes = if let Element::Bytes(bytes) = value { 1 + bytes.len() } else { 2 };
            room_bytes = room_bytes.checked_sub(least_bytes).ok_or(Error::OUT_OF_MEMORY)?;
            list.push(End::Tail, value);
            Outcome::Ok(())
        })?;
        Ok(list)
    }
}

fn sort(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let key = args.key()?;
    let options = Options { is_for_script: cx.server.scripting.is_running, ..Options::parse(cx, args)? };
    // A frozen view leaves the store free for the lookups of `BY` and `GET`.
    let source = cx.store.get(key).map(Item::to_owned);
    let elements =
        options.select(cx.store, source.as_ref().map_or(Value::List(List::default()), OwnedItem::value))?;
    if let Some(destination) = options.destination {
        let list = options.build_list(cx, &elements)?;
        cx.reply.count(list.view().len());
        // If the source is being replaced, the store must be its last holder, to free it in the background.
        drop(source);
        // Servers put elements of equal weight in different orders.
        if cx.is_logging() && (!list.view().is_empty() || cx.store.entry(destination).exists()) {
            cx.log_result(destination.bytes, b"RPUSH", list.view().iter().map(Element::text));
        }
        cx.store.entry(destination).put_or_remove(list.finish());
    } else {
        cx.reply.array(elements.len() * options.gets.len().max(1));
        _ = options.visit_result(cx.store, &elements, |value| {
            cx.reply.element(value);
            if cx.reply.has_overflowed() { Err(()) } else { Ok(()) }
        });
    }
    Ok(())
}
