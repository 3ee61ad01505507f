//! The `HELP` subcommand of any container, written from its sibling rows.

use super::prelude::*;

pub fn help(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let parent = TABLE.find(args.request()[0]).expect("the request resolved to one of its subcommands");
    list_subcommands(cx, parent.name, parent.subcommands)
}

pub fn list_subcommands(cx: &mut Context<'_>, parent: &str, subcommands: &[Command]) -> Outcome {
    cx.reply.array(1 + 2 * subcommands.len());
    let title = parent.to_uppercase();
    cx.reply.status(format!("{title} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    for child in subcommands {
        let name = child.name[parent.len() + 1..].to_uppercase();
        cx.reply.status(format!("{name} {}", child.syntax).trim_end());
        cx.reply.status(format!("    {}", child.summary));
    }
    Ok(())
}

/// Refuses more than `max` arguments of a subcommand whose arity has no upper bound.
pub fn at_most(cx: &Context<'_>, args: &Args<'_>, max: usize) -> Outcome {
    if args.len() <= max { Ok(()) } else { Err(misuse(cx, args)) }
}

pub fn misuse(cx: &Context<'_>, args: &Args<'_>) -> Error {
    let hint =
        format!("'. Try {} HELP.", cx.command.name.split('|').next().unwrap_or_default().to_uppercase());
    Error::quoting("ERR unknown subcommand or wrong number of arguments for '", args.request()[1], &hint)
}
