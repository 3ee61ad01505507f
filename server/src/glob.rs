//! Redis's glob patterns, as KEYS, SCAN and CONFIG GET take them.
//!
//! `*` is any run of bytes, `?` any one byte, `[a-z]` and `[^a-z]` a set, and `\` quotes the next byte.
//! Every token but `*` takes exactly one byte, so a mismatch only ever retries the latest `*`: the time
//! is at most the pattern's length times the text's.

pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte)
}

/// Like [`matches`], but ASCII letters match in either case.
pub fn matches_ignore_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    if text.is_empty() {
        // In Redis, `**` does not match the empty key.
        return matches!(pattern, b"" | b"*");
    }
    // Most patterns begin with plain text, and most keys fail there.
    let is_same_plain =
        |(token, byte): &(&u8, &u8)| token == byte && !matches!(token, b'*' | b'?' | b'[' | b'\\');
    let same_len = pattern.iter().zip(text).take_while(is_same_plain).count();
    (pattern, text) = (&pattern[same_len..], &text[same_len..]);
    // What follows the latest `*`, and the text to try it on next.
    let mut retry = None;
    while let [byte, rest @ ..] = text {
        if let [b'*', after_star @ ..] = pattern {
            if after_star.is_empty() {
                return true;
            }
            pattern = after_star;
            retry = Some((pattern, rest));
        } else if let Some(after_token) = take_token(pattern, *byte, fold) {
            (pattern, text) = (after_token, rest);
        } else if let Some(next_try) = retry {
            (pattern, text) = next_try;
            retry = text.get(1..).map(|rest| (pattern, rest));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&token| token == b'*')
}

/// The rest of the pattern, if its first token accepts `byte`.
#[inline]
fn take_token(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    let (accepted, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', set @ ..] => {
            let (found, rest) = search_set(set, byte, fold);
            (!found, rest)
        }
        [b'[', set @ ..] => search_set(set, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
    };
    accepted.then_some(rest)
}

/// Whether the set holds `byte`, and what follows the set. An unclosed set ends with the pattern.
fn search_set(mut set: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (is_member, rest) = match set {
            [] => return (found, set),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', quoted, rest @ ..] => (*quoted == byte, rest),
            [from, b'-', to, rest @ ..] => {
                // Redis on x86 orders bytes as signed, and takes the ends in either order.
                let (from, to) = (from.cast_signed(), to.cast_signed());
                let rank = |byte: i8| fold(byte.cast_unsigned()).cast_signed();
                ((rank(from.min(to))..=rank(from.max(to))).contains(&rank(byte.cast_signed())), rest)
            }
            [member, rest @ ..] => (fold(*member) == fold(byte), rest),
        };
        found |= is_member;
        set = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_redis_on_odd_patterns() {
        #[rustfmt::skip]
        let cases: &[(&[u8], &[u8], bool)] = &[
            (b"user:*", b"user:", true), (b"user:*", b"use", false), (b"h?llo", b"hallo", true),
            (b"", b"", true), (b"*", b"", true), (b"**", b"", false), (b"a**", b"a", true),
            (b"\\*", b"*", true), (b"\\*", b"a", false), (b"a\\", b"a\\", true),
            (b"[^a]", b"b", true), (b"[^a]", b"a", false), (b"[!a]", b"a", true), (b"[c-a]", b"b", true),
            (b"[]", b"]", false), (b"[^]", b"x", true), (b"[\\]]", b"]", true), (b"[a-]", b"^", true),
            (b"[ab", b"b", true), (b"[", b"[", false), (b"[^", b"x", true), (b"[a-", b"-", true),
            (b"[a-\xff]", b"b", false), (b"[a-\xff]", b"A", true),
        ];
        for &(pattern, text, expected) in cases {
            assert_eq!(
                matches(pattern, text),
                expected,
                "{} {}",
                pattern.escape_ascii(),
                text.escape_ascii()
            );
        }
    }

    #[test]
    fn ignores_case_only_when_asked() {
        assert!(matches_ignore_case(b"MAX[L-N]em*", b"maxMEMORY"));
        assert!(!matches(b"MAX*", b"maxmemory"));
    }

    #[test]
    fn many_stars_do_not_blow_up() {
        assert!(!matches(&[&b"a*".repeat(5_000)[..], b"b"].concat(), &[b'a'; 20_000]));
    }

    fn try_every_split(pattern: &[u8], text: &[u8]) -> bool {
        match (pattern, text) {
            ([b'*', rest @ ..], _) => (0..=text.len()).any(|skip| try_every_split(rest, &text[skip..])),
            (_, []) => pattern.is_empty(),
            (_, [byte, text @ ..]) => {
                take_token(pattern, *byte, |byte| byte).is_some_and(|rest| try_every_split(rest, text))
            }
        }
    }

    #[test]
    fn retrying_the_latest_star_finds_every_match() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut draw = |alphabet: &[u8]| -> Vec<u8> {
            (0..rng.usize(1..9)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
        };
        for _ in 0..50_000 {
            let (pattern, text) = (draw(b"aab***?[]^-\\"), draw(b"aaab*"));
            assert_eq!(matches(&pattern, &text), try_every_split(&pattern, &text), "{pattern:?} {text:?}");
        }
    }
}
