//! All the sessions of a home, loose or agents': `list`, `find`, `status` and `gc`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use jiff::Timestamp;
use nbs_actors::events::{self, Event};
use nbs_actors::home::{Home, TeamId};
use nbs_actors::loose::{Death, SessionRequest, Target};
use nbs_actors::spec::Program;
use nbs_actors::status::TeamStatus;
use nbs_runtime::holder::Ending;
use nbs_store::text::printable;

use super::session::Session;
use crate::client::Team;
use crate::failure::Failure;

pub struct Entry {
    pub session: Session,
    name: Option<String>,
    command: String,
}

/// Says which sessions have a process, and asks each team only once.
#[derive(Default)]
pub struct Census(HashMap<TeamId, TeamStatus>);

impl Census {
    pub fn is_alive(&mut self, session: &Session) -> Result<bool, Failure> {
        let Target::Agent { team, name } = &session.target else {
            return Ok(session.death().is_none());
        };
        if !self.0.contains_key(team) {
            let status = Team { home: session.home.clone(), id: team.clone() }.status()?;
            self.0.insert(team.clone(), status);
        }
        Ok(self.0[team].agents.iter().any(|agent| agent.name == *name && agent.pid.is_some()))
    }
}

/// Of the teams that are up.
pub fn agents(home: &Home) -> impl Iterator<Item = Entry> {
    home.running_specs().flat_map(move |(team, spec)| {
        let entries = spec.agents.iter().map(|agent| Entry {
            name: Some(team.session_name_of(&agent.name)),
            command: match &agent.process.program {
                Program::Command(words) => words.join(" "),
                Program::Assistant(assistant) => assistant.cli.name().into(),
            },
            session: Session {
                home: home.clone(),
                handle: team.session_of(&agent.name).parse().expect("a digest is hex"),
                target: Target::Agent { team: team.clone(), name: agent.name.clone() },
            },
        });
        entries.collect::<Vec<_>>()
    })
}

/// Of several, the newest that lives, or else the newest. A killed one has given up its name.
pub fn named(home: &Home, name: &str) -> Option<Session> {
    let has_name = |entry: &Entry| entry.name.as_deref() == Some(name);
    let sessions = all(home).filter(has_name).map(|entry| entry.session);
    sessions.filter(|session| !session.was_killed()).max_by_key(|session| session.death().is_none())
}

pub fn list(home: &Home, part_of_name: Option<&str>, with_killed: bool) -> Result<(), Failure> {
    let (mut out, mut census) = (io::stdout().lock(), Census::default());
    for Entry { session, name, command } in all(home) {
        let is_named = |part| name.as_ref().is_some_and(|name| name.contains(part));
        if part_of_name.is_none_or(is_named) && (with_killed || !session.was_killed()) {
            let status = if census.is_alive(&session)? { "alive" } else { "dead" };
            let command = printable(command.as_bytes()).replace('\n', "\\n").replace('\t', "\\t");
            let name = name.as_deref().unwrap_or("-");
            writeln!(out, "{}\t{status}\t{name}\t{command}", session.handle)?;
        }
    }
    Ok(())
}

/// How its last process ended, if it has had one.
pub fn last_ending(session: &Session) -> Result<Option<Ending>, Failure> {
    let Target::Agent { team, name } = &session.target else {
        return Ok(session.death().map(|death| death.ending));
    };
    let (mut events, mut last) = (events::Reader::new(&session.home.team(team)), None);
    while let Some(entry) = events.next_entry()? {
        match entry.event {
            Event::Exited { agent, ending } if agent == *name => last = Some(ending),
            _ => {}
        }
    }
    Ok(last)
}

/// Removes the loose sessions that have been dead this long. Says how many.
pub fn collect_garbage(home: &Home, age: Duration) -> Result<usize, Failure> {
    let has_aged = |death: Death| {
        Duration::try_from(Timestamp::now().duration_since(death.at)).is_ok_and(|dead| dead >= age)
    };
    let mut count = 0;
    for (handle, dir) in home.sessions() {
        let session = Session::loose(home, handle.clone());
        // One that is being made has no holder either, and only the runtime can tell the two apart.
        if dir.death().is_some_and(has_aged) && !dir.is_buried() {
            session.ask(SessionRequest::Settle(handle))?;
        }
        if dir.death().is_some_and(has_aged) {
            session.remove()?;
            count += 1;
        }
    }
    Ok(count)
}

/// Loose ones from the oldest, and then agents'.
fn all(home: &Home) -> impl Iterator<Item = Entry> {
    let labelled = home.sessions().filter_map(|(handle, dir)| Some((handle, dir.label().ok()?)));
    let mut loose: Vec<_> = labelled.collect();
    loose.sort_by_key(|(_, label)| label.started);
    let entries = loose.into_iter().map(|(handle, label)| Entry {
        session: Session::loose(home, handle),
        name: label.name,
        command: label.command,
    });
    entries.chain(agents(home))
}
