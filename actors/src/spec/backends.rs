//! The CLIs that `backend` can name: those built in, and those that `[[backend]]` describes.

use std::collections::BTreeMap;
use std::sync::Arc;

use toml::Spanned;

use super::agent::unspanned;
use super::document::{BACKENDS, BackendKeys, Document, Key, Named, Strings, given};
use super::error::{Fault, Faults};
use super::wording::{self, quoted};
use super::{Cli, Description, names};

/// What `status` calls the backend of a plain command.
const PLAIN: &str = "command";

pub struct Backends<'a>(BTreeMap<&'a str, Option<Backend<'a>>>);

pub struct Backend<'a> {
    pub cli: Cli,
    /// Its table, unless it is built in.
    pub table: Option<&'a Named<BackendKeys>>,
}

impl<'a> Backends<'a> {
    pub fn check(document: &'a Document, faults: &mut Faults) -> Self {
        let built_in = BACKENDS
            .iter()
            .map(|(name, cli)| (*name, Some(Backend { cli: cli.clone(), table: None })));
        let mut backends = Self(built_in.collect());
        for table in &document.backends {
            let name = table.name.get_ref().as_str();
            if name == PLAIN || backends.0.contains_key(name) {
                let message = format!("there is already a backend called {}", quoted(name));
                faults.add(Fault::at(table.name.span(), message).help("choose another name"));
                continue;
            }
            let cli = describe(table, faults).map(|it| Cli::Described(Arc::new(it)));
            backends.0.insert(name, cli.map(|cli| Backend { cli, table: Some(table) }));
        }
        // Even if every agent overrides it.
        if let Some(default) = &document.defaults.backend {
            backends.find(default, faults);
        }
        backends
    }

    /// `None` if there is no such backend or its table is unsound, with the fault recorded.
    pub fn find(&self, name: &Spanned<String>, faults: &mut Faults) -> Option<&Backend<'a>> {
        let found = self.0.get(name.get_ref().as_str()).ok_or_else(|| {
            let help = wording::did_you_mean(name.get_ref(), self.0.keys().copied());
            let help = help.unwrap_or_else(|| {
                let known = wording::list(self.0.keys().copied());
                format!("expected one of {known}; a [[backend]] table describes any other CLI")
            });
            let message = format!("unknown value {} for `backend`", quoted(name.get_ref()));
            Fault::at(name.span(), message).help(help)
        });
        faults.keep(found)?.as_ref()
    }
}

fn describe(Named { name, keys }: &Named<BackendKeys>, faults: &mut Faults) -> Option<Description> {
    faults.keep(names::check_spelling(name, "_-."));
    let mut missing = |key: &str, meaning: &str| {
        let fault = Fault::at(name.span(), format!("this backend has no `{key}`"));
        faults.add(fault.help(format!("add `{key}`: {meaning}")));
    };
    if keys.command.is_none() {
        missing("command", "the program and its arguments, as an array");
    }
    if keys.idle.is_none() {
        missing("idle", "a regex for the cursor's row when the input is empty");
    }
    if keys.busy.is_none() {
        missing("busy", "a regex for something that is on the screen only during a turn");
    }
    let words = |key: &Key<Strings>| key.as_ref().map(|words| unspanned(words.get_ref()));
    let has_id = |key| words(key).iter().flatten().any(|word| word.contains(Description::ID));
    if let Some(resume) = keys.resume.as_ref().filter(|_| has_id(&keys.resume))
        && !has_id(&keys.start)
    {
        let fault = Fault::at(resume.span(), "`resume` has an `{id}` that the CLI is never given");
        faults.add(
            fault.help(r#"name each new conversation, as in `start = ["--session", "{id}"]`"#),
        );
    }
    Some(Description {
        name: name.get_ref().clone(),
        command: words(&keys.command)?,
        start: words(&keys.start).unwrap_or_default(),
        resume: words(&keys.resume),
        prompt: words(&keys.prompt),
        model: words(&keys.model),
        briefing: words(&keys.briefing),
        ask: words(&keys.ask).unwrap_or_default(),
        auto: words(&keys.auto),
        dangerous: words(&keys.dangerous),
        idle: given(&keys.idle)?,
        busy: given(&keys.busy)?,
        blocked: given(&keys.blocked),
    })
}
