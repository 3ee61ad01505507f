//! Splits a line into words, with the quoting of inline commands and `redis.conf`.

/// A quote is never closed, or its closing mark is not followed by a space.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Double quotes allow `\n`, `\r`, `\t`, `\b`, `\a` and `\xHH`; single quotes allow only `\'`.
pub fn split_words(mut line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Vec::new();
    while let Some(start) = line.iter().position(|&byte| !is_space(byte)) {
        line = &line[start..];
        let bare_len = line.iter().position(|byte| b" \n\r\t\"'".contains(byte)).unwrap_or(line.len());
        let mut word = line[..bare_len].to_vec();
        line = match &line[bare_len..] {
            [quote @ (b'"' | b'\''), quoted @ ..] => unquote(*quote, quoted, &mut word)?,
            rest => rest,
        };
        words.push(word);
    }
    Ok(words)
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Appends the text up to the closing `quote` to `word`, and returns what follows it.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], UnbalancedQuotes> {
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, rest) = match (quote, text) {
            (_, []) => return Err(UnbalancedQuotes),
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if let Some((high, low)) = hex(high).zip(hex(low)) =>
            {
                (high << 4 | low, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => {
                return rest
                    .first()
                    .is_none_or(|&next| is_space(next))
                    .then_some(rest)
                    .ok_or(UnbalancedQuotes);
            }
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes_are_resolved() {
        let words = split_words(br#" set	k"a b"  "\x41\n\xZZ" 'it\'s \n' "" "#).unwrap();
        assert_eq!(words, [&b"set"[..], b"ka b", b"A\nxZZ", br"it's \n", b""]);
    }

    #[test]
    fn open_or_crowded_quotes_are_refused() {
        for line in [r#"a "b"#, "a 'b", r#""a"b"#, r#""a\"#] {
            assert_eq!(split_words(line.as_bytes()), Err(UnbalancedQuotes), "{line}");
        }
    }
}
