//! `--json` output: one object on each line.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;

pub fn write_line(out: &mut impl Write, record: &impl Serialize) -> io::Result<()> {
    writeln!(out, "{}", tamed(serde_json::to_string(record)?))
}

pub fn line(value: &Value) -> String {
    tamed(value.to_string())
}

/// JSON lets DEL and the C1 controls stand unescaped, but a terminal would act on them.
fn tamed(json: String) -> String {
    if !json.contains(char::is_control) {
        return json;
    }
    let mut line = String::new();
    for c in json.chars() {
        if c.is_control() {
            line += &format!("\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    line
}
