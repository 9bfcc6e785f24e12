//! What the runtime keeps of the tasks and claims, so that `status` need not read them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use nbs_store::tasks::{Board, Party, State};

use crate::home::TeamId;
use crate::status::{ClaimStatus, HeldTask, TaskStatus};
use crate::team::Commons;

/// A reminder or a post names this many things, and counts the rest.
const MAX_NAMED: usize = 10;

#[derive(Default)]
pub struct Overview {
    stamps: Stamps,
    pub tasks: TaskStatus,
    pub claims: Vec<ClaimStatus>,
    /// Those that hold a task or a claim.
    pub(super) holders: BTreeSet<Party>,
    /// The assignees of ready tasks that this team has not told.
    pub(super) untold: BTreeSet<String>,
}

/// For each of the two files, what any write to it changes.
type Stamps = [Option<(u64, u64, SystemTime)>; 2];

impl Overview {
    /// Blocks. A file that cannot be read counts as empty, and the commands say why.
    fn read(team: &TeamId) -> Self {
        let stamps = stamps_of(team);
        let board = team.tasks().read().inspect_err(|e| tracing::warn!("{e}")).unwrap_or_default();
        let claims = team.claims().read().inspect_err(|e| tracing::warn!("{e}"));
        let mut overview = Self { stamps, ..Self::default() };
        overview.add_tasks(&board, team);
        for claim in claims.unwrap_or_default() {
            let Party { name, team } = claim.holder.clone();
            overview.claims.push(ClaimStatus { path: claim.scope.to_string(), holder: name, team });
            overview.holders.insert(claim.holder);
        }
        overview
    }

    fn add_tasks(&mut self, board: &Board, team: &TeamId) {
        for task in board.tasks() {
            let state = board.state(task);
            *match state {
                State::Open => &mut self.tasks.open,
                State::Blocked => &mut self.tasks.blocked,
                State::Claimed => &mut self.tasks.claimed,
                State::Done => &mut self.tasks.done,
            } += 1;
            if let Some(holder) = task.holder() {
                let (title, Party { name, team }) = (task.draft.title.clone(), holder.clone());
                self.tasks.held.push(HeldTask { id: task.id, title, holder: name, team });
                self.holders.insert(holder.clone());
            }
            let assignee = task.draft.assignee.as_ref().filter(|_| state == State::Open);
            self.untold.extend(assignee.filter(|it| !task.is_known_to(&team.party(it))).cloned());
        }
    }

    pub(super) fn concerns(&self, name: &str) -> bool {
        self.untold.contains(name) || self.holders.iter().any(|holder| holder.name == name)
    }

    /// What an agent holds, one thing on each line.
    pub fn holdings(&self, agent: &Party) -> Option<String> {
        let is_own = |name: &String, team: &Option<String>| {
            agent.is(&Party { name: name.clone(), team: team.clone() })
        };
        let tasks = self.tasks.held.iter().filter(|task| is_own(&task.holder, &task.team));
        let claims = self.claims.iter().filter(|claim| is_own(&claim.holder, &claim.team));
        let lines: Vec<_> = (tasks.map(|task| format!("task {}: {}", task.id, task.title)))
            .chain(claims.map(|claim| format!("files {}", claim.path)))
            .collect();
        (!lines.is_empty()).then(|| listed(&lines))
    }
}

impl Commons {
    /// Blocks, if the files have changed.
    pub(crate) fn overview(&self) -> Arc<Overview> {
        self.overview_if_current().unwrap_or_else(|| {
            let overview = Arc::new(Overview::read(&self.id));
            *self.last_overview.lock() = Arc::clone(&overview);
            overview
        })
    }

    pub(crate) fn overview_if_current(&self) -> Option<Arc<Overview>> {
        let last = Arc::clone(&self.last_overview.lock());
        (last.stamps == stamps_of(&self.id)).then_some(last)
    }

    /// Blocks, if the files have changed.
    pub(crate) fn holdings_of(&self, agent: &str) -> Option<String> {
        self.overview().holdings(&self.id.party(agent))
    }

    /// Why an agent may not edit these files, which are absolute.
    pub(crate) fn refusal_to_edit(&self, agent: &str, files: &[PathBuf]) -> Option<String> {
        if files.is_empty() {
            return None;
        }
        let found = self.id.claims().obstacle(&self.id.party(agent), files);
        let (file, claim) = found.inspect_err(|error| tracing::warn!("{error}")).ok()??;
        Some(format!(
            "[nbs] {file} is claimed by {}, as {}. Do not change it in another way: ask them in \
             the chat to make the change or to release it.",
            claim.holder, claim.scope
        ))
    }
}

/// One on each line, within a bound.
pub(super) fn listed(lines: &[String]) -> String {
    let (named, rest) = lines.split_at(lines.len().min(MAX_NAMED));
    let mut text = named.join("\n");
    if !rest.is_empty() {
        let _ = write!(text, "\nand {} more", rest.len());
    }
    text
}

fn stamps_of(team: &TeamId) -> Stamps {
    let stamp = |path: &Path| {
        let file = path.metadata().ok()?;
        Some((file.ino(), file.len(), file.modified().ok()?))
    };
    [stamp(team.tasks().path()), stamp(team.claims().path())]
}
