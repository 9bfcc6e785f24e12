//! What `nbs-claude`'s arguments and variables ask for, in the terms of a spec.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use nbs_runtime::holder::Environment;
use serde::Serialize;

/// They are for this one guest, and must not pass to any that it starts.
const ONE_USE: [&str; 2] = ["NBS_INITIAL_PROMPT", "NBS_CONTINUE_SESSION"];
/// Claude Code would take these in place of the ones by which it is supervised.
const RESERVED: [&str; 4] = ["--settings", "--session-id", "--append-system-prompt-file", "--bare"];
/// These have no option, and so go to another machine as they are.
const PASSED_ON: [&str; 4] =
    ["NBS_HANDLE", "NBS_INITIAL_PROMPT", "NBS_POLL_DISABLE", "NBS_NOTIFY_COOLDOWN"];
const BYPASS: &str = "bypassPermissions";

/// Add one Claude Code agent to the project's team, until it exits
#[derive(Parser)]
#[command(name = "nbs-claude", version, args_override_self = true)]
#[command(after_help = "\
Environment: NBS_HANDLE (default: claude), NBS_ROOT, NBS_MODEL, NBS_CONTINUE_SESSION, \
NBS_INITIAL_PROMPT, NBS_POLL_DISABLE=1 (mail never wakes it), NBS_NOTIFY_COOLDOWN (seconds for \
which talk is batched), NBS_REMOTE_HOST (run it on that machine), NBS_REMOTE_SSH_OPTS

Exit codes: 0 clean exit or detached, 1 failure, 4 invalid arguments")]
pub struct Claude {
    /// The project [default: the current directory]
    #[arg(long, value_name = "PATH")]
    pub root: Option<PathBuf>,
    /// The team [default: the one that is up, else that of the only chat, else live]
    #[arg(long, value_name = "NAME")]
    pub team: Option<String>,
    /// The model, such as opus
    #[arg(long)]
    model: Option<String>,
    /// Resume this conversation
    #[arg(long = "continue", visible_alias = "resume", value_name = "SESSION_ID")]
    pub conversation: Option<String>,
    /// Return once it has started
    #[arg(long)]
    pub no_wait: bool,
    /// For Claude Code. A first one that is no option is the first prompt
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    claude_args: Vec<String>,
}

/// An `[[agent]]` table.
#[derive(Serialize)]
pub struct Keys {
    pub name: String,
    backend: &'static str,
    restart: &'static str,
    permissions: &'static str,
    args: Vec<String>,
    model: Option<String>,
    pub prompt: Option<String>,
    wake: Option<&'static str>,
    batch: Option<String>,
}

impl Claude {
    /// Finds our options among Claude Code's, and fills in the rest from the environment.
    pub fn completed(mut self) -> Result<Self> {
        let mut unsorted = std::mem::take(&mut self.claude_args);
        while !unsorted.is_empty() {
            let later = Self::try_parse_from(["nbs-claude".into()].iter().chain(&unsorted[1..]))?;
            self.claude_args.push(unsorted.swap_remove(0));
            self.root = later.root.or(self.root);
            self.team = later.team.or(self.team);
            self.model = later.model.or(self.model);
            self.conversation = later.conversation.or(self.conversation);
            self.no_wait |= later.no_wait;
            unsorted = later.claude_args;
        }
        self.root = self.root.or(variable("NBS_ROOT")?.map(PathBuf::from));
        self.model = self.model.or(variable("NBS_MODEL")?);
        self.conversation = self.conversation.or(variable("NBS_CONTINUE_SESSION")?);
        if let Some(id) = &self.conversation {
            ensure!(
                id.starts_with(|c: char| c.is_ascii_alphanumeric())
                    && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
                "{id:?} is no conversation id\nhelp: `nbs-team events` shows those of past agents"
            );
        }
        Ok(self)
    }

    /// The arguments that ask another machine's `nbs-claude` for the same, but for the root.
    pub fn far_arguments(&self) -> Vec<String> {
        let options =
            [("team", &self.team), ("model", &self.model), ("continue", &self.conversation)];
        let options = options
            .into_iter()
            .filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        let options = options.chain(self.no_wait.then(|| "--no-wait".into()));
        options.chain(self.claude_args.iter().cloned()).collect()
    }

    pub fn keys(&self) -> Result<Keys> {
        let mut words = self.claude_args.iter().cloned().peekable();
        let prompt = words.next_if(|word| !word.starts_with('-'));
        let (mut args, mut permissions) = (Vec::new(), "ask");
        while let Some(word) = words.next() {
            let (option, value) = word.split_once('=').unwrap_or((&word, ""));
            ensure!(
                !RESERVED.contains(&option),
                "an agent cannot be supervised with `{option}`\nhelp: leave it out, or run `claude` itself"
            );
            let is_bypass = match option {
                "--dangerously-skip-permissions" => true,
                "--permission-mode" => value == BYPASS || words.next_if_eq(BYPASS).is_some(),
                _ => false,
            };
            if is_bypass {
                permissions = "dangerous";
            } else {
                args.push(word);
            }
        }
        let cooldown = variable("NBS_NOTIFY_COOLDOWN")?.map(|text| text.parse::<u32>()).transpose();
        let cooldown = cooldown.ok().context(
            "NBS_NOTIFY_COOLDOWN is not a number\nhelp: give it in whole seconds, or unset it",
        )?;
        Ok(Keys {
            name: variable("NBS_HANDLE")?.unwrap_or("claude".into()),
            backend: "claude",
            restart: "transient",
            permissions,
            args,
            model: self.model.clone(),
            prompt: prompt.or(variable("NBS_INITIAL_PROMPT")?),
            wake: variable("NBS_POLL_DISABLE")?.filter(|value| value == "1").map(|_| "never"),
            batch: cooldown.map(|seconds| format!("{seconds}s")),
        })
    }
}

pub fn environment() -> Environment {
    let lasting = env::vars_os().filter(|(name, _)| !ONE_USE.iter().any(|used| name == used));
    Environment::from_iter(lasting).with_own_umask()
}

/// Each as `NAME=value`.
pub fn far_variables() -> Result<Vec<String>> {
    let set = |name| Ok(format!("{name}={}", variable(name)?.unwrap_or_default()));
    PASSED_ON.into_iter().map(set).collect()
}

/// Scripts pass a variable on empty to mean that it is not set.
pub fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Err(env::VarError::NotUnicode(_)) => bail!("{name} is not UTF-8"),
        value => Ok(value.ok().filter(|value| !value.is_empty())),
    }
}
