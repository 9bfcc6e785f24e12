//! Writes a document out. The two modes differ only in comments and in what a line break becomes.

use std::fmt::{self, Write};

use super::types::{Definition, Record, Types};
use super::{Document, MAX_SIZE, Node, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Indented, with the comments at the top.
    Document,
    /// The canonical form: one line with no comments and no final line feed.
    Wire,
}

#[derive(Debug, thiserror::Error)]
#[error("a document may take only {} MiB\nhelp: split it, or keep it in wire mode", MAX_SIZE >> 20)]
pub struct TooLarge;

impl Document<'_> {
    /// Fails where the text would be too large to be read back.
    pub fn render(&self, mode: Mode) -> Result<String, TooLarge> {
        let mut writer = Writer { text: String::new(), mode, types: &self.types };
        writer.document(self).map_err(|fmt::Error| TooLarge)?;
        Ok(writer.text)
    }
}

struct Writer<'d> {
    text: String,
    mode: Mode,
    types: &'d Types<'d>,
}

impl Writer<'_> {
    fn document(&mut self, document: &Document) -> fmt::Result {
        if self.mode == Mode::Document {
            for line in document.comments.iter().flat_map(|comment| comment.lines()) {
                writeln!(self, "{}", line.trim_end_matches('\r'))?;
            }
        }
        self.write_str("type")?;
        for (name, definition) in self.types.declared() {
            self.new_line(1)?;
            write!(self, "{name} = ")?;
            self.definition(definition)?;
            self.write_char(';')?;
            self.line_feed()?;
        }
        for (index, (name, node)) in document.variables().enumerate() {
            if index == 0 || self.mode == Mode::Wire {
                self.new_line(0)?;
            }
            write!(self, "var {name} : {} = ", node.type_name())?;
            self.value(node, 0)?;
            self.write_char(';')?;
            self.line_feed()?;
        }
        Ok(())
    }

    fn definition(&mut self, definition: &Definition) -> fmt::Result {
        match definition {
            Definition::Enumeration(members) => {
                write!(self, "({})", Vec::from_iter(members.iter().copied()).join(", "))
            }
            Definition::Record(record) => self.record(record),
            Definition::Sequence(ty) => write!(self, "sequence of {}", self.types.name(*ty)),
            Definition::Alias { target, .. } => self.write_str(self.types.name(*target)),
        }
    }

    fn record(&mut self, record: &Record) -> fmt::Result {
        let types = self.types;
        let declare = |(name, ty): (&&str, &_)| format!("{name} : {}", types.name(*ty));
        let mut fields = record.fields.iter().map(declare);
        let tag = if record.arms.is_empty() { None } else { fields.next_back() };
        self.write_str("record")?;
        for field in fields {
            self.new_line(2)?;
            write!(self, "{field};")?;
        }
        if let Some(tag) = tag {
            self.new_line(2)?;
            write!(self, "case {tag} of")?;
        }
        for (label, fields) in &record.arms {
            self.new_line(3)?;
            write!(self, "{label} : ({});", Vec::from_iter(fields.iter().map(declare)).join("; "))?;
        }
        self.new_line(1)?;
        self.write_str("end")
    }

    fn value(&mut self, node: Node, level: usize) -> fmt::Result {
        match node.value {
            Value::Boolean(true) => self.write_str("True"),
            Value::Boolean(false) => self.write_str("False"),
            Value::Integer(_) | Value::Member(_) => write!(self, "{node}"),
            Value::Real(_) => self.real(&node.to_string()),
            Value::Char(character) => self.quoted(character.encode_utf8(&mut [0; 4])),
            Value::String(text) => self.quoted(text),
            Value::Record(values) if values.is_empty() => self.write_str("()"),
            Value::Record(_) => {
                self.write_char('(')?;
                for (name, field) in node.fields() {
                    self.new_line(level + 1)?;
                    write!(self, "{name} : ")?;
                    self.value(field, level + 1)?;
                    self.write_char(';')?;
                }
                self.new_line(level)?;
                self.write_char(')')
            }
            Value::Sequence(_) => {
                self.write_char('(')?;
                for (index, element) in node.elements().enumerate() {
                    if index > 0 {
                        self.write_char(';')?;
                    }
                    self.new_line(level + 1)?;
                    self.value(element, level + 1)?;
                }
                self.write_char(')')
            }
        }
    }

    /// The grammar wants a point even before an exponent.
    fn real(&mut self, number: &str) -> fmt::Result {
        let (digits, exponent) = number.split_at(number.find('e').unwrap_or(number.len()));
        write!(self, "{digits}{}{exponent}", if digits.contains('.') { "" } else { ".0" })
    }

    fn quoted(&mut self, text: &str) -> fmt::Result {
        self.write_char('\'')?;
        for character in text.chars() {
            match character {
                '\'' => self.write_str("''"),
                '\\' => self.write_str(r"\\"),
                '\n' => self.write_str(r"\n"),
                '\r' => self.write_str(r"\r"),
                '\t' => self.write_str(r"\t"),
                ..' ' => write!(self, r"\u{:04X}", u32::from(character)),
                _ => self.write_char(character),
            }?;
        }
        self.write_char('\'')
    }

    fn new_line(&mut self, level: usize) -> fmt::Result {
        match self.mode {
            Mode::Document => {
                self.write_char('\n')?;
                (0..level).try_for_each(|_| self.write_str("  "))
            }
            Mode::Wire => self.write_char(' '),
        }
    }

    /// Ends a declaration or a variable. Before a new line, that leaves a blank one.
    fn line_feed(&mut self) -> fmt::Result {
        if self.mode == Mode::Document { self.write_char('\n') } else { Ok(()) }
    }
}

impl Write for Writer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.text.len() + text.len() > MAX_SIZE {
            return Err(fmt::Error);
        }
        self.text.write_str(text)
    }
}
