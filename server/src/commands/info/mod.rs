//! `INFO`: which sections a request selects, and how their fields are written.

mod footprint;
mod sections;

use std::fmt::{Display, Write};

pub use footprint::{Footprint, human_size};

use super::prelude::*;

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "server", categories: category::DANGEROUS, rows: &[
    row("info", -1, ANY_TIME, info)
        .tips(&["nondeterministic_output", "request_policy:all_shards", "response_policy:special"])
        .doc("1.0.0", "[section [section ...]]",
            "Reports the server's state and counters: the named sections, or default, all or everything."),
]};

struct Section {
    title: &'static str,
    is_default: bool,
    write: fn(&mut Context<'_>, &mut Report),
}

impl Section {
    fn is_selected_by(&self, name: &[u8]) -> bool {
        let is = |word: &str| name.eq_ignore_ascii_case(word.as_bytes());
        is(self.title) || is("all") || is("everything") || (self.is_default && is("default"))
    }
}

const USUAL_BYTES: usize = 8192;

struct Report(String);

impl Report {
    fn begin_section(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        _ = write!(self.0, "{gap}# {title}\r\n");
    }

    /// A line break in the value, as a path can have, would start a field of its own.
    fn field(&mut self, name: impl Display, value: impl Display) {
        let start = self.0.len();
        _ = write!(self.0, "{name}:{value}");
        if memchr::memchr2(b'\r', b'\n', &self.0.as_bytes()[start..]).is_some() {
            let line = self.0.split_off(start).replace(['\r', '\n'], " ");
            self.0 += &line;
        }
        self.0 += "\r\n";
    }

    /// A number of bytes, and the same for people to read.
    fn size(&mut self, name: &str, bytes: usize) {
        self.field(name, bytes);
        self.field(format_args!("{name}_human"), human_size(bytes));
    }
}

fn info(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let names = if args.is_empty() { &[&b"default"[..]] } else { args.rest() };
    let mut report = Report(String::with_capacity(USUAL_BYTES));
    for section in sections::ALL {
        if names.iter().any(|name| section.is_selected_by(name)) {
            report.begin_section(section.title);
            (section.write)(cx, &mut report);
        }
    }
    cx.reply.verbatim(report.0);
    Ok(())
}
