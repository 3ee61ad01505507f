//! A row, in the form of `COMMAND INFO`.

use slabline_protocol::Reply;

use crate::commands::prelude::*;

pub fn write(reply: &mut Reply, command: &Command) {
    reply.array(10);
    reply.bulk(command.name);
    reply.int(command.arity.into());
    write_flags(reply, "", command.flags, FLAG_NAMES);
    key_range(command.keys).into_iter().for_each(|number| reply.int(number as i64));
    write_flags(reply, "@", command.categories, category::NAMES);
    reply.set(command.tips.len());
    command.tips.iter().for_each(|tip| reply.bulk(tip));
    reply.set(command.keys.len());
    command.keys.iter().for_each(|spec| write_key_spec(reply, spec));
    match command.subcommands.len() {
        0 => reply.set(0),
        len => reply.array(len),
    }
    command.subcommands.iter().for_each(|child| write(reply, child));
}

pub fn write_flags(reply: &mut Reply, prefix: &str, flags: u32, names: &'static [(u32, &'static str)]) {
    let names = names_of(flags, names);
    reply.set(names.clone().count());
    names.for_each(|name| reply.status([prefix, name].concat()));
}

/// The first key, last key and step that clients older than key specs go by. They cover the keys that
/// stand together in fixed places.
fn key_range(specs: &[KeySpec]) -> [isize; 3] {
    let fixed = specs.iter().filter_map(|spec| match (spec.begin, spec.find) {
        (Begin::At(at), Find::Range { last, step, .. }) => {
            Some([at as isize, if last < 0 { last } else { at as isize + last }, step as isize])
        }
        _ => None,
    });
    let joined = fixed.reduce(|range, next| match (range, next) {
        ([first, last, 1], [next_first, next_last, 1]) if next_first == last + 1 => [first, next_last, 1],
        _ => range,
    });
    joined.unwrap_or_default()
}

fn write_key_spec(reply: &mut Reply, spec: &KeySpec) {
    reply.map(3);
    reply.bulk("flags");
    write_flags(reply, "", spec.flags, KEY_FLAG_NAMES);
    reply.bulk("begin_search");
    match spec.begin {
        Begin::At(at) => write_step(reply, "index", None, &[("index", at as isize)]),
        Begin::After { keyword, from } => write_step(reply, "keyword", Some(keyword), &[("startfrom", from)]),
        Begin::Custom(_) => write_step(reply, "unknown", None, &[]),
    }
    reply.bulk("find_keys");
    match (spec.begin, spec.find) {
        (Begin::Custom(_), _) => write_step(reply, "unknown", None, &[]),
        (_, Find::Range { last, step, share }) => {
            let numbers = [("lastkey", last), ("keystep", step as isize), ("limit", share as isize)];
            write_step(reply, "range", None, &numbers);
        }
        (_, Find::Counted { step }) => {
            write_step(
                reply,
                "keynum",
                None,
                &[("keynumidx", 0), ("firstkey", 1), ("keystep", step as isize)],
            );
        }
    }
}

/// One of the two steps by which a key spec finds its keys.
fn write_step(reply: &mut Reply, kind: &str, keyword: Option<&str>, numbers: &[(&str, isize)]) {
    reply.map(2);
    ["type", kind, "spec"].iter().for_each(|text| reply.bulk(text));
    reply.map(usize::from(keyword.is_some()) + numbers.len());
    if let Some(keyword) = keyword {
        reply.bulk("keyword");
        reply.bulk(keyword.to_uppercase());
    }
    for &(name, number) in numbers {
        reply.bulk(name);
        reply.int(number as i64);
    }
}
