//! The type that each key takes, and from those a JSON Schema.

use serde_json::{Map, Value, json};

use super::document;
use super::table::Schema;

/// What a key's reader says that it wanted, when it is given something else.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    String,
    Choice(Vec<String>),
    Duration,
    Boolean,
    Count { most: u64 },
    Strings,
    Variables,
    Table,
    Tables,
}

impl Shape {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::String | Self::Choice(_) => "a string",
            Self::Duration => "a duration",
            Self::Boolean => "a boolean",
            Self::Count { .. } => "an integer",
            Self::Strings => "an array of strings",
            Self::Variables | Self::Table => "a table",
            Self::Tables => "an array of tables",
        }
    }

    fn to_json(&self) -> Value {
        match self {
            Self::String => json!({"type": "string"}),
            Self::Choice(words) => json!({"enum": words}),
            Self::Duration => json!({"type": "string", "examples": ["500ms", "10s", "1h 30m"]}),
            Self::Boolean => json!({"type": "boolean"}),
            Self::Count { most } => json!({"type": "integer", "minimum": 0, "maximum": most}),
            Self::Strings => json!({"type": "array", "items": {"type": "string"}}),
            Self::Variables => {
                json!({"type": "object", "additionalProperties": {"type": "string"}})
            }
            Self::Table => json!({"type": "object"}),
            Self::Tables => json!({"type": "array", "items": {"type": "object"}}),
        }
    }
}

/// Every table and key of a spec, with its type. Draft 7 is the one that editors know best.
pub fn json_schema() -> Value {
    let tables = document::schemas().map(|Schema { header, keys }| {
        let mut table = closed(keys.iter().map(|(key, shape)| (*key, shape.to_json())));
        if header.starts_with("[[") {
            table["required"] = json!(["name"]);
            table = json!({"type": "array", "items": table});
        }
        (header.trim_matches(['[', ']']), table)
    });
    let mut schema = closed(tables);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "An nbs team spec".into();
    schema
}

/// An object with no keys but these.
fn closed<'a>(keys: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let keys: Map<_, _> = keys.into_iter().map(|(key, value)| (key.into(), value)).collect();
    json!({"type": "object", "properties": keys, "additionalProperties": false})
}
