//! `--json` output: one object on each line.

use std::io::{self, Write};

use serde_json::Value;

pub fn write_line(out: &mut impl Write, value: &Value) -> io::Result<()> {
    writeln!(out, "{}", line(value))
}

/// JSON lets DEL and the C1 controls stand unescaped, but a terminal would act on them.
pub fn line(value: &Value) -> String {
    let mut line = String::new();
    for c in value.to_string().chars() {
        if c.is_control() {
            line += &format!("\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    line
}
