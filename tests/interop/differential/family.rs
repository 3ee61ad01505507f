//! The files in `tests/interop/families`, and the steps that they generate.
//!
//! Each `NAME.rules` is a family, found at run time. An indented line continues the one before it.
//!
//! | Line | Meaning |
//! |---|---|
//! | `<name> = PATTERN` | A term, visible in every file; see [`super::pattern`] |
//! | `PATTERN => CHECK ; PATTERN ...` | A rule: commands that run in a row; see [`super::check`] |
//! | `3: RULE` | A rule of weight 3 instead of 10 |
//! | `! RULE` | A rule that is never mangled; others now and then lose or gain an argument |
//! | `setup: RULE` | Runs at the start of each round |
//! | `audit TYPE: RULE` | Reads all of the key `$1` at the end of a round, if it has that type |
//!
//! Steps are dropped freely while shrinking, so each must leave both servers in the same state whatever ran
//! before it. A rule with a random effect therefore ends by deleting its key. For the same reason, `@cursor`
//! stands for a whole walk: the command is repeated until its cursor is 0, and all pages count as one reply.

use std::collections::HashMap;
use std::path::Path;
use std::{fmt, fs};

use fastrand::Rng;
use slabline_test_support::quote;

use super::check::Check;
use super::pattern::{Args, Generator, Pattern, Terms, pick_weighted, split_weight};

const DEFAULT_WEIGHT: u32 = 10;
const MANGLED_PERCENT: u8 = 5;
/// Steps from other families than the round's own bring keys of the wrong type and changes of database.
const FOREIGN_PERCENT: u8 = 10;

#[derive(Clone)]
pub struct Request {
    pub args: Args,
    pub check: Check,
}

impl Request {
    pub fn new(args: &[&str], check: Check) -> Self {
        Self { args: args.iter().map(|&arg| arg.into()).collect(), check }
    }

    pub fn cursor_position(&self) -> Option<usize> {
        self.args.iter().position(|arg| arg == b"@cursor")
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_ARGS: usize = 30;
        let show = |arg: &Vec<u8>| {
            let quoted = quote(arg);
            let plain = !arg.is_empty() && quoted.len() == arg.len() + 2 && !arg.contains(&b' ');
            if plain { arg.escape_ascii().to_string() } else { quoted }
        };
        f.write_str(&self.args.iter().take(SHOWN_ARGS).map(show).collect::<Vec<_>>().join(" "))?;
        if self.args.len() > SHOWN_ARGS {
            write!(f, " ...({} arguments)", self.args.len())?;
        }
        Ok(())
    }
}

/// What one use of a rule generated.
#[derive(Clone)]
pub struct Step<'g> {
    /// The rule's file and line.
    pub origin: &'g str,
    pub requests: Vec<Request>,
}

struct Command {
    pattern: Pattern,
    check: Check,
    /// Runs just before, to give the check what it needs to know.
    context: Option<Pattern>,
}

struct Rule {
    origin: String,
    commands: Vec<Command>,
    may_be_mangled: bool,
}

impl Rule {
    fn parse(origin: String, text: &str) -> Self {
        let intact = text.trim_start().strip_prefix('!');
        let commands = intact.unwrap_or(text).split(" ; ").map(|command| {
            let (pattern, check) = command.split_once(" => ").unwrap_or((command, "exact"));
            let (check, context) = Check::parse(check.trim());
            Command { pattern: Pattern::parse(pattern), check, context: context.map(Pattern::parse) }
        });
        Self { origin, commands: commands.collect(), may_be_mangled: intact.is_none() }
    }
}

#[derive(Default)]
pub struct Grammar {
    terms: Terms,
    families: Vec<Vec<(u32, Rule)>>,
    setup: Vec<Rule>,
    audits: HashMap<String, Rule>,
}

impl Grammar {
    /// Loads the families named in a comma-separated list, or all of them.
    pub fn load(wanted: Option<&str>) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop/families");
        for name in wanted.iter().flat_map(|names| names.split(',')) {
            assert!(folder.join(format!("{name}.rules")).exists(), "there is no family {name}");
        }
        let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "rules"));
        paths.sort();

        let mut grammar = Self::default();
        for path in paths {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let is_wanted = wanted.is_none_or(|names| names.split(',').any(|wanted| wanted == name));
            grammar.add_family(name, &fs::read_to_string(&path).unwrap(), is_wanted);
        }
        grammar
    }

    pub fn add_family(&mut self, name: &str, text: &str, is_wanted: bool) {
        let mut rules = Vec::new();
        for (number, line) in logical_lines(text) {
            let origin = format!("{name}.rules:{number}");
            if let Some((term, pattern)) = line.strip_prefix('<').and_then(|rest| rest.split_once("> = ")) {
                let previous = self.terms.insert(term.to_owned(), Pattern::parse(pattern));
                assert!(previous.is_none(), "{origin}: <{term}> is defined twice");
            } else if let Some((kind, rule)) =
                line.strip_prefix("audit ").and_then(|rest| rest.split_once(':'))
            {
                self.audits.insert(kind.to_owned(), Rule::parse(origin, rule));
            } else if let Some(rule) = line.strip_prefix("setup:") {
                self.setup.extend(is_wanted.then(|| Rule::parse(origin, rule)));
            } else {
                let (weight, rule) = split_weight(&line).unwrap_or((DEFAULT_WEIGHT, &line));
                rules.push((weight, Rule::parse(origin, rule)));
            }
        }
        if is_wanted && !rules.is_empty() {
            self.families.push(rules);
        }
    }

    /// The start of a round, which shrinking leaves alone.
    pub fn setup(&self, rng: &mut Rng) -> Vec<Step<'_>> {
        let hello = Request::new(&["HELLO", if rng.bool() { "2" } else { "3" }], Check::Type);
        let start =
            Step { origin: "the setup", requests: vec![Request::new(&["FLUSHALL"], Check::Exact), hello] };
        [start].into_iter().chain(self.setup.iter().map(|rule| self.step(rule, None, rng))).collect()
    }

    pub fn steps(&self, count: usize, rng: &mut Rng) -> Vec<Step<'_>> {
        let own = rng.usize(..self.families.len());
        let step = |_| {
            let family = if rng.u8(..100) < FOREIGN_PERCENT { rng.usize(..self.families.len()) } else { own };
            let rule = pick_weighted(&self.families[family], rng);
            let mut step = self.step(rule, None, rng);
            if rule.may_be_mangled && rng.u8(..100) < MANGLED_PERCENT {
                let first_command = usize::from(rule.commands[0].context.is_some());
                mangle(&mut step.requests[first_command].args, rng);
            }
            step
        };
        (0..count).map(step).collect()
    }

    /// The requests that read all of a key.
    pub fn audit(&self, kind: &str, key: &[u8]) -> Vec<Request> {
        let rule = self.audits.get(kind).unwrap_or_else(|| panic!("no family has an `audit {kind}:` line"));
        let subject = vec![Vec::new(), key.to_vec()];
        let mut rng = Rng::with_seed(0);
        [&self.audits["any"], rule]
            .map(|rule| self.step(rule, Some(subject.clone()), &mut rng).requests)
            .concat()
    }

    fn step<'g>(&self, rule: &'g Rule, mut first_command: Option<Args>, rng: &mut Rng) -> Step<'g> {
        let mut generate = |pattern, first_command: &[Vec<u8>]| {
            Generator { terms: &self.terms, rng, first_command }.args(pattern)
        };
        let mut requests = Vec::new();
        for command in &rule.commands {
            let args = generate(&command.pattern, first_command.as_deref().unwrap_or_default());
            let first_command = first_command.get_or_insert_with(|| args.clone());
            if let Some(context) = &command.context {
                requests.push(Request { args: generate(context, first_command), check: Check::Ignored });
            }
            requests.push(Request { args, check: command.check });
        }
        Step { origin: &rule.origin, requests }
    }
}

/// Only the tail changes, so that no small number moves to where it would be a TTL.
fn mangle(args: &mut Args, rng: &mut Rng) {
    if args.len() > 1 && rng.bool() {
        args.truncate(rng.usize(1..args.len()));
    } else {
        args.push(b"surplus".to_vec());
    }
}

/// Lines with their numbers, without comments, and with continuations joined.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    for (number, line) in
        (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    {
        match lines.last_mut() {
            Some((_, previous)) if line.starts_with(' ') => previous.push_str(line),
            _ => lines.push((number, line.to_owned())),
        }
    }
    lines
}
