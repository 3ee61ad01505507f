//! `MULTI` and `WATCH`.

use super::prelude::*;
use crate::engine::Mode;

const CONTROL: u32 = NO_SCRIPT | ANY_TIME | FAST | WHILE_BUSY;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "transactions", categories: category::TRANSACTION, rows: &[
    row("multi", 1, CONTROL | NEVER_QUEUED, multi)
        .doc("1.2.0", "", "Begins a transaction: later commands are queued until EXEC."),
    row("exec", 1, NO_SCRIPT | ANY_TIME | SKIP_SLOWLOG | NEVER_QUEUED | BRIEF, exec)
        .doc("1.2.0", "", "Runs the queued commands as one, unless a watched key has changed."),
    row("discard", 1, CONTROL | NEVER_QUEUED, discard)
        .doc("2.0.0", "", "Drops the queued commands, and stops watching."),
    row("watch", -2, CONTROL | NEVER_QUEUED, watch).keys(&[keys(1, -1, 1, RO)])
        .doc("2.2.0", "key [key ...]", "Makes the next EXEC do nothing if one of these keys changes first."),
    row("unwatch", 1, CONTROL, unwatch)
        .doc("2.2.0", "", "Stops watching all keys."),
]};

fn in_multi(cx: &Context<'_>) -> bool {
    cx.session.mode.contains(Mode::MULTI)
}

fn multi(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if in_multi(cx) {
        return Err(Error::fixed("ERR MULTI calls can not be nested"));
    }
    cx.begin_transaction();
    cx.reply.ok();
    Ok(())
}

fn exec(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if !in_multi(cx) {
        return Err(Error::fixed("ERR EXEC without MULTI"));
    }
    if cx.session.transaction.is_doomed {
        cx.end_transaction();
        return Err(Error::fixed("EXECABORT Transaction discarded because of previous errors."));
    }
    if cx.watch_is_tripped() {
        cx.end_transaction();
        cx.reply.null_array();
        return Ok(());
    }
    cx.end_transaction_with(|cx, transaction| {
        cx.reply.array(transaction.len());
        cx.atomically(|cx| {
            transaction.for_each(|command, request, hashes| {
                cx.run_nested(command, request, hashes);
                if !(command.is(FAST | BRIEF) && cx.server.times_brief_commands_together()) {
                    cx.charge_time(command, request);
                }
            });
        });
    });
    Ok(())
}

fn discard(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if !in_multi(cx) {
        return Err(Error::fixed("ERR DISCARD without MULTI"));
    }
    cx.end_transaction();
    cx.reply.ok();
    Ok(())
}

fn watch(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if in_multi(cx) {
        return Err(Error::fixed("ERR WATCH inside MULTI is not allowed"));
    }
    args.keys().for_each(|key| cx.watch(key));
    cx.reply.ok();
    Ok(())
}

fn unwatch(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.server.unwatch(cx.session, cx.store);
    cx.reply.ok();
    Ok(())
}
