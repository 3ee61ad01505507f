//! A row, in the form of `COMMAND DOCS`, from which `redis-cli` makes its help and hints.

use slabline_protocol::Reply;

use crate::table::Command;
use crate::table::syntax::{self, Argument, Kind, Repeat};

/// Writes one entry of a map.
pub fn write(reply: &mut Reply, command: &Command) {
    let arguments = syntax::parse(command.syntax).expect("a test parses every row");
    let texts = [("summary", command.summary), ("since", command.since), ("group", command.group)];
    reply.bulk(command.name);
    begin_map(reply, &texts, &[!arguments.is_empty(), !command.subcommands.is_empty()]);
    if !arguments.is_empty() {
        write_arguments(reply, &arguments, &mut key_spec_indexes(command));
    }
    if !command.subcommands.is_empty() {
        reply.bulk("subcommands");
        reply.map(command.subcommands.len());
        command.subcommands.iter().for_each(|child| write(reply, child));
    }
}

/// Key arguments take the key specs in order, and the last spec serves any that are left.
fn key_spec_indexes(command: &Command) -> impl Iterator<Item = usize> {
    (0..command.keys.len()).chain(command.keys.len().checked_sub(1).into_iter().cycle())
}

/// Opens a map with `texts`. The caller adds one entry for each of `others` that is true.
fn begin_map(reply: &mut Reply, texts: &[(&str, &str)], others: &[bool]) {
    reply.map(texts.len() + others.iter().filter(|&&is_present| is_present).count());
    for (name, text) in texts {
        reply.bulk(name);
        reply.bulk(text);
    }
}

fn write_arguments(reply: &mut Reply, arguments: &[Argument], key_specs: &mut impl Iterator<Item = usize>) {
    reply.bulk("arguments");
    reply.array(arguments.len());
    for argument in arguments {
        let (name, children) = (argument.name(), argument.children());
        let key_spec = if argument.is_key() { key_specs.next() } else { None };
        let mut texts = vec![("name", &*name), ("type", type_name(argument, key_spec.is_some()))];
        texts.extend(children.is_empty().then_some(("display_text", &*name)));
        texts.extend(argument.token.map(|token| ("token", token)));
        let flags = [
            argument.is_optional.then_some("optional"),
            (argument.repeat != Repeat::No).then_some("multiple"),
            (argument.repeat == Repeat::WithToken).then_some("multiple_token"),
        ];
        let flags: Vec<_> = flags.into_iter().flatten().collect();

        begin_map(reply, &texts, &[key_spec.is_some(), !flags.is_empty(), !children.is_empty()]);
        if let Some(index) = key_spec {
            reply.bulk("key_spec_index");
            reply.count(index);
        }
        if !flags.is_empty() {
            reply.bulk("flags");
            reply.set(flags.len());
            flags.iter().for_each(|flag| reply.status(flag));
        }
        if !children.is_empty() {
            write_arguments(reply, children, key_specs);
        }
    }
}

/// A value's type goes by its name. `redis-cli` drops its hint when a word does not fit the type, so a
/// name that is not a number in every command stays a string.
fn type_name(argument: &Argument, is_key: bool) -> &'static str {
    match argument.kind {
        Kind::Token => "pure-token",
        Kind::OneOf(_) => "oneof",
        Kind::Block(_) => "block",
        Kind::Value(_) if is_key => "key",
        Kind::Value("pattern") => "pattern",
        Kind::Value("unix-time-seconds" | "unix-time-milliseconds") => "unix-time",
        Kind::Value(
            "client-id" | "count" | "cursor" | "db" | "index" | "milliseconds" | "numfields" | "numkeys"
            | "protover" | "seconds",
        ) => "integer",
        Kind::Value(_) => "string",
    }
}
