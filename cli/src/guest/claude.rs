//! `nbs-claude`: joining a team as a guest, and staying with that guest until it leaves.

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::anyhow;
use nbs_actors::events::Event;
use nbs_actors::protocol::{Join, Request, Response};
use nbs_actors::spec::Party;
use nbs_actors::status::AgentStatus;
use nbs_runtime::holder::Ending;
use nbs_runtime::signals::Signals;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Claude, Feed, dismiss, mail, options};
use crate::client::{self, Selector, Team, author, is_agent};
use crate::failure::{Failure, INVALID, Outcome};
use crate::project::Project;
use crate::remote::nbs_claude_on;
use crate::team::attach::{Attach, End};
use crate::team::table;
use crate::tools::Run;

/// A guest's time in its team, as the events tell it.
struct Stay<'a> {
    feed: Feed<'a>,
    name: &'a str,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    /// An earlier team, or a guest of the same name, may still be on its way out.
    Expected,
    Present {
        has_quit: bool,
    },
    Gone {
        has_quit: bool,
    },
}

impl Run for Claude {
    fn run(self) -> Outcome {
        let invalid = |error| Failure::new(INVALID, error);
        let this = self.completed().map_err(invalid)?;
        if let Some(host) = options::variable("NBS_REMOTE_HOST").map_err(invalid)? {
            let root = this.root.clone().map_or_else(std::env::current_dir, Ok)?;
            let variables = options::far_variables().map_err(invalid)?;
            return nbs_claude_on(
                &host,
                &root.to_string_lossy(),
                &variables,
                &this.far_arguments(),
            );
        }
        let (team, mut keys) = (this.find_team()?, this.keys().map_err(invalid)?);
        // Only a new conversation has a first prompt.
        let greeting = keys.prompt.take_if(|_| this.conversation.is_some());
        let mut party = Party::of(&team.id.name, &keys, &team.id.root).map_err(invalid)?;
        party.team.settle_workspace(&team.home, &team.id)?;
        let name = keys.name.as_str();

        // From before the start, so that an early Ctrl-C also dismisses the guest.
        let stops = (!this.no_wait).then(|| Signals::new(&[SIGINT, SIGTERM])).transpose()?;
        let stay = Stay { feed: Feed::from_now(&team)?, name, stage: Stage::Expected };
        let request = Request::Join(Box::new(Join {
            team: team.id.clone(),
            party,
            conversation: this.conversation,
            environment: options::environment(),
            by: author(&team.home),
        }));
        let Response::Up { status, not_started, .. } = client::ask(&team.home, &request)? else {
            return Err(anyhow!("the runtime did not answer with the team").into());
        };
        let guest = status.agents.iter().find(|agent| agent.name == name);
        let guest = guest.ok_or_else(|| anyhow!("`{name}` was dismissed as it started"))?;
        if not_started.contains(&guest.name) {
            return ended_early(guest);
        }
        if let Some(text) = greeting {
            mail(&team, &status.operator, name, &text)?;
        }

        let is_watched =
            io::stdin().is_terminal() && io::stdout().is_terminal() && !is_agent(&team.home);
        if is_watched && stops.is_some() {
            return stay.attach(&team);
        }
        let (session, sentence) = (&guest.session, table::sentence(guest));
        write!(io::stdout(), "Joined team {} in session {session}. {sentence}", team.id.name)?;
        stops.map_or(Ok(ExitCode::SUCCESS), |stops| stay.wait(&team, &stops))
    }
}

impl Claude {
    fn find_team(&self) -> Result<Team, Failure> {
        let project = Project::at(self.root.as_deref())?;
        let id = match &self.team {
            Some(name) => project.team(name),
            None if project.teams_up().is_empty() => project.default_team(),
            None => return Selector { root: Some(project.root), team: None }.find(),
        };
        Ok(Team { home: project.home, id })
    }
}

impl Stay<'_> {
    fn attach(mut self, team: &Team) -> Outcome {
        let name = self.name;
        match Attach::to(name).stay(team) {
            Ok(End::Detached) => {
                writeln!(
                    io::stdout(),
                    "{name} runs on. `nbs-team attach {name}` returns to it, and \
                     `nbs-team dismiss {name}` ends it."
                )?;
                Ok(ExitCode::SUCCESS)
            }
            Err(failure) if team.dir().is_up() && !self.is_over()? => Err(failure),
            // The last event of a team comes just after it is marked as down.
            _ => self.outcome_after(|stay| Ok(stay.feed.wait(None).map(drop)?)),
        }
    }

    fn wait(self, team: &Team, stops: &Signals) -> Outcome {
        self.outcome_after(|stay| {
            if stay.feed.wait(Some(stops))? {
                stops.clear();
                dismiss(team, stay.name)?;
            }
            Ok(())
        })
    }

    fn outcome_after(mut self, wait: impl Fn(&mut Self) -> Result<(), Failure>) -> Outcome {
        while !self.is_over()? {
            wait(&mut self)?;
        }
        match self.stage {
            Stage::Gone { has_quit: true } => Ok(ExitCode::SUCCESS),
            _ => Err(anyhow!("`{}` was dismissed, or its team went down", self.name).into()),
        }
    }

    fn is_over(&mut self) -> io::Result<bool> {
        while let Some(entry) = self.feed.next_so_far()? {
            let is_ours = |agent: &str| agent == self.name;
            self.stage = match (self.stage, entry.event) {
                (Stage::Gone { .. }, _) => break,
                (_, Event::Started { agent, .. } | Event::Adopted { agent, .. })
                    if is_ours(&agent) =>
                {
                    Stage::Present { has_quit: false }
                }
                (Stage::Present { .. }, Event::Exited { agent, ending }) if is_ours(&agent) => {
                    Stage::Present { has_quit: ending == Ending::Code(0) }
                }
                (Stage::Present { has_quit }, Event::Down) => Stage::Gone { has_quit },
                (Stage::Present { has_quit }, Event::Removed { agent }) if is_ours(&agent) => {
                    Stage::Gone { has_quit }
                }
                (stage, _) => stage,
            };
        }
        Ok(matches!(self.stage, Stage::Gone { .. }))
    }
}

/// It never became ready, as with an option that Claude Code refuses or answers at once.
fn ended_early(guest: &AgentStatus) -> Outcome {
    let Some(exit) = &guest.last_exit else { return Err(anyhow!(table::sentence(guest)).into()) };
    let output = |lead: &str| -> String {
        exit.output.iter().map(|line| format!("{lead}{line}\n")).collect()
    };
    if exit.ending == Ending::Code(0) {
        write!(io::stdout(), "{}", output(""))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (name, ending, output) = (&guest.name, &exit.ending, output("  | "));
    Err(anyhow!("`{name}` {ending} before it was ready\n{output}help: mend that and run it again")
        .into())
}
