//! Reading a path.

use super::{
    Path, PathError, Segment,
    filter::{Filter, Operator, Term},
};
use crate::Value;
use std::sync::Arc;

pub const MAX_LENGTH: usize = 64 << 10;
pub const MAX_NESTING: usize = 32;

const OPERATORS: [(&str, Operator); 6] = [
    (">=", Operator::AtLeast),
    (">", Operator::Above),
    ("<=", Operator::AtMost),
    ("<", Operator::Below),
    ("==", Operator::Equal),
    ("!=", Operator::Unequal),
];

type Parsed<T> = Result<T, PathError>;

pub fn parse(text: &[u8]) -> Parsed<Vec<Segment>> {
    if text.len() > MAX_LENGTH {
        return Err(PathError::TooLong);
    }
    let given = str::from_utf8(text).map_err(|fault| PathError::Syntax(fault.valid_up_to() + 1))?;
    let segments = match given {
        _ if !Path::is_legacy(text) => &given[1..],
        "." => "",
        _ if given.starts_with('.') => given,
        _ => &format!(".{given}"),
    };
    let mut parser = Parser { rest: segments, length: given.len(), nesting: 0 };
    let segments = parser.segments()?;
    if parser.peek().is_none() { Ok(segments) } else { Err(parser.fault()) }
}

struct Parser<'a> {
    rest: &'a str,
    /// Of the whole path.
    length: usize,
    nesting: usize,
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || !character.is_ascii() || "-_`~+#%$^/:".contains(character)
}

impl<'a> Parser<'a> {
    fn fault(&self) -> PathError {
        PathError::Syntax(self.length.saturating_sub(self.rest.len()) + 1)
    }

    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start_matches(' ');
        self.rest.chars().next()
    }

    fn eat(&mut self, token: &str) -> bool {
        self.peek();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.fault()) }
    }

    fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|it| !accepts(it)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn separated<T>(&mut self, separator: &str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn segments(&mut self) -> Parsed<Vec<Segment>> {
        let mut segments = Vec::new();
        loop {
            if self.eat("..") {
                segments.push(Segment::Descendants);
            } else if !self.eat(".") {
                // Only the first name needs no dot, as in `@price`.
                let goes_on = |next: char| next == '[' || segments.is_empty() && (next == '*' || is_in_name(next));
                if !self.peek().is_some_and(goes_on) {
                    return Ok(segments);
                }
            }
            segments.push(self.selector()?);
        }
    }

    fn selector(&mut self) -> Parsed<Segment> {
        if self.eat("*") {
            return Ok(Segment::Children);
        } else if self.eat("[") {
            let segment = self.in_brackets()?;
            return self.expect("]").map(|()| segment);
        }
        match self.take_while(is_in_name) {
            "" => Err(self.fault()),
            name => Ok(Segment::Names(vec![name.into()])),
        }
    }

    fn in_brackets(&mut self) -> Parsed<Segment> {
        if self.eat("*") {
            return Ok(Segment::Children);
        } else if self.eat("?") {
            return self.filter().map(Segment::Filter);
        } else if matches!(self.peek(), Some('"' | '\'')) {
            return self.separated(",", Self::string).map(Segment::Names);
        }
        let before = self.rest;
        let start = self.optional_index()?;
        if !self.eat(":") {
            self.rest = before;
            return self.separated(",", Self::index).map(Segment::Indexes);
        }
        let end = self.optional_index()?;
        let step = if self.eat(":") { self.optional_index()? } else { None };
        let step = usize::try_from(step.unwrap_or(1)).ok().filter(|step| *step > 0).ok_or_else(|| self.fault())?;
        Ok(Segment::Slice { start: start.unwrap_or(0), end: end.unwrap_or(i64::MAX), step })
    }

    fn optional_index(&mut self) -> Parsed<Option<i64>> {
        if matches!(self.peek(), Some('-' | '0'..='9')) { self.index().map(Some) } else { Ok(None) }
    }

    fn index(&mut self) -> Parsed<i64> {
        let digits = self.integer_text()?;
        Ok(digits.parse().unwrap_or(if digits.starts_with('-') { i64::MIN } else { i64::MAX }))
    }

    fn integer_text(&mut self) -> Parsed<&'a str> {
        self.peek();
        let before = self.rest;
        self.rest = before.strip_prefix('-').unwrap_or(before);
        match self.take_while(|it| it.is_ascii_digit()).as_bytes() {
            [] | [b'0', _, ..] => Err(self.fault()),
            _ => Ok(&before[..before.len() - self.rest.len()]),
        }
    }

    /// Only its own quote and the backslash can be escaped.
    fn string(&mut self) -> Parsed<Arc<str>> {
        let quote = self.peek().filter(|quote| matches!(quote, '"' | '\'')).ok_or_else(|| self.fault())?;
        let mut characters = self.rest[1..].chars();
        let mut text = String::new();
        loop {
            match characters.next().ok_or_else(|| self.fault())? {
                '\\' => {
                    text.push(characters.next().filter(|it| [quote, '\\'].contains(it)).ok_or_else(|| self.fault())?)
                }
                character if character == quote => break,
                character => text.push(character),
            }
        }
        self.rest = characters.as_str();
        Ok(text.into())
    }

    fn filter(&mut self) -> Parsed<Filter> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(PathError::TooDeep);
        }
        let choices = self.separated("||", |parser| parser.separated("&&", Self::test).map(Filter::All))?;
        self.nesting -= 1;
        Ok(Filter::Any(choices))
    }

    fn test(&mut self) -> Parsed<Filter> {
        if self.eat("(") {
            let inner = self.filter()?;
            return self.expect(")").map(|()| inner);
        }
        let left = self.term()?;
        if self.eat("=~") {
            return Ok(Filter::matches(left, self.term()?));
        }
        match OPERATORS.into_iter().find(|(token, _)| self.eat(token)) {
            Some((_, operator)) => Ok(Filter::Compare(left, operator, self.term()?)),
            None => Ok(Filter::Exists(left)),
        }
    }

    fn term(&mut self) -> Parsed<Term> {
        Ok(match self.peek() {
            Some('"' | '\'') => Term::Literal(Value::String(self.string()?)),
            _ if self.eat("@") => Term::Current(self.segments()?),
            _ if self.eat("$") => Term::Root(self.segments()?),
            _ if self.eat("true") => Term::Literal(Value::Bool(true)),
            _ if self.eat("false") => Term::Literal(Value::Bool(false)),
            _ if self.eat("null") => Term::Literal(Value::Null),
            _ => Term::Literal(self.number()?),
        })
    }

    fn number(&mut self) -> Parsed<Value> {
        let before = self.rest;
        let whole = self.integer_text()?;
        if let Some(fraction) = self.rest.strip_prefix('.') {
            self.rest = fraction;
            if self.take_while(|it| it.is_ascii_digit()).is_empty() {
                return Err(self.fault());
            }
        } else if let Ok(integer) = whole.parse::<i64>() {
            return Ok(Value::Number(integer.into()));
        }
        before[..before.len() - self.rest.len()].parse().ok().and_then(Value::float).ok_or_else(|| self.fault())
    }
}
