//! A client with a database of its own, whose every write is one numbered step.

use std::io;

use slabline_test_support::{Client, Reply};

use crate::bystanders::{ask, send};
use crate::model::{Model, Step};

const SCRIPT: &str = "redis.call('incr','steps');return(redis.call(unpack(ARGV)))";
const BATCHES_PER_CONNECTION: usize = 300;

pub struct Writer {
    number: usize,
    model: Model,
    acknowledged: u64,
    sent: u64,
}

fn words_of(reply: &Reply, words: &mut Vec<String>) {
    match reply {
        Reply::NullBulk => {}
        Reply::Int(number) => words.push(number.to_string()),
        Reply::Array(items) => items.iter().for_each(|item| words_of(item, words)),
        other => words.push(other.text()),
    }
}

impl Writer {
    pub fn new(number: usize) -> Self {
        Self { number, model: Model::default(), acknowledged: 0, sent: 0 }
    }

    pub fn steps(&self) -> u64 {
        self.acknowledged
    }

    fn take_step(&mut self) -> Option<Reply> {
        self.acknowledged += 1;
        self.model.apply(Step::new(self.number, self.acknowledged))
    }

    /// The server must hold every step that it acknowledged, and any later one whole or not at all.
    pub fn check(&mut self, client: &mut Client) -> io::Result<()> {
        ask(client, &format!("SELECT {}", self.number + 1))?;
        let steps = ask(client, "INCRBY steps 0")?.int() as u64;
        let possible = self.acknowledged..=self.sent;
        assert!(possible.contains(&steps), "writer {} has {steps} steps, not {possible:?}", self.number);
        while self.acknowledged < steps {
            self.take_step();
        }
        self.sent = steps;
        for (request, mut expected, is_ordered) in self.model.readings() {
            let mut words = Vec::new();
            words_of(&ask(client, &request)?, &mut words);
            if !is_ordered {
                [&mut words, &mut expected].into_iter().for_each(|words| words.sort());
            }
            assert!(words == expected, "writer {}, after {steps} steps: {request:.40}", self.number);
        }
        Ok(())
    }

    pub fn work(&mut self, client: &mut Client) -> io::Result<()> {
        self.check(client)?;
        for _ in 0..BATCHES_PER_CONNECTION {
            self.sent += 1 + self.sent % 23;
            let is_scripted = |number: u64| number.is_multiple_of(5);
            let lines = (self.acknowledged + 1..=self.sent).flat_map(|number| {
                let line = Step::new(self.number, number).line();
                if is_scripted(number) {
                    vec![format!("EVAL {SCRIPT} 0 {line}")]
                } else {
                    vec!["MULTI".into(), "INCR steps".into(), line, "EXEC".into()]
                }
            });
            send(client, lines)?;
            while self.acknowledged < self.sent {
                let reply = if is_scripted(self.acknowledged + 1) {
                    client.try_read()?
                } else {
                    (0..3).try_for_each(|_| client.try_read().map(drop))?;
                    client.try_read()?.items()[1].clone()
                };
                let is_right = self.take_step().map_or(!reply.is_error(), |expected| reply == expected);
                assert!(is_right, "writer {}, step {}: {reply:?}", self.number, self.acknowledged);
            }
        }
        Ok(())
    }
}
