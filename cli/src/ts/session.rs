//! A session as a client sees it. Output and endings are read from files, with no runtime.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, anyhow, bail};
use jiff::Timestamp;
use nbs_actors::home::Home;
use nbs_actors::loose::{Action, Death, Handle, Label, SessionDir, SessionRequest, Target};
use nbs_actors::protocol::{AgentRequest, Request, Response};
use nbs_actors::session::{Frame, last_screen};
use nbs_runtime::holder::{Environment, Launch, Size};
use nbs_runtime::linux;

use super::NOT_FOUND;
use super::{Shell, Startup, catalogue};
use crate::client::{Team, ask, author};
use crate::failure::{Failure, INVALID};

pub const DEFAULT_SIZE: Size = Size { columns: 80, rows: 24 };

/// From TERM to KILL. An interactive shell ignores TERM, so it is not given long.
const GRACE: Duration = Duration::from_secs(1);
const SHELL_GRACE: Duration = Duration::from_millis(100);
/// Left in a session's directory by `kill`.
const KILLED: &str = "killed";

/// A loose session, or an agent's.
pub struct Session {
    pub home: Home,
    pub handle: Handle,
    pub target: Target,
}

/// A loose session to be. It gets this process's environment, directory and umask.
pub struct Plan {
    pub program: String,
    pub args: Vec<String>,
    pub name: Option<String>,
    /// As it is listed.
    pub command: String,
    /// The shell that the program is or leads to. Without one, no command ever completes.
    pub shell: Option<Shell>,
    pub size: Size,
    /// Variables to set, or with `None` to remove.
    pub overrides: BTreeMap<String, Option<OsString>>,
    /// After this long the runtime kills it.
    pub lifetime: Option<Duration>,
}

impl Plan {
    pub fn program(program: impl Into<String>, args: Vec<String>) -> Self {
        let program = program.into();
        let words = [&program].into_iter().chain(&args).map(String::as_str);
        let command = shlex::try_join(words).unwrap_or_else(|_| program.clone());
        let (size, overrides) = (DEFAULT_SIZE, BTreeMap::new());
        Self { program, args, name: None, command, shell: None, size, overrides, lifetime: None }
    }

    /// One script, which bash runs with this option: `-c`, or `-lc` to log in first.
    pub fn script(option: &str, script: String) -> Self {
        let args = vec![option.into(), "--".into(), script.clone()];
        Self { command: script, ..Self::program("bash", args) }
    }

    /// An interactive bash on this machine.
    pub fn shell(startup: Startup) -> Self {
        Self::shell_after(startup, "")
    }

    /// One that runs this script after its start-up files.
    pub fn shell_after(startup: Startup, script: &str) -> Self {
        let shell = Shell::new();
        let [program, args @ ..] = shell.command_line(startup, script);
        Self { command: "bash".into(), shell: Some(shell), ..Self::program(program, args.into()) }
    }

    /// Returns once the program has started.
    pub fn create(self, home: &Home) -> Result<Session, Failure> {
        let Self { program, args, name, command, shell, size, overrides, lifetime } = self;
        let cwd = env::current_dir()
            .context("cannot open the current directory\nhelp: `cd` to one that exists")?;
        let (environment, umask) = (Environment::of_this_process(), Some(linux::umask()));
        let launch = Launch { program, args, cwd, overrides, environment, umask };
        let (started, nonce) = (Timestamp::now(), shell.map(|shell| shell.nonce));
        let expires = lifetime.and_then(|lifetime| started.checked_add(lifetime).ok());
        let label = Label { name, command, started, size, by: author(home), nonce, expires };
        let mut handle = Handle::random();
        while home.session(&handle).path().exists() {
            handle = Handle::random();
        }
        let session = Session::loose(home, handle.clone());
        session.ask(SessionRequest::Create { handle, label, launch })?;
        Ok(session)
    }
}

impl Session {
    pub fn loose(home: &Home, handle: Handle) -> Self {
        Self { home: home.clone(), target: Target::Loose(handle.clone()), handle }
    }

    /// By its handle, or else by its name.
    pub fn resolve(home: &Home, word: &str) -> Result<Self, Failure> {
        const HELP: &str = "help: `nbs-ts list` shows the sessions";
        let handle = word.parse::<Handle>();
        let by_handle = handle.as_ref().ok().and_then(|handle| match home.session(handle) {
            dir if dir.path().exists() => Some(Self::loose(home, handle.clone())),
            _ => catalogue::agents(home).map(|it| it.session).find(|it| it.handle == *handle),
        });
        by_handle.or_else(|| catalogue::named(home, word)).ok_or_else(|| match handle {
            Ok(_) => Failure::new(NOT_FOUND, anyhow!("there is no session {word}\n{HELP}")),
            Err(rule) => {
                Failure::new(INVALID, anyhow!("no session is named {word:?}, and {rule}\n{HELP}"))
            }
        })
    }

    /// Where its log is.
    pub fn dir(&self) -> PathBuf {
        match &self.target {
            Target::Loose(handle) => self.home.session(handle).path().into(),
            Target::Agent { team, name } => self.home.team(team).agent(name),
        }
    }

    /// `None` for an agent's.
    pub fn label(&self) -> Option<Label> {
        self.files()?.label().ok()
    }

    /// `None` while it lives. An agent's session outlasts its processes, so it has none.
    pub fn death(&self) -> Option<Death> {
        self.files()?.death()
    }

    /// Types the text, and then Enter.
    pub fn send(&self, text: &[u8]) -> Result<(), Failure> {
        self.type_in(&[text, b"\r"].concat(), Action::Submit(text.into()))
    }

    pub fn press(&self, keys: &[u8]) -> Result<(), Failure> {
        self.type_in(keys, Action::Press(keys.into()))
    }

    pub fn resize(&self, size: Size) -> Result<(), Failure> {
        self.act(Action::Resize(size)).map(drop)
    }

    /// With all the output so far.
    pub fn screen(&self) -> Result<Frame, Failure> {
        match self.act(Action::Screen) {
            Ok(Response::Frame(frame)) => Ok(frame),
            Ok(other) => Err(anyhow!("the runtime answered {other:?} in place of a screen").into()),
            Err(failure) => {
                let label = self.death().and_then(|_| self.label()).ok_or(failure)?;
                Ok(last_screen(&self.dir(), label.size)?.paint())
            }
        }
    }

    /// Returns once none of its processes is left. Its log stays. An agent is stopped.
    pub fn kill(&self) -> Result<(), Failure> {
        if let Target::Agent { team, name } = &self.target {
            let team = Team { home: self.home.clone(), id: team.clone() };
            return team.ask_agent(name, AgentRequest::Stop).map(drop);
        }
        if self.files().is_some_and(|files| !files.is_buried()) {
            let is_shell = self.label().is_some_and(|label| label.nonce.is_some());
            let grace = if is_shell { SHELL_GRACE } else { GRACE };
            self.ask(SessionRequest::Kill { handle: self.handle.clone(), grace })?;
        }
        // It only keeps the session off the list, so a full disk must not fail the kill.
        let _ = fs::write(self.dir().join(KILLED), "");
        Ok(())
    }

    pub fn was_killed(&self) -> bool {
        self.dir().join(KILLED).exists()
    }

    /// Kills a loose session, and deletes its log too.
    pub fn remove(&self) -> Result<(), Failure> {
        let files = self.files().context("an agent's session belongs to its team")?;
        self.kill()?;
        let removed = nbs_store::file::if_present(fs::remove_dir_all(files.path()));
        removed.with_context(|| format!("cannot remove {}", files.path().display()))?;
        Ok(())
    }

    pub(super) fn request(&self, action: Action) -> Request {
        let (target, by) = (self.target.clone(), author(&self.home));
        Request::Session(Box::new(SessionRequest::Act { target, action, by }))
    }

    pub(super) fn act(&self, action: Action) -> Result<Response, Failure> {
        self.ensure_alive()?;
        ask(&self.home, &self.request(action))
    }

    /// No runtime is started just to say that a session has ended.
    pub(super) fn ensure_alive(&self) -> anyhow::Result<()> {
        let (handle, Some(death)) = (&self.handle, self.death()) else { return Ok(()) };
        bail!(
            "session {handle} has ended: it {}\nhelp: `nbs-ts read {handle}` prints its output",
            death.ending
        )
    }

    pub(super) fn ask(&self, request: SessionRequest) -> Result<(), Failure> {
        ask(&self.home, &Request::Session(Box::new(request))).map(drop)
    }

    fn files(&self) -> Option<SessionDir> {
        matches!(self.target, Target::Loose(_)).then(|| self.home.session(&self.handle))
    }
}
