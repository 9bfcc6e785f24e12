//! Declared types, and what each accepts.

use std::borrow::Cow;

use indexmap::{IndexMap, IndexSet};

use super::Value;
use super::diagnostic::Quoted;

/// A document's declarations, in order. Each refers only to earlier ones.
#[derive(Debug, Default)]
pub struct Types<'a>(IndexMap<&'a str, Definition<'a>>);

#[derive(Clone, Copy, Debug)]
pub enum Type {
    Primitive(&'static str, Primitive),
    Declared(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Primitive {
    Boolean,
    Integer { min: i64, max: i64 },
    Real,
    Char,
    String,
}

#[derive(Debug)]
pub enum Definition<'a> {
    Enumeration(IndexSet<&'a str>),
    Record(Record<'a>),
    Sequence(Type),
    /// `base` is the end of the chain of aliases, so that no value has to walk it.
    Alias {
        target: Type,
        base: Type,
    },
}

/// A type with its aliases resolved.
#[derive(Clone, Copy)]
pub enum Shape<'t, 'a> {
    Primitive(Primitive),
    Enumeration(&'t IndexSet<&'a str>),
    Record(&'t Record<'a>),
    Sequence(Type),
}

#[derive(Debug, Default)]
pub struct Record<'a> {
    /// What every value has. If there are arms, the last is their tag.
    pub fields: Fields<'a>,
    pub arms: IndexMap<&'a str, Fields<'a>>,
}

pub type Fields<'a> = IndexMap<&'a str, Type>;

static PRIMITIVES: [(&str, Primitive); 8] = [
    ("Boolean", Primitive::Boolean),
    ("Byte", Primitive::Integer { min: 0, max: u8::MAX as i64 }),
    ("Word", Primitive::Integer { min: 0, max: u16::MAX as i64 }),
    ("Integer", Primitive::Integer { min: i32::MIN as i64, max: i32::MAX as i64 }),
    ("LongInt", Primitive::Integer { min: i64::MIN, max: i64::MAX }),
    ("Real", Primitive::Real),
    ("Char", Primitive::Char),
    ("String", Primitive::String),
];

impl<'a> Types<'a> {
    /// A declaration shadows a primitive of the same name.
    pub fn find(&self, name: &str) -> Option<Type> {
        self.0.get_index_of(name).map(Type::Declared).or_else(|| {
            let (name, primitive) = PRIMITIVES.iter().find(|(primitive, _)| *primitive == name)?;
            Some(Type::Primitive(name, *primitive))
        })
    }

    pub fn declare(&mut self, name: &'a str, definition: Definition<'a>) {
        self.0.insert(name, definition);
    }

    pub fn declared(&self) -> impl ExactSizeIterator<Item = (&'a str, &Definition<'a>)> {
        self.0.iter().map(|(name, definition)| (*name, definition))
    }

    pub fn alias(&self, target: Type) -> Definition<'a> {
        match target {
            Type::Declared(index) if let Definition::Alias { base, .. } = self.0[index] => {
                Definition::Alias { target, base }
            }
            base => Definition::Alias { target, base },
        }
    }

    pub fn name(&self, ty: Type) -> &'a str {
        match ty {
            Type::Primitive(name, _) => name,
            Type::Declared(index) => self.0.keys()[index],
        }
    }

    pub fn shape(&self, ty: Type) -> Shape<'_, 'a> {
        match ty {
            Type::Primitive(_, primitive) => Shape::Primitive(primitive),
            Type::Declared(index) => match &self.0[index] {
                Definition::Enumeration(members) => Shape::Enumeration(members),
                Definition::Record(record) => Shape::Record(record),
                Definition::Sequence(element) => Shape::Sequence(*element),
                Definition::Alias { base, .. } => self.shape(*base),
            },
        }
    }

    /// What the type accepts, to follow "expected".
    pub fn describe(&self, ty: Type) -> String {
        const LISTED: usize = 12;
        let values = match self.shape(ty) {
            Shape::Primitive(Primitive::Boolean) => "True or False".into(),
            Shape::Primitive(Primitive::Integer { min, max }) => {
                format!("an integer from {min} to {max}")
            }
            Shape::Primitive(Primitive::Real) => "a finite number such as 1.0".into(),
            Shape::Primitive(Primitive::Char) => "text of one character".into(),
            Shape::Primitive(Primitive::String) => "text in single quotes".into(),
            Shape::Enumeration(members) => {
                let listed = members.iter().take(LISTED).map(|member| Quoted(member).to_string());
                let more = (members.len() > LISTED).then(|| "...".into());
                format!("one of {}", listed.chain(more).collect::<Vec<_>>().join(", "))
            }
            Shape::Record(_) => "a record".into(),
            Shape::Sequence(_) => "a sequence".into(),
        };
        format!("{} ({values})", Quoted(self.name(ty)))
    }
}

impl Definition<'_> {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Enumeration(_) => "enum",
            Self::Record(_) => "record",
            Self::Sequence(_) => "sequence",
            Self::Alias { .. } => "alias",
        }
    }
}

impl<'a> Shape<'_, 'a> {
    /// The scalar that this text stands for, once its quotes and escapes are gone. It takes more
    /// spellings than the grammar does: the parser has checked the token's kind.
    pub fn scalar(self, text: Cow<'a, str>) -> Option<Value<'a>> {
        match self {
            Self::Primitive(Primitive::Boolean) => match &*text {
                "True" | "true" => Some(Value::Boolean(true)),
                "False" | "false" => Some(Value::Boolean(false)),
                _ => None,
            },
            Self::Primitive(Primitive::Integer { min, max }) => {
                text.parse().ok().filter(|number| (min..=max).contains(number)).map(Value::Integer)
            }
            Self::Primitive(Primitive::Real) => {
                text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Real)
            }
            Self::Primitive(Primitive::Char) => text.parse().ok().map(Value::Char),
            Self::Primitive(Primitive::String) => Some(Value::String(text)),
            Self::Enumeration(members) => members.get(&*text).copied().map(Value::Member),
            Self::Record(_) | Self::Sequence(_) => None,
        }
    }
}

impl<'a> Record<'a> {
    /// Makes a value by asking for each field in order: which come after a tag depends on it.
    pub fn fill<E>(
        &self,
        mut field: impl FnMut(&'a str, Type) -> Result<Value<'a>, E>,
    ) -> Result<Value<'a>, E> {
        let mut values = Vec::with_capacity(self.fields.len());
        for (name, ty) in &self.fields {
            values.push(field(name, *ty)?);
        }
        for (name, ty) in self.arm(&values).into_iter().flatten() {
            values.push(field(name, *ty)?);
        }
        Ok(Value::Record(values.into()))
    }

    pub fn declares(&self, field: &str) -> bool {
        self.fields.contains_key(field) || self.arms.values().any(|arm| arm.contains_key(field))
    }

    /// The fields that the tag among these values selects.
    pub fn arm(&self, values: &[Value]) -> Option<&Fields<'a>> {
        self.arms.get(values.get(self.fields.len().checked_sub(1)?)?.label()?)
    }
}
