//! The spec as it is written: every key, with its type checked and its place kept.
//!
//! A new key is a field here, a line in the `read` below it, and its use in `agent` or `team`.

use std::collections::BTreeMap;
use std::time::Duration;

use nbs_runtime::ssh;
use nbs_runtime::supervisor::{Restart, Strategy};
use toml::Spanned;
use toml::de::DeTable;

use super::error::{Fault, Faults, Span};
use super::table::{Schema, Table};
use super::value::Value;
use super::{Cli, Description, MAX_AGENTS, Pattern, Permissions, Wake};

pub const BACKENDS: &[(&str, Cli)] =
    &[("claude", Cli::Claude), ("codex", Cli::Codex), ("gemini", Cli::Gemini)];
pub const PERMISSIONS: &[(&str, Permissions)] = &[
    ("ask", Permissions::Ask),
    ("auto", Permissions::Auto),
    ("dangerous", Permissions::Dangerous),
];
const WAKES: &[(&str, Wake)] =
    &[("all", Wake::All), ("mentions", Wake::Mentions), ("never", Wake::Never)];
const RESTARTS: &[(&str, Restart)] = &[
    ("permanent", Restart::Permanent),
    ("transient", Restart::Transient),
    ("temporary", Restart::Temporary),
];
const STRATEGIES: &[(&str, Strategy)] = &[
    ("one_for_one", Strategy::OneForOne),
    ("one_for_all", Strategy::OneForAll),
    ("rest_for_one", Strategy::RestForOne),
];

const UNLIMITED: &str = "put no limit on restarts";
const NO_TIME: &str = "end it as soon as it starts";

/// A key that may be left out.
pub type Key<T> = Option<Spanned<T>>;
pub type Strings = Vec<Spanned<String>>;

/// The value of a key, without its place.
pub fn given<T: Clone>(key: &Key<T>) -> Option<T> {
    key.as_ref().map(|value| value.get_ref().clone())
}

pub struct Document {
    pub team: TeamKeys,
    pub defaults: AgentKeys,
    pub agents: Vec<Named<AgentKeys>>,
    pub groups: Vec<Named<GroupKeys>>,
    pub backends: Vec<Named<BackendKeys>>,
    pub workers: Option<WorkerKeys>,
    pub oracles: Vec<Named<OracleKeys>>,
}

pub struct Named<T> {
    pub name: Spanned<String>,
    pub keys: T,
}

#[derive(Default)]
pub struct TeamKeys {
    pub name: Key<String>,
    pub goal: Key<String>,
    pub operator: Key<String>,
    pub workspace: Key<String>,
    pub token_budget: Key<u64>,
    pub on_attention: Key<Strings>,
    pub nudge_after: Key<Duration>,
    pub strategy: Key<Strategy>,
    pub intensity: IntensityKeys,
}

impl TeamKeys {
    fn read(table: &mut Table) -> Self {
        Self {
            name: table.get("name", Value::text),
            goal: table.get("goal", Value::text),
            operator: table.get("operator", Value::text),
            workspace: table.get("workspace", Value::text),
            token_budget: table.get("token_budget", Value::budget),
            on_attention: table.get("on_attention", Value::command),
            nudge_after: table.get("nudge_after", |value| {
                value.positive_duration("leave the team no time to answer")
            }),
            strategy: table.get("strategy", |value| value.choice(STRATEGIES)),
            intensity: IntensityKeys::read(table),
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct AgentKeys {
    pub backend: Key<String>,
    pub command: Key<Strings>,
    pub args: Key<Strings>,
    pub env: Key<BTreeMap<String, String>>,
    pub cwd: Key<String>,
    pub host: Key<ssh::Host>,
    pub role: Key<String>,
    pub prompt: Key<String>,
    pub model: Key<String>,
    pub permissions: Key<Permissions>,
    pub trust_project: Key<bool>,
    pub studio: Key<bool>,
    pub wake: Key<Wake>,
    pub batch: Key<Duration>,
    pub stall_timeout: Key<Duration>,
    pub token_budget: Key<u64>,
    pub notify: Key<bool>,
    pub group: Key<String>,
    pub after: Key<Strings>,
    pub shutdown: Key<Duration>,
    pub intensity: IntensityKeys,
    pub recovery: RecoveryKeys,
}

impl AgentKeys {
    fn read(table: &mut Table) -> Self {
        Self {
            backend: table.get("backend", Value::text),
            command: table.get("command", Value::command),
            args: table.get("args", Value::strings),
            env: table.get("env", Value::environment),
            cwd: table.get("cwd", Value::text),
            host: table.get("host", Value::host),
            role: table.get("role", Value::text),
            prompt: table.get("prompt", Value::text),
            model: table.get("model", Value::text),
            permissions: table.get("permissions", |value| value.choice(PERMISSIONS)),
            trust_project: table.get("trust_project", Value::boolean),
            studio: table.get("studio", Value::boolean),
            wake: table.get("wake", |value| value.choice(WAKES)),
            batch: table.get("batch", Value::duration),
            stall_timeout: table.get("stall_timeout", |value| {
                value.positive_duration("interrupt every turn at once")
            }),
            token_budget: table.get("token_budget", Value::budget),
            notify: table.get("notify", Value::boolean),
            group: table.get("group", Value::text),
            after: table.get("after", Value::strings),
            shutdown: table.get("shutdown", Value::duration),
            intensity: IntensityKeys::read(table),
            recovery: RecoveryKeys::read(table),
        }
    }

    /// The keys here that mean nothing to a plain command.
    pub fn assistant_only(&self) -> impl Iterator<Item = (&'static str, Span)> {
        [
            ("role", self.role.as_ref().map(Spanned::span)),
            ("prompt", self.prompt.as_ref().map(Spanned::span)),
            ("model", self.model.as_ref().map(Spanned::span)),
            ("permissions", self.permissions.as_ref().map(Spanned::span)),
            ("trust_project", self.trust_project.as_ref().map(Spanned::span)),
            ("studio", self.studio.as_ref().map(Spanned::span)),
            ("wake", self.wake.as_ref().map(Spanned::span)),
            ("batch", self.batch.as_ref().map(Spanned::span)),
            ("stall_timeout", self.stall_timeout.as_ref().map(Spanned::span)),
            ("token_budget", self.token_budget.as_ref().map(Spanned::span)),
        ]
        .into_iter()
        .filter_map(|(key, span)| Some((key, span?)))
    }
}

pub struct WorkerKeys {
    pub max: Key<usize>,
    pub timeout: Key<Duration>,
    pub agent: AgentKeys,
}

impl WorkerKeys {
    fn read(table: &mut Table) -> Self {
        Self {
            max: table.get("max", Value::count),
            timeout: table.get("timeout", |value| value.positive_duration(NO_TIME)),
            agent: AgentKeys::read(table),
        }
    }
}

pub struct OracleKeys {
    pub every: Key<Duration>,
    pub first: Key<Duration>,
    pub timeout: Key<Duration>,
    pub agent: AgentKeys,
}

impl OracleKeys {
    fn read(table: &mut Table) -> Self {
        Self {
            every: table.get("every", Value::duration),
            first: table.get("first", Value::duration),
            timeout: table.get("timeout", |value| value.positive_duration(NO_TIME)),
            agent: AgentKeys::read(table),
        }
    }
}

pub struct BackendKeys {
    pub command: Key<Strings>,
    pub start: Key<Strings>,
    pub resume: Key<Strings>,
    pub prompt: Key<Strings>,
    pub model: Key<Strings>,
    pub briefing: Key<Strings>,
    pub ask: Key<Strings>,
    pub auto: Key<Strings>,
    pub dangerous: Key<Strings>,
    pub idle: Key<Pattern>,
    pub busy: Key<Pattern>,
    pub blocked: Key<Pattern>,
}

impl BackendKeys {
    fn read(table: &mut Table) -> Self {
        Self {
            command: table.get("command", |value| value.command().and(value.arguments(None))),
            start: table.get("start", |value| value.arguments(Some(Description::ID))),
            resume: table.get("resume", |value| value.arguments(Some(Description::ID))),
            prompt: table.get("prompt", |value| value.arguments_with(Description::PROMPT)),
            model: table.get("model", |value| value.arguments_with(Description::MODEL)),
            briefing: table.get("briefing", |value| value.arguments_with(Description::FILE)),
            ask: table.get("ask", |value| value.arguments(None)),
            auto: table.get("auto", |value| value.arguments(None)),
            dangerous: table.get("dangerous", |value| value.arguments(None)),
            idle: table.get("idle", |value| value.pattern(Pattern::whole)),
            busy: table.get("busy", |value| value.pattern(Pattern::within_lines)),
            blocked: table.get("blocked", |value| value.pattern(Pattern::within_lines)),
        }
    }
}

pub struct GroupKeys {
    pub strategy: Key<Strategy>,
    pub members: Key<Strings>,
    pub group: Key<String>,
    pub intensity: IntensityKeys,
    pub recovery: RecoveryKeys,
}

impl GroupKeys {
    fn read(table: &mut Table) -> Self {
        Self {
            strategy: table.get("strategy", |value| value.choice(STRATEGIES)),
            members: table.get("members", Value::strings),
            group: table.get("group", Value::text),
            intensity: IntensityKeys::read(table),
            recovery: RecoveryKeys::read(table),
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct IntensityKeys {
    pub max_restarts: Key<u32>,
    pub period: Key<Duration>,
}

impl IntensityKeys {
    fn read(table: &mut Table) -> Self {
        Self {
            max_restarts: table.get("max_restarts", Value::count),
            period: table.get("period", |value| value.positive_duration(UNLIMITED)),
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct RecoveryKeys {
    pub restart: Key<Restart>,
    pub backoff: Key<Duration>,
    pub cool_off: Key<Duration>,
    pub escalate: Key<bool>,
}

impl RecoveryKeys {
    fn read(table: &mut Table) -> Self {
        Self {
            restart: table.get("restart", |value| value.choice(RESTARTS)),
            backoff: table.get("backoff", Value::duration),
            cool_off: table.get("cool_off", |value| value.positive_duration(UNLIMITED)),
            escalate: table.get("escalate", Value::boolean),
        }
    }
}

impl Document {
    /// `None` if there are any faults.
    pub fn parse(source: &str, faults: &mut Faults) -> Option<Self> {
        let entries = faults.keep(DeTable::parse(source).map_err(|e| syntax_fault(source, &e)))?;
        let mut file = File { top: Table::new(entries.get_ref(), faults), schemas: schemas() };
        let document = Self {
            team: file.single("team", TeamKeys::read).unwrap_or_default(),
            defaults: file.single("defaults", AgentKeys::read).unwrap_or_default(),
            agents: file.repeated("agent", AgentKeys::read),
            groups: file.repeated("group", GroupKeys::read),
            backends: file.repeated("backend", BackendKeys::read),
            workers: file.single("workers", WorkerKeys::read),
            oracles: file.repeated("oracle", OracleKeys::read),
        };
        file.top.finish("at the top level", &file.schemas);
        if let Some(extra) = document.agents.get(MAX_AGENTS) {
            let message = format!("the team has more than the limit of {MAX_AGENTS} agents");
            faults.add(Fault::at(extra.name.span(), message).help("split it into several teams"));
        }
        faults.is_empty().then_some(document)
    }
}

pub fn schemas() -> [Schema; 7] {
    [
        Schema::of("[team]", TeamKeys::read),
        Schema::of("[defaults]", AgentKeys::read),
        Schema::of("[[agent]]", |table| (name(table), AgentKeys::read(table))),
        Schema::of("[[group]]", |table| (name(table), GroupKeys::read(table))),
        Schema::of("[[backend]]", |table| (name(table), BackendKeys::read(table))),
        Schema::of("[workers]", WorkerKeys::read),
        Schema::of("[[oracle]]", |table| (name(table), OracleKeys::read(table))),
    ]
}

fn name(table: &mut Table) -> Key<String> {
    table.get("name", Value::text)
}

struct File<'a> {
    top: Table<'a>,
    schemas: [Schema; 7],
}

impl File<'_> {
    fn single<T>(&mut self, key: &'static str, read: fn(&mut Table) -> T) -> Option<T> {
        let help = format!("write `[{key}]` once, with single brackets, above its keys");
        let entries = self.top.get(key, |value| value.table(&help))?.into_inner();
        let mut table = Table::new(entries, self.top.faults);
        let keys = read(&mut table);
        table.finish(&format!("in [{key}]"), &self.schemas);
        Some(keys)
    }

    fn repeated<T>(&mut self, key: &'static str, read: fn(&mut Table) -> T) -> Vec<Named<T>> {
        let help = format!("write `[[{key}]]`, with double brackets, above each {key}'s keys");
        let place = format!("in [[{key}]]");
        let items = self.top.get(key, |value| value.items(&help));
        let read_item = |item: Value| {
            let entries = self.top.faults.keep(item.table(&help))?;
            let mut table = Table::new(entries, self.top.faults);
            let (name, keys) = (name(&mut table), read(&mut table));
            // An unknown key may be `name` misspelt, which is fault enough.
            if table.finish(&place, &self.schemas) && !entries.contains_key("name") {
                let fault = Fault::at(item.span(), format!("this {key} has no name"));
                self.top.faults.add(fault.help(r#"add `name = "..."`"#));
            }
            Some(Named { name: name?, keys })
        };
        items.into_iter().flat_map(Spanned::into_inner).filter_map(read_item).collect()
    }
}

fn syntax_fault(source: &str, error: &toml::de::Error) -> Fault {
    let span = error.span().unwrap_or_default();
    let (before, after) = source.split_at(source.floor_char_boundary(span.start));
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    let line = source[start..before.len() + after.find('\n').unwrap_or(after.len())].trim();
    let fault = Fault::at(span, format!("invalid TOML: {}", error.message()));
    match line {
        _ if line.starts_with('[')
            && ["agent", "group", "backend", "oracle"].contains(&line.trim_matches(['[', ']'])) =>
        {
            let key = line.trim_matches(['[', ']']);
            fault.help(format!("write `[[{key}]]`, with double brackets, above every {key}"))
        }
        _ if line.contains(['“', '”', '‘', '’']) => fault.help("use straight quotes"),
        _ if line.contains('\u{a0}') => fault.help("replace the no-break spaces with plain ones"),
        _ if line.contains('\r') => fault.help("save the file with LF or CRLF line ends"),
        _ if line.contains('\\') && error.message().contains("escape") => {
            fault.help("put text with backslashes, such as a regex, in 'single quotes'")
        }
        _ if line.starts_with("```") => fault.help("remove the Markdown fence around the spec"),
        _ => fault,
    }
}
