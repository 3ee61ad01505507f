//! The arguments and replies of the commands that do [`algebra`].

use slabline_protocol::Reply;
use slabline_storage::{SortedSetMut, Store};

use super::algebra::{self, Aggregate, Operand};
use super::listing::{Shape, open_entries, write_entries};
use super::ranking::Ranked;
use super::{BATCH_LEN, store_result};
use crate::commands::prelude::*;
use crate::commands::ranks::cardinality_limit;
use crate::commands::set_algebra::Operation;
use crate::decimal::parse_double;
use crate::engine::gather::{self, Pace, at_once};

struct Inputs<'s> {
    items: Vec<Option<Item<'s>>>,
    operands: Vec<Operand<'s>>,
}

impl<'s> Inputs<'s> {
    /// Reads `numkeys key...` and looks the keys up, since a wrong type is reported before a bad option.
    fn read(store: &'s mut Store, args: &mut Args<'_>, command: &str) -> Outcome<Self> {
        let count @ 1.. = args.int()? else {
            return Err(Error::new(format!("ERR at least 1 input key is needed for '{command}' command")));
        };
        let items = store.get_all(args.take_args(count as usize)?.keys());
        let operands =
            items.iter().map(|item| Operand::new(item.map(Item::value))).collect::<Result<_, _>>()?;
        Ok(Self { items, operands })
    }

    fn answer(self, question: Question, reply: &mut Reply) {
        let Self { items, mut operands } = self;
        let operation = if let Question::Entries(request) = question {
            request.operation
        } else {
            Operation::Intersection
        };
        if operation.is_brief(items.iter().zip(&operands).map(|(&item, it)| gather::units(item, it.len()))) {
            return at_once(async |pace| question.reply(&mut operands, reply, pace).await);
        }
        let weights: Vec<_> = operands.iter().map(|operand| operand.weight).collect();
        gather::in_steps(reply, &items, move |job, mut reply| async move {
            let mut operands: Vec<_> = job.values().flat_map(Operand::new).collect();
            operands.iter_mut().zip(weights).for_each(|(operand, weight)| operand.weight = weight);
            question.reply(&mut operands, &mut reply, &job.pace).await;
            reply
        });
    }
}

fn read_aggregate(args: &mut Args<'_>) -> Outcome<Aggregate> {
    match args.keyword().as_deref() {
        Some(b"sum") => Ok(Aggregate::Sum),
        Some(b"min") => Ok(Aggregate::Min),
        Some(b"max") => Ok(Aggregate::Max),
        Some(b"count") => Ok(Aggregate::Count),
        _ => Err(Error::SYNTAX),
    }
}

#[derive(Clone, Copy)]
struct Request {
    operation: Operation,
    aggregate: Aggregate,
    with_scores: bool,
}

impl Request {
    /// Reads the options, and gives the operands their weights.
    fn parse(
        mut args: Args<'_>,
        operands: &mut [Operand<'_>],
        command: &Command,
        operation: Operation,
    ) -> Outcome<Self> {
        let (mut aggregate, mut with_scores) = (Aggregate::Sum, false);
        let combines_scores = operation != Operation::Difference;
        while let Some(option) = args.keyword() {
            match &*option {
                b"weights" if combines_scores => {
                    for (weight, operand) in args.take_args(operands.len())?.zip(&mut *operands) {
                        operand.weight =
                            parse_double(weight).ok_or(Error::fixed("ERR weight value is not a float"))?;
                    }
                }
                b"aggregate" if combines_scores => aggregate = read_aggregate(&mut args)?,
                b"withscores" if command.is(READ) => with_scores = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(Self { operation, aggregate, with_scores })
    }

    #[inline]
    async fn result<'s>(self, operands: &mut [Operand<'s>], pace: &Pace) -> Ranked<'s> {
        match self.operation {
            Operation::Union => algebra::union(operands, self.aggregate, pace).await,
            Operation::Intersection => algebra::intersection(operands, self.aggregate, pace).await,
            Operation::Difference => algebra::difference(operands, pace).await,
        }
    }
}

/// What a reading form asks.
#[derive(Clone, Copy)]
enum Question {
    Entries(Request),
    IntersectionLen { limit: usize },
}

impl Question {
    #[inline]
    async fn reply(self, operands: &mut [Operand<'_>], reply: &mut Reply, pace: &Pace) {
        match self {
            Self::IntersectionLen { limit } => {
                reply.count(algebra::intersection_len(operands, limit, pace).await)
            }
            Self::Entries(request) => {
                let (mut entries, shape) =
                    (request.result(operands, pace).await, Shape::new(request.with_scores, reply));
                open_entries(reply, entries.len(), shape);
                while entries.len() > 0 {
                    write_entries(reply, entries.by_ref().take(BATCH_LEN), shape);
                    pace.hold_reply(reply);
                    pace.spend(BATCH_LEN).await;
                }
            }
        }
    }
}

pub fn list(cx: &mut Context<'_>, mut args: Args<'_>, operation: Operation) -> Outcome {
    let mut inputs = Inputs::read(cx.store, &mut args, cx.command.name)?;
    let request = Request::parse(args, &mut inputs.operands, cx.command, operation)?;
    inputs.answer(Question::Entries(request), cx.reply);
    Ok(())
}

pub fn store(cx: &mut Context<'_>, mut args: Args<'_>, operation: Operation) -> Outcome {
    let (destination, draft) = (args.key()?, cx.store.draft());
    let mut operands = Inputs::read(cx.store, &mut args, cx.command.name)?.operands;
    let request = Request::parse(args, &mut operands, cx.command, operation)?;
    let entries = at_once(async |pace| request.result(&mut operands, pace).await).into_vec();
    let result = SortedSetMut::from_sorted(draft, &entries);
    store_result(cx, destination, result);
    Ok(())
}

pub fn zintercard(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let inputs = Inputs::read(cx.store, &mut args, cx.command.name)?;
    inputs.answer(Question::IntersectionLen { limit: cardinality_limit(args)? }, cx.reply);
    Ok(())
}
