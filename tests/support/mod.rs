//! A team that is run through the real binary, for the end-to-end tests, the tests of real agent
//! CLIs and the benchmark.
//!
//! Every wait is on an event and has a deadline. Every failure is a panic at the caller's line.

// Each program that includes this uses a part of it.
#![allow(dead_code, unused_imports)]

mod notes;
mod process;
mod served;
mod sshd;
mod terminal;
mod waiting;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;
use std::{env, fs, thread};

use nbs_actors::home::{Home, TeamDir, TeamId};
use nbs_actors::session::PlainText;
use nbs_actors::status::{AgentStatus, State, TeamStatus};
use nbs_runtime::holder::output_log;
use tempfile::TempDir;

pub use notes::Notes;
pub use process::{Process, Signal, finish};
pub use served::{Answer, Served, Visitor};
pub use sshd::Sshd;
pub use terminal::Terminal;
pub use waiting::{Events, PATIENCE, in_dir, poll};

pub const NBS: &str = env!("CARGO_BIN_EXE_nbs");

/// A home and a project. Dropping it kills the team, and checks that nothing of it is left.
pub struct TestTeam {
    pub home: PathBuf,
    pub project: PathBuf,
    /// The whole environment of each command, but for `NBS_HOME`.
    pub environment: BTreeMap<OsString, OsString>,
    scratch: Option<Arc<TempDir>>,
    lead: std::sync::Mutex<std::time::Duration>,
}

impl TestTeam {
    /// In a temporary directory, with this process's environment less what would make it an agent.
    pub fn new() -> Self {
        Self::at("home", "project")
    }

    /// As [`new`](Self::new), with these relative paths for the home and the project.
    pub fn at(home: &str, project: &str) -> Self {
        Self::in_scratch(Arc::new(TempDir::with_prefix("nbs-").unwrap()), home, project)
    }

    /// In the same temporary directory as this one, so that the two can share a home or a project.
    pub fn beside(&self, home: &str, project: &str) -> Self {
        Self::in_scratch(
            self.scratch.clone().expect("it has no temporary directory"),
            home,
            project,
        )
    }

    /// In directories that the caller looks after, with this environment and no other.
    pub fn within(
        home: &Path,
        project: &Path,
        environment: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let [home, project] = [home, project].map(|dir| {
            fs::create_dir_all(dir).unwrap();
            dir.canonicalize().unwrap()
        });
        let environment = environment.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self {
            home,
            project,
            environment: environment.collect(),
            scratch: None,
            lead: Default::default(),
        }
    }

    /// A new team that is up from this spec.
    #[track_caller]
    pub fn start(spec: &str) -> Self {
        let team = Self::new();
        team.up(spec);
        team
    }

    /// Saves the spec as `team.toml` and applies it. Returns what `up` printed.
    #[track_caller]
    pub fn up(&self, spec: &str) -> String {
        self.write("team.toml", spec);
        self.ok(&["team", "up"])
    }

    /// Writes a file in the project.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// `nbs` with these arguments, in the project. A first one such as `nbs-team-check` is instead
    /// the name that it is called under.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(NBS);
        match args {
            [name, rest @ ..] if name.starts_with("nbs-") => command.arg0(name).args(rest),
            _ => command.args(args),
        };
        command
    }

    /// Any program, in the project and with the team's environment.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.environment).env("NBS_HOME", &self.home);
        command.current_dir(&self.project);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        finish(self.command(args).spawn().unwrap())
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        self.exits(args, 0)
    }

    /// The standard output, and then the standard error, of a command that must give this code.
    #[track_caller]
    pub fn exits(&self, args: &[&str], code: i32) -> String {
        let Output { status, stdout, stderr } = self.run(args);
        let text = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
        assert_eq!(status.code(), Some(code), "{args:?}: {status}\n{text}\n{}", self.diagnosis());
        text
    }

    /// As [`ok`](Self::ok), under this handle.
    #[track_caller]
    pub fn ok_as(&self, handle: &str, args: &[&str]) -> String {
        let output = self.command(args).env("NBS_HANDLE", handle).output().unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    #[track_caller]
    pub fn status(&self) -> TeamStatus {
        serde_json::from_str(&self.ok(&["team", "status", "--json"])).unwrap()
    }

    #[track_caller]
    pub fn agent(&self, name: &str) -> AgentStatus {
        agent_in(self.status(), name)
    }

    #[track_caller]
    pub fn pid(&self, name: &str) -> u32 {
        let agent = self.agent(name);
        agent.pid.unwrap_or_else(|| panic!("it has no process: {agent:?}"))
    }

    #[track_caller]
    pub fn process(&self, name: &str) -> Process {
        Process::open(self.pid(name))
    }

    #[track_caller]
    pub fn holder(&self, name: &str) -> Process {
        Process::open(self.agent(name).holder_pid.expect("it has no holder"))
    }

    #[track_caller]
    pub fn runtime(&self) -> Process {
        Process::open(self.status().runtime_pid)
    }

    /// Waits for one, if it is being replaced.
    #[track_caller]
    pub fn guardian(&self) -> Process {
        waiting::poll(|| process::named(&self.home, "nbs-guardian").pop())
            .unwrap_or_else(|| panic!("there is no guardian\n{}", self.diagnosis()))
    }

    /// The home's living processes with this name: `nbs-guardian`, `nbs-runtime` or `nbs-holder`.
    pub fn daemons(&self, name: &str) -> Vec<Process> {
        process::named(&self.home, name)
    }

    /// The team's holders and all that they started, less zombies.
    pub fn processes(&self) -> Vec<Process> {
        let ids = Home::at(&self.home).teams_in(&self.project);
        let dirs = ids.iter().map(|id| Home::at(&self.home).team(id));
        dirs.flat_map(|dir| process::of_team(dir.path())).collect()
    }

    /// The same for the home's loose sessions.
    pub fn loose_processes(&self) -> Vec<Process> {
        process::of_team(&self.home.join("sessions"))
    }

    /// The project's first team, which must have been up.
    #[track_caller]
    pub fn id(&self) -> TeamId {
        let mut teams = Home::at(&self.home).teams_in(&self.project).into_iter();
        teams.next().expect("the team has never been up")
    }

    #[track_caller]
    pub fn dir(&self) -> TeamDir {
        Home::at(&self.home).team(&self.id())
    }

    #[track_caller]
    pub fn chat_file(&self) -> String {
        self.id().chat().path().to_str().unwrap().into()
    }

    #[track_caller]
    pub fn say(&self, sender: &str, text: &str) {
        self.ok(&["chat", "send", &self.chat_file(), sender, text]);
    }

    /// The whole chat, as `nbs-chat read` prints it.
    #[track_caller]
    pub fn chat(&self) -> String {
        self.ok(&["chat", "read", &self.chat_file()])
    }

    /// All that the agent's incarnations have printed, without control sequences.
    pub fn output(&self, agent: &str) -> String {
        let mut bytes = Vec::new();
        let _ = output_log(&self.dir().agent(agent)).reader(0).read_to_end(&mut bytes);
        PlainText::default().convert(&bytes).to_owned()
    }

    /// The events from the first one on.
    #[track_caller]
    pub fn history(&self) -> Events<'_> {
        Events::new(self)
    }

    /// The events from now on. Call this before the act, or its event can slip past.
    #[track_caller]
    pub fn subscribe(&self) -> Events<'_> {
        let mut events = self.history();
        events.so_far();
        events
    }

    /// Returns the agent's whole output, once this is in it.
    #[track_caller]
    pub fn wait_for_output(&self, agent: &str, text: &str) -> String {
        self.wait_for_outputs(agent, text, 1)
    }

    /// Returns the agent's whole output, once this is in it `count` times or more.
    #[track_caller]
    pub fn wait_for_outputs(&self, agent: &str, text: &str, count: usize) -> String {
        let has_it = |output: &String| output.matches(text).count() >= count;
        let found =
            waiting::in_dir(&self.dir().agent(agent), || Some(self.output(agent)).filter(has_it));
        let Some(output) = found else {
            let (output, diagnosis) = (self.output(agent), self.diagnosis());
            panic!("{agent} did not print {text:?} {count} times, but:\n{output}\n{diagnosis}")
        };
        output
    }

    /// Returns the whole chat, once this is in it.
    #[track_caller]
    pub fn wait_for_chat(&self, text: &str) -> String {
        let file = PathBuf::from(self.chat_file());
        let read = || String::from_utf8(self.run(&["chat", "read", &self.chat_file()]).stdout).ok();
        let found =
            waiting::in_dir(file.parent().unwrap(), || read().filter(|chat| chat.contains(text)));
        let Some(chat) = found else {
            panic!("nobody posted {text:?}:\n{}\n{}", self.chat(), self.diagnosis())
        };
        chat
    }

    /// Asks for the agent's status now and after each event, until it passes.
    #[track_caller]
    pub fn wait_until(&self, agent: &str, passes: impl Fn(&AgentStatus) -> bool) -> AgentStatus {
        let found = waiting::in_dir(self.dir().path(), || Some(self.agent(agent)).filter(&passes));
        let Some(status) = found else {
            panic!("it is still {:#?}\n{}", self.agent(agent), self.diagnosis())
        };
        status
    }

    #[track_caller]
    pub fn wait_for_state(&self, agent: &str, state: State) -> AgentStatus {
        self.wait_until(agent, |status| status.state == state)
    }

    /// Waits until the agent is well, in a process other than this one.
    #[track_caller]
    pub fn wait_for_successor(&self, agent: &str, pid: u32) -> AgentStatus {
        self.wait_until(agent, |status| status.state.is_healthy() && status.pid != Some(pid))
    }

    /// `kill -9` of the agent's process. Returns its status once it is back.
    #[track_caller]
    pub fn crash(&self, agent: &str) -> AgentStatus {
        let process = self.process(agent);
        process.kill();
        self.wait_for_successor(agent, process.pid)
    }

    /// Puts the runtime's clock forward, for its waits of minutes and hours.
    #[cfg(debug_assertions)]
    #[track_caller]
    pub fn advance_clock(&self, by: std::time::Duration) {
        use nbs_actors::protocol::{Control, Request};
        use nbs_runtime::control::{Call, IfAbsent};
        let site = Home::at(&self.home).site(NBS.into());
        let call = Call::<Control>::open(&site, &Request::AdvanceClock(by), IfAbsent::Fail);
        call.unwrap().receive().unwrap().unwrap();
        *self.lead.lock().unwrap() += by;
    }

    /// The time by the runtime's clock.
    pub fn clock(&self) -> jiff::Timestamp {
        jiff::Timestamp::now() + *self.lead.lock().unwrap()
    }

    #[track_caller]
    pub fn wait_for_tokens(&self, agent: &str, tokens: u64) {
        self.wait_until(agent, |status| status.tokens.charged() == tokens);
    }

    /// The event stream and the runtime's own log, for a failure's message.
    pub fn diagnosis(&self) -> String {
        let events = self.run(&["team", "events"]).stdout;
        format!("events:\n{}runtime.log:\n{}", String::from_utf8_lossy(&events), self.runtime_log())
    }

    pub fn runtime_log(&self) -> String {
        let path = Home::at(&self.home).site(NBS.into()).diagnostics();
        fs::read_to_string(path).unwrap_or_default()
    }

    fn in_scratch(scratch: Arc<TempDir>, home: &str, project: &str) -> Self {
        let is_ours = |name: &OsString| {
            let name = name.to_string_lossy();
            ["NBS_", "INK_", "AGENT_ID", "CLAUDECODE", "CODEX_THREAD_ID", "GEMINI_CLI"]
                .iter()
                .any(|it| name.starts_with(it))
        };
        let environment = env::vars_os().filter(|(name, _)| !is_ours(name));
        let (home, project) = (scratch.path().join(home), scratch.path().join(project));
        let mut team = Self::within(&home, &project, environment);
        team.scratch = Some(scratch);
        team
    }

    /// The guardian and the runtime, unless another project still needs them.
    fn idle_daemons(&self) -> Vec<Process> {
        let entries = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
        let mut teams = entries(self.home.join("teams")).flat_map(|dir| entries(dir.path()));
        if teams.any(|team| team.path().join("up").exists()) {
            return Vec::new();
        }
        ["nbs-guardian", "nbs-runtime"].iter().flat_map(|name| self.daemons(name)).collect()
    }
}

impl Drop for TestTeam {
    fn drop(&mut self) {
        let teams = Home::at(&self.home).teams_in(&self.project);
        let kills = teams.iter().map(|id| self.run(&["team", "kill", "--team", &id.name]));
        let loose: Vec<_> = Home::at(&self.home).sessions().collect();
        let kills = kills
            .chain(loose.iter().map(|(handle, _)| self.run(&["ts", "kill", &handle.to_string()])));
        let failures: Vec<Output> = kills.filter(|kill| !kill.status.success()).collect();
        let mut left = self.processes();
        left.extend(self.loose_processes());
        left.extend(self.idle_daemons());
        left.retain(|process| !process.exits_in_time());
        if failures.is_empty() && left.is_empty() {
            return;
        }
        let complaint = format!("`kill` left {left:?}: {failures:?}\n{}", self.diagnosis());
        left.iter().for_each(|process| process.signal(Signal::KILL));
        assert!(thread::panicking(), "{complaint}");
    }
}

#[track_caller]
fn agent_in(status: TeamStatus, name: &str) -> AgentStatus {
    status.agents.into_iter().find(|agent| agent.name == name).expect("there is no such agent")
}
