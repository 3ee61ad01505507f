//! Parses the notation in which a row gives its arguments.
//!
//! | Notation | Meaning |
//! |---|---|
//! | `seconds` | a value |
//! | `NX`, `~` | a token: any word without a lower-case letter |
//! | `[a]` | optional |
//! | `<a\|b c>`, `[a\|b c]` | a required or optional choice |
//! | `a b [a b ...]` | one or more times |
//! | `[a ...]` | any number of times |

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// The keyword that comes before it, or that is all of it.
    pub token: Option<&'static str>,
    pub kind: Kind,
    pub is_optional: bool,
    pub repeat: Repeat,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Token,
    Value(&'static str),
    OneOf(Vec<Argument>),
    Block(Vec<Argument>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repeat {
    No,
    /// `WEIGHTS weight [weight ...]`
    AfterToken,
    /// `GET pattern [GET pattern ...]`
    WithToken,
}

impl Argument {
    fn new(kind: Kind) -> Self {
        Self { token: None, kind, is_optional: false, repeat: Repeat::No }
    }

    fn word(word: &'static str) -> Self {
        if word.contains(char::is_lowercase) {
            Self::new(Kind::Value(word))
        } else {
            Self { token: Some(word), ..Self::new(Kind::Token) }
        }
    }

    /// Several terms in a row, as one argument.
    fn joined(terms: Vec<Self>) -> Self {
        match <[Self; 1]>::try_from(attach_tokens(terms)) {
            Ok([only]) => only,
            Err(several) => Self::new(Kind::Block(several)),
        }
    }

    fn repeated(mut self) -> Self {
        if self.repeat != Repeat::No {
            self = Self::new(Kind::Block(vec![self]));
        }
        Self { repeat: if self.token.is_some() { Repeat::WithToken } else { Repeat::AfterToken }, ..self }
    }

    pub fn children(&self) -> &[Self] {
        match &self.kind {
            Kind::OneOf(children) | Kind::Block(children) => children,
            Kind::Token | Kind::Value(_) => &[],
        }
    }

    pub fn name(&self) -> String {
        let name_of_children = |link| self.children().iter().map(Self::name).collect::<Vec<_>>().join(link);
        match (&self.kind, self.token) {
            (Kind::Value(name), _) => name.to_string(),
            (_, Some(token)) => token.to_lowercase(),
            (Kind::OneOf(_), None) => name_of_children("-or-"),
            (_, None) => name_of_children("-"),
        }
    }

    /// Whether its name is one that keys have, such as `key`, `key2`, `newkey` or `source`.
    pub fn is_key(&self) -> bool {
        let Kind::Value(name) = self.kind else { return false };
        let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        name.ends_with("key") || matches!(name, "source" | "destination" | "src" | "dst")
    }
}

/// Makes one argument of each token and the required argument after it.
fn attach_tokens(terms: Vec<Argument>) -> Vec<Argument> {
    let mut arguments: Vec<Argument> = Vec::new();
    for mut term in terms {
        if term.token.is_none() && !term.is_optional {
            let is_lone_token = |last: &mut Argument| {
                last.kind == Kind::Token && !last.is_optional && last.repeat == Repeat::No
            };
            term.token = arguments.pop_if(is_lone_token).and_then(|last| last.token);
        }
        arguments.push(term);
    }
    arguments
}

pub fn parse(syntax: &'static str) -> Result<Vec<Argument>, String> {
    if syntax.is_empty() {
        return Ok(Vec::new());
    }
    let mut parser = Parser { rest: syntax };
    let terms = parser.choice()?;
    if parser.rest.is_empty() { Ok(attach_tokens(terms)) } else { Err(parser.expected("the end")) }
}

struct Parser {
    rest: &'static str,
}

impl Parser {
    fn expected(&self, what: &str) -> String {
        format!("expected {what} at '{}'", self.rest)
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn close(&mut self, bracket: &str) -> Result<(), String> {
        if self.take(bracket) { Ok(()) } else { Err(self.expected(bracket)) }
    }

    fn word(&mut self) -> Option<&'static str> {
        let len = self.rest.find([' ', '[', ']', '<', '>', '|']).unwrap_or(self.rest.len());
        let (word, rest) = self.rest.split_at(len);
        (!word.is_empty() && !word.contains("...")).then(|| {
            self.rest = rest;
            word
        })
    }

    /// The terms of one sequence, or a single term that chooses among several.
    fn choice(&mut self) -> Result<Vec<Argument>, String> {
        let mut sequences = vec![self.sequence()?];
        while self.take("|") {
            sequences.push(self.sequence()?);
        }
        Ok(match <[_; 1]>::try_from(sequences) {
            Ok([only]) => only,
            Err(several) => {
                vec![Argument::new(Kind::OneOf(several.into_iter().map(Argument::joined).collect()))]
            }
        })
    }

    fn sequence(&mut self) -> Result<Vec<Argument>, String> {
        let mut terms = Vec::new();
        loop {
            let term = if self.take("<") {
                let inner = self.choice()?;
                self.close(">")?;
                Argument::joined(inner)
            } else if self.take("[") {
                self.bracketed(&mut terms)?
            } else if let Some(word) = self.word() {
                Argument::word(word)
            } else if terms.is_empty() {
                return Err(self.expected("an argument"));
            } else {
                return Ok(terms);
            };
            terms.push(term);
        }
    }

    /// What follows a `[`. If that repeats the last of the `earlier` terms, it takes their place.
    fn bracketed(&mut self, earlier: &mut Vec<Argument>) -> Result<Argument, String> {
        let inner = self.choice()?;
        let repeats = self.take("...");
        self.close("]")?;
        if repeats && earlier.ends_with(&inner) {
            earlier.truncate(earlier.len() - inner.len());
            return Ok(Argument::joined(inner).repeated());
        }
        let argument = Argument::joined(inner);
        Ok(Argument { is_optional: true, ..if repeats { argument.repeated() } else { argument } })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::TABLE;

    /// `?` is optional, `+` repeats, and `++` repeats with its token.
    fn outline(arguments: &[Argument], link: &str) -> String {
        let outline_one = |argument: &Argument| {
            let body = match &argument.kind {
                Kind::Token => String::new(),
                Kind::Value(name) => name.to_string(),
                Kind::OneOf(children) => format!("({})", outline(children, "|")),
                Kind::Block(children) => format!("({})", outline(children, " ")),
            };
            let (repeat, optional) =
                ("+".repeat(argument.repeat as usize), "?".repeat(argument.is_optional.into()));
            format!("{}{body}{repeat}{optional}", argument.token.unwrap_or_default())
        };
        arguments.iter().map(outline_one).collect::<Vec<_>>().join(link)
    }

    #[test]
    fn the_notation_becomes_a_tree() {
        for (syntax, expected) in [
            ("key [NX|XX] [GET] [EX seconds|KEEPTTL]", "key (NX|XX)? GET? (EXseconds|KEEPTTL)?"),
            ("key field value [field value ...]", "key (field value)+"),
            ("[section [section ...]] [other ...]", "section+? other+?"),
            ("[GET pattern [GET pattern ...]]", "GETpattern++?"),
            ("[WEIGHTS weight [weight ...]]", "WEIGHTSweight+?"),
            ("[LIMIT offset count] TYPE <A|B>", "(LIMIToffset count)? TYPE(A|B)"),
            ("[<MAXLEN|MINID> [=|~] threshold] <*|id>", "((MAXLEN|MINID) (=|~)? threshold)? (*|id)"),
            ("<A a|B> [<A a|B> ...]", "(Aa|B)+"),
            ("NO ONE [port]", "NO ONE port?"),
        ] {
            assert_eq!(outline(&parse(syntax).unwrap(), " "), expected);
        }
    }

    #[test]
    fn slips_in_the_notation_are_refused() {
        for syntax in ["[a", "a]", "<a|b]", "[]", "a|", "a ...", "[a...]", "[...]"] {
            assert!(parse(syntax).is_err(), "{syntax}");
        }
    }

    fn has_key(argument: &Argument) -> bool {
        argument.is_key() || argument.children().iter().any(has_key)
    }

    #[test]
    fn every_row_is_documented() {
        for command in TABLE.all() {
            let name = command.name;
            let arguments = parse(command.syntax).unwrap_or_else(|problem| panic!("{name}: {problem}"));
            assert!(!command.since.is_empty() && command.summary.ends_with('.'), "{name} lacks its doc");
            let has_no_keys = command.keys.iter().all(|spec| spec.flags & crate::table::flags::NOT_KEY != 0);
            assert!(has_no_keys || arguments.iter().any(has_key), "{name}'s syntax names no key");
        }
    }
}
