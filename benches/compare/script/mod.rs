//! Compiles a script such as `GET key:{key} => {value}` into a batch: the bytes of a whole pipeline and of
//! its replies, with fixed-width holes for the numbers. Sending a batch only patches those holes.
//! `benches/README.md` lists the syntax.

mod numbers;

use std::collections::HashMap;
use std::ops::Range;
use std::{iter, mem};

use anyhow::{Context, Result, bail, ensure};

pub use self::numbers::{Digits, Numbers, Order, Share};
use self::numbers::{Draws, NUMBER_LIMIT, Variable, WIDTH, digits};
use crate::random::log_uniform;
use crate::verify::{Check, Kind};

/// What the placeholders of a script stand for.
#[derive(Clone, Default)]
pub struct Space {
    pub keys: Range<u64>,
    pub items: Range<u64>,
    pub value_bytes: usize,
    /// Of each `{text:N}`.
    pub seed: u64,
}

struct Hole {
    offset: usize,
    draw: usize,
    width: usize,
}

#[derive(Default)]
pub struct Pattern {
    bytes: Vec<u8>,
    holes: Vec<Hole>,
}

impl Pattern {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn patch(&mut self, draws: &[Digits]) -> &[u8] {
        for &Hole { offset, draw, width } in &self.holes {
            // The usual width is spelled out so that it compiles to one store.
            if width == WIDTH {
                self.bytes[offset..offset + WIDTH].copy_from_slice(&draws[draw]);
            } else {
                self.bytes[offset..offset + width].copy_from_slice(&draws[draw][WIDTH - width..]);
            }
        }
        &self.bytes
    }

    fn push_hole(&mut self, draw: usize, width: usize) {
        self.holes.push(Hole { offset: self.len(), draw, width });
        self.bytes.resize(self.len() + width, b'0');
    }

    fn push(&mut self, text: Self) {
        let start = self.len();
        self.holes.extend(text.holes.into_iter().map(|hole| Hole { offset: start + hole.offset, ..hole }));
        self.bytes.extend(text.bytes);
    }

    fn push_line(&mut self, text: Self) {
        self.push(text);
        self.bytes.extend_from_slice(b"\r\n");
    }

    fn push_bulk(&mut self, text: Self) {
        push_header(&mut self.bytes, b'$', text.len());
        self.push_line(text);
    }
}

fn push_header(bytes: &mut Vec<u8>, marker: u8, count: usize) {
    bytes.push(marker);
    bytes.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
    bytes.extend_from_slice(b"\r\n");
}

/// Some commands of a script, ready to send.
#[derive(Default)]
pub struct Batch {
    pub request: Pattern,
    pub reply: Pattern,
    pub checks: Vec<Check>,
    pub commands: usize,
    pub draws: Draws,
}

impl Batch {
    pub fn compile(script: &str, space: &Space, passes: usize, resp3: bool) -> Result<Self> {
        Ok(Self::cycle(script, space, passes, usize::MAX, resp3)?.remove(0))
    }

    /// Cuts the passes into batches of `depth` commands, which a connection must send in order.
    pub fn cycle(script: &str, space: &Space, passes: usize, depth: usize, resp3: bool) -> Result<Vec<Self>> {
        ensure!(space.keys.end.max(space.items.end) <= NUMBER_LIMIT, "numbers have only {WIDTH} digits");
        let items = if script.contains("{index") { one_width(space.items.end) } else { space.items.clone() };
        let ranges = [space.keys.clone(), items, 0..NUMBER_LIMIT, space.items.end..NUMBER_LIMIT];
        let mut compiler = Compiler::new(space, ranges, resp3);
        let mut batches = Vec::new();

        let lines = script.strip_prefix("memcached:");
        let text = with_constants(lines.unwrap_or(script), space);
        let words = unroll(&text)?;
        for _ in 0..passes {
            compiler.drawn.clear();
            compiler.texts.clear();
            for step in words.split(|word| word.text == ";").filter(|step| !step.is_empty()) {
                if compiler.batch.commands == depth {
                    batches.push(compiler.cut());
                }
                let outcome =
                    if lines.is_some() { compiler.memcached_step(step) } else { compiler.step(step) };
                outcome.with_context(|| format!("in the script `{script}`"))?;
            }
        }
        batches.push(compiler.batch);
        Ok(batches)
    }

    /// How many of these batches count once through the keys or, if the script has none, the items.
    pub fn repeats_to_cover(&self) -> u64 {
        let repeats = |variable| {
            let range = &self.draws.ranges[variable as usize];
            let draws = self.draws.new.iter().filter(|&&draw| draw == variable).count();
            (range.end - range.start).checked_div(draws as u64)
        };
        repeats(Variable::Key).or_else(|| repeats(Variable::Item)).unwrap_or(1)
    }
}

/// The longest run of numbers below `end` that have equally many digits. Servers refuse an index with
/// leading zeros, and a hole cannot change its width.
fn one_width(end: u64) -> Range<u64> {
    let runs = (1..WIDTH as u32).map(|power| 10u64.pow(power)..10u64.pow(power + 1));
    let runs = iter::once(0..10).chain(runs).map(|run| run.start..run.end.min(end));
    runs.max_by_key(|run| run.end.saturating_sub(run.start)).unwrap_or_default()
}

fn with_constants(script: &str, space: &Space) -> String {
    let items = space.items.end;
    script
        .replace("{items}", &items.to_string())
        .replace("{bytes}", &space.value_bytes.to_string())
        .replace("{last}", &items.saturating_sub(1).to_string())
}

/// The length of the words, with their placeholders filled in.
pub fn text_bytes(words: &str, space: &Space) -> Result<usize> {
    let mut compiler = Compiler::new(space, [0..1, 0..1, 0..1, 0..1], false);
    unroll(words)?.into_iter().map(|word| Ok(compiler.text(word)?.len())).sum()
}

#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a str,
    /// Which turn of a `N*( ... )` group this word belongs to.
    turn: u64,
}

fn unroll(script: &str) -> Result<Vec<Word<'_>>> {
    let mut words = Vec::new();
    let mut texts = script.split('`').enumerate().flat_map(|(at, part)| match at % 2 {
        0 => part.split_whitespace().collect(),
        _ => vec![part],
    });
    while let Some(text) = texts.next() {
        if let Some(turns) = text.strip_suffix("*(") {
            let group: Vec<_> = texts.by_ref().take_while(|&text| text != ")").collect();
            for turn in 0..turns.parse()? {
                words.extend(group.iter().map(|&text| Word { text, turn }));
            }
        } else {
            words.push(Word { text, turn: 0 });
        }
    }
    Ok(words)
}

struct Compiler<'a> {
    batch: Batch,
    space: &'a Space,
    resp3: bool,
    /// The draws of this pass: one for each variable, and one for each turn that asks for its own.
    drawn: HashMap<(Variable, Option<u64>), usize>,
    /// The texts of this pass, by their typical length.
    texts: HashMap<usize, Vec<u8>>,
    random: fastrand::Rng,
}

impl<'a> Compiler<'a> {
    fn new(space: &'a Space, ranges: [Range<u64>; 4], resp3: bool) -> Self {
        let batch = Batch { draws: Draws { ranges, ..Draws::default() }, ..Batch::default() };
        let random = fastrand::Rng::with_seed(space.seed);
        Self { batch, space, resp3, drawn: HashMap::new(), texts: HashMap::new(), random }
    }

    /// Ends the batch. The next one keeps its numbers, because a pass may lie across the two.
    fn cut(&mut self) -> Batch {
        let Draws { kept, new, ranges } = &self.batch.draws;
        let draws = Draws { kept: kept + new.len(), new: Vec::new(), ranges: ranges.clone() };
        mem::replace(&mut self.batch, Batch { draws, ..Batch::default() })
    }

    fn step(&mut self, words: &[Word<'_>]) -> Result<()> {
        let arrow = find_arrow(words)?;
        push_header(&mut self.batch.request.bytes, b'*', arrow);
        for &word in &words[..arrow] {
            let text = self.text(word)?;
            self.batch.request.push_bulk(text);
        }
        self.batch.commands += 1;

        let reply = &words[arrow + 1..];
        ensure!(count_values(reply) == 1, "a command needs exactly one reply");
        (0..reply.len()).try_for_each(|at| self.reply_word(reply[at], &reply[at + 1..]))
    }

    fn memcached_step(&mut self, words: &[Word<'_>]) -> Result<()> {
        let (arrow, is_bar) = (find_arrow(words)?, |word: &Word<'_>| word.text == "|");
        for line in words[..arrow].split(is_bar) {
            let text = self.line(line)?;
            self.batch.request.push_line(text);
        }
        for line in words[arrow + 1..].split(is_bar) {
            let text = self.line(line)?;
            self.expect_bytes(|reply| reply.push_line(text));
        }
        self.batch.commands += 1;
        Ok(())
    }

    fn line(&mut self, words: &[Word<'_>]) -> Result<Pattern> {
        let mut line = Pattern::default();
        for &word in words {
            line.push(self.text(word)?);
            line.bytes.push(b' ');
        }
        line.bytes.pop();
        Ok(line)
    }

    fn reply_word(&mut self, word: Word<'_>, following: &[Word<'_>]) -> Result<()> {
        let sized = |prefix| word.text.strip_prefix(prefix)?.strip_suffix('>')?.parse::<usize>().ok();
        if let Some(count) = sized("<array:").or_else(|| Some(2 * sized("<pairs:")?)) {
            self.expect_bytes(|reply| push_header(&mut reply.bytes, b'*', count));
            self.expect_values(Kind::Present, count);
            return Ok(());
        }
        match word.text {
            "<int>" => self.expect_values(Kind::Integer, 1),
            "<bulk>" => self.expect_values(Kind::Bulk, 1),
            "<array>" => self.expect_values(Kind::Array, 1),
            "<any>" => self.expect_values(Kind::Any, 1),
            "[" => self.expect_bytes(|reply| push_header(&mut reply.bytes, b'*', count_values(following))),
            "]" => {}
            "nil" => {
                let nil: &[u8] = if self.resp3 { b"_\r\n" } else { b"$-1\r\n" };
                self.expect_bytes(|reply| reply.bytes.extend_from_slice(nil));
            }
            _ => {
                let text = self.text(word)?;
                let is_line = word.text.starts_with(['+', ':']);
                self.expect_bytes(
                    |reply| if is_line { reply.push_line(text) } else { reply.push_bulk(text) },
                );
            }
        }
        Ok(())
    }

    /// Neighbouring checks merge, so that a batch of exact replies costs one comparison.
    fn expect_bytes(&mut self, write: impl FnOnce(&mut Pattern)) {
        let start = self.batch.reply.len();
        write(&mut self.batch.reply);
        let end = self.batch.reply.len();
        match self.batch.checks.last_mut() {
            Some(Check::Bytes(range)) => range.end = end,
            _ => self.batch.checks.push(Check::Bytes(start..end)),
        }
    }

    fn expect_values(&mut self, kind: Kind, count: usize) {
        match self.batch.checks.last_mut() {
            Some(Check::Values(last_kind, total)) if *last_kind == kind => *total += count,
            _ => self.batch.checks.push(Check::Values(kind, count)),
        }
    }

    fn text(&mut self, word: Word<'_>) -> Result<Pattern> {
        let mut text = Pattern::default();
        let mut rest = word.text;
        // Braces in a phrase are Lua's.
        while let Some((literal, tail)) = rest.split_once('{').filter(|_| !word.text.contains(' ')) {
            let (name, tail) = tail.split_once('}').context("a `{` is never closed")?;
            text.bytes.extend_from_slice(literal.as_bytes());
            self.placeholder(name, word.turn, &mut text)?;
            rest = tail;
        }
        text.bytes.extend_from_slice(rest.as_bytes());
        Ok(text)
    }

    fn placeholder(&mut self, name: &str, turn: u64, text: &mut Pattern) -> Result<()> {
        if let Some(typical) = name.strip_prefix("text:") {
            text.bytes.extend_from_slice(self.random_text(typical.parse()?));
            return Ok(());
        }
        let own_turn = name.ends_with('#').then_some(turn);
        match name.trim_end_matches('#') {
            "" => text.bytes.extend(digits(turn)),
            "key" => text.push_hole(self.draw(Variable::Key, own_turn)?, WIDTH),
            "item" => text.push_hole(self.draw(Variable::Item, own_turn)?, WIDTH),
            "serial" => text.push_hole(self.draw(Variable::Serial, own_turn)?, WIDTH),
            "later" => text.push_hole(self.draw(Variable::Later, own_turn)?, WIDTH),
            "index" => {
                let width = self.batch.draws.ranges[Variable::Item as usize].start.to_string().len();
                text.push_hole(self.draw(Variable::Item, own_turn)?, width);
            }
            "value" => {
                let padding = self.space.value_bytes.checked_sub(WIDTH).context("the value is too short")?;
                text.push_hole(self.draw(Variable::Key, own_turn)?, WIDTH);
                // Random letters, so that a snapshot cannot compress the values away.
                let mut random = fastrand::Rng::with_seed(2);
                text.bytes.extend(iter::repeat_with(|| random.alphabetic() as u8).take(padding));
            }
            _ => bail!("unknown placeholder {{{name}}}"),
        }
        Ok(())
    }

    fn random_text(&mut self, typical: usize) -> &[u8] {
        self.texts.entry(typical).or_insert_with(|| {
            let length = log_uniform(&mut self.random, typical.div_ceil(2)..=typical * 2);
            iter::repeat_with(|| self.random.alphabetic() as u8).take(length).collect()
        })
    }

    fn draw(&mut self, variable: Variable, turn: Option<u64>) -> Result<usize> {
        let draws = &mut self.batch.draws;
        ensure!(!draws.ranges[variable as usize].is_empty(), "the data set has no such numbers");
        Ok(*self.drawn.entry((variable, turn)).or_insert_with(|| {
            draws.new.push(variable);
            draws.kept + draws.new.len() - 1
        }))
    }
}

fn find_arrow(words: &[Word<'_>]) -> Result<usize> {
    words.iter().position(|word| word.text == "=>").context("a command lacks its `=>`")
}

/// Counts the values up to the end, or to the `]` that closes the array they are in.
fn count_values(words: &[Word<'_>]) -> usize {
    let (mut count, mut depth) = (0, 0);
    for word in words {
        match word.text {
            "]" if depth == 0 => break,
            "]" => depth -= 1,
            text => {
                count += usize::from(depth == 0);
                depth += usize::from(text == "[");
            }
        }
    }
    count
}
