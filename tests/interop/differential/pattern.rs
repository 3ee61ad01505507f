//! Patterns that generate a command's arguments.
//!
//! | Pattern | Generates |
//! |---|---|
//! | `word` | Itself; an uppercase word sometimes in another letter case |
//! | `"a b\x00"` | Exactly these bytes; `\xNN` is the only escape |
//! | `-5..20` | An integer in this inclusive range |
//! | `<name>` | What the term of that name generates |
//! | `$1` | That argument of the rule's first command |
//! | `( a \| 3:b c )` | One alternative, here the second three times as often |
//! | `[ a \| b ]` | One alternative, or nothing |
//! | `{ a \| b }` | Up to four alternatives in any order, repeats included |
//! | `a*1..3` | `a`, one to three times |
//! | `#a*1..3` | The same, after the number of times |
//! | `a^300` | One argument: the bytes of `a`, 300 times |
//! | `a&b` | One argument: the bytes of `a`, then those of `b` |

use std::collections::HashMap;
use std::ops::RangeInclusive;

use fastrand::Rng;

pub type Args = Vec<Vec<u8>>;
pub type Terms = HashMap<String, Pattern>;

pub enum Pattern {
    Keyword(Vec<u8>),
    Bytes(Vec<u8>),
    Integer(RangeInclusive<i64>),
    Term(String),
    Argument(usize),
    Sequence(Vec<Pattern>),
    Choice(Vec<(u32, Pattern)>),
    Options(Box<Pattern>),
    Repeat { pattern: Box<Pattern>, times: RangeInclusive<i64>, counted: bool },
    Stretch(Box<Pattern>, RangeInclusive<i64>),
    Join(Box<Pattern>, Box<Pattern>),
}

pub fn pick_weighted<'a, T>(items: &'a [(u32, T)], rng: &mut Rng) -> &'a T {
    let mut point = rng.u32(..items.iter().map(|(weight, _)| weight).sum::<u32>());
    for (weight, item) in items {
        match point.checked_sub(*weight) {
            Some(rest) => point = rest,
            None => return item,
        }
    }
    unreachable!("the point lies below the sum of the weights")
}

/// Splits a leading `3:` from the rest.
pub fn split_weight(text: &str) -> Option<(u32, &str)> {
    let (weight, rest) = text.split_once(':')?;
    Some((weight.parse().ok()?, rest))
}

pub struct Generator<'a> {
    pub terms: &'a Terms,
    pub rng: &'a mut Rng,
    /// What `$n` refers to.
    pub first_command: &'a [Vec<u8>],
}

impl Generator<'_> {
    pub fn args(&mut self, pattern: &Pattern) -> Args {
        let mut args = Vec::new();
        self.extend(&mut args, pattern);
        args
    }

    fn extend(&mut self, args: &mut Args, pattern: &Pattern) {
        match pattern {
            Pattern::Keyword(word) => args.push(self.in_any_case(word)),
            Pattern::Bytes(bytes) => args.push(bytes.clone()),
            Pattern::Integer(range) => args.push(self.rng.i64(range.clone()).to_string().into()),
            Pattern::Term(name) => {
                self.extend(args, self.terms.get(name).unwrap_or_else(|| panic!("<{name}> is not defined")));
            }
            Pattern::Argument(index) => args.push(self.first_command[*index].clone()),
            Pattern::Sequence(parts) => parts.iter().for_each(|part| self.extend(args, part)),
            Pattern::Choice(alternatives) => {
                let chosen = pick_weighted(alternatives, self.rng);
                self.extend(args, chosen);
            }
            Pattern::Options(option) => {
                let times = *pick_weighted(&[(4, 0), (6, 1), (5, 2), (2, 3), (1, 4)], self.rng);
                (0..times).for_each(|_| self.extend(args, option));
            }
            Pattern::Repeat { pattern, times, counted } => {
                let times = self.rng.i64(times.clone());
                args.extend(counted.then(|| times.to_string().into()));
                (0..times).for_each(|_| self.extend(args, pattern));
            }
            Pattern::Stretch(pattern, times) => {
                args.push(self.args(pattern).concat().repeat(self.rng.i64(times.clone()) as usize));
            }
            Pattern::Join(left, right) => args.push([self.args(left), self.args(right)].concat().concat()),
        }
    }

    fn in_any_case(&mut self, word: &[u8]) -> Vec<u8> {
        match self.rng.u8(..10) {
            0 => word.to_ascii_lowercase(),
            1 => word.iter().map(|&c| if self.rng.bool() { c.to_ascii_lowercase() } else { c }).collect(),
            _ => word.to_vec(),
        }
    }
}

impl Pattern {
    pub fn parse(text: &str) -> Self {
        let mut parser = Parser { whole: text, rest: text };
        let pattern = parser.choice();
        assert!(parser.rest.is_empty(), "stray `{}` in: {text}", parser.rest);
        pattern
    }
}

struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn choice(&mut self) -> Pattern {
        let mut alternatives = Vec::new();
        loop {
            let (weight, rest) = split_weight(self.rest.trim_start()).unwrap_or((1, self.rest));
            self.rest = rest.trim_start();
            let mut parts = Vec::new();
            while !self.rest.is_empty() && !self.rest.starts_with(['|', ')', ']', '}']) {
                parts.push(self.item());
                self.rest = self.rest.trim_start();
            }
            alternatives.push((weight, Pattern::Sequence(parts)));
            if !self.eat('|') {
                return Pattern::Choice(alternatives);
            }
        }
    }

    fn item(&mut self) -> Pattern {
        let counted = self.eat('#');
        let mut pattern = self.atom();
        loop {
            pattern = if self.eat('*') {
                Pattern::Repeat { pattern: pattern.into(), times: self.times(), counted }
            } else if self.eat('^') {
                Pattern::Stretch(pattern.into(), self.times())
            } else if self.eat('&') {
                Pattern::Join(pattern.into(), self.atom().into())
            } else {
                return pattern;
            };
        }
    }

    fn atom(&mut self) -> Pattern {
        if self.eat('(') {
            self.group(')')
        } else if self.eat('[') {
            Pattern::Choice(vec![(1, self.group(']')), (1, Pattern::Sequence(Vec::new()))])
        } else if self.eat('{') {
            Pattern::Options(self.group('}').into())
        } else if self.eat('<') {
            Pattern::Term(self.until('>').to_owned())
        } else if self.eat('"') {
            Pattern::Bytes(unescape(self.until('"')))
        } else if self.eat('$') {
            Pattern::Argument(*self.times().start() as usize)
        } else {
            let word = self.word();
            if word.contains("..") {
                Pattern::Integer(self.range(word))
            } else if word.bytes().all(|c| c.is_ascii_uppercase() || b"_-".contains(&c)) {
                Pattern::Keyword(word.into())
            } else {
                Pattern::Bytes(word.into())
            }
        }
    }

    fn group(&mut self, close: char) -> Pattern {
        let pattern = self.choice();
        assert!(self.eat(close), "no `{close}` in: {}", self.whole);
        pattern
    }

    fn times(&mut self) -> RangeInclusive<i64> {
        let word = self.word();
        self.range(word)
    }

    fn range(&self, word: &str) -> RangeInclusive<i64> {
        let (low, high) = word.split_once("..").unwrap_or((word, word));
        let number = |text: &str| text.parse().unwrap_or_else(|_| panic!("bad `{word}` in: {}", self.whole));
        number(low)..=number(high)
    }

    fn word(&mut self) -> &'a str {
        let len = self.rest.find(|c| " ()[]{}<>|*^&\"#$".contains(c)).unwrap_or(self.rest.len());
        assert!(len > 0, "stray `{}` in: {}", self.rest, self.whole);
        let (word, rest) = self.rest.split_at(len);
        self.rest = rest;
        word
    }

    fn until(&mut self, close: char) -> &'a str {
        let Some((inside, rest)) = self.rest.split_once(close) else {
            panic!("no `{close}` in: {}", self.whole);
        };
        self.rest = rest;
        inside
    }

    fn eat(&mut self, expected: char) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }
}

fn unescape(text: &str) -> Vec<u8> {
    let mut pieces = text.split("\\x");
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (hex, plain) = piece.split_at(2);
        bytes.push(u8::from_str_radix(hex, 16).expect("two hexadecimal digits"));
        bytes.extend_from_slice(plain.as_bytes());
    }
    bytes
}
