//! The server's clock and version, and stopping it.

use super::prelude::*;
use crate::durability::Shutdown;

/// The tips of a command that a cluster client sends to every node.
pub const ON_ALL_NODES: &[&str] = &["request_policy:all_nodes", "response_policy:all_succeeded"];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    row("time", 1, ANY_TIME | FAST, time).tips(&["nondeterministic_output"])
        .doc("2.6.0", "", "Returns the Unix time, as seconds and microseconds."),
    row("lolwut", -1, READ | FAST, lolwut).doc("5.0.0", "[VERSION version]", "Draws a few slabs, and gives the server's version."),
    row("shutdown", -1, ADMIN | NO_SCRIPT | ANY_TIME | NO_MULTI | WHILE_BUSY, shutdown)
        .doc("1.0.0", "[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]",
            "Stops the server once its replicas have caught up. It saves a snapshot first if there are save points, and goes on if that fails."),
]};

fn lolwut(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    const PAGE_WIDTH: usize = 48;
    if args.len() > 1 && args.take_keyword("version") {
        args.int()?;
    }
    // A page of each size class, with some chunks in use.
    let pages = [3, 4, 6, 8, 12, 16].map(|width| {
        let chunk = |_| format!("[{}]", if fastrand::bool() { "#" } else { " " }.repeat(width - 2));
        (0..PAGE_WIDTH / width).map(chunk).collect::<String>()
    });
    let (ours, theirs) = (crate::VERSION, crate::REDIS_VERSION);
    cx.reply
        .verbatim(format!("{}\n\nSlabline ver. {ours}, speaking as Redis ver. {theirs}\n", pages.join("\n")));
    Ok(())
}

fn time(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.array(2);
    cx.reply.bulk_int(cx.server.now_us / 1_000_000);
    cx.reply.bulk_int(cx.server.now_us % 1_000_000);
    Ok(())
}

/// Success has no reply: the connection closes.
fn shutdown(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (mut options, mut aborts) = (Shutdown::default(), false);
    while let Some(option) = args.keyword() {
        if *option == *b"abort" {
            aborts = true;
        } else if !options.take_option(&option) {
            return Err(Error::SYNTAX);
        }
    }
    if aborts {
        if options != Shutdown::default() {
            return Err(Error::SYNTAX);
        }
        if !cx.engine().abort_shutdown() {
            return Err(Error::fixed("ERR No shutdown in progress."));
        }
        cx.reply.ok();
        return Ok(());
    }
    if let Some(busy) = cx.server.busy.filter(|_| options.saves != Some(false)) {
        return Err(busy.error());
    }
    log::info!("Received SHUTDOWN; stopping");
    cx.request_shutdown(options)
}
