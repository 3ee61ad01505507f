//! Generates `docs/commands.md` from the table, and keeps the committed page current.

use super::{Command, TABLE};
use crate::generated;

const PREAMBLE: &str = "\
# Commands

Every command that Slabline has, with the replies and error texts of Redis. Upper-case words are given as
they stand, in any letter case; `[a]` is optional, `<a|b>` is a choice, and `...` repeats.
";

fn line(command: &Command) -> String {
    let usage = format!("{} {}", command.name.replace('|', " ").to_uppercase(), command.syntax);
    format!("| `{}` | {} |\n", usage.trim_end().replace('|', "\\|"), command.summary.replace('|', "\\|"))
}

/// A container is listed through its subcommands, unless they have nothing of their own to say.
fn lines(command: &Command) -> String {
    let children = command.subcommands.iter().filter(|child| child.summary != command.summary);
    let children: String = children.map(line).collect();
    if children.is_empty() || command.accepts_len(1) { line(command) + &children } else { children }
}

fn page() -> String {
    let mut groups: Vec<(&str, String)> = Vec::new();
    for command in TABLE.commands() {
        match groups.iter_mut().find(|(group, _)| *group == command.group) {
            Some((_, rows)) => *rows += &lines(command),
            None => groups.push((command.group, lines(command))),
        }
    }
    let mut page =
        format!("<!-- Generated from the command table by: {} -->\n\n{PREAMBLE}", generated::COMMAND);
    for (group, rows) in groups {
        let title = group[..1].to_uppercase() + &group[1..].replace('-', " ");
        page += &format!("\n## {title}\n\n| Command | What it does |\n|---|---|\n{rows}");
    }
    page
}

#[test]
fn the_generated_reference_is_current() {
    generated::keep_current("docs/commands.md", &page());
}
