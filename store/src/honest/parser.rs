//! Recursive descent that checks as it goes: a type is declared before it is used, so one pass
//! reads each value against its type. The first error ends it.

use indexmap::IndexSet;

use super::diagnostic::{Diagnostic, Fault, Position, Quoted};
use super::lexer::{Kind, Lexer, Token};
use super::types::{Definition, Fields, Primitive, Record, Shape, Type, Types};
use super::{Document, MAX_DEPTH, Value};

type Result<T> = std::result::Result<T, Fault>;

pub struct Parser<'a> {
    source: &'a str,
    lexer: Lexer<'a>,
    peeked: Option<Token<'a>>,
    warnings: Vec<Diagnostic>,
    /// Where the last warning was. Counting on from there keeps many warnings linear.
    located: (usize, Position),
}

/// What may follow a document.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Input,
    /// Any text, from the line after a variable.
    Prose,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str, start: Position) -> Self {
        let lexer = Lexer::new(source);
        Self { source, lexer, peeked: None, warnings: Vec::new(), located: (0, start) }
    }

    pub fn bytes_read(&self) -> usize {
        self.lexer.offset
    }

    pub fn document(&mut self, ending: Ending) -> Result<Document<'a>> {
        let mut document = Document::default();
        self.expect("type")?;
        self.declaration(&mut document.types)?;
        while self.peek()?.kind != Kind::End && self.peek()?.text != "var" {
            self.declaration(&mut document.types)?;
        }
        while self.peek()?.kind != Kind::End {
            self.variable(&mut document)?;
            if ending == Ending::Prose && self.meets_prose() {
                break;
            }
        }
        document.comments = std::mem::take(&mut self.lexer.comments);
        document.warnings = std::mem::take(&mut self.warnings);
        Ok(document)
    }

    fn meets_prose(&mut self) -> bool {
        let end = self.lexer.offset;
        let mut ahead = Lexer::new(&self.source[end..]);
        if ahead.token().is_ok_and(|next| next.kind == Kind::End || next.text == "var") {
            return false;
        }
        let line = self.source[end..].lines().next().unwrap_or_default();
        let is_prose = Lexer::new(line).token().is_ok_and(|next| next.kind == Kind::End);
        if is_prose {
            self.warn(end, "the document ends here: what follows is taken for prose".into());
        }
        is_prose
    }

    fn declaration(&mut self, types: &mut Types<'a>) -> Result<()> {
        let name = self.name("the name of a new type")?;
        match types.find(name.text) {
            Some(Type::Declared(_)) => return Err(repeated("type", name)),
            Some(Type::Primitive(primitive, _)) => {
                self.warn(name.offset, format!("`{primitive}` shadows the built-in type"));
            }
            None => {}
        }
        self.expect("=")?;
        let definition = if self.accept("(")? {
            Definition::Enumeration(self.members()?)
        } else if self.accept("record")? {
            Definition::Record(self.record(types)?)
        } else if self.accept("sequence")? {
            self.expect("of")?;
            Definition::Sequence(self.reference(types)?)
        } else {
            types.alias(self.reference(types)?)
        };
        types.declare(name.text, definition);
        self.expect(";")
    }

    fn members(&mut self) -> Result<IndexSet<&'a str>> {
        let mut members = IndexSet::new();
        while members.is_empty() || self.accept(",")? {
            let member = self.name("the name of a member")?;
            if !members.insert(member.text) {
                return Err(repeated("member", member));
            }
        }
        self.expect(")")?;
        Ok(members)
    }

    fn record(&mut self, types: &Types<'a>) -> Result<Record<'a>> {
        let mut record = Record { fields: self.fields(types, &Fields::new())?, ..<_>::default() };
        if self.accept("case")? {
            self.variant(types, &mut record)?;
        }
        self.expect("end")?;
        Ok(record)
    }

    fn variant(&mut self, types: &Types<'a>, record: &mut Record<'a>) -> Result<()> {
        let tag = self.peek()?;
        let tag_type = self.field(types, &mut record.fields, &Fields::new())?;
        let shape = types.shape(tag_type);
        let booleans = IndexSet::from(["True", "False"]);
        let labels = match shape {
            Shape::Enumeration(members) => members,
            Shape::Primitive(Primitive::Boolean) => &booleans,
            _ => return Err(tag.fault("a tag's type must be an enumeration or Boolean")),
        };
        self.expect("of")?;
        while record.arms.is_empty() || self.peek()?.text != "end" {
            let label = self.next()?;
            if !labels.contains(label.text) {
                return Err(label.instead_of(format!("an arm for {}", types.describe(tag_type))));
            }
            self.expect(":")?;
            self.expect("(")?;
            if record.arms.insert(label.text, self.fields(types, &record.fields)?).is_some() {
                return Err(repeated("arm", label));
            }
            self.expect(")")?;
            self.expect(";")?;
        }
        if let Some(label) = labels.iter().find(|label| !record.arms.contains_key(*label)) {
            let others = match labels.len() - record.arms.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            let message = format!("{} has no arm for {}{others}", Quoted(tag.text), Quoted(label));
            self.warn(tag.offset, message);
        }
        Ok(())
    }

    /// They share a namespace with `outer`.
    fn fields(&mut self, types: &Types<'a>, outer: &Fields) -> Result<Fields<'a>> {
        let mut fields = Fields::new();
        while !matches!(self.peek()?.text, "case" | "end" | ")") {
            self.field(types, &mut fields, outer)?;
            if !matches!(self.peek()?.text, "case" | "end" | ")") {
                self.expect(";")?;
            }
        }
        Ok(fields)
    }

    fn field(&mut self, types: &Types, fields: &mut Fields<'a>, outer: &Fields) -> Result<Type> {
        let name = self.name("the name of a field")?;
        self.expect(":")?;
        let ty = self.reference(types)?;
        if outer.contains_key(name.text) || fields.insert(name.text, ty).is_some() {
            return Err(repeated("field", name));
        }
        Ok(ty)
    }

    fn reference(&mut self, types: &Types) -> Result<Type> {
        let token = self.next()?;
        types.find(token.text).ok_or_else(|| match (token.kind, token.text) {
            (Kind::Name, name) => token
                .fault(format!("unknown type {}\nhelp: declare it before its use", Quoted(name))),
            (_, "sequence" | "record" | "(") => token.fault(
                "a type cannot be written in place\nhelp: declare it first, and use its name",
            ),
            _ => token.instead_of("the name of a type"),
        })
    }

    fn variable(&mut self, document: &mut Document<'a>) -> Result<()> {
        self.expect("var")?;
        let name = self.name("the name of a variable")?;
        self.expect(":")?;
        let ty = self.reference(&document.types)?;
        self.expect("=")?;
        let value = self.value(&document.types, ty, 1)?;
        if document.variables.insert(name.text, (ty, value)).is_some() {
            return Err(repeated("variable", name));
        }
        self.expect(";")
    }

    fn value(&mut self, types: &Types<'a>, ty: Type, depth: usize) -> Result<Value<'a>> {
        let token = self.next()?;
        if depth > MAX_DEPTH {
            return Err(token.fault(too_deep()));
        }
        let shape = types.shape(ty);
        let scalar = match (shape, token.kind) {
            (Shape::Record(record), _) if token.text == "(" => {
                return self.record_value(types, record, depth);
            }
            (Shape::Sequence(element), _) if token.text == "(" => {
                return self.sequence_value(types, element, depth);
            }
            (Shape::Primitive(Primitive::Char | Primitive::String), Kind::Text) => {
                shape.scalar(token.unquote()?)
            }
            (Shape::Primitive(Primitive::Boolean), Kind::Symbol)
            | (Shape::Primitive(Primitive::Integer { .. }), Kind::Integer)
            | (Shape::Primitive(Primitive::Real), Kind::Real)
            | (Shape::Enumeration(_), Kind::Name) => shape.scalar(token.text.into()),
            _ => None,
        };
        scalar.ok_or_else(|| token.instead_of(types.describe(ty)))
    }

    fn record_value(
        &mut self,
        types: &Types<'a>,
        record: &Record<'a>,
        depth: usize,
    ) -> Result<Value<'a>> {
        let value = record.fill(|name, ty| {
            let token = self.next()?;
            if token.text != name {
                return Err(token.instead_of(format!("the field {}", Quoted(name))));
            }
            self.expect(":")?;
            self.item(types, ty, depth)
        })?;
        match self.next()? {
            token if token.text == ")" => Ok(value),
            token => Err(token.instead_of("`)` after the record's last field")),
        }
    }

    fn sequence_value(&mut self, types: &Types<'a>, ty: Type, depth: usize) -> Result<Value<'a>> {
        let mut elements = Vec::new();
        while !self.accept(")")? {
            elements.push(self.item(types, ty, depth)?);
        }
        Ok(Value::Sequence(elements.into()))
    }

    /// A value inside one of this depth, and its `;`, which the last may leave out.
    fn item(&mut self, types: &Types<'a>, ty: Type, depth: usize) -> Result<Value<'a>> {
        let value = self.value(types, ty, depth + 1)?;
        if self.peek()?.text != ")" {
            self.expect(";")?;
        }
        Ok(value)
    }

    fn name(&mut self, expected: &str) -> Result<Token<'a>> {
        let token = self.next()?;
        if token.kind == Kind::Name { Ok(token) } else { Err(token.instead_of(expected)) }
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        let token = self.next()?;
        if token.text == symbol { Ok(()) } else { Err(token.instead_of(Quoted(symbol))) }
    }

    fn accept(&mut self, symbol: &str) -> Result<bool> {
        self.peek()?;
        Ok(self.peeked.take_if(|token| token.text == symbol).is_some())
    }

    fn peek(&mut self) -> Result<Token<'a>> {
        let token = self.next()?;
        Ok(*self.peeked.insert(token))
    }

    fn next(&mut self) -> Result<Token<'a>> {
        self.peeked.take().map_or_else(|| self.lexer.token(), Ok)
    }

    fn warn(&mut self, offset: usize, message: String) {
        let (last_offset, last_position) = self.located;
        let position = last_position.after(&self.source.as_bytes()[last_offset..offset]);
        self.located = (offset, position);
        self.warnings.push(Diagnostic::warning(position, message));
    }
}

pub fn too_deep() -> String {
    format!("values may nest only {MAX_DEPTH} deep\nhelp: flatten the data")
}

fn repeated(what: &str, name: Token) -> Fault {
    name.fault(format!("duplicate {what} {}", Quoted(name.text)))
}
