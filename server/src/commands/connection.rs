//! The conversation itself.

use slabline_protocol::Version;

use super::prelude::*;
use crate::REDIS_VERSION;
use crate::acl::DEFAULT_USER;
use crate::args::Keyword;
use crate::engine::Mode;

const HANDSHAKE: u32 = NO_SCRIPT | ANY_TIME | FAST | NO_AUTH | WHILE_BUSY;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "connection", categories: category::CONNECTION, rows: &[
    row("ping", -1, FAST | WHILE_SUBSCRIBED, ping).tips(&["request_policy:all_shards", "response_policy:all_succeeded"])
        .doc("1.0.0", "[message]", "Answers PONG, or the message."),
    row("echo", 2, ANY_TIME | FAST, echo)
        .doc("1.0.0", "message", "Answers with the message."),
    row("hello", -1, HANDSHAKE, hello).secrets(is_hello_secret)
        .doc("6.0.0", "[protover [AUTH username password] [SETNAME clientname]]",
            "Chooses RESP2 or RESP3, can log in and name the connection, and describes the server."),
    row("auth", -2, HANDSHAKE, auth).secrets(|_, _| true)
        .doc("1.0.0", "[username] password", "Logs in as a user, or as the default user."),
    row("select", 2, ANY_TIME | FAST, select)
        .doc("1.0.0", "index", "Switches this connection to another database."),
    row("reset", 1, HANDSHAKE | NEVER_QUEUED | WHILE_SUBSCRIBED, reset)
        .doc("6.2.0", "", "Makes this connection like a new one: RESP2, database 0, no name, logged out."),
    row("quit", -1, HANDSHAKE | NEVER_QUEUED | WHILE_SUBSCRIBED, quit)
        .doc("1.0.0", "", "Closes this connection once its replies are sent."),
]};

fn ping(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match args.rest() {
        // In RESP2, a subscriber expects everything in the form of a message.
        [] | [_] if cx.session.mode.contains(Mode::SUBSCRIBED) && !cx.reply.is_resp3() => {
            cx.reply.array(2);
            cx.reply.bulk("pong");
            cx.reply.bulk(args.rest().first().copied().unwrap_or_default());
        }
        [] => cx.reply.raw(b"+PONG\r\n"),
        [message] => cx.reply.bulk(message),
        _ => return Err(Error::arity(cx.command.name)),
    }
    Ok(())
}

fn echo(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let message = args.bytes()?;
    cx.replay_tag(message).or_else(|| cx.replay_key_rule(message));
    cx.reply.bulk(message);
    Ok(())
}

fn hello(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let version = match args.next().map(crate::args::int) {
        None => cx.reply.version,
        Some(Ok(2)) => Version::Resp2,
        Some(Ok(3)) => Version::Resp3,
        Some(Ok(_)) => return Err(Error::fixed("NOPROTO unsupported protocol version")),
        Some(Err(_)) => return Err(Error::fixed("ERR Protocol version is not an integer or out of range")),
    };
    let (mut login, mut name) = (None, None);
    while let Some(option) = args.rest().first() {
        if args.len() > 2 && args.take_keyword("auth") {
            login = Some((args.bytes()?, args.bytes()?));
        } else if args.len() > 1 && args.take_keyword("setname") {
            name = Some(client_name(args.bytes()?)?);
        } else {
            return Err(Error::quoting("ERR Syntax error in HELLO option '", option, "'"));
        }
    }
    if let Some((user, password)) = login {
        cx.log_in(args.request()[0], user, password)?;
    }
    if cx.session.needs_password(&cx.server.config) {
        return Err(Error::fixed(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> \
             AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol \
             version at the same time",
        ));
    }
    if let Some(name) = name {
        cx.session.name = name;
    }

    let reply = &mut *cx.reply;
    reply.version = version;
    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|text| reply.bulk(text));
    reply.int(version as i64);
    reply.bulk("id");
    reply.int(cx.session.id as i64);
    [
        "mode",
        "standalone",
        "role",
        if cx.server.replication.is_replica() { "replica" } else { "master" },
        "modules",
    ]
    .iter()
    .for_each(|text| reply.bulk(text));
    reply.array(0);
    Ok(())
}

/// From the first argument that is out of place, any could be the password.
fn is_hello_secret(request: &[&[u8]], position: usize) -> bool {
    if !matches!(request[1], b"2" | b"3") {
        return true;
    }
    let mut option = 2;
    while option <= position {
        let (len, is_secret) = match &*Keyword::new(request[option]) {
            b"auth" => (3, position > option),
            b"setname" => (2, false),
            _ => return true,
        };
        option += len;
        if position < option {
            return is_secret;
        }
    }
    false
}

fn auth(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    match args.rest() {
        [_] if cx.server.config.users.default_user().takes_any_password() => {
            return Err(Error::fixed(
                "ERR AUTH <password> called without any password configured for the default user. Are you \
                 sure your configuration is correct?",
            ));
        }
        [password] => cx.log_in(args.request()[0], DEFAULT_USER, password)?,
        [user, password] => cx.log_in(args.request()[0], user, password)?,
        _ => return Err(Error::SYNTAX),
    }
    cx.reply.ok();
    Ok(())
}

pub fn client_name(name: &[u8]) -> Outcome<Vec<u8>> {
    label(b"Client names", name)
}

/// Text that can stand as one field of a `CLIENT LIST` line.
pub fn label(subject: &[u8], text: &[u8]) -> Outcome<Vec<u8>> {
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(Error::quoting(
            "ERR ",
            subject,
            " cannot contain spaces, newlines or special characters.",
        ));
    }
    Ok(text.to_vec())
}

fn select(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let db = i32::try_from(args.int()?).map_err(|_| {
        Error::fixed("ERR value is out of range, value must between -2147483648 and 2147483647")
    })?;
    let db = usize::try_from(db).ok().filter(|&db| db < cx.store.databases());
    cx.select(db.ok_or(Error::fixed("ERR DB index is out of range"))?);
    cx.reply.ok();
    Ok(())
}

fn reset(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    if cx.session.mode.intersects(Mode::REPLICA | Mode::PRIMARY) {
        return Err(Error::fixed("ERR can only reset normal client connections"));
    }
    cx.end_transaction();
    cx.server.stop_monitoring(cx.session);
    cx.server.stop_tracking(cx.session, cx.store);
    cx.server.unsubscribe_all(cx.session, cx.store);
    cx.session.mode -= Mode::NO_REPLIES | Mode::SKIP_REPLY;
    cx.select(0);
    cx.reply.version = Version::Resp2;
    cx.session.name = Vec::new();
    cx.session.log_out(&cx.server.config.users);
    set_no_evict(cx, false);
    set_no_touch(cx, false);
    cx.reply.status("RESET");
    Ok(())
}

/// Takes effect from the next command on, even within a pipeline.
pub fn set_no_evict(cx: &mut Context<'_>, no_evict: bool) {
    cx.session.no_evict = no_evict;
    cx.reply.set_limit(cx.server.output_limit_bytes(cx.session));
}

/// Takes effect from the next command on, even within a pipeline.
pub fn set_no_touch(cx: &mut Context<'_>, no_touch: bool) {
    cx.session.no_touch = no_touch;
    cx.store.count_lookups_as_use(!no_touch);
}

fn quit(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.session.mode |= Mode::CLOSING;
    cx.reply.ok();
    Ok(())
}
