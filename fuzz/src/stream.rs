//! What the targets of the two wire protocols share. An input is a byte of options, and then what a client sends.

use slabline::config::Config;
use slabline::engine::Service;

use crate::rig::{Ended, Rig};

/// Each of these bytes stands for a long run, so that a short input can cross the sizes of buffers.
pub const RUNS: [(u8, usize); 2] = [(0xfd, 250), (0xfe, 20_000)];
const MAX_SENT_BYTES: usize = 300_000;

pub const NEEDS_PASSWORD: u8 = 1;

pub struct Stream {
    options: u8,
    pub sent: Vec<u8>,
}

impl Stream {
    pub fn new(input: &[u8]) -> Option<Self> {
        let (&options, input) = input.split_first()?;
        let mut sent = Vec::new();
        for &byte in input {
            match RUNS.iter().find(|(mark, _)| *mark == byte) {
                Some((_, len)) if sent.len() < MAX_SENT_BYTES => sent.resize(sent.len() + len, b'x'),
                _ => sent.push(byte),
            }
        }
        Some(Self { options, sent })
    }

    /// Sends it whole and in pieces, and checks that the data and, if `is_repeatable`, the output come out
    /// the same, and that the effects replay. Returns the output, unless that is too long.
    pub fn check_cuts(&self, mut config: Config, service: Service, is_repeatable: bool) -> Option<Vec<u8>> {
        if self.options & NEEDS_PASSWORD != 0 {
            config.users.set_default_password(b"secret");
        }
        let mut rng = fastrand::Rng::with_seed(self.options.into());
        let longest = (self.sent.len() >> (self.options >> 1 & 7)).max(self.sent.len() / 64).max(1);
        let (mut whole, output) = self.send(config.clone(), service, || usize::MAX)?;
        let (mut cut, cut_output) = self.send(config, service, || rng.usize(1..=longest))?;
        assert!(
            output == cut_output || !is_repeatable,
            "whole: {}\n  cut: {}",
            output.escape_ascii(),
            cut_output.escape_ascii()
        );
        assert!(whole.digest() == cut.digest(), "cutting the input changes the data");
        cut.check_replay(None);
        Some(output)
    }

    fn send(
        &self,
        config: Config,
        service: Service,
        mut len: impl FnMut() -> usize,
    ) -> Option<(Rig, Vec<u8>)> {
        let (mut rig, mut output, mut rest) = (Rig::new(config), Vec::new(), &self.sent[..]);
        let key = rig.connect(service);
        while !rest.is_empty() {
            match rig.feed(key, rest.split_off(..len().min(rest.len()))?, &mut output) {
                Ok(()) => {}
                Err(Ended::InOrder) => break,
                Err(Ended::Abruptly) => return None,
            }
            let held_bytes = rig.server.clients.get_mut(key)?.input.memory_bytes();
            assert!(held_bytes <= self.sent.len() - rest.len(), "the client holds more than it has sent");
        }
        Some((rig, output))
    }
}

/// Each text under several options. `~` and `^` stand for the short and the long run, and `|` for CRLF.
pub fn seeds(texts: &[&str]) -> Vec<Vec<u8>> {
    let spell = |byte| match byte {
        b'~' => vec![RUNS[0].0],
        b'^' => vec![RUNS[1].0],
        b'|' => b"\r\n".into(),
        byte => vec![byte],
    };
    let seed = |options, text: &str| std::iter::once(options).chain(text.bytes().flat_map(spell)).collect();
    texts.iter().flat_map(|text| [2, 14, 6 | NEEDS_PASSWORD].map(|options| seed(options, text))).collect()
}
