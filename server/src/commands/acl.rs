//! `ACL`: managing users.

use std::path::PathBuf;

use slabline_protocol::Reply;

use super::help::{at_most, help};
use super::prelude::*;
use super::server::ON_ALL_NODES;
use crate::acl::{DEFAULT_USER, Selector, User};
use crate::args::int;
use crate::config::os_message;

const OPEN: u32 = NO_SCRIPT | ANY_TIME;
const MANAGES: u32 = ADMIN | OPEN;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: 0, rows: &[
    container("acl").doc("6.0.0", "", "Manages users and what they may do."),
    row("acl|setuser", -3, MANAGES, set_user).tips(ON_ALL_NODES).secrets(|_, _| true)
        .doc("6.0.0", "username [rule [rule ...]]", "Creates a user or changes one, by all of the rules or none."),
    row("acl|getuser", 3, MANAGES, get_user).secrets(|_, _| true)
        .doc("6.0.0", "username", "Returns a user's flags, password hashes and rules."),
    row("acl|deluser", -3, MANAGES, delete_users).tips(ON_ALL_NODES).secrets(|_, _| true)
        .doc("6.0.0", "username [username ...]", "Deletes users, and closes their connections."),
    row("acl|users", 2, MANAGES, |cx, _| list(cx, |user| user.name.to_vec()))
        .doc("6.0.0", "", "Returns the names of all users."),
    row("acl|list", 2, MANAGES, |cx, _| list(cx, User::line))
        .doc("6.0.0", "", "Returns all users, as the lines of an ACL file."),
    row("acl|whoami", 2, OPEN, who_am_i)
        .doc("6.0.0", "", "Returns the name of this connection's user."),
    row("acl|cat", -2, OPEN, categories)
        .doc("6.0.0", "[category]", "Lists the categories, or the commands in one."),
    row("acl|dryrun", -4, MANAGES, dry_run).secrets(|_, position| position > 3)
        .doc("7.0.0", "username command [arg [arg ...]]", "Says whether a user may run a request, without running it."),
    row("acl|genpass", -2, OPEN, generate_password)
        .doc("6.0.0", "[bits]", "Returns a random password in hexadecimal, of 256 bits unless told otherwise."),
    row("acl|log", -2, MANAGES, show_denials)
        .doc("6.0.0", "[count|RESET]", "Returns the latest denials and failed logins, 10 unless told otherwise, or forgets them."),
    row("acl|load", 2, MANAGES, load)
        .doc("6.0.0", "", "Replaces all users with those of the ACL file, unless it has an error."),
    row("acl|save", 2, MANAGES, save).tips(ON_ALL_NODES)
        .doc("6.0.0", "", "Writes all users to the ACL file."),
    row("acl|help", 2, ANY_TIME, help).doc("6.0.0", "", "Lists these subcommands."),
]};

fn set_user(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (name, config) = (args.bytes()?, &mut cx.server.config);
    User::check_name(name).map_err(|problem| Error::new(format!("ERR {problem}")))?;
    let has_all_channels = config.grants_all_channels();
    let user =
        config.users.get(name).map_or_else(|| User::new(name, has_all_channels), |user| User::clone(user));
    config.users.insert(user.with_rules(args.rest(), has_all_channels)?);
    cx.apply_users();
    cx.reply.ok();
    Ok(())
}

fn get_user(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    fn write_fields(reply: &mut Reply, selector: &Selector) {
        for (name, rules) in selector.fields() {
            reply.bulk(name);
            reply.bulk(rules.join(&b' '));
        }
    }
    let reply = &mut *cx.reply;
    let Some(user) = cx.server.config.users.get(args.bytes()?) else {
        reply.null();
        return Ok(());
    };
    reply.map(6);
    reply.bulk("flags");
    let flags = user.flags();
    reply.set(flags.len());
    flags.iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("passwords");
    reply.array(user.password_hashes.len());
    user.password_hashes.iter().for_each(|hash| reply.bulk(hash));
    write_fields(reply, &user.root);
    reply.bulk("selectors");
    reply.array(user.selectors.len());
    for selector in &user.selectors {
        reply.map(3);
        write_fields(reply, selector);
    }
    Ok(())
}

fn delete_users(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if args.rest().contains(&DEFAULT_USER) {
        return Err(Error::fixed("ERR The 'default' user cannot be removed"));
    }
    cx.reply.count(args.filter(|name| cx.server.config.users.remove(name)).count());
    cx.apply_users();
    Ok(())
}

fn list(cx: &mut Context<'_>, show: fn(&User) -> Vec<u8>) -> Outcome {
    let users = cx.server.config.users.iter();
    cx.reply.array(users.len());
    users.for_each(|user| cx.reply.bulk(show(user)));
    Ok(())
}

fn who_am_i(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.bulk(cx.session.user_name());
    Ok(())
}

fn categories(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    at_most(cx, &args, 1)?;
    let names: Vec<_> = match args.next() {
        None => category::NAMES.iter().map(|(_, name)| *name).collect(),
        Some(name) => {
            let unknown = || Error::quoting("ERR Unknown category '", &name[..name.len().min(128)], "'");
            let category = category::named(name).ok_or_else(unknown)?;
            TABLE
                .all()
                .filter(|command| command.categories & category != 0)
                .map(|command| command.name)
                .collect()
        }
    };
    cx.reply.array(names.len());
    names.iter().for_each(|name| cx.reply.bulk(name));
    Ok(())
}

fn dry_run(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (name, request, config) = (args.bytes()?, args.rest(), &cx.server.config);
    let user = config.users.get(name).ok_or_else(|| Error::quoting("ERR User '", name, "' not found"))?;
    let unknown = || Error::quoting("ERR Command '", request[0], "' not found");
    let command = config.commands.resolve(request).ok_or_else(unknown)?;
    if !command.accepts_len(request.len()) {
        return Err(Error::arity(command.name));
    }
    match user.check(command, request) {
        Ok(()) => cx.reply.ok(),
        Err(denial) => cx.reply.bulk(denial.explain(name, command, request)),
    }
    Ok(())
}

fn generate_password(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    at_most(cx, &args, 1)?;
    let bits @ 1..=4096 = args.next().map_or(Ok(256), int)? else {
        return Err(Error::fixed(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up \
             to 4096",
        ));
    };
    let mut digits = vec![0; (bits as usize).div_ceil(4)];
    getrandom::fill(&mut digits).map_err(|error| Error::new(format!("ERR No random numbers: {error}")))?;
    digits.iter_mut().for_each(|digit| *digit = b"0123456789abcdef"[usize::from(*digit % 16)]);
    cx.reply.bulk(digits);
    Ok(())
}

fn show_denials(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    at_most(cx, &args, 1)?;
    let reply = &mut *cx.reply;
    if args.take_keyword("reset") {
        cx.server.denials.entries.clear();
        reply.ok();
        return Ok(());
    }
    let entries = cx.server.denials.entries.iter().take(args.next().map_or(Ok(10), int)?.max(0) as usize);
    reply.array(entries.len());
    for entry in entries {
        let incident = &entry.incident;
        reply.map(10);
        reply.bulk("count");
        reply.int(entry.count as i64);
        ["reason", incident.reason.name(), "context", incident.context]
            .iter()
            .for_each(|text| reply.bulk(text));
        [b"object", &*incident.object, b"username", &incident.user].iter().for_each(|text| reply.bulk(text));
        reply.bulk("age-seconds");
        reply.double((cx.server.now_ms() - entry.last_ms) as f64 / 1000.0);
        reply.bulk("client-info");
        reply.bulk(&entry.client);
        for (name, number) in [
            ("entry-id", entry.id as i64),
            ("timestamp-created", entry.first_ms),
            ("timestamp-last-updated", entry.last_ms),
        ] {
            reply.bulk(name);
            reply.int(number);
        }
    }
    Ok(())
}

fn acl_file(cx: &Context<'_>) -> Outcome<PathBuf> {
    cx.server.config.aclfile.clone().ok_or(Error::fixed(
        "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL \
         SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in \
         order to store users in the Redis configuration.",
    ))
}

fn load(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let users = cx.server.config.read_users(&acl_file(cx)?);
    cx.server.config.users =
        users.map_err(|problem| Error::new(format!("ERR {problem}. No user has changed.")))?;
    cx.apply_users();
    cx.reply.ok();
    Ok(())
}

fn save(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let saved = cx.server.config.write_users(&acl_file(cx)?);
    saved.map_err(|error| {
        Error::new(format!("ERR There was an error trying to save the ACLs: {}", os_message(&error)))
    })?;
    cx.reply.ok();
    Ok(())
}
