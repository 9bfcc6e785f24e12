//! Finding an agent's log by its team's tag, and numbering its lines.

use std::fs;
use std::io::{self, Read, Write};
use std::ops::RangeInclusive;

use anyhow::{Context, anyhow};
use nbs_actors::afar::Place;
use nbs_actors::home::{Home, TeamId};
use nbs_runtime::holder::output_log;
use nbs_runtime::log::Log;
use nbs_store::file::if_present;

use super::lines::Lines;
use crate::client::{Selector, Team, prefer};
use crate::failure::{Failure, INVALID};
use crate::link::visit;

pub struct Source {
    pub agent: String,
    log: Log,
    /// Where the log really is, if not here.
    place: Option<Place>,
}

impl Source {
    /// That of this agent, or else of all that have run in the team, by name.
    pub fn find(tag: &str, agent: Option<&str>) -> Result<Vec<Self>, Failure> {
        let team = find_team(tag)?.dir();
        let spec = team.last_spec();
        let mut names = Vec::new();
        for entry in if_present(fs::read_dir(team.agents()))?.into_iter().flatten() {
            names.extend(entry?.file_name().into_string());
        }
        names.sort();
        match agent.map(String::from) {
            Some(agent) if names.contains(&agent) => names = vec![agent],
            Some(agent) => {
                let known = names.join(", ");
                let error =
                    anyhow!("no agent `{agent}` has run in `{tag}`\nhelp: these have: {known}");
                return Err(Failure::new(INVALID, error));
            }
            None => {}
        }
        let source = |agent: String| {
            let place = spec.as_ref().and_then(|spec| {
                spec.agents.iter().find(|it| it.name == agent)?.place_in(&spec.name)
            });
            Self { log: output_log(&team.agent(&agent)), agent, place }
        };
        Ok(names.into_iter().map(source).collect())
    }

    /// Gives `each` the lines in the range. Returns the number of the last line that it read.
    pub fn visit(
        &self,
        range: &RangeInclusive<u64>,
        mut each: impl FnMut(u64, &str) -> io::Result<()>,
    ) -> Result<u64, Failure> {
        let failure = || format!("cannot read the log in {}", self.log.dir.display());
        let output: Box<dyn Read> = match &self.place {
            Some(place) => Box::new(io::Cursor::new(visit::fetch_log(place, &self.agent)?)),
            None => Box::new(self.open().with_context(failure)?),
        };
        let (mut lines, mut number) = (Lines::new(output), 0);
        while number < *range.end()
            && let Some(line) = lines.next_line().with_context(failure)?
        {
            number += 1;
            if range.contains(&number) {
                each(number, line)?;
            }
        }
        Ok(number)
    }

    pub fn is_afar(&self) -> bool {
        self.place.is_some()
    }

    fn open(&self) -> io::Result<impl Read> {
        let start = self.log.segments()?.first().copied().unwrap_or(0);
        if start > 0 {
            let note = "has been rotated; line 1 is the oldest that is kept";
            writeln!(io::stderr(), "note: the log of `{}` {note}", self.agent)?;
        }
        // Only what is there now, as an agent can write faster than we read.
        Ok(self.log.clone().reader(start).take(self.log.end()?.saturating_sub(start)))
    }
}

/// In the current project, or else in any.
fn find_team(tag: &str) -> Result<Team, Failure> {
    if let Ok(team) = (Selector { root: None, team: Some(tag.into()) }).find() {
        return Ok(team);
    }
    let home = Home::from_environment()?;
    let (mut tagged, others): (Vec<_>, Vec<_>) =
        home.teams().into_iter().partition(|id| id.name == tag || id.tag() == tag);
    prefer(&mut tagged, |id| home.team(id).is_up());
    let list = |teams: &[TeamId]| -> String {
        teams.iter().map(|id| format!("\n  {} in {}", id.name, id.root.display())).collect()
    };
    match &tagged[..] {
        [id] => Ok(Team { id: id.clone(), home }),
        [] => {
            let help = format!("a tag is the name of a team that has been up{}", list(&others));
            Err(anyhow!("there is no team `{tag}`\nhelp: {help}").into())
        }
        several => {
            let help = format!("run this in the project that you mean{}", list(several));
            Err(Failure::new(INVALID, anyhow!("several teams are `{tag}`\nhelp: {help}")))
        }
    }
}
