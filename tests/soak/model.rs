//! What one writer's keys must hold. Each type has a narrow key, which stays packed, and a wide one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use slabline_test_support::Reply;

const WIDTHS: [usize; 2] = [20, 3000];

/// The same number always gives the same step, so one whose reply was lost can be applied later.
pub struct Step {
    number: u64,
    kind: u8,
    width: usize,
    member: usize,
    value: String,
}

impl Step {
    pub fn new(writer: usize, number: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(number << 8 | writer as u64);
        let (kind, width) = (rng.u8(..17), rng.usize(..2));
        let longest = if width == 0 { 40 } else { [60, 60, 60, 700][rng.usize(..4)] };
        let padding = if kind == 0 && rng.u8(..) == 0 { 40_000 } else { rng.usize(..longest) };
        Self {
            number,
            kind,
            width,
            member: rng.usize(..WIDTHS[width]),
            value: format!("{number}{}", "v".repeat(padding)),
        }
    }

    pub fn line(&self) -> String {
        let Self { number, width, member, value, .. } = self;
        match self.kind {
            0 => format!("SET text:{} {value}", member % 100),
            1 => format!("APPEND text:{} +", member % 100),
            2 => format!("DEL text:{}", member % 100),
            3 | 4 => format!("HSET hash:{width} {member} {value}"),
            5 => format!("HDEL hash:{width} {member}"),
            6 | 7 => format!("RPUSH list:{width} {value}"),
            8 => format!("LTRIM list:{width} -{} -1", WIDTHS[*width]),
            9 => format!("SADD set:{width} {member}"),
            10 => format!("SREM set:{width} {member}"),
            11 => format!("ZINCRBY zset:{width} 1 {member}"),
            12 => format!("ZREM zset:{width} {member}"),
            13 => format!("XADD stream:{width} MAXLEN {} {number}-1 f {value}", WIDTHS[*width]),
            14 => format!("SETBIT bits {member} {}", number % 2),
            15 => format!("BF.ADD filter {member}"),
            _ => format!("PFADD sketch {member}"),
        }
    }
}

#[derive(Default)]
struct Collections {
    hash: BTreeMap<usize, String>,
    list: VecDeque<String>,
    set: BTreeSet<usize>,
    scores: BTreeMap<usize, u64>,
    stream: VecDeque<(u64, String)>,
}

#[derive(Default)]
pub struct Model {
    texts: BTreeMap<usize, String>,
    collections: [Collections; 2],
    bits: BTreeSet<usize>,
    filtered: BTreeSet<usize>,
}

impl Model {
    /// Returns the reply, unless it depends on a hash.
    pub fn apply(&mut self, step: Step) -> Option<Reply> {
        let Step { number, kind, width, member, value } = step;
        let Collections { hash, list, set, scores, stream } = &mut self.collections[width];
        let flag = |holds: bool| Reply::Int(holds.into());
        Some(match kind {
            0 => {
                self.texts.insert(member % 100, value);
                Reply::status("OK")
            }
            1 => {
                let text = self.texts.entry(member % 100).or_default();
                text.push('+');
                Reply::Int(text.len() as i64)
            }
            2 => flag(self.texts.remove(&(member % 100)).is_some()),
            3 | 4 => flag(hash.insert(member, value).is_none()),
            5 => flag(hash.remove(&member).is_some()),
            6 | 7 => {
                list.push_back(value);
                Reply::Int(list.len() as i64)
            }
            8 => {
                list.drain(..list.len().saturating_sub(WIDTHS[width]));
                Reply::status("OK")
            }
            9 => flag(set.insert(member)),
            10 => flag(set.remove(&member)),
            11 => Reply::bulk(scores.entry(member).and_modify(|score| *score += 1).or_insert(1).to_string()),
            12 => flag(scores.remove(&member).is_some()),
            13 => {
                stream.push_back((number, value));
                stream.drain(..stream.len().saturating_sub(WIDTHS[width]));
                Reply::bulk(format!("{number}-1"))
            }
            14 if number % 2 == 1 => flag(!self.bits.insert(member)),
            14 => flag(self.bits.remove(&member)),
            15 => {
                self.filtered.insert(member);
                return None;
            }
            _ => return None,
        })
    }

    /// Requests that read everything, each with the words of its reply, in any order unless it says so.
    pub fn readings(&self) -> Vec<(String, Vec<String>, bool)> {
        let mut readings = Vec::new();
        let mut add =
            |request: String, words: Vec<String>, is_ordered| readings.push((request, words, is_ordered));
        for number in 0..100 {
            add(format!("GET text:{number}"), Vec::from_iter(self.texts.get(&number).cloned()), true);
        }
        for (width, Collections { hash, list, set, scores, stream }) in self.collections.iter().enumerate() {
            let fields = hash.iter().flat_map(|(field, value)| [field.to_string(), value.clone()]);
            add(format!("HGETALL hash:{width}"), fields.collect(), false);
            add(format!("LRANGE list:{width} 0 -1"), list.clone().into(), true);
            add(format!("SMEMBERS set:{width}"), set.iter().map(usize::to_string).collect(), false);
            let ranked =
                BTreeSet::from_iter(scores.iter().map(|(member, score)| (score, member.to_string())));
            let ranked = ranked.into_iter().flat_map(|(score, member)| [member, score.to_string()]);
            add(format!("ZRANGE zset:{width} 0 -1 WITHSCORES"), ranked.collect(), true);
            let entries =
                stream.iter().flat_map(|(number, value)| [format!("{number}-1"), "f".into(), value.clone()]);
            add(format!("XRANGE stream:{width} - +"), entries.collect(), true);
        }
        add("BITCOUNT bits".into(), vec![self.bits.len().to_string()], true);
        if !self.filtered.is_empty() {
            let items = Vec::from_iter(self.filtered.iter().map(usize::to_string));
            add(format!("BF.MEXISTS filter {}", items.join(" ")), vec!["1".into(); items.len()], true);
        }
        readings
    }
}
