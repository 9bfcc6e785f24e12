//! Makes a variable from `path=value` assignments.

use std::collections::BTreeMap;

use super::diagnostic::Quoted;
use super::lexer::{is_digits, is_name};
use super::parser::too_deep;
use super::types::{Shape, Type, Types};
use super::value::steps;
use super::{Document, MAX_DEPTH, Value};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(String);

/// The assignments to one path and to those below it.
#[derive(Default)]
struct Assigned<'a> {
    text: Option<&'a str>,
    below: BTreeMap<&'a str, Self>,
}

impl<'a> Document<'a> {
    /// Adds a variable. The assignments may come in any order, and their values are raw text.
    pub fn bind(
        &mut self,
        name: &'a str,
        type_name: &str,
        assignments: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), BuildError> {
        let refuse = |name, why| BuildError(format!("{} {why}", Quoted(name)));
        if !is_name(name) {
            let why = "cannot name a variable\n\
                       help: use a letter and then letters, digits or _, and no reserved word";
            return Err(refuse(name, why));
        }
        if self.variables.contains_key(name) {
            return Err(refuse(name, "is a variable already\nhelp: choose another name"));
        }
        let unknown =
            || refuse(type_name, "is not a declared type\nhelp: names are case-sensitive");
        let ty = self.types.find(type_name).ok_or_else(unknown)?;
        let mut root = Assigned::default();
        assignments.into_iter().try_for_each(|assignment| root.add(assignment))?;
        self.variables.insert(name, (ty, root.into_value(&self.types, ty, &[])?));
        Ok(())
    }
}

impl<'a> Assigned<'a> {
    fn add(&mut self, assignment: &'a str) -> Result<(), BuildError> {
        let is_step = |step| is_name(step) || is_digits(step);
        let parts = assignment.split_once('=').filter(|(path, _)| steps(path).all(is_step));
        let Some((path, text)) = parts else {
            return Err(BuildError(format!(
                "{} is not an assignment\nhelp: write one as in `items.0.name=text`",
                Quoted(assignment)
            )));
        };
        let path = Vec::from_iter(steps(path));
        check_depth(&path)?;
        let leaf = path.iter().fold(self, |node, step| node.below.entry(step).or_default());
        leaf.text.replace(text).map_or(Ok(()), |_| Err(error(&path, "assigned twice")))
    }

    fn into_value(
        mut self,
        types: &Types<'a>,
        ty: Type,
        path: &[&str],
    ) -> Result<Value<'a>, BuildError> {
        check_depth(path)?;
        let inside = |step: &'a str| [path, &[step]].concat();
        let expected = || format!("expected {}", types.describe(ty));
        let value = match (types.shape(ty), self.text) {
            (Shape::Record(record), None) if !self.below.is_empty() || record.fields.is_empty() => {
                // A misspelt field is named before the one that it leaves missing.
                if let Some(step) = self.below.keys().find(|step| !record.declares(step)) {
                    return Err(no_such_field(&inside(step), types.name(ty)));
                }
                record.fill(|name, ty| {
                    self.below.remove(name).unwrap_or_default().into_value(types, ty, &inside(name))
                })?
            }
            (Shape::Record(record), Some("()")) if record.fields.is_empty() => {
                Value::Record([].into())
            }
            (Shape::Sequence(_), Some("()")) => Value::Sequence([].into()),
            (Shape::Sequence(element), None) if !self.below.is_empty() => {
                let elements = (0..self.below.len()).map(|index| {
                    let index = index.to_string();
                    let path = [path, &[&index]].concat();
                    let gap = || error(&path, "missing\nhelp: indices run from 0 without gaps");
                    self.below.remove(&*index).ok_or_else(gap)?.into_value(types, element, &path)
                });
                Value::Sequence(elements.collect::<Result<_, _>>()?)
            }
            (Shape::Sequence(_), None) => {
                return Err(error(path, "missing\nhelp: assign `()` for an empty sequence"));
            }
            (_, None) => return Err(error(path, &format!("missing: {}", expected()))),
            (shape, Some(text)) => shape
                .scalar(text.into())
                .ok_or_else(|| error(path, &format!("{}, found {}", expected(), Quoted(text))))?,
        };
        match self.below.into_keys().next() {
            Some(step) => Err(no_such_field(&inside(step), types.name(ty))),
            None => Ok(value),
        }
    }
}

fn check_depth(path: &[&str]) -> Result<(), BuildError> {
    if path.len() < MAX_DEPTH { Ok(()) } else { Err(error(path, &too_deep())) }
}

fn no_such_field(path: &[&str], type_name: &str) -> BuildError {
    error(path, &format!("this {} has no such field", Quoted(type_name)))
}

fn error(path: &[&str], why: &str) -> BuildError {
    let path = if path.is_empty() { ".".into() } else { path.join(".") };
    BuildError(format!("{}: {why}", Quoted(&path)))
}
