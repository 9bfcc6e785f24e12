//! Our hooks in a CLI's settings. All three have `hooks.<event>[].hooks[].command`.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstArray, CstNode, CstObject};
use nbs_actors::spec::Cli;
use serde_json::json;

use super::json::{self, Json};
use super::{CLAUDE, GEMINI, Site, program};
use crate::upgrade::is_this_installation;

const SECTION: &str = "hooks";

/// Each moment, with its event in Claude Code and Codex, and in Gemini CLI.
///
/// Gemini's `PreCompress` comes before every model call, and nothing comes after a compression.
const MOMENTS: [(&str, &str, Option<&str>); 5] = [
    ("on-session-start", "SessionStart", Some("SessionStart")),
    ("pre-compact", "PreCompact", None),
    ("post-compact", "SessionStart", None),
    ("on-prompt", "UserPromptSubmit", Some("BeforeAgent")),
    ("on-stop", "Stop", Some("AfterAgent")),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Others {
    Keep,
    Replace,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Installed,
    /// It calls another nbs, or one that has gone.
    Stale,
    Absent,
}

pub struct Row {
    pub moment: &'static str,
    /// `None` if the CLI has none for it.
    pub event: Option<(&'static str, State)>,
}

/// One command of one event.
struct Handler {
    group: CstNode,
    siblings: CstArray,
    object: CstObject,
    command: String,
}

pub fn path(site: &mut Site, cli: &Cli) -> PathBuf {
    site.for_hooks_of(cli).dir.join(file(cli))
}

fn file(cli: &Cli) -> &'static str {
    match cli {
        Cli::Codex => ".codex/hooks.json",
        Cli::Gemini => GEMINI,
        _ => CLAUDE,
    }
}

/// Returns whether they will be there.
pub fn install(site: &mut Site, cli: &Cli, others: Others) -> anyhow::Result<bool> {
    let site = site.for_hooks_of(cli);
    let settings = site.json(file(cli))?;
    // Gemini CLI blocks the prompt if a hook's program has gone.
    let command = format!("{} {} || true", shlex::try_quote(&program()?)?, arguments(cli));
    let mut has_replaced = false;
    for event in events(cli) {
        let (ours, theirs): (Vec<_>, Vec<_>) =
            handlers(&settings, event).partition(|handler| handler.is_ours(cli));
        if others == Others::Replace {
            has_replaced |= !theirs.is_empty();
            theirs.into_iter().for_each(Handler::remove);
        }
        let mut ours = ours.into_iter();
        match ours.next() {
            Some(first) => json::set(&first.object, "command", json!(command)),
            // With no matcher, so that a resumed session gets its start too.
            None => {
                let group = json!({"hooks": [{"type": "command", "command": command}]});
                settings.array(SECTION, event)?.append(json::input(group));
            }
        }
        ours.for_each(Handler::remove);
    }
    let before = site.read(file(cli))?;
    let is_planned = site.plan_json(file(cli), &settings)?;
    if is_planned && has_replaced {
        let copy =
            format!(".ink/{}-{}.json.bak", cli.name(), jiff::Timestamp::now().as_millisecond());
        super::warn(format_args!("--force removes other hooks; the old file is kept as {copy}"));
        site.plan(&copy, before)?;
    }
    Ok(is_planned)
}

/// Returns whether any will go.
pub fn uninstall(site: &mut Site, cli: &Cli) -> anyhow::Result<bool> {
    let site = site.for_hooks_of(cli);
    let settings = site.json(file(cli))?;
    for event in events(cli) {
        for handler in handlers(&settings, event).filter(|handler| handler.is_ours(cli)) {
            handler.remove();
            settings.prune(SECTION, event);
        }
    }
    Ok(settings.is_changed() && site.plan_json(file(cli), &settings)?)
}

pub fn status(site: &mut Site, cli: &Cli) -> anyhow::Result<Vec<Row>> {
    let settings = site.for_hooks_of(cli).json(file(cli))?;
    let state = |event| match handlers(&settings, event).find(|handler| handler.is_ours(cli)) {
        Some(handler) if handler.calls_us() => (event, State::Installed),
        Some(_) => (event, State::Stale),
        None => (event, State::Absent),
    };
    Ok(moments(cli).map(|(moment, event)| Row { moment, event: event.map(state) }).collect())
}

fn moments(cli: &Cli) -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    MOMENTS.into_iter().map(move |(moment, usual, gemini)| match cli {
        Cli::Gemini => (moment, gemini),
        _ => (moment, Some(usual)),
    })
}

/// One that serves two moments comes twice, and finds its work done the second time.
fn events(cli: &Cli) -> impl Iterator<Item = &'static str> {
    moments(cli).filter_map(|(_, event)| event)
}

fn arguments(cli: &Cli) -> String {
    format!("hook --backend {} --installed", cli.name())
}

fn handlers(settings: &Json, event: &str) -> impl Iterator<Item = Handler> + use<> {
    let of_group = |group: CstNode| {
        let siblings = group.as_object()?.array_value("hooks")?;
        let objects = siblings.elements().into_iter().filter_map(|it| it.as_object());
        Some(objects.map(move |object| {
            let command = object.get("command").and_then(|it| json::text_of(&it.value()?));
            let command = command.unwrap_or_default();
            Handler { group: group.clone(), siblings: siblings.clone(), object, command }
        }))
    };
    settings.elements(SECTION, event).into_iter().filter_map(of_group).flatten()
}

impl Handler {
    fn is_ours(&self, cli: &Cli) -> bool {
        self.command.trim_end_matches(" || true").ends_with(&arguments(cli))
    }

    fn calls_us(&self) -> bool {
        let program = shlex::Shlex::new(&self.command).next();
        program.is_some_and(|program| is_this_installation(Path::new(&program)))
    }

    /// Its group goes too, if it was the last there.
    fn remove(self) {
        self.object.remove();
        if self.siblings.elements().is_empty() {
            self.group.remove();
        }
    }
}
