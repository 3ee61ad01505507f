//! The conversation itself.

use super::prelude::*;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "connection", categories: category::CONNECTION, rows: &[
    row("ping", -1, FAST, ping).tips(&["request_policy:all_shards", "response_policy:all_succeeded"])
        .doc("1.0.0", "[message]", "Answers PONG, or the message."),
    row("select", 2, ANY_TIME | FAST, select)
        .doc("1.0.0", "index", "Switches this connection to another database."),
]};

fn ping(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match args.rest() {
        [] => cx.reply.raw(b"+PONG\r\n"),
        [message] => cx.reply.bulk(message),
        _ => return Err(Error::arity(cx.command.name)),
    }
    Ok(())
}

fn select(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let db = usize::try_from(args.int()?).ok().filter(|&db| db < cx.store.databases());
    cx.select(db.ok_or(Error::fixed("ERR DB index is out of range"))?);
    cx.reply.ok();
    Ok(())
}
