//! The flags of a meta command: words that are a letter, and for some a token after it.

use super::{BAD_LINE, signed, unsigned};

const MAX_OPAQUE_BYTES: usize = 32;

const BAD_TOKEN: &str = "CLIENT_ERROR bad token in command line format";

/// A set of flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Letters(u64);

impl Letters {
    const KNOWN: Self = Self::named(b"bcfhklqstuvxCDEFIJLMNOPRT");

    /// No bit for what is not a letter.
    #[inline(always)]
    const fn bit(letter: u8) -> u64 {
        (letter.is_ascii_alphabetic() as u64) << (letter & 63)
    }

    #[inline(always)]
    const fn named(letters: &[u8]) -> Self {
        let (mut bits, mut at) = (0, 0);
        while at < letters.len() {
            bits |= Self::bit(letters[at]);
            at += 1;
        }
        Self(bits)
    }

    #[inline(always)]
    pub fn of(words: &[&[u8]]) -> Self {
        Self(words.iter().fold(0, |bits, word| bits | Self::bit(word[0])))
    }

    #[inline(always)]
    pub fn has(self, letter: u8) -> bool {
        self.0 & Self::bit(letter) != 0
    }
}

/// Every command accepts every flag, and passes over those that mean nothing to it.
#[derive(Debug, Default)]
pub struct Meta<'a> {
    pub words: &'a [&'a [u8]],
    pub letters: Letters,
    /// `T`
    pub expiry: Option<i64>,
    /// `N`
    pub expiry_if_created: Option<i64>,
    /// `R`
    pub refill_before: Option<i64>,
    /// `C`
    pub compared_cas: Option<u64>,
    /// `E`
    pub new_cas: Option<u64>,
    /// `F`
    pub client_flags: u32,
    /// `D`
    pub step: Option<u64>,
    /// `J`
    pub initial: u64,
    /// `M`
    pub mode: Option<u8>,
}

impl<'a> Meta<'a> {
    /// The error is the line to answer with.
    #[inline(always)]
    pub fn parse(words: &'a [&'a [u8]]) -> Result<Self, &'static str> {
        let mut meta = Self { words, ..Self::default() };
        for word in words {
            let (letter, token) = (word[0], &word[1..]);
            if !Letters::KNOWN.has(letter) {
                return Err("CLIENT_ERROR invalid flag");
            }
            if meta.has(letter) {
                return Err("CLIENT_ERROR duplicate flag");
            }
            meta.letters.0 |= Letters::bit(letter);
            if letter.is_ascii_uppercase() {
                meta.read_token(letter, token)?;
            }
        }
        Ok(meta)
    }

    #[inline]
    fn read_token(&mut self, letter: u8, token: &[u8]) -> Result<(), &'static str> {
        match (letter, token) {
            (b'T', _) => self.expiry = Some(signed(token).ok_or(BAD_TOKEN)?),
            (b'N', _) => self.expiry_if_created = Some(signed(token).ok_or(BAD_TOKEN)?),
            (b'R', _) => self.refill_before = Some(signed(token).ok_or(BAD_TOKEN)?),
            (b'C', _) => self.compared_cas = Some(unsigned(token).ok_or(BAD_TOKEN)?),
            (b'E', _) => self.new_cas = Some(unsigned(token).ok_or(BAD_TOKEN)?),
            (b'F', _) => {
                self.client_flags =
                    unsigned(token).and_then(|flags| flags.try_into().ok()).ok_or(BAD_LINE)?;
            }
            (b'D', _) => self.step = Some(unsigned(token).ok_or("CLIENT_ERROR invalid numeric delta value")?),
            (b'J', _) => {
                self.initial = unsigned(token).ok_or("CLIENT_ERROR invalid numeric initial value")?
            }
            (b'M', &[mode]) => self.mode = Some(mode),
            (b'M', _) => return Err("CLIENT_ERROR incorrect length for M token"),
            (b'O', _) if token.len() > MAX_OPAQUE_BYTES => return Err("CLIENT_ERROR opaque token too long"),
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    pub fn has(&self, letter: u8) -> bool {
        self.letters.has(letter)
    }
}
