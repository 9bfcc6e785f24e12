//! What hooks do for an agent outside a team: brief it, carry its letters and follow its session.
//!
//! A letter is offered to a turn, and read once that turn has ended. With no runtime, each call
//! finds the state in the store and leaves it there.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use jiff::SignedDuration;
use nbs_actors::Envelope;
use nbs_actors::home::Home;
use nbs_actors::identity::{Cue, Persona, briefing, digest};
use nbs_actors::solo::{Call, Event, Start};
use nbs_actors::studio::{Resolved, backend_named, try_resolve};
use nbs_runtime::linux::{Held, parent_of, program_name};
use nbs_runtime::signals::wait_readable;
use nbs_store::identity::{
    self, AgentId, Host, Letter, NewSession, Opener, Session, SessionState, Status, Store,
};

use super::WAKE;
use crate::client::Team;
use crate::guest::variable;
use crate::sb::launch::{
    AWAKENING, BELL_LOCK, LAUNCH, SESSION, host, invitation, new_session, owner_of,
};

/// How all that we say starts, and so any prompt that mail has made.
const OURS: &str = "[nbs]";
const NOTICE: &str = "[nbs] You have mail.";
const NOTE: &str = "[nbs] If this session's subject has changed, update it with `session_note`.\n";
const DECISIONS: &str =
    "[nbs] If you have made decisions that a later session will need, keep them with `remember`.\n";
const SUMMARY: &str = "Keep in the summary the goal, the progress so far and the pitfalls that were \
    found, and note any of them that has yet to be saved with `remember`.";

/// After this, a turn on another machine is taken to have died, and its letters are given again.
const LONGEST_TURN_ELSEWHERE: SignedDuration = SignedDuration::from_mins(30);

/// In a launch's directory, while the store has yet to hear that a turn has ended, or has failed.
const UNREPORTED_STOP: &str = "unreported-stop";
const UNREPORTED_FAILURE: &str = "unreported-failure";

/// One call, for one agent.
struct Visit<'a> {
    call: &'a Call,
    store: Store,
    found: Resolved,
    /// Where the session began.
    directory: PathBuf,
    is_installed: bool,
    /// The session's or, with `--no-session`, the conversation's, to which letters are offered.
    id: String,
    /// As it was before this call.
    session: Option<Session>,
}

pub fn serve(backend: &str, is_installed: bool) -> Result<ExitCode> {
    let mut payload = Vec::new();
    io::stdin().read_to_end(&mut payload)?;
    // A launch and a team bring hooks of their own.
    let is_served = is_installed && (variable(LAUNCH)?.is_some() || Team::own().is_ok());
    if let Some(call) = Call::parse(&backend_named(backend)?, &payload).filter(|_| !is_served)
        && let Err(error) = answer(&call, backend, is_installed)
    {
        use identity::Error::{Forbidden, Unreachable};
        // A server can go away, or end a login, at any time.
        match (&call.event, error.downcast_ref()) {
            (Event::Start(_), _) | (Event::Prompt(_), Some(Unreachable(_) | Forbidden(_))) => tell(
                &call,
                &format!("[nbs] Your identity or mail did not load. Tell your user: {error:#}"),
            )?,
            (Event::Stop, Some(Unreachable(_))) => report_later(UNREPORTED_STOP)?,
            (Event::Failure, Some(Unreachable(_))) => report_later(UNREPORTED_FAILURE)?,
            _ => {}
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Only a launch that has a session leaves a mark.
fn report_later(mark: &str) -> Result<()> {
    let dir = variable(SESSION)?.and(variable(LAUNCH)?);
    Ok(dir.map_or(Ok(()), |dir| fs::write(Path::new(&dir).join(mark), ""))?)
}

/// Ends a turn that ended while the server was away. Until then the session seems to be running, so
/// nothing wakes it, and a prompt would take that turn for lost.
fn catch_up(store: &Store, id: &str) -> Result<()> {
    let Some(dir) = variable(LAUNCH)?.map(PathBuf::from) else { return Ok(()) };
    // With both it is not known which turn had the letters, and twice is better than never.
    for (mark, has_failed) in [(UNREPORTED_FAILURE, true), (UNREPORTED_STOP, false)] {
        let mark = dir.join(mark);
        let Ok(file) = File::open(&mark) else { continue };
        // The bell and a prompt can both be here, and the slower would end the new turn.
        file.lock()?;
        if mark.exists() {
            let settle = if has_failed { Store::rewind } else { Store::confirm };
            settle(store, &store.session(id)?.agent, id)?;
            store.end_turn(id, has_failed)?;
            fs::remove_file(mark)?;
        }
    }
    Ok(())
}

fn answer(call: &Call, backend: &str, is_installed: bool) -> Result<()> {
    let store = || Home::from_environment()?.identities();
    if variable(AWAKENING)?.is_some() {
        if matches!(call.event, Event::Start(_)) && !call.is_briefed_by_launch() {
            tell(call, &invitation(&store()?)?)?;
        }
        return Ok(());
    }
    let id = variable(SESSION)?.filter(|_| !is_installed).unwrap_or(call.conversation.clone());
    let store = store()?;
    catch_up(&store, &id)?;
    let session = match store.session(&id) {
        Err(identity::Error::NotFound(_) | identity::Error::Invalid(_)) => None,
        // Another machine's directory is no place to look for an identity file.
        found => {
            Some(found?).filter(|it| it.id == id && !matches!(it.host, Host::Elsewhere { .. }))
        }
    };
    // A CLI may move into another agent's studio, and `/clear` there, yet stays who it was.
    let origin = match &session {
        None if is_installed => store.session_on(&calling_cli()?)?,
        session => session.clone(),
    };
    let (agent, directory) = origin.map(|it| (it.agent, PathBuf::from(it.directory))).unzip();
    let directory = directory.unwrap_or_else(|| call.cwd.clone());
    let agent = agent.as_ref().map(AgentId::as_str);
    let Some(found) = try_resolve(agent, Some(backend), &directory)? else { return Ok(()) };
    let visit = Visit { call, store, found, directory, is_installed, id, session };
    match &call.event {
        Event::Start(_) if call.is_deaf() => Ok(()),
        Event::Start(start) => visit.start(*start),
        Event::Prompt(text) if text.starts_with(OURS) => visit.prompt(Opener::Mail),
        Event::Prompt(_) => visit.prompt(Opener::Person),
        Event::Stop => visit.stop(),
        Event::Failure => visit.fail(),
        Event::BeforeCompaction { is_automatic } => {
            // A turn outlasts an automatic one, and keeps its letters by staying `Running`.
            let state = (!is_automatic).then_some(SessionState::Compacting);
            visit.store.update_session(&visit.id, state, None)?;
            tell(call, SUMMARY)
        }
    }
}

impl Visit<'_> {
    fn start(&self, start: Start) -> Result<()> {
        let Self { call, store, id, .. } = self;
        // What it was given may be gone from its context.
        store.rewind(self.agent(), id)?;
        let conversation = matches!(start, Start::Resumed | Start::Compacted);
        let conversation = conversation.then_some(call.conversation.as_str());
        let is_running = self.session.as_ref().is_some_and(|it| it.state == SessionState::Running);
        match self.is_installed {
            _ if start == Start::Compacted && is_running => {
                store.update_session(id, None, conversation)?
            }
            true => self.begin(conversation)?,
            false => store.update_session(id, Some(SessionState::Idle), conversation)?,
        }
        let text = match (start, !self.is_installed && call.is_briefed_by_launch()) {
            (Start::Compacted, true) => digest(store, self.agent(), Cue::Compaction)?,
            (Start::Compacted, false) => self.briefing(Cue::Compaction)?,
            (_, true) => String::new(),
            (_, false) => self.briefing(Cue::Start)?,
        };
        // Letters that this start cannot carry come with the first prompt.
        let (mail, letters) = pack(&self.undelivered()?);
        match self.is_tracked() && call.keeps(text.len() + mail.len()) {
            true => self.deliver(&(text + &mail), &letters),
            false => tell(call, &text),
        }
    }

    fn prompt(&self, opener: Opener) -> Result<()> {
        let Self { call, store, id, .. } = self;
        let is_bell = matches!(&call.event, Event::Prompt(text) if text.trim() == NOTICE);
        // Another session of the agent was quicker.
        if is_bell && !has_waking_mail(store, self.agent(), id)? {
            store.update_session(id, Some(SessionState::Idle), None)?;
            return Ok(writeln!(io::stdout(), "{}", call.cancel("[nbs] No mail after all."))?);
        }
        // A turn that was interrupted has no stop, and may have taken its letters with it.
        let state = self.session.as_ref().map(|session| session.state);
        if opener == Opener::Person && state != Some(SessionState::Idle) {
            store.rewind(self.agent(), id)?;
        }
        let mut text = String::new();
        // Its start went unheard.
        if self.is_installed && self.session.is_none() {
            self.begin(None)?;
            text = self.briefing(Cue::Start)?;
        }
        let due = store.begin_turn(id, &call.conversation, opener)?;
        // Only the MCP server of a launch knows its session.
        let reminders = [(due.note && !self.is_installed, NOTE), (due.decisions, DECISIONS)];
        text.extend(reminders.into_iter().filter_map(|(is_due, text)| is_due.then_some(text)));
        let (mail, letters) = pack(&self.undelivered()?);
        match call.keeps(text.len() + mail.len()) {
            true => self.deliver(&(text + &mail), &letters),
            false => tell(call, &text),
        }
    }

    /// Only a letter that asks to wake is worth another model call.
    fn stop(&self) -> Result<()> {
        self.store.confirm(self.agent(), &self.id)?;
        let waiting = self.undelivered()?;
        if waiting.iter().any(|letter| letter.wakes) && self.store.wake(&self.id)? {
            let (mail, letters) = pack(&waiting);
            return self.deliver(&mail, &letters);
        }
        Ok(self.store.end_turn(&self.id, false)?)
    }

    fn fail(&self) -> Result<()> {
        self.store.rewind(self.agent(), &self.id)?;
        Ok(self.store.end_turn(&self.id, true)?)
    }

    /// For a CLI that `sb` did not start.
    fn begin(&self, conversation: Option<&str>) -> Result<()> {
        let (directory, host) = (self.directory.to_string_lossy(), calling_cli()?);
        let session = new_session(&self.found, &self.id, &directory, &host);
        Ok(self.store.begin_session(&NewSession { conversation, ..session })?)
    }

    fn briefing(&self, cue: Cue) -> Result<String> {
        let Resolved { agent, role, studio_id, .. } = &self.found;
        let session = self.is_tracked().then_some(self.id.as_str());
        let persona =
            Persona { agent, session, studio: studio_id.as_deref(), role: role.as_deref() };
        Ok(briefing(&self.store, &persona, cue)? + "\n")
    }

    fn undelivered(&self) -> Result<Vec<Letter>> {
        let letters = self.store.undelivered(self.agent(), &self.id)?;
        // A start is no turn: were it to take an idle session's letters, that would get them twice.
        let spares_idle = matches!(self.call.event, Event::Start(_));
        unclaimed(&self.store, self.agent(), &self.id, letters, spares_idle)
    }

    /// They are offered only once they have been printed.
    fn deliver(&self, text: &str, letters: &[i64]) -> Result<()> {
        tell(self.call, text)?;
        if !letters.is_empty() {
            self.store.offer(self.agent(), &self.id, letters)?;
        }
        Ok(())
    }

    fn is_tracked(&self) -> bool {
        self.is_installed || self.session.is_some()
    }

    fn agent(&self) -> &AgentId {
        &self.found.agent
    }
}

/// The CLI that runs this process. A shell may stand between it and us.
pub fn calling_cli() -> Result<Host> {
    let is_shell = |pid: &u32| {
        let name = program_name(*pid).unwrap_or_default();
        let name = name.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        ["sh", "bash", "dash", "zsh", "ksh", "fish"].iter().any(|it| it.as_bytes() == name)
    };
    let parent = std::os::unix::process::parent_id();
    let cli = Some(parent).filter(is_shell).and_then(parent_of).unwrap_or(parent);
    host(cli)
}

/// Claude Code's bell: returns when its session is idle and has mail that wakes, or is gone.
pub fn await_wake() -> Result<ExitCode> {
    let dir = PathBuf::from(variable(LAUNCH)?.context("this is no launch")?);
    let id = variable(SESSION)?.context("it has no session")?;
    // Each turn sets a bell, and one is enough.
    let lock = File::create(dir.join(BELL_LOCK))?;
    lock.try_lock()?;
    let home = Home::from_environment()?;
    let store = home.identities()?;
    // Not asked of the store, which may be away just now.
    let cli = owner_of(&dir).and_then(|(pid, birth)| Held::if_born(pid, birth));
    let cli = cli.context("its CLI has ended")?;
    let bell = home.bell()?;
    let wake = || {
        catch_up(&store, &id)?;
        let session = store.session(&id)?;
        anyhow::Ok(
            session.state == SessionState::Idle
                && has_waking_mail(&store, &session.agent, &id)?
                && store.wake(&id)?,
        )
    };
    loop {
        bell.clear();
        match wake() {
            Ok(true) => {
                write!(io::stderr(), "{NOTICE}")?;
                return Ok(WAKE.into());
            }
            Ok(false) => {}
            // The bell rings again once the server is back.
            Err(error) if matches!(error.downcast_ref(), Some(identity::Error::Unreachable(_))) => {
            }
            Err(error) => return Err(error),
        }
        if let [_, true] = wait_readable([Some(bell.as_fd()), Some(cli.as_fd())], None)? {
            return Ok(ExitCode::SUCCESS);
        }
    }
}

/// Those that a start has offered count too, as no turn has had them.
fn has_waking_mail(store: &Store, agent: &AgentId, id: &str) -> Result<bool> {
    let unread = store.inbox(agent, Some(Status::Unread), u32::MAX)?;
    Ok(unclaimed(store, agent, id, unread, false)?.iter().any(|letter| letter.wakes))
}

/// Less those that another session is at work on. Two would take them from each other for ever.
pub fn unclaimed(
    store: &Store,
    agent: &AgentId,
    id: &str,
    mut letters: Vec<Letter>,
    spares_idle: bool,
) -> Result<Vec<Letter>> {
    for (claimed, session) in store.letters_offered_elsewhere(agent, id)? {
        if (spares_idle || session.state == SessionState::Running) && is_live(&session) {
            letters.retain(|letter| letter.id != claimed);
        }
    }
    Ok(letters)
}

pub fn is_live(session: &Session) -> bool {
    match session.host {
        Host::Elsewhere { .. } => session.has_reported_within(LONGEST_TURN_ELSEWHERE),
        _ => process_of(session).is_some(),
    }
}

fn process_of(session: &Session) -> Option<Held> {
    match &session.host {
        Host::Process { pid, birth } => Held::if_born(*pid, birth),
        Host::Team { .. } | Host::Elsewhere { .. } => None,
    }
}

/// The text of as many as fit, and their ids.
pub fn pack(letters: &[Letter]) -> (String, Vec<i64>) {
    let mut envelope = Envelope::default();
    let fitting = letters.iter().take_while(|letter| envelope.add_letter(letter));
    let ids: Vec<i64> = fitting.map(|letter| letter.id).collect();
    let more = match letters.len() - ids.len() {
        0 => String::new(),
        left_out => format!("[nbs] {left_out} more will follow.\n"),
    };
    (envelope.seal(0) + &more, ids)
}

fn tell(call: &Call, text: &str) -> Result<()> {
    Ok(call.tell(text).map_or(Ok(()), |answer| writeln!(io::stdout(), "{answer}"))?)
}
