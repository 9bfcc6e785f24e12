//! One agent's keys, laid over `[defaults]` and checked against the machine.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use nbs_runtime::supervisor::Restart;
use toml::Spanned;

use super::backends::{Backend, Backends};
use super::document::{AgentKeys, IntensityKeys, Key, Named, RecoveryKeys, Strings, given};
use super::error::{Fault, Faults};
use super::host::Host;
use super::{
    AgentSpec, AssistantSpec, Care, Cli, Description, Permissions, ProcessSpec, Program, Recovery,
    roles,
};

pub const DEFAULT_RECOVERY: Recovery = Recovery {
    restart: Restart::Permanent,
    max_restarts: 5,
    period: Duration::from_mins(10),
    backoff: Duration::from_secs(1),
    cool_off: Duration::from_mins(15),
    escalate: false,
};
pub const DEFAULT_SHUTDOWN: Duration = Duration::from_secs(5);

fn executable(cli: &Cli) -> &str {
    match cli {
        Cli::Described(description) => &description.command[0],
        Cli::Claude => "claude",
        Cli::Codex => "codex",
        Cli::Gemini => "gemini",
    }
}

impl Recovery {
    pub(super) fn of_defaults(defaults: &AgentKeys) -> Self {
        DEFAULT_RECOVERY.with_intensity(&defaults.intensity).with(&defaults.recovery)
    }

    pub(super) fn with(self, keys: &RecoveryKeys) -> Self {
        Self {
            restart: given(&keys.restart).unwrap_or(self.restart),
            backoff: given(&keys.backoff).unwrap_or(self.backoff),
            cool_off: given(&keys.cool_off).unwrap_or(self.cool_off),
            escalate: given(&keys.escalate).unwrap_or(self.escalate),
            ..self
        }
    }

    fn with_intensity(self, keys: &IntensityKeys) -> Self {
        Self {
            max_restarts: given(&keys.max_restarts).unwrap_or(self.max_restarts),
            period: given(&keys.period).unwrap_or(self.period),
            ..self
        }
    }
}

pub struct Agent<'a> {
    pub own: &'a Named<AgentKeys>,
    pub defaults: &'a AgentKeys,
}

/// What an agent runs, as written.
enum Kind<'a> {
    Assistant(&'a Spanned<String>),
    Command(&'a Strings),
}

impl<'a> Agent<'a> {
    pub fn check(
        &self,
        after: Vec<String>,
        backends: &Backends,
        host: &mut Host,
        faults: &mut Faults,
    ) -> Option<AgentSpec> {
        let kind = faults.keep(self.kind())?;
        self.check_keys_apply(&kind, faults);
        let is_plain = matches!(kind, Kind::Command(_));
        let own = &self.own.keys;
        Some(AgentSpec {
            name: self.own.name.get_ref().clone(),
            process: self.process(&kind, backends, host, faults)?,
            recovery: Recovery::of_defaults(self.defaults)
                .with_intensity(&own.intensity)
                .with(&own.recovery),
            shutdown: self.value(|keys| &keys.shutdown).unwrap_or(DEFAULT_SHUTDOWN),
            after,
            prompt: self.value(|keys| &keys.prompt).filter(|_| !is_plain),
            notify: is_plain && self.value(|keys| &keys.notify).unwrap_or(false),
            assignment: None,
            care: Care {
                wake: self.value(|keys| &keys.wake).unwrap_or(Care::DEFAULT.wake),
                batch: self.value(|keys| &keys.batch).unwrap_or(Care::DEFAULT.batch),
                stall_timeout: self
                    .value(|keys| &keys.stall_timeout)
                    .unwrap_or(Care::DEFAULT.stall_timeout),
                token_budget: self.value(|keys| &keys.token_budget),
            },
        })
    }

    /// The agent's own key, or else the default.
    fn key<T>(&self, key: fn(&AgentKeys) -> &Key<T>) -> Option<&'a Spanned<T>> {
        key(&self.own.keys).as_ref().or(key(self.defaults).as_ref())
    }

    fn value<T: Clone>(&self, key: fn(&AgentKeys) -> &Key<T>) -> Option<T> {
        self.key(key).map(|value| value.get_ref().clone())
    }

    fn kind(&self) -> Result<Kind<'a>, Fault> {
        let written = |keys: &'a AgentKeys| match (&keys.backend, &keys.command) {
            (Some(backend), Some(command)) => {
                Err(Fault::at(command.span(), "`backend` and `command` are both set")
                    .related(backend.span(), "this already says what to run")
                    .help("keep one; `args` adds arguments to a backend"))
            }
            (Some(backend), None) => Ok(Some(Kind::Assistant(backend))),
            (None, Some(command)) => Ok(Some(Kind::Command(command.get_ref()))),
            (None, None) => Ok(None),
        };
        written(&self.own.keys)?.or(written(self.defaults)?).ok_or_else(|| {
            Fault::at(self.own.name.span(), "this agent has nothing to run")
                .help(r#"add `backend = "claude"` or `command = ["program", "argument"]`"#)
        })
    }

    /// A default that does not suit an agent is passed over, but the agent's own key is a mistake.
    fn check_keys_apply(&self, kind: &Kind, faults: &mut Faults) {
        match kind {
            Kind::Command(_) => {
                for (key, span) in self.own.keys.assistant_only() {
                    let fault =
                        Fault::at(span, format!("`{key}` does not apply to a plain command"));
                    faults.add(fault.help("remove it, or use `backend` in place of `command`"));
                }
            }
            Kind::Assistant(_) => {
                if let Some(notify) = &self.own.keys.notify {
                    let fault =
                        Fault::at(notify.span(), "`notify` applies only to a plain command");
                    faults.add(fault.help("remove it: a coding agent always hears of its mail"));
                }
            }
        }
    }

    /// What the agent is to be started with is never passed over, even if it is a default.
    fn check_is_able(&self, cli: &Description, name: &Spanned<String>, faults: &mut Faults) {
        let permissions = self.value(|keys| &keys.permissions).unwrap_or_default();
        let mode = if permissions == Permissions::Auto { "auto" } else { "dangerous" };
        for (key, place, is_described) in [
            (
                mode,
                self.key(|keys| &keys.permissions).map(Spanned::span),
                cli.mode(permissions).is_some(),
            ),
            ("model", self.key(|keys| &keys.model).map(Spanned::span), cli.model.is_some()),
            ("prompt", self.key(|keys| &keys.prompt).map(Spanned::span), cli.prompt.is_some()),
        ] {
            if let (Some(place), false) = (place, is_described) {
                faults.add(
                    Fault::at(place, format!("this backend has no arguments for `{key}`"))
                        .related(name.span(), "described here")
                        .help(format!(
                            "add `{key} = [...]` to its table, or do not ask this of it"
                        )),
                );
            }
        }
        let needs_its_files = |(key, _): &(&str, _)| {
            matches!(*key, "trust_project" | "stall_timeout" | "token_budget")
        };
        for (key, span) in self.own.keys.assistant_only().filter(needs_its_files) {
            let fault = Fault::at(span, format!("`{key}` does not apply to a described backend"));
            faults.add(fault.help("remove it: it needs the CLI's own files, which we cannot read"));
        }
    }

    fn process(
        &self,
        kind: &Kind,
        backends: &Backends,
        host: &mut Host,
        faults: &mut Faults,
    ) -> Option<ProcessSpec> {
        let env: BTreeMap<_, _> = [self.defaults, &self.own.keys]
            .into_iter()
            .filter_map(|keys| given(&keys.env))
            .flatten()
            .collect();
        let (machine, cwd) = (self.value(|keys| &keys.host), self.key(|keys| &keys.cwd));
        // What is on another machine is looked for there, when the agent starts.
        let cwd = match (&machine, cwd) {
            (Some(_), Some(cwd)) => Some(Path::new(cwd.get_ref()).components().collect()),
            _ => faults.keep(host.directory(cwd)),
        };
        let mut find = |name: &Spanned<String>, faults: &mut Faults| match machine {
            Some(_) => Some(name.get_ref().clone()),
            None => faults.keep(host.program(name, env.get("PATH"), cwd.as_ref()?)),
        };
        let program = match kind {
            Kind::Command(words) => {
                Program::Command([vec![find(&words[0], faults)?], unspanned(&words[1..])].concat())
            }
            Kind::Assistant(name) => {
                let Backend { cli, table } = backends.find(name, faults)?;
                let command = table.and_then(|table| table.keys.command.as_ref());
                let place = command.map_or(name.span(), |words| words.get_ref()[0].span());
                let found = find(&Spanned::new(place, executable(cli).to_owned()), faults);
                let mut assistant = faults.keep(self.assistant(cli, host))?;
                if let (Cli::Described(description), Some(table)) = (&mut assistant.cli, table) {
                    self.check_is_able(description, &table.name, faults);
                    Arc::make_mut(description).command[0] = found.clone()?;
                }
                Program::Assistant(found.and(Some(assistant))?)
            }
        };
        let args =
            self.key(|keys| &keys.args).map_or_else(Vec::new, |args| unspanned(args.get_ref()));
        Some(ProcessSpec { program, args, env, cwd: cwd?, host: machine })
    }

    fn has_studio(&self) -> Result<bool, Fault> {
        let Some(studio) = self.key(|keys| &keys.studio).filter(|it| *it.get_ref()) else {
            return Ok(false);
        };
        if let Some(host) = self.key(|keys| &keys.host) {
            return Err(Fault::at(
                studio.span(),
                "an agent on another machine cannot have a studio",
            )
            .related(host.span(), "its identity and its mail would not be there")
            .help("set `studio = false` for this agent"));
        }
        let name = &self.own.name;
        match name.get_ref().parse::<nbs_store::identity::AgentId>() {
            Ok(_) => Ok(true),
            Err(_) => Err(Fault::at(name.span(), "this cannot name a studio")
                .help("start it with a letter or a digit, and use no `..`")),
        }
    }

    fn assistant(&self, cli: &Cli, host: &mut Host) -> Result<AssistantSpec, Fault> {
        Ok(AssistantSpec {
            cli: cli.clone(),
            role: self.key(|keys| &keys.role).map(|role| roles::text(role, host)).transpose()?,
            model: self.value(|keys| &keys.model),
            permissions: self.value(|keys| &keys.permissions).unwrap_or_default(),
            trust_project: self.value(|keys| &keys.trust_project).unwrap_or(false),
            has_studio: self.has_studio()?,
        })
    }
}

pub fn unspanned(words: &[Spanned<String>]) -> Vec<String> {
    words.iter().map(|word| word.get_ref().clone()).collect()
}
