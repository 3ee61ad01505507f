//! The arguments and replies of the commands that do [`algebra`].

use slabline_storage::{SortedSetMut, Store};

use super::algebra::{self, Aggregate, Operand};
use super::listing::{Shape, reply_entries};
use super::{Scored, store_result};
use crate::commands::prelude::*;
use crate::commands::ranks::cardinality_limit;
use crate::decimal::parse_double;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

/// Reads `numkeys key...` and looks the keys up, since a wrong type is reported before a bad option.
fn read_operands<'s>(store: &'s mut Store, args: &mut Args<'_>, command: &str) -> Outcome<Vec<Operand<'s>>> {
    let count @ 1.. = args.int()? else {
        return Err(Error::new(format!("ERR at least 1 input key is needed for '{command}' command")));
    };
    let items = store.get_all(args.take_args(count as usize)?.keys());
    Ok(items.into_iter().map(Operand::new).collect::<Result<_, _>>()?)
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

struct Request<'s> {
    operation: Operation,
    operands: Vec<Operand<'s>>,
    aggregate: Aggregate,
    with_scores: bool,
}

impl<'s> Request<'s> {
    fn parse(
        store: &'s mut Store,
        mut args: Args<'_>,
        command: &Command,
        operation: Operation,
    ) -> Outcome<Self> {
        let mut operands = read_operands(store, &mut args, command.name)?;
        let (mut aggregate, mut with_scores) = (Aggregate::Sum, false);
        let combines_scores = operation != Operation::Difference;
        while let Some(option) = args.keyword() {
            match &*option {
                b"weights" if combines_scores => {
                    for (weight, operand) in args.take_args(operands.len())?.zip(&mut operands) {
                        operand.weight =
                            parse_double(weight).ok_or(Error::fixed("ERR weight value is not a float"))?;
                    }
                }
                b"aggregate" if combines_scores => aggregate = read_aggregate(&mut args)?,
                b"withscores" if command.is(READ) => with_scores = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(Self { operation, operands, aggregate, with_scores })
    }

    fn result(mut self) -> Vec<Scored<'s>> {
        match self.operation {
            Operation::Union => algebra::union(&mut self.operands, self.aggregate),
            Operation::Intersection => algebra::intersection(&mut self.operands, self.aggregate),
            Operation::Difference => algebra::difference(&mut self.operands),
        }
    }
}

pub fn list(cx: &mut Context<'_>, args: Args<'_>, operation: Operation) -> Outcome {
    let request = Request::parse(cx.store, args, cx.command, operation)?;
    let shape = Shape::new(request.with_scores, cx.reply);
    let entries = request.result();
    reply_entries(cx.reply, entries.len(), entries.into_iter(), shape);
    Ok(())
}

pub fn store(cx: &mut Context<'_>, mut args: Args<'_>, operation: Operation) -> Outcome {
    let (destination, draft) = (args.key()?, cx.store.draft());
    let entries = Request::parse(cx.store, args, cx.command, operation)?.result();
    let result = SortedSetMut::from_sorted(draft, &entries);
    store_result(cx, destination, result);
    Ok(())
}

pub fn zintercard(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let mut operands = read_operands(cx.store, &mut args, cx.command.name)?;
    cx.reply.count(algebra::intersection_len(&mut operands, cardinality_limit(args)?));
    Ok(())
}
