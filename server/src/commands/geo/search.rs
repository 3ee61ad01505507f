//! Running a search, and replying with its result or storing it.

use slabline_protocol::{DoubleText, Reply};
use slabline_storage::{SortedSet, SortedSetMut, Value};
use smallvec::SmallVec;

use super::hits::{Hit, Hits};
use super::query::{Destination, Form, Query};
use super::{reply_distance, reply_point};
use crate::commands::prelude::*;
use crate::commands::sorted_set::{sorted, store_result, view};
use crate::engine::gather::{self, AT_ONCE_UNITS, Pace, at_once};
use crate::geo::{Cover, Point};

pub fn run(cx: &mut Context<'_>, mut args: Args<'_>, form: Form) -> Outcome {
    let mut destination = None;
    if form == Form::Search && cx.command.is(WRITE) {
        destination = Some(Destination { key: args.key()?, takes_distances: false });
    }
    let draft = cx.store.draft();
    let item = cx.store.get(args.key()?);
    let set = view(item)?;
    let query = Query::parse(args, cx.command, form, set, &mut destination)?;
    let cover = Cover::new(set, &query.area);

    if let Some(Destination { key, takes_distances }) = destination {
        let entries = at_once(async |pace| {
            let mut hits = Hits::new(&query, pace);
            hits.find(set, &cover, pace).await;
            let score =
                |hit: Hit<'_>| if takes_distances { hit.metres / query.unit_metres } else { hit.score };
            hits.map(|hit| (hit.member, score(hit))).collect()
        });
        let result = SortedSetMut::from_sorted(draft, &sorted(entries));
        // Which members `COUNT` keeps depends on the order of the search, and distances on the maths library.
        if cx.is_logging() && (!result.view().is_empty() || cx.store.entry(key).exists()) {
            let words = result.view().iter().flat_map(|(member, score)| {
                [&DoubleText::new(score)[..], &member.text()[..]].map(SmallVec::<[u8; 32]>::from_slice)
            });
            cx.log_result(key.bytes, b"ZADD", words);
        }
        store_result(cx, key, result);
    } else if work_units(item, set, &cover) <= AT_ONCE_UNITS {
        at_once(async |pace| reply_hits(cx.reply, set, &query, &cover, pace).await);
    } else {
        gather::in_steps(cx.reply, &[item], move |job, mut reply| async move {
            let Some(Value::SortedSet(set)) = job.values().flatten().next() else {
                unreachable!("the view is of the set that was covered")
            };
            reply_hits(&mut reply, set, &query, &cover, &job.pace).await;
            reply
        });
    }
    Ok(())
}

/// The covered entries' share of the work of going through the whole set, which grows with long names.
fn work_units(item: Option<Item<'_>>, set: SortedSet<'_>, cover: &Cover) -> usize {
    cover.entry_count() * (gather::units(item, set.len()) / set.len().max(1))
}

async fn reply_hits(reply: &mut Reply, set: SortedSet<'_>, query: &Query, cover: &Cover, pace: &Pace) {
    const BATCH_LEN: usize = 32;
    let mut hits = Hits::new(query, pace);
    hits.find(set, cover, pace).await;
    reply.array(hits.len());
    while hits.len() > 0 && !reply.has_overflowed() {
        hits.by_ref().take(BATCH_LEN).for_each(|hit| reply_hit(reply, hit, query));
        pace.hold_reply(reply);
        pace.spend(BATCH_LEN).await;
    }
}

#[inline]
fn reply_hit(reply: &mut Reply, hit: Hit<'_>, &Query { extras, unit_metres, .. }: &Query) {
    if extras.count() > 0 {
        reply.array(1 + extras.count());
    }
    reply.element(hit.member);
    if extras.distance {
        reply_distance(reply, hit.metres / unit_metres);
    }
    if extras.score {
        reply.int(hit.score as i64);
    }
    if extras.point {
        reply_point(reply, Point::from_score(hit.score));
    }
}
