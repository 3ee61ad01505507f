//! Generates `redis.conf.example` from the table, and keeps the committed file current.

use super::Config;
use super::directive::{Directive, Status, Traits};
use super::syntax::Syntax;
use super::table::SECTIONS;
use crate::generated;

const PREAMBLE: &str = "\
# Slabline's directives, each with its default. To change one, copy this file, remove the # before
# the directive, and run: slabline /path/to/redis.conf
#
# A line holds a directive and its values, and a later line overrides an earlier one. Put a value
# with spaces in quotes; double quotes also take escapes such as \\n and \\x41. A comment has a line
# of its own. Sizes take k, m and g (powers of 1000) or kb, mb and gb (powers of 1024).
#
# Every directive is also an option (--port 7000), and CONFIG SET changes it unless noted.
#
";

fn describe(directive: &Directive) -> String {
    let mut notes = vec![directive.help.to_string()];
    if let Syntax::OneOf(names) = directive.syntax {
        notes.push(format!("One of: {}.", names.join(", ")));
    }
    if let Some((_, aliases)) = directive.names.split_once(' ') {
        notes.push(format!("Also called {aliases}."));
    }
    let note = match directive.status {
        Status::Working if directive.has(Traits::IMMUTABLE | Traits::FILE_ONLY) => "Read at start-up only.",
        Status::Working if directive.has(Traits::PROTECTED) => "CONFIG SET needs enable-protected-configs.",
        Status::Working => "",
        Status::Inert => "No effect in Slabline.",
        Status::Coming => "No effect yet.",
        Status::Refused => "Not supported yet: setting it is an error.",
    };
    notes.push(note.into());
    notes.join(" ")
}

fn comment(text: &str) -> String {
    const WIDTH: usize = 100;
    let mut lines = vec![String::from("#")];
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(format!("# {word}")),
        }
    }
    lines.join("\n")
}

fn example() -> String {
    let defaults = Config { dir: "./".into(), ..Config::default() };
    let mut text =
        format!("{PREAMBLE}# Generated from server/src/config/table.rs by: {}\n", generated::COMMAND);
    for (title, directives) in SECTIONS {
        text += &format!("\n{:#<100}\n", format!("#### {title} "));
        for directive in *directives {
            text += &format!("\n{}\n#{}\n", comment(&describe(directive)), directive.line(&defaults));
        }
    }
    text
}

#[test]
fn the_generated_example_is_current() {
    generated::keep_current("redis.conf.example", &example());
}
