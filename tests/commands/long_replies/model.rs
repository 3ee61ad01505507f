//! What big keys hold, and what a command that ran all at once would say of them.

use std::collections::BTreeMap;

use fastrand::Rng;
use slabline_test_support::Reply;

/// Enough for every reply that is asked for to be made in slices.
const LEN: usize = 5000;

/// The first letter tells the type. The last sets are small beside the others.
const COLLECTIONS: [&str; 9] = ["h", "l", "s1", "s2", "z1", "z2", "s3", "s4", "z3"];

pub type Request = Vec<String>;

pub fn request(line: &str) -> Request {
    line.split(' ').map(String::from).collect()
}

/// A reply, and how many of its items move together if their order is free.
#[derive(Debug)]
pub enum Expected {
    Exactly(Reply),
    AnyOrder(Vec<String>, usize),
    /// A payload of a value that this command would read so.
    Dump(&'static str, Box<Expected>),
}

fn in_order(items: impl IntoIterator<Item = String>) -> Expected {
    Expected::Exactly(Reply::Array(items.into_iter().map(Reply::bulk).collect()))
}

/// Members with their scores, or fields with their values.
type Numbers = BTreeMap<String, i64>;

#[derive(Default)]
pub struct Model {
    tables: BTreeMap<&'static str, Numbers>,
    list: Vec<String>,
    text: String,
    plain_keys: Numbers,
}

fn member(rng: &mut Rng) -> String {
    match rng.usize(..3 * LEN) {
        number if number % 5 == 0 => number.to_string(),
        number => format!("a member with a rather long name {number}"),
    }
}

impl Model {
    /// Returns the requests that bring an empty server to the same state.
    pub fn fill(&mut self, rng: &mut Rng) -> Vec<Request> {
        let lens = [LEN, 2 * LEN, LEN, LEN, LEN, LEN, LEN / 8, 20, LEN / 8];
        let mut requests: Vec<_> =
            COLLECTIONS.iter().zip(lens).map(|(key, len)| self.add(key, len, rng)).collect();
        self.text = (0..40 * LEN).map(|number| format!("{number},")).collect();
        requests.extend([request(&format!("SET text {}", self.text)), self.add_plain_keys(2 * LEN, rng)]);
        requests
    }

    fn add(&mut self, key: &'static str, len: usize, rng: &mut Rng) -> Request {
        let mut words = Vec::new();
        for (name, number) in (0..len).map(|_| (member(rng), rng.i64(0..50))) {
            match &key[..1] {
                "l" => self.list.push(name.clone()),
                kind => {
                    _ = self
                        .tables
                        .entry(key)
                        .or_default()
                        .insert(name.clone(), if kind == "s" { 1 } else { number })
                }
            }
            words.extend(match &key[..1] {
                "h" => vec![name, number.to_string()],
                "z" => vec![number.to_string(), name],
                _ => vec![name],
            });
        }
        let command = ["HSET", "RPUSH", "SADD", "ZADD"]["hlsz".find(&key[..1]).unwrap()];
        [request(&format!("{command} {key}")), words].concat()
    }

    fn add_plain_keys(&mut self, count: usize, rng: &mut Rng) -> Request {
        let names: Vec<_> = (0..count).map(|_| member(rng)).collect();
        self.plain_keys.extend(names.iter().map(|name| (name.clone(), 0)));
        ["MSET".into()].into_iter().chain(names.into_iter().flat_map(|name| [name, "x".into()])).collect()
    }

    /// Makes a change, and returns the requests that make the same.
    pub fn write(&mut self, rng: &mut Rng) -> Vec<Request> {
        let (key, count) = (rng.choice(COLLECTIONS).unwrap(), rng.usize(1..400));
        let remove = |command: &str, from: &mut Numbers, rng: &mut Rng| {
            let names: Vec<_> =
                (0..4 * count).map(|_| member(rng)).inspect(|name| _ = from.remove(name)).collect();
            [request(command), names].concat()
        };
        vec![match (rng.usize(..60), &key[..1]) {
            (0, _) => {
                *self = Self::default();
                return [vec![request("FLUSHALL")], self.fill(rng)].concat();
            }
            (1..5, _) => {
                let len = if key == "l" {
                    self.list.drain(..).len()
                } else {
                    self.tables.remove(key).map_or(0, |it| it.len())
                };
                return vec![request(&format!("DEL {key}")), self.add(key, len + 1000, rng)];
            }
            (5..10, _) => {
                self.text.replace_range(1000 * count..1000 * count + 3, "new");
                request(&format!("SETRANGE text {} new", 1000 * count))
            }
            (10..18, _) => self.add_plain_keys(4 * count, rng),
            (18..26, _) => remove("DEL", &mut self.plain_keys, rng),
            (26..46, _) => self.add(key, count, rng),
            (_, "l") => {
                self.list.drain(..count.min(self.list.len()));
                request(&format!("LTRIM l {count} -1"))
            }
            (_, kind) => {
                let command = ["HDEL", "SREM", "ZREM"]["hsz".find(kind).unwrap()];
                remove(&format!("{command} {key}"), self.tables.entry(key).or_default(), rng)
            }
        }]
    }

    fn table(&self, key: &str) -> Numbers {
        self.tables.get(key).cloned().unwrap_or_default()
    }

    /// The union, intersection or difference, with each operand's numbers times its weight.
    fn combine(&self, operation: &str, keys: &[&str], weights: &[i64]) -> Numbers {
        let operands: Vec<_> = keys.iter().map(|key| self.table(key)).collect();
        let total = |name: &String| {
            let found = operands.iter().zip(weights).filter_map(|(it, weight)| Some(it.get(name)? * weight));
            let is_kept = match operation {
                "INTER" => found.clone().count() == keys.len(),
                "DIFF" => found.clone().count() == 1 && operands[0].contains_key(name),
                _ => true,
            };
            is_kept.then(|| (name.clone(), found.sum()))
        };
        operands.iter().flat_map(Numbers::keys).filter_map(total).collect()
    }

    /// Returns a request with a long reply, and that reply.
    pub fn read(&mut self, rng: &mut Rng) -> (String, Expected) {
        let operation = rng.choice(["UNION", "INTER", "DIFF"]).unwrap();
        let mut operands = |large: [&'static str; 2], others: &[&'static str]| {
            let mut keys = [&large[..], &others[..rng.usize(..=others.len())]].concat();
            keys[..2].rotate_left(rng.usize(..2));
            (keys.join(" "), keys)
        };
        let ((set_names, sets), (mixed_names, mixed)) =
            (operands(["s1", "s2"], &["s3", "s4"]), operands(["z1", "z2"], &["s1", "z3"]));
        let (hash, count) = (self.table("h"), rng.usize(LEN / 2..LEN));
        let names = |table: Numbers| Expected::AnyOrder(table.into_keys().collect(), 1);
        let pairs = Expected::AnyOrder(flat(hash.clone()), 2);
        let dump = |key, command, whole| (format!("DUMP {key}"), Expected::Dump(command, Box::new(whole)));
        match rng.usize(..22) {
            0 => ("HGETALL h".into(), pairs),
            1 => ("HKEYS h".into(), names(hash)),
            2 => ("HVALS h".into(), Expected::AnyOrder(hash.values().map(i64::to_string).collect(), 1)),
            3 => ("SMEMBERS s1".into(), names(self.table("s1"))),
            4 => ("LRANGE l 7 -1".into(), in_order(self.list.iter().skip(7).cloned())),
            5 if self.list.len() > count => {
                (format!("RPOP l {count}"), in_order(self.list.drain(self.list.len() - count..).rev()))
            }
            5 | 6 => ("ZRANGE z1 0 -1 WITHSCORES".into(), in_order(flat(ranked(self.table("z1"))))),
            7 => {
                let entries = ranked(self.table("z2")).into_iter().rev().filter(|entry| entry.1 >= 3);
                ("ZREVRANGEBYSCORE z2 +inf 3".into(), in_order(entries.map(|entry| entry.0)))
            }
            8 => {
                let popped: Vec<_> = ranked(self.table("z2")).into_iter().rev().take(count).collect();
                popped.iter().for_each(|(name, _)| _ = self.tables.get_mut("z2").unwrap().remove(name));
                (format!("ZPOPMAX z2 {count}"), in_order(flat(popped)))
            }
            9 => ("GETRANGE text 9 540008".into(), Expected::Exactly(Reply::bulk(&self.text[9..540_009]))),
            10 | 11 => {
                let keys = self.plain_keys.keys().filter(|key| key.starts_with('a'));
                ("KEYS a*".into(), Expected::AnyOrder(keys.cloned().collect(), 1))
            }
            12 | 13 => (format!("S{operation} {set_names}"), names(self.combine(operation, &sets, &[1; 4]))),
            14 => {
                let (command, keys, names) =
                    if rng.bool() { ("S", sets, set_names) } else { ("Z", mixed, mixed_names) };
                let len = self.combine("INTER", &keys, &[1; 4]).len().min(count / 4);
                let line = format!("{command}INTERCARD {} {names} LIMIT {}", keys.len(), count / 4);
                (line, Expected::Exactly(Reply::Int(len as i64)))
            }
            15..18 => {
                let (weights, option) = if operation == "DIFF" {
                    ([1; 4], String::new())
                } else {
                    ([2, 3, 4, 5], format!(" WEIGHTS {}", &"2 3 4 5"[..2 * mixed.len() - 1]))
                };
                let line = format!("Z{operation} {} {mixed_names}{option} WITHSCORES", mixed.len());
                (line, in_order(flat(ranked(self.combine(operation, &mixed, &weights)))))
            }
            18 => dump("h", "HGETALL restored", pairs),
            19 => dump("z1", "ZRANGE restored 0 -1 WITHSCORES", in_order(flat(ranked(self.table("z1"))))),
            20 if !self.list.is_empty() => dump("l", "LRANGE restored 0 -1", in_order(self.list.clone())),
            _ => dump("text", "GET restored", Expected::Exactly(Reply::bulk(&self.text))),
        }
    }
}

fn ranked(table: Numbers) -> Vec<(String, i64)> {
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|entry| entry.1);
    entries
}

fn flat(entries: impl IntoIterator<Item = (String, i64)>) -> Vec<String> {
    entries.into_iter().flat_map(|(name, number)| [name, number.to_string()]).collect()
}
