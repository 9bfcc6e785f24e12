//! Reads one TOML value as the type that its key calls for.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SpanRelativeTo;
use nbs_runtime::ssh;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{Fault, Span};
use super::shape::Shape;
use super::wording::{self, quoted};
use super::{Description, MAX_TEXT_BYTES, Pattern};

/// Longer times are slips, and could overflow a deadline.
const MAX_DURATION_DAYS: u64 = 365;

/// These tell an agent, and the tools it runs, who and where it is.
const RUNTIME_VARIABLES: &[&str] =
    &["NBS_HANDLE", "NBS_ROOT", "NBS_CHAT", "NBS_HOME", "NBS_TEAM", "NBS_INCARNATION"];

#[derive(Clone, Copy)]
pub struct Value<'a> {
    key: &'a str,
    toml: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn new(key: &'a str, toml: &'a Spanned<DeValue<'a>>) -> Self {
        Self { key, toml }
    }

    pub fn span(self) -> Span {
        self.toml.span()
    }

    /// A string that a program can be given.
    pub fn string(self) -> Result<String, Fault> {
        match self.toml.get_ref() {
            DeValue::String(text) if text.contains('\0') => Err(self
                .fault("has a NUL character")
                .help("remove it: no program can be given one")),
            DeValue::String(text) if text.len() > MAX_TEXT_BYTES => Err(self
                .fault(&format!("is longer than the limit of {} KiB", MAX_TEXT_BYTES >> 10))
                .help("put the text in a file, and refer to that")),
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => {
                Err(self.mismatch(Shape::String).help("write one value, in quotes"))
            }
            _ => Err(self.mismatch(Shape::String).help("put it in quotes")),
        }
    }

    pub fn host(self) -> Result<ssh::Host, Fault> {
        self.text()?.parse().map_err(|_| {
            self.fault("is not a host")
                .help("write `name` or `user@name`; a port goes in ~/.ssh/config")
        })
    }

    /// A string that says something.
    pub fn text(self) -> Result<String, Fault> {
        let text = self.string()?;
        if text.trim().is_empty() {
            return Err(self.fault("is empty").help("give it a value, or remove it"));
        }
        Ok(text)
    }

    pub fn boolean(self) -> Result<bool, Fault> {
        let fault =
            || self.mismatch(Shape::Boolean).help("write `true` or `false`, without quotes");
        self.toml.get_ref().as_bool().ok_or_else(fault)
    }

    pub fn count<T: TryFrom<u64>>(self) -> Result<T, Fault> {
        let most = u64::MAX >> (u64::BITS as usize - 8 * size_of::<T>());
        let fault =
            || self.mismatch(Shape::Count { most }).help("write a whole number, without quotes");
        let number = self.toml.get_ref().as_integer().ok_or_else(fault)?;
        let count = u64::from_str_radix(number.as_str(), number.radix()).ok();
        count.and_then(|count| count.try_into().ok()).ok_or_else(|| {
            self.fault("is out of range").help(format!("write a number from 0 to {most}"))
        })
    }

    pub fn budget(self) -> Result<u64, Fault> {
        let help = "write a number of tokens, such as 2_000_000, or remove the key for no limit";
        match self.count().map_err(|fault| fault.help(help))? {
            0 => Err(self.fault("is zero, which would allow no work").help(help)),
            tokens => Ok(tokens),
        }
    }

    pub fn choice<T: Clone>(self, choices: &[(&str, T)]) -> Result<T, Fault> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let Some(word) = self.toml.get_ref().as_str() else {
            let shape = Shape::Choice(names.iter().map(ToString::to_string).collect());
            let help = format!("expected one of {}, in quotes", wording::list(names));
            return Err(self.mismatch(shape).help(help));
        };
        let (_, chosen) = choices.iter().find(|(name, _)| *name == word).ok_or_else(|| {
            Fault::at(self.span(), format!("unknown value {} for `{}`", quoted(word), self.key))
                .help(wording::suggest(word, &names))
        })?;
        Ok(chosen.clone())
    }

    pub fn duration(self) -> Result<Duration, Fault> {
        const EXAMPLES: &str = r#"write a time such as "500ms", "10s", "1h 30m" or "2d""#;
        let help = |text: &str| match text.parse::<f32>() {
            Ok(number) if (0.0..1e7).contains(&number) => {
                format!(r#"give it a unit: `{} = "{number}s"`"#, self.key)
            }
            _ => EXAMPLES.to_owned(),
        };
        let text = match self.toml.get_ref() {
            DeValue::String(text) => Ok(text.trim()),
            DeValue::Integer(number) => Err(help(&number.to_string())),
            DeValue::Float(number) => Err(help(number.as_str())),
            _ => Err(help("")),
        }
        .map_err(|help| self.mismatch(Shape::Duration).help(help))?;
        let signed = text
            .parse::<jiff::Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .map_err(|_| self.fault("is not a usable duration").help(help(text)))?;
        match Duration::try_from(signed) {
            Err(_) => Err(self.fault("is negative").help(EXAMPLES)),
            Ok(duration) if duration > Duration::from_hours(24 * MAX_DURATION_DAYS) => Err(self
                .fault("is too long")
                .help(format!(r#"the longest duration is "{MAX_DURATION_DAYS}d""#))),
            Ok(duration) => Ok(duration),
        }
    }

    /// `harm` is what zero would do.
    pub fn positive_duration(self, harm: &str) -> Result<Duration, Fault> {
        match self.duration()? {
            Duration::ZERO => Err(self
                .fault(&format!("is zero, which would {harm}"))
                .help(r#"write a longer time, such as "1m""#)),
            duration => Ok(duration),
        }
    }

    pub fn strings(self) -> Result<Vec<Spanned<String>>, Fault> {
        let Some(items) = self.toml.get_ref().as_array() else {
            let words = self.toml.get_ref().as_str().filter(|text| text.len() <= 200);
            let array = words.map_or_else(|| r#"["...", "..."]"#.to_owned(), |w| self.as_array(w));
            let help = format!("write `{} = {}`", self.key, wording::escaped(&array));
            return Err(self.mismatch(Shape::Strings).help(help));
        };
        let read = |toml| Value { toml, ..self }.string();
        items.iter().map(|item| Ok(Spanned::new(item.span(), read(item)?))).collect()
    }

    pub fn command(self) -> Result<Vec<Spanned<String>>, Fault> {
        let words = self.strings()?;
        if words.first().is_none_or(|program| program.get_ref().is_empty()) {
            return Err(self.fault("names no program").help(format!(
                r#"write the program and its arguments: `{} = ["program", "argument"]`"#,
                self.key
            )));
        }
        Ok(words)
    }

    /// Strings with no placeholder but this one.
    pub fn arguments(self, allowed: Option<&str>) -> Result<Vec<Spanned<String>>, Fault> {
        let words = self.strings()?;
        for stray in Description::PLACEHOLDERS.into_iter().filter(|it| Some(*it) != allowed) {
            if let Some(word) = words.iter().find(|word| word.get_ref().contains(stray)) {
                let message = format!("`{stray}` is not filled in within `{}`", self.key);
                return Err(Fault::at(word.span(), message).help(
                    "`start` and `resume` take `{id}`, `prompt` `{prompt}`, `model` `{model}` and `briefing` `{file}`",
                ));
            }
        }
        Ok(words)
    }

    /// Strings with this placeholder and no other.
    pub fn arguments_with(self, placeholder: &str) -> Result<Vec<Spanned<String>>, Fault> {
        let words = self.arguments(Some(placeholder))?;
        if !words.iter().any(|word| word.get_ref().contains(placeholder)) {
            let help = format!(r#"say where it goes, as in `["--{}", "{placeholder}"]`"#, self.key);
            return Err(self.fault(&format!("has no `{placeholder}`")).help(help));
        }
        Ok(words)
    }

    pub fn pattern(
        self,
        compile: fn(&str) -> Result<Pattern, regex_lite::Error>,
    ) -> Result<Pattern, Fault> {
        let pattern = compile(&self.text()?).map_err(|error| {
            self.fault(&format!("is not a valid regex: {error}"))
                .help(r"put `\` before any of `()[]{}.*+?|^$\` that stands for itself")
        })?;
        if pattern.0.is_match("") {
            return Err(self
                .fault("matches a blank screen")
                .help("make it need some text that the CLI shows in this state"));
        }
        Ok(pattern)
    }

    pub fn environment(self) -> Result<BTreeMap<String, String>, Fault> {
        let fault = || self.mismatch(Shape::Variables).help(r#"write `env = { NAME = "value" }`"#);
        let variables = self.toml.get_ref().as_table().ok_or_else(fault)?;
        variables
            .iter()
            .map(|(name, value)| {
                let key: &str = name.get_ref();
                if key.is_empty() || key.contains(['=', '\0']) {
                    return Err(Fault::at(
                        name.span(),
                        format!("{} cannot name a variable", quoted(key)),
                    )
                    .help("a name is not empty, and has no `=` or NUL"));
                }
                if RUNTIME_VARIABLES.contains(&key) {
                    return Err(Fault::at(name.span(), format!("`{key}` is set by the runtime"))
                        .help("remove it: it tells the agent who and where it is"));
                }
                Ok((key.to_owned(), Value::new(key, value).string()?))
            })
            .collect()
    }

    pub fn table(self, help: &str) -> Result<&'a DeTable<'a>, Fault> {
        self.toml.get_ref().as_table().ok_or_else(|| self.mismatch(Shape::Table).help(help))
    }

    pub fn items(self, help: &str) -> Result<Vec<Self>, Fault> {
        let fault = || self.mismatch(Shape::Tables).help(help);
        let items = self.toml.get_ref().as_array().ok_or_else(fault)?;
        Ok(items.iter().map(|toml| Self { toml, ..self }).collect())
    }

    /// The array that someone who wrote one string probably meant.
    fn as_array(self, text: &str) -> String {
        let is_command = matches!(self.key, "command" | "on_attention");
        let words = match shlex::split(text) {
            Some(words) if !is_command => {
                words.iter().map(|word| word.trim_end_matches(',').to_owned()).collect()
            }
            Some(words) if !text.contains(['|', '&', ';', '<', '>', '$', '*', '`', '\n']) => words,
            _ if is_command => vec!["sh".into(), "-c".into(), text.into()],
            _ => vec![text.into()],
        };
        toml::Value::from(words).to_string()
    }

    fn mismatch(self, wanted: Shape) -> Fault {
        let found = self.toml.get_ref().type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        let (key, expected) = (quoted(self.key), wanted.noun());
        Fault::at(self.span(), format!("expected {expected} for {key}, found {article} {found}"))
            .wanting(wanted)
    }

    fn fault(self, predicate: &str) -> Fault {
        Fault::at(self.span(), format!("{} {predicate}", quoted(self.key)))
    }
}
