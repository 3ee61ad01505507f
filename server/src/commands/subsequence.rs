//! The longest common subsequence of two strings.

use slabline_protocol::Reply;
use slabline_storage::{Str, Text};

use super::prelude::*;
use crate::lcs::{self, Match};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", categories: category::STRING, rows: &[
    row("lcs", -3, READ, lcs).keys(&[keys(1, 1, 1, RO | ACCESS)])
        .doc("7.0.0", "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]",
            "Returns the longest subsequence that two strings share, or its length, or where it lies."),
]};

#[derive(Default)]
struct Options {
    only_len: bool,
    positions: bool,
    min_run_len: usize,
    with_run_len: bool,
}

impl Options {
    fn parse(mut args: Args<'_>) -> Outcome<Self> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match &*option {
                b"len" => options.only_len = true,
                b"idx" => options.positions = true,
                b"minmatchlen" => options.min_run_len = args.int()?.try_into().unwrap_or(0),
                b"withmatchlen" => options.with_run_len = true,
                _ => return Err(Error::SYNTAX),
            }
        }
        if options.only_len && options.positions {
            return Err(Error::fixed("ERR If you want both the length and indexes, please just use IDX."));
        }
        Ok(options)
    }
}

fn lcs(cx: &mut Context<'_>, mut args: Args<'_>) -> Outcome {
    let items = cx.store.get_all([args.key()?, args.key()?]);
    let (a, b) = (text(items[0])?, text(items[1])?);
    let options = Options::parse(args)?;
    // Redis's limit, for its table of four bytes a cell. Here it bounds the time as well.
    if (a.len() + 1).saturating_mul(b.len() + 1) > cx.server.config.proto_max_bulk_len / 4 {
        return Err(Error::fixed(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    if options.only_len {
        cx.reply.count(lcs::length(&a, &b));
    } else if options.positions {
        reply_positions(cx.reply, &lcs::matches(&a, &b), &options);
    } else {
        let runs = lcs::matches(&a, &b);
        cx.reply.bulk(runs.iter().rev().map(|run| &a[run.a_start..][..run.len]).collect::<Vec<_>>().concat());
    }
    Ok(())
}

/// A missing key counts as empty.
fn text(item: Option<Item<'_>>) -> Outcome<Text<'_>> {
    let string = item.map_or(Ok(Str::Short(b"")), Item::string);
    string.map(Str::text).or(Err(Error::fixed("ERR The specified keys must contain string values")))
}

fn reply_positions(reply: &mut Reply, runs: &[Match], options: &Options) {
    let shown = runs.iter().filter(|run| run.len >= options.min_run_len);
    reply.map(2);
    reply.bulk("matches");
    reply.array(shown.clone().count());
    for run in shown {
        reply.array(2 + usize::from(options.with_run_len));
        for start in [run.a_start, run.b_start] {
            reply.array(2);
            reply.count(start);
            reply.count(start + run.len - 1);
        }
        if options.with_run_len {
            reply.count(run.len);
        }
    }
    reply.bulk("len");
    reply.count(runs.iter().map(|run| run.len).sum());
}
