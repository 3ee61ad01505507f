//! `MODULE`, as in a Redis that has no module and can load none.

use super::prelude::*;

const MANAGES: u32 = ADMIN | NO_SCRIPT | NO_ASYNC_LOADING;
const REFUSED: &str = "Fails: there are no modules.";

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    container("module").doc("4.0.0", "", "Answers as a Redis without modules does."),
    row("module|list", 2, ADMIN | NO_SCRIPT, list).tips(&["nondeterministic_output_order"])
        .doc("4.0.0", "", "Returns an empty list."),
    row("module|load", -3, MANAGES, load).doc("4.0.0", "path [arg [arg ...]]", REFUSED),
    row("module|loadex", -3, MANAGES, load)
        .doc("7.0.0", "path [CONFIG name value [CONFIG name value ...]] [ARGS arg [arg ...]]", REFUSED),
    row("module|unload", 3, MANAGES, unload).doc("4.0.0", "name", REFUSED),
    row("module|help", 2, ANY_TIME, super::help::help).doc("5.0.0", "", "Lists these subcommands."),
]};

fn list(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.array(0);
    Ok(())
}

fn load(_: &mut Context<'_>, _: Args<'_>) -> Outcome {
    log::warn!("Refusing MODULE LOAD: Slabline cannot load modules");
    Err(Error::fixed("ERR Error loading the extension. Please check the server logs."))
}

fn unload(_: &mut Context<'_>, _: Args<'_>) -> Outcome {
    Err(Error::fixed("ERR Error unloading module: no such module with that name"))
}
