//! Turns the fuzzer's bytes into a request, by the syntax in the command's row. Each byte makes one choice,
//! and low ones choose what is most likely to work.

use std::sync::LazyLock;

use slabline::table::TABLE;
use slabline::table::syntax::{self, Argument, Kind, Repeat};

use super::values::{self, Pool};
use crate::{rdb, rig};

/// Besides those that the rig withholds: these use real files, or only take time.
const LEFT_OUT: &str =
    "acl|save acl|load config|rewrite memory|stats memory|doctor memory|malloc-stats memory|purge pfselftest";

// From these on, a byte chooses a value from another pool, a long one, or the bytes that follow it.
const ODD: u8 = 0xd0;
const LONG: u8 = 0xe8;
const LITERAL: u8 = 0xf0;

pub struct Row {
    name: &'static str,
    pub group: &'static str,
    arguments: Vec<Argument>,
}

pub static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let table = rig::config().commands;
    let rows =
        TABLE.all().filter(|row| table.offers(row) && !LEFT_OUT.split(' ').any(|name| name == row.name));
    let arguments = |syntax| syntax::parse(syntax).expect("the table's tests have parsed it");
    rows.map(|row| Row { name: row.name, group: row.group, arguments: arguments(row.syntax) }).collect()
});

pub struct Draw<'a> {
    choices: &'a [u8],
    payload: &'a [u8],
    words: Vec<Vec<u8>>,
    /// The place of a count, as in `numkeys key [key ...]`, until what it counts has been drawn.
    count_at: Option<usize>,
}

impl<'a> Draw<'a> {
    pub fn new(choices: &'a [u8], payload: &'a [u8]) -> Self {
        Self { choices, payload, words: Vec::new(), count_at: None }
    }

    fn byte(&mut self) -> u8 {
        self.choices.split_off_first().copied().unwrap_or(0)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    fn push(&mut self, word: impl Into<Vec<u8>>) {
        self.words.push(word.into());
    }

    fn push_words(&mut self, words: &str) {
        words.split(' ').for_each(|word| self.push(word));
    }

    pub fn request(mut self) -> Vec<Vec<u8>> {
        self.command();
        self.words
    }

    /// A request that takes a collection past the size at which it is packed, or read in one go.
    pub fn growth(mut self) -> Vec<Vec<u8>> {
        let start =
            self.pick(&["RPUSH list", "SADD set", "SADD ints", "HSET hash", "HSET timed", "ZADD zset"]);
        let (count, first) = (self.pick(&[10, 130, 130, 600, 2400]), self.pick(&[0, 100, -70_000]));
        self.push_words(start);
        (first..first + count).for_each(|number: i32| self.push(number.to_string()));
        self.words
    }

    fn command(&mut self) {
        let row = &ROWS[(usize::from(self.byte()) * 128 + usize::from(self.byte())) % ROWS.len()];
        row.name.split('|').for_each(|word| self.push(word));
        match row.name {
            // Their arguments are never the fuzzer's own, which could reach outside or loop forever.
            "config|set" => return self.one_of(values::SETTINGS),
            "info" => return self.one_of(values::INFO_SECTIONS),
            "function|load" => return self.words.extend(["REPLACE", values::LIBRARY].map(Vec::from)),
            "eval" | "eval_ro" | "script|load" => match self.pick(values::SCRIPTS) {
                script if row.name == "script|load" => return self.push(script),
                values::CALLER => {
                    self.words.extend([values::CALLER, "0"].map(Vec::from));
                    return self.command();
                }
                script => self.push(script),
            },
            _ => {}
        }
        let (start, skipped) = (self.words.len(), usize::from(matches!(row.name, "eval" | "eval_ro")));
        row.arguments[skipped..].iter().for_each(|argument| self.argument(row, argument));
        // Now and then, a word too few or too many.
        match (self.byte(), self.words.len() - start) {
            (0xf0..0xf8, len @ 1..) => {
                let at = start + usize::from(self.byte()) % len;
                self.words.remove(at);
            }
            (0xf8.., len @ 1..) => {
                let [from, to] = [len, len + 1].map(|len| start + usize::from(self.byte()) % len);
                self.words.insert(to, self.words[from].clone());
            }
            _ => {}
        }
    }

    fn one_of(&mut self, lines: &str) {
        let line = self.pick(&lines.split(", ").collect::<Vec<_>>());
        self.push_words(line);
    }

    fn argument(&mut self, row: &Row, argument: &Argument) {
        if argument.is_optional && self.byte().is_multiple_of(2) {
            return;
        }
        let count = if argument.repeat == Repeat::No { 1 } else { self.pick(&[1, 1, 2, 3, 1, 2, 9]) };
        if argument.repeat != Repeat::No
            && let Some(at) = self.count_at.take()
        {
            self.words[at] = count.to_string().into();
        }
        for number in 0..count {
            if number == 0 || argument.repeat == Repeat::WithToken {
                argument.token.inspect(|&token| self.push(token));
            }
            match &argument.kind {
                Kind::Token => {}
                Kind::Value(name) => self.value(row, name, argument.is_key()),
                Kind::OneOf(choices) => {
                    let choice = &choices[usize::from(self.byte()) % choices.len()];
                    self.argument(row, choice);
                }
                Kind::Block(parts) => parts.iter().for_each(|part| self.argument(row, part)),
            }
        }
    }

    fn value(&mut self, row: &Row, name: &str, is_key: bool) {
        let pool = if is_key { values::keys(row.name, row.group) } else { values::named(name, row.group) };
        match (self.byte(), name) {
            (..ODD, "numkeys" | "numfields" | "numids") => {
                self.count_at = Some(self.words.len());
                self.push("0");
            }
            (choice @ ..ODD, "serialized-value" | "data") => self.payload(choice, name == "data"),
            (choice @ ..ODD, _) => self.push(values::nth(pool, choice)),
            (choice @ ODD..LONG, _) => {
                let pool: Pool = values::ODD[usize::from(choice) % values::ODD.len()];
                let choice = self.byte();
                self.push(values::nth(pool, choice));
            }
            (choice @ LONG..LITERAL, _) => {
                self.push(vec![
                    b'a';
                    [44, 65, 254, 255, 300, 9000, 16_001, 40_000][usize::from(choice - LONG)]
                ]);
            }
            (choice @ LITERAL.., _) => {
                let len = (usize::from(choice - LITERAL) * 2 + 1).min(self.choices.len());
                let literal = self.choices.split_off(..len).expect("it is no longer");
                self.push(literal);
            }
        }
    }

    /// The last that was dumped, perhaps with a byte changed. A library's is not, as that holds code.
    fn payload(&mut self, choice: u8, lacks_checksum: bool) {
        let mut payload = self.payload.to_vec();
        if choice % 2 == 1 && !payload.is_empty() && payload[0] < 0xf0 {
            let at = usize::from(self.byte()) % payload.len();
            payload[at] = self.byte();
        }
        self.push(if lacks_checksum { payload } else { rdb::with_checksum(&payload) });
    }
}
