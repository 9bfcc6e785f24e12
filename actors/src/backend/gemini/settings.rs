//! The user's settings, with what we depend on laid over them.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

/// Gemini keeps a variable with such a name from MCP servers.
const VARIABLE_PREFIX: &str = "NBS_GEMINI_SECRET_";

pub struct Settings {
    home: PathBuf,
    values: Value,
}

impl Settings {
    pub fn of(home: &Path) -> anyhow::Result<Self> {
        let path = home.join(".gemini/settings.json");
        let mut values = Value::Object(read_commented::<Map<_, _>>(&path)?);
        ensure!(
            values["hooksConfig"]["enabled"] != false,
            "Gemini CLI's hooks are off, and mail travels through them\n\
             help: remove `hooksConfig.enabled` from {}",
            path.display()
        );
        ensure!(
            values["security"]["allowedExtensions"].as_array().is_none_or(Vec::is_empty),
            "Gemini CLI would refuse our extension, `{}`\n\
             help: remove `security.allowedExtensions` from {}",
            super::overlay::EXTENSION,
            path.display()
        );
        // To Gemini, `~` will be the overlay.
        for list in ["/policyPaths", "/adminPolicyPaths", "/context/includeDirectories"] {
            for path in values.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
            {
                if let Some(rest) = path.as_str().and_then(|path| path.strip_prefix("~/")) {
                    *path = home.join(rest).to_string_lossy().into();
                }
            }
        }
        Ok(Self { home: home.into(), values })
    }

    /// Where the user's own policies are.
    pub fn policies(&self) -> Vec<PathBuf> {
        let listed = self.values["policyPaths"].as_array().into_iter().flatten();
        let listed: Vec<PathBuf> = listed.filter_map(Value::as_str).map(PathBuf::from).collect();
        if listed.is_empty() { vec![self.home.join(".gemini/policies")] } else { listed }
    }

    pub fn trusts_every_folder(&self) -> bool {
        self.values["security"]["folderTrust"]["enabled"] == false
    }

    /// Any of the user's strings may be a secret, so the file only names variables that hold
    /// them, which Gemini expands.
    pub fn into_file_and_variables(mut self, ours: Value) -> (String, Vec<(String, OsString)>) {
        let mut variables = Vec::new();
        move_strings(&mut self.values, &mut variables);
        lay_over(&mut self.values, ours);
        (self.values.to_string(), variables)
    }
}

/// Reads one of Gemini's JSON files, which may have comments or be absent.
pub fn read_commented<T: DeserializeOwned + Default>(path: &Path) -> anyhow::Result<T> {
    let read = || match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => anyhow::Ok(T::default()),
        bytes => Ok(serde_json::from_reader(json_comments::StripComments::new(&*bytes?))?),
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// What a team depends on.
pub fn required() -> Value {
    json!({
        "ui": {
            // Otherwise it retries a usage limit for ever, with no delay.
            "errorVerbosity": "full",
            // Its state is in its title.
            "hideWindowTitle": false,
            "dynamicWindowTitle": true,
            // The layout that we read.
            "useBackgroundColor": false,
            "hideContextSummary": false,
            "showSpinner": true,
            "useAlternateBuffer": false,
            "terminalBuffer": false,
            "accessibility": {"screenReader": false},
            "showCompatibilityWarnings": false,
            // It would poll the terminal.
            "autoThemeSwitching": false,
        },
        // A quiet command would have the title of a dialog.
        "tools": {"shell": {"enableInteractiveShell": false}},
        "ide": {"hasSeenNudge": true},
        "general": {"vimMode": false, "enableAutoUpdate": false, "enableAutoUpdateNotification": false},
    })
}

fn lay_over(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                lay_over(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top,
    }
}

fn move_strings(value: &mut Value, variables: &mut Vec<(String, OsString)>) {
    match value {
        Value::String(text) => *text = move_literals(text, variables),
        Value::Array(items) => items.iter_mut().for_each(|item| move_strings(item, variables)),
        Value::Object(map) => map.values_mut().for_each(|item| move_strings(item, variables)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Gemini expands a string once, so the user's own `$NAME` and `${NAME}` stay in it.
fn move_literals(mut text: &str, variables: &mut Vec<(String, OsString)>) -> String {
    let mut template = String::new();
    while !text.is_empty() {
        let is_past_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        let length = match text.strip_prefix('$') {
            Some(rest) if rest.starts_with('{') => rest.find('}').map_or(1, |end| end + 2),
            Some(rest) => 1 + rest.find(is_past_name).unwrap_or(rest.len()),
            None => text.find('$').unwrap_or(text.len()),
        };
        let (piece, rest) = text.split_at(length);
        if piece.starts_with('$') {
            template += piece;
        } else {
            let name = format!("{VARIABLE_PREFIX}{}", variables.len());
            template += &format!("${{{name}}}");
            variables.push((name, piece.into()));
        }
        text = rest;
    }
    template
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_references_to_variables_stay_in_the_file() {
        let mut variables = Vec::new();
        let template = move_literals("key $A/é${B:-x}$(c)", &mut variables);
        assert_eq!(template.replace(VARIABLE_PREFIX, ""), "${0}$A${1}${B:-x}$${2}");
        let values: Vec<_> = variables.into_iter().map(|(_, value)| value).collect();
        assert_eq!(values, ["key ", "/é", "(c)"]);
    }
}
