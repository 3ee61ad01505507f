//! Asking for snapshots and rewrites. Inside a transaction, either starts when that has ended.

use super::prelude::*;
use crate::durability::Purpose;

const BACKGROUND: u32 = ADMIN | NO_SCRIPT | NO_ASYNC_LOADING;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    row("save", 1, BACKGROUND | NO_MULTI, save)
        .doc("1.0.0", "", "Saves a snapshot, and replies when it is on disk. Other clients do not wait."),
    row("bgsave", -1, BACKGROUND, bgsave)
        .doc("1.0.0", "[SCHEDULE]", "Starts saving a snapshot."),
    row("bgrewriteaof", 1, BACKGROUND, bgrewriteaof)
        .doc("1.0.0", "", "Starts replacing the log with a snapshot of the data that it holds."),
    row("lastsave", 1, ANY_TIME | FAST, lastsave).acl(category::ADMIN | category::DANGEROUS).tips(&["nondeterministic_output"])
        .doc("1.0.0", "", "Returns the Unix time of the last snapshot."),
]};

const SAVING: Error = Error::fixed("ERR Background save already in progress");

fn save(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if cx.server.durability.running() == Some(Purpose::Save) {
        return Err(SAVING);
    }
    cx.server.durability.save_for(cx.session.key);
    cx.block_until_told();
    Ok(())
}

fn bgsave(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let may_wait = args.take_keyword("schedule");
    args.finish()?;
    let reply = match cx.server.durability.running() {
        Some(Purpose::Save) => return Err(SAVING),
        None if !cx.is_nested() => "Background saving started",
        Some(Purpose::Sync) => "Background saving scheduled",
        _ if may_wait || cx.is_nested() => "Background saving scheduled",
        _ => {
            return Err(Error::fixed(
                "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in order \
                 to schedule a BGSAVE whenever possible.",
            ));
        }
    };
    cx.schedule(Purpose::Save);
    cx.reply.status(reply);
    Ok(())
}

fn bgrewriteaof(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let reply = match cx.server.durability.running() {
        Some(Purpose::Rewrite) => {
            return Err(Error::fixed("ERR Background append only file rewriting already in progress"));
        }
        None if !cx.is_nested() => "Background append only file rewriting started",
        _ => "Background append only file rewriting scheduled",
    };
    cx.schedule(Purpose::Rewrite);
    cx.reply.status(reply);
    Ok(())
}

fn lastsave(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.int(cx.server.durability.saves.last_success_ms / 1000);
    Ok(())
}

impl Context<'_> {
    fn schedule(&mut self, purpose: Purpose) {
        self.server.durability.history(purpose).is_scheduled = true;
        if !self.is_nested() {
            self.engine().tend_job();
        }
    }
}
