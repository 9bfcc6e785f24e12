//! Splits a source into tokens, and sets its comments aside.

use std::borrow::Cow;

use super::diagnostic::{Fault, Quoted};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Name,
    /// A reserved word or a punctuation mark.
    Symbol,
    Integer,
    Real,
    Text,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    /// As it is spelt in the source.
    pub text: &'a str,
    pub offset: usize,
}

pub struct Lexer<'a> {
    source: &'a str,
    /// Everything before this has been looked at.
    pub offset: usize,
    pub comments: Vec<&'a str>,
}

/// Whether this may name a type, a field, a member or a variable.
pub fn is_name(text: &str) -> bool {
    Lexer::new(text).token().is_ok_and(|token| token.kind == Kind::Name && token.text == text)
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, offset: 0, comments: Vec::new() }
    }

    pub fn token(&mut self) -> Result<Token<'a>, Fault> {
        self.skip_space_and_comments()?;
        let offset = self.offset;
        let kind = match self.rest().chars().next() {
            None => Ok(Kind::End),
            Some('(' | ')' | ':' | ';' | '=' | ',') => {
                self.offset += 1;
                Ok(Kind::Symbol)
            }
            Some('A'..='Z' | 'a'..='z') => Ok(self.word()),
            Some('-' | '0'..='9') => self.number(),
            Some('\'') => self.text(),
            Some('\u{feff}') => Err("Honest forbids a byte order mark (BOM)\n\
                                     help: save the file as UTF-8 without one"
                .into()),
            Some('"' | '‘' | '’' | '“' | '”') => {
                Err("wrong kind of quote\nhelp: text goes in plain single quotes: 'text'".into())
            }
            Some(other) => Err(format!("unexpected character {other:?}")),
        };
        let kind = kind.map_err(|message| Fault::new(offset, message))?;
        Ok(Token { kind, text: &self.source[offset..self.offset], offset })
    }

    fn skip_space_and_comments(&mut self) -> Result<(), Fault> {
        loop {
            self.take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
            let (rest, start) = (self.rest(), self.offset);
            let (opener, closer) = match rest.as_bytes() {
                [b'{', ..] => ("{", "}"),
                [b'(', b'*', ..] => ("(*", "*)"),
                _ => return Ok(()),
            };
            let Some(length) = rest[opener.len()..].find(closer) else {
                self.offset = self.source.len();
                return Err(Fault::new(start, format!("this comment has no closing `{closer}`")));
            };
            self.offset += opener.len() + length + closer.len();
            self.comments.push(&self.source[start..self.offset]);
        }
    }

    fn word(&mut self) -> Kind {
        match self.take_while(is_word_byte) {
            "type" | "record" | "end" | "case" | "of" | "sequence" | "var" | "True" | "False"
            | "Boolean" => Kind::Symbol,
            _ => Kind::Name,
        }
    }

    /// Takes all that could belong to a number, so that `1e2` is refused as a whole.
    fn number(&mut self) -> Result<Kind, String> {
        let text = self.take_while(|byte| is_word_byte(byte) || matches!(byte, b'.' | b'+' | b'-'));
        let is_exponent = |text: &str| is_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let is_fraction = |text: &str| match text.split_once(['e', 'E']) {
            Some((digits, exponent)) => is_digits(digits) && is_exponent(exponent),
            None => is_digits(text),
        };
        match text.strip_prefix('-').unwrap_or(text) {
            unsigned if is_digits(unsigned) => Ok(Kind::Integer),
            unsigned => match unsigned.split_once('.') {
                Some((whole, fraction)) if is_digits(whole) && is_fraction(fraction) => {
                    Ok(Kind::Real)
                }
                _ => Err(format!(
                    "{} is not a number\nhelp: numbers look like 12, -0.5 and 1.0e9",
                    Quoted(text)
                )),
            },
        }
    }

    /// No escape has a quote after its backslash, so the end is found without reading them.
    fn text(&mut self) -> Result<Kind, String> {
        while self.rest().starts_with('\'') {
            self.offset += 1;
            self.take_while(|byte| byte != b'\'' && (byte >= b' ' || byte == b'\t'));
            match self.rest().bytes().next() {
                Some(b'\'') => self.offset += 1,
                None | Some(b'\r' | b'\n') => {
                    return Err("this text has no closing quote on its line\n\
                                help: write a line break as \\n and a quote as ''"
                        .into());
                }
                Some(control) => {
                    return Err(format!(
                        "this text holds a control character\nhelp: write it as \\u{control:04X}"
                    ));
                }
            }
        }
        Ok(Kind::Text)
    }

    fn take_while(&mut self, belongs: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().position(|byte| !belongs(byte)).unwrap_or(rest.len());
        self.offset += length;
        &rest[..length]
    }

    fn rest(&self) -> &'a str {
        &self.source[self.offset..]
    }
}

impl<'a> Token<'a> {
    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault::new(self.offset, message)
    }

    pub fn instead_of(self, expected: impl std::fmt::Display) -> Fault {
        self.fault(match self.kind {
            Kind::End => format!("expected {expected}, found the end of the input"),
            _ => format!("expected {expected}, found {}", Quoted(self.text)),
        })
    }

    /// What a [`Kind::Text`] stands for.
    pub fn unquote(self) -> Result<Cow<'a, str>, Fault> {
        let mut rest = &self.text[1..self.text.len() - 1];
        let mut text = String::new();
        while let Some(start) = memchr::memchr2(b'\'', b'\\', rest.as_bytes()) {
            let (plain, escaped) = rest.split_at(start);
            let offset = self.offset + self.text.len() - 1 - escaped.len();
            let (character, length) = unescape(escaped).map_err(|why| Fault::new(offset, why))?;
            text.push_str(plain);
            text.push(character);
            rest = &escaped[length..];
        }
        Ok(if text.is_empty() { rest.into() } else { (text + rest).into() })
    }
}

/// The character that the escape at the start stands for, and the escape's length.
fn unescape(text: &str) -> Result<(char, usize), &'static str> {
    let length = match text.as_bytes() {
        [b'\'', ..] => return Ok(('\'', 2)),
        [_, b'\\', ..] => return Ok(('\\', 2)),
        [_, b'n', ..] => return Ok(('\n', 2)),
        [_, b'r', ..] => return Ok(('\r', 2)),
        [_, b't', ..] => return Ok(('\t', 2)),
        [_, b'u', ..] => 6,
        [_, b'U', ..] => 10,
        _ => return Err("unknown escape\nhelp: write a backslash as \\\\ and a quote as ''"),
    };
    let code = text
        .get(2..length)
        .and_then(|hex| hex.chars().try_fold(0, |code, c| Some(code << 4 | c.to_digit(16)?)))
        .ok_or("\\u takes 4 hex digits and \\U takes 8")?;
    let character = char::from_u32(code).ok_or(
        "this escape is a surrogate or above U+10FFFF\nhelp: write U+1F680 as \\U0001F680",
    )?;
    Ok((character, length))
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
