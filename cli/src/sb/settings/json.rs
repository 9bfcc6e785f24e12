//! Editing JSON without disturbing its comments or its layout.

use std::fmt;
use std::path::PathBuf;

use anyhow::anyhow;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::Value;

/// JSON and comments: what the CLIs refuse, we refuse.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub struct Json {
    path: PathBuf,
    root: CstRootNode,
    original: String,
}

impl Json {
    pub fn parse(path: PathBuf, text: &str) -> anyhow::Result<Self> {
        let root = CstRootNode::parse(text, &SYNTAX).map_err(|error| refusal(&path, error))?;
        if root.value().is_some_and(|value| value.as_object().is_none()) {
            return Err(refusal(&path, "it is not a JSON object"));
        }
        Ok(Self { path, root, original: text.into() })
    }

    pub fn is_changed(&self) -> bool {
        self.to_string() != self.original
    }

    /// It has no setting and no comment.
    pub fn is_blank(&self) -> bool {
        is_hollow(&self.root)
    }

    /// The object under these keys, made if need be.
    pub fn object(&self, keys: &[&str]) -> anyhow::Result<CstObject> {
        keys.iter().try_fold(self.root.object_value_or_set(), |object, key| {
            let inner = object.object_value_or_create(key);
            inner.ok_or_else(|| refusal(&self.path, format_args!("`{key}` is not an object")))
        })
    }

    /// The array `section.key`, made if need be.
    pub fn array(&self, section: &str, key: &str) -> anyhow::Result<CstArray> {
        let array = self.object(&[section])?.array_value_or_create(key);
        array.ok_or_else(|| refusal(&self.path, format_args!("`{section}.{key}` is not an array")))
    }

    /// Those of the array `section.key`, if there is one.
    pub fn elements(&self, section: &str, key: &str) -> Vec<CstNode> {
        let array = || self.root.object_value()?.object_value(section)?.array_value(key);
        array().map(|array| array.elements()).unwrap_or_default()
    }

    /// Removes `section.key` if it is empty, and then the section if that is.
    pub fn prune(&self, section: &str, key: &str) {
        let Some(top) = self.root.object_value() else { return };
        let inner = top.object_value(section).and_then(|section| section.get(key));
        for property in [inner, top.get(section)].into_iter().flatten() {
            if property.value().is_some_and(is_hollow) {
                property.remove();
            }
        }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.root.fmt(f)
    }
}

fn is_hollow(node: impl fmt::Display) -> bool {
    matches!(node.to_string().split_whitespace().collect::<String>().as_str(), "{}" | "[]")
}

pub fn refusal(path: &std::path::Path, why: impl fmt::Display) -> anyhow::Error {
    anyhow!("cannot use {}: {why}\nhelp: correct it; it was not changed", path.display())
}

pub fn set(object: &CstObject, key: &str, value: Value) {
    match object.get(key) {
        Some(present) if present.to_serde_value().as_ref() == Some(&value) => {}
        Some(present) => present.set_value(input(value)),
        None => drop(object.append(key, input(value))),
    }
}

pub fn text_of(node: &CstNode) -> Option<String> {
    node.as_string_lit()?.decoded_value().ok()
}

pub fn input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(it) => CstInputValue::Bool(it),
        Value::Number(it) => CstInputValue::Number(it.to_string()),
        Value::String(it) => CstInputValue::String(it),
        Value::Array(it) => CstInputValue::Array(it.into_iter().map(input).collect()),
        Value::Object(it) => {
            CstInputValue::Object(it.into_iter().map(|(key, value)| (key, input(value))).collect())
        }
    }
}
