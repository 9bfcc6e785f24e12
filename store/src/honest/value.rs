//! Values, and finding one inside another.

use std::borrow::Cow;
use std::fmt;

use gpoint::GPoint;

use super::lexer::is_digits;
use super::types::{Shape, Type, Types};

#[derive(Debug, PartialEq)]
pub enum Value<'a> {
    Boolean(bool),
    Integer(i64),
    Real(f64),
    Char(char),
    String(Cow<'a, str>),
    /// Of an enumeration.
    Member(&'a str),
    /// The fields in order. Their names are in the type.
    Record(Box<[Self]>),
    Sequence(Box<[Self]>),
}

/// A value with its type. It displays as a shell script wants it: a scalar bare, and a record or
/// a sequence as its type's name.
#[derive(Clone, Copy)]
pub struct Node<'d> {
    types: &'d Types<'d>,
    ty: Type,
    pub value: &'d Value<'d>,
}

impl Value<'_> {
    pub fn is_scalar(&self) -> bool {
        !matches!(self, Self::Record(_) | Self::Sequence(_))
    }

    /// How an arm for this value is labelled, if it can be a tag.
    pub(super) fn label(&self) -> Option<&str> {
        match self {
            Self::Boolean(true) => Some("True"),
            Self::Boolean(false) => Some("False"),
            Self::Member(member) => Some(member),
            _ => None,
        }
    }
}

impl<'d> Node<'d> {
    pub(super) fn new(types: &'d Types<'d>, ty: Type, value: &'d Value<'d>) -> Self {
        Self { types, ty, value }
    }

    pub fn type_name(self) -> &'d str {
        self.types.name(self.ty)
    }

    /// Follows a path such as `items.2.name`.
    pub fn get(self, path: &str) -> Option<Self> {
        steps(path).try_fold(self, |node, step| match node.value {
            Value::Sequence(_) if is_digits(step) => node.element(step.parse().ok()?),
            _ => node.fields().find(|(name, _)| *name == step).map(|(_, field)| field),
        })
    }

    /// Those of a record, a variant's tag and chosen arm included. Other values have none.
    pub fn fields(self) -> impl Iterator<Item = (&'d str, Self)> {
        let fields = match (self.types.shape(self.ty), self.value) {
            (Shape::Record(record), Value::Record(values)) => {
                let arm = record.arm(values).into_iter().flatten();
                Some(record.fields.iter().chain(arm).zip(values))
            }
            _ => None,
        };
        let field = move |((name, ty), value): ((&&'d str, &Type), _)| {
            (*name, Self { ty: *ty, value, ..self })
        };
        fields.into_iter().flatten().map(field)
    }

    /// Those of a sequence. Other values have none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        (0..).map_while(move |index| self.element(index))
    }

    fn element(self, index: usize) -> Option<Self> {
        match (self.types.shape(self.ty), self.value) {
            (Shape::Sequence(ty), Value::Sequence(values)) => {
                Some(Self { ty, value: values.get(index)?, ..self })
            }
            _ => None,
        }
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.value {
            Value::Boolean(boolean) => boolean.fmt(f),
            Value::Integer(integer) => integer.fmt(f),
            Value::Real(real) => write!(f, "{:.17}", GPoint(*real)),
            Value::Char(character) if character.is_ascii() => character.fmt(f),
            Value::Char(character) => write!(f, "\\u{:04X}", u32::from(*character)),
            Value::String(text) => text.fmt(f),
            Value::Member(member) => member.fmt(f),
            Value::Record(_) | Value::Sequence(_) => self.type_name().fmt(f),
        }
    }
}

/// The field names and indices in a path. `.` has none: it is the value itself.
pub(super) fn steps(path: &str) -> impl Iterator<Item = &str> {
    (path != ".").then(|| path.split('.')).into_iter().flatten()
}
