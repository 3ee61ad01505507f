//! Client-side caching.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use super::client::{CLIENT, either};
use super::prelude::*;
use crate::engine::{ClientKey, Mode, Scope, Tracker};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "connection", categories: category::CONNECTION, rows: &[
    row("client|tracking", -3, CLIENT, tracking)
        .doc("6.0.0", "<ON|OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
            "Has this connection told when keys that it has read change, or with BCAST, any keys under its prefixes."),
    row("client|caching", 3, CLIENT, caching)
        .doc("6.0.0", "<YES|NO>", "Says whether the keys of the next command are tracked, under OPTIN or OPTOUT."),
    row("client|getredir", 2, CLIENT, get_redirect)
        .doc("6.0.0", "", "Returns the id to which invalidations go: 0 for this connection, -1 if tracking is off."),
    row("client|trackinginfo", 2, CLIENT, tracking_info)
        .doc("6.2.0", "", "Describes this connection's tracking: its options, redirection and prefixes."),
]};

#[derive(Default)]
struct Options<'a> {
    redirect: Option<(u64, ClientKey)>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl<'a> Options<'a> {
    fn parse(cx: &Context<'_>, mut args: Args<'a>) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"redirect" if options.redirect.is_some() && !args.is_empty() => {
                    return Err(Error::fixed("ERR A client can only redirect to a single other client"));
                }
                b"redirect" => {
                    let id = args.int()?;
                    let other = || cx.server.clients.with_id(id).map(|client| &client.session);
                    let target = Some(&*cx.session).filter(|own| own.id as i64 == id).or_else(other);
                    let missing = Error::fixed("ERR The client ID you want redirect to does not exist");
                    options.redirect = Some(target.map(|session| (session.id, session.key)).ok_or(missing)?);
                }
                b"prefix" => options.prefixes.push(args.bytes()?),
                b"bcast" => options.broadcast = true,
                b"optin" => options.opt_in = true,
                b"optout" => options.opt_out = true,
                b"noloop" => options.no_loop = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(options)
    }

    /// The scope that they ask for, if a client that has the `current` one may change to it.
    fn scope(&self, current: Option<Scope>) -> Outcome<Scope> {
        let switch = |modes: &str| {
            Error::new(format!(
                "ERR You can't switch {modes} before disabling tracking for this client, and then re-enabling \
                 it with a different mode."
            ))
        };
        if !self.broadcast && !self.prefixes.is_empty() {
            return Err(Error::fixed("ERR PREFIX option requires BCAST mode to be enabled"));
        }
        if current.is_some_and(|scope| (scope == Scope::Prefixes) != self.broadcast) {
            return Err(switch("BCAST mode on/off"));
        }
        match (self.broadcast, self.opt_in, self.opt_out, current) {
            (true, false, false, _) => Ok(Scope::Prefixes),
            (true, ..) => Err(Error::fixed("ERR OPTIN and OPTOUT are not compatible with BCAST")),
            (_, true, true, _) => Err(Error::fixed("ERR You can't specify both OPTIN mode and OPTOUT mode")),
            (_, true, _, Some(Scope::OptOut)) | (_, _, true, Some(Scope::OptIn)) => {
                Err(switch("OPTIN/OPTOUT mode"))
            }
            (_, true, ..) => Ok(Scope::OptIn),
            (_, _, true, _) => Ok(Scope::OptOut),
            _ => Ok(Scope::Reads),
        }
    }
}

/// One of `known` that begins with `prefix`, or with which it begins. Apart from the empty one, none of
/// them overlap, so only its neighbours can.
fn overlapping<'a>(known: &'a BTreeSet<Box<[u8]>>, prefix: &[u8]) -> Option<&'a [u8]> {
    let before = known.range::<[u8], _>((Unbounded, Included(prefix))).next_back();
    let after = known.range::<[u8], _>((Included(prefix), Unbounded)).next();
    let mut candidates = [known.first(), before, after].into_iter().flatten().map(|other| &**other);
    candidates.find(|other| other.starts_with(prefix) || prefix.starts_with(other))
}

fn check_prefixes(tracker: Option<&Tracker>, prefixes: &[&[u8]]) -> Outcome {
    let overlap = |one: &[u8], kind: &str, other: &[u8]| {
        let quoted = [one, b"' overlaps with ", kind.as_bytes(), b" prefix '", other].concat();
        Err(Error::quoting("ERR Prefix '", &quoted, "'. Prefixes for a single client must not overlap."))
    };
    let mut provided = BTreeSet::new();
    for &prefix in prefixes {
        if let Some(earlier) = overlapping(&provided, prefix) {
            return overlap(earlier, "another provided", prefix);
        }
        if let Some(existing) = tracker.and_then(|tracker| overlapping(&tracker.prefixes, prefix)) {
            return overlap(prefix, "an existing", existing);
        }
        provided.insert(prefix.into());
    }
    Ok(())
}

fn tracking(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let (switch, mut options) = (args.bytes()?, Options::parse(cx, args)?);
    if either(switch, "on", "off")? {
        let tracker = cx.server.tracking.tracker(cx.session);
        let scope = options.scope(tracker.map(|tracker| tracker.scope))?;
        check_prefixes(tracker, &options.prefixes)?;
        if options.broadcast && options.prefixes.is_empty() {
            options.prefixes.push(b"");
        }
        cx.track(scope, options.no_loop, options.redirect, &options.prefixes);
    } else {
        cx.server.stop_tracking(cx.session, cx.store);
    }
    cx.reply.ok();
    Ok(())
}

fn caching(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let tracker = cx.server.tracking.tracker(cx.session).ok_or(Error::fixed(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled",
    ))?;
    let (word, mode, scope) = match either(args.bytes()?, "yes", "no")? {
        true => ("YES", "OPTIN", Scope::OptIn),
        false => ("NO", "OPTOUT", Scope::OptOut),
    };
    if tracker.scope != scope {
        return Err(Error::new(format!(
            "ERR CLIENT CACHING {word} is only valid when tracking is enabled in {mode} mode."
        )));
    }
    cx.session.mode |= Mode::CACHING;
    cx.reply.ok();
    Ok(())
}

pub fn redirect_id(tracker: Option<&Tracker>) -> i64 {
    tracker.map_or(-1, |tracker| tracker.redirect.unwrap_or(0) as i64)
}

fn get_redirect(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    cx.reply.int(redirect_id(cx.server.tracking.tracker(cx.session)));
    Ok(())
}

fn tracking_info(cx: &mut Context<'_>, _: Args<'_>) -> Outcome {
    let (tracker, reply) = (cx.server.tracking.tracker(cx.session), &mut *cx.reply);
    let (scope, is_marked) = (tracker.map(|tracker| tracker.scope), cx.session.mode.contains(Mode::CACHING));
    let flags = [
        (tracker.is_some(), "on"),
        (tracker.is_none(), "off"),
        (scope == Some(Scope::Prefixes), "bcast"),
        (scope == Some(Scope::OptIn), "optin"),
        (scope == Some(Scope::OptIn) && is_marked, "caching-yes"),
        (scope == Some(Scope::OptOut), "optout"),
        (scope == Some(Scope::OptOut) && is_marked, "caching-no"),
        (tracker.is_some_and(|tracker| tracker.ignores_own_writes), "noloop"),
        (tracker.is_some_and(|tracker| tracker.is_redirect_broken), "broken_redirect"),
    ];
    let flags = flags.iter().filter(|(is_set, _)| *is_set);
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.clone().count());
    flags.for_each(|(_, name)| reply.bulk(name));
    reply.bulk("redirect");
    reply.int(redirect_id(tracker));
    reply.bulk("prefixes");
    reply.array(tracker.map_or(0, |tracker| tracker.prefixes.len()));
    tracker.iter().flat_map(|tracker| &tracker.prefixes).for_each(|prefix| reply.bulk(prefix));
    Ok(())
}
