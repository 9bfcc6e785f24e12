//! A worker's or an oracle's leaving: what is kept of it, and who is told.
//!
//! Every way of leaving passes through here. The cause is recorded before the process is stopped,
//! and the rest is done before the member is forgotten, so a new runtime can only repeat it.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use anyhow::Context;
use nbs_runtime::holder::{Ending, output_log};
use nbs_store::bus::{Draft, Priority};
use nbs_store::chat::Chat;
use nbs_store::file;
use nbs_store::workers::{End, Task};
use serde::{Deserialize, Serialize};

use super::Dossier;

use crate::events::Event;
use crate::home::TeamId;
use crate::mail::{SIDECAR_HANDLE, defused};
use crate::spec::{Assignment, Duty};
use crate::team::record::Standing;
use crate::team::{Commons, Member};

/// A sponsor gets this much of a report with the news, which mostly saves it a model call.
const EXCERPT: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parting {
    /// As its task file says.
    Ended(End),
    Posted,
    /// An oracle found nothing to say.
    Silent,
    TimedOut,
    Died(String),
    TeamDown,
}

/// Where a worker's digest is kept.
pub fn digest_path(team: &TeamId, worker: &str) -> PathBuf {
    team.project_dir().join(format!("digests/{worker}.md"))
}

impl Commons {
    /// For members that are about to be stopped. `otherwise` is the cause if they show none.
    pub(crate) async fn note_partings(
        self: &Arc<Self>,
        members: &[Arc<Member>],
        otherwise: Parting,
    ) {
        for member in members.iter().filter(|member| member.spec().assignment.is_some()) {
            let (commons, member, otherwise) =
                (Arc::clone(self), Arc::clone(member), otherwise.clone());
            let note = move || {
                let parting = match commons.own_parting(&member).unwrap_or(otherwise) {
                    Parting::Ended(End::Completed) if commons.is_empty_digest(&member) => {
                        Parting::Ended(End::Failed)
                    }
                    parting => parting,
                };
                commons
                    .record
                    .change_agent(&member.name, |agent| _ = agent.parting.get_or_insert(parting));
            };
            self.mail_lane.run(note).await;
        }
    }

    /// For members of which no process is left.
    pub(crate) async fn see_off(self: &Arc<Self>, members: &[Arc<Member>]) {
        for member in members {
            let Some(assignment) = member.spec().assignment.clone() else { continue };
            // Its last tokens count too.
            crate::sidecar::meter::settle(self, member).await;
            let (commons, member) = (Arc::clone(self), Arc::clone(member));
            self.mail_lane.run(move || commons.bid_farewell(&member, &assignment)).await;
        }
    }

    /// Blocks. Whether its job is done, and how.
    pub(super) fn outcome(&self, name: &str, assignment: &Assignment) -> Option<Parting> {
        if assignment.duty != Duty::Oracle {
            return self.id.workers().file(name).read().ok()?.end().map(Parting::Ended);
        }
        let posts = self.id.chat().since(assignment.chat_from).ok()?;
        posts.iter().any(|post| post.sender == name).then_some(Parting::Posted)
    }

    fn own_parting(&self, member: &Member) -> Option<Parting> {
        let spec = member.spec();
        let assignment = spec.assignment.as_ref()?;
        let (standing, exit) =
            self.record.agent(&member.name, |agent| (agent.standing, agent.last_exit.clone()));
        let is_down = matches!(
            standing,
            Standing::Finished | Standing::Failed { .. } | Standing::AwaitingRestart
        );
        let is_script = spec.process.program.assistant().is_none();
        self.outcome(&member.name, assignment).or_else(|| match exit.filter(|_| is_down) {
            // A plain command has no other way to say that it is done.
            Some(exit) if exit.ending == Ending::Code(0) && is_script => {
                Some(match assignment.duty {
                    Duty::Oracle => Parting::Silent,
                    _ => Parting::Ended(End::Completed),
                })
            }
            Some(_) if standing != Standing::AwaitingRestart => {
                self.last_words(&member.name).map(Parting::Died)
            }
            _ => assignment.is_overdue().then_some(Parting::TimedOut),
        })
    }

    /// Conversations are thrown away on the strength of a digest.
    fn is_empty_digest(&self, member: &Member) -> bool {
        matches!(member.spec().duty(), Some(Duty::Digest { .. }))
            && self.report_of(&member.name).is_empty()
    }

    fn report_of(&self, name: &str) -> String {
        self.id.workers().file(name).read().as_ref().map(Task::report).unwrap_or_default()
    }

    /// One step that fails must not keep the sponsor from hearing.
    fn bid_farewell(&self, member: &Member, assignment: &Assignment) {
        let name = &member.name;
        let Some(parting) = self.record.agent(name, |agent| agent.parting.clone()) else { return };
        let steps = match &assignment.duty {
            Duty::Oracle => {
                self.report_oracle(name, &parting);
                Vec::new()
            }
            _ => vec![
                self.file_away(member, &parting),
                self.report_worker(name, assignment, &parting),
                self.keep_log(member),
            ],
        };
        let forgotten = self.id.chat().forget(&member.handle).map_err(Into::into);
        for error in steps.into_iter().chain([forgotten]).filter_map(Result::err) {
            tracing::error!("as `{name}` left: {error:#}");
        }
        let _ = fs::remove_file(self.id.project_dir().join(format!("control-registry-{name}")));
        self.record.change_agent(name, |agent| agent.parting = None);
        self.journal.record(Event::Parted { agent: name.clone(), parting });
    }

    fn file_away(&self, member: &Member, parting: &Parting) -> anyhow::Result<()> {
        let conversation = self
            .record
            .agent(&member.name, |agent| agent.conversation.as_ref().map(|it| it.id.clone()));
        let chat_position = self
            .id
            .chat()
            .positions()
            .unwrap_or_default()
            .get(&member.name)
            .map_or(0, |at| at.confirmed);
        Dossier { agent: Arc::unwrap_or_clone(member.spec()), conversation, chat_position }
            .save(&self.dir)?;
        let file = self.id.workers().file(&member.name);
        match parting {
            Parting::Ended(end) if file.read()?.end() != Some(*end) => Ok(file.conclude(*end, "")?),
            _ => Ok(()),
        }
    }

    /// After the log of any earlier stay. Ours is removed only once the copy is safe.
    fn keep_log(&self, member: &Member) -> anyhow::Result<()> {
        let (log, path) =
            (output_log(&member.dir), self.id.workers().file(&member.name).log_path());
        let copy = || {
            let mut kept = File::options().append(true).create(true).mode(0o600).open(&path)?;
            io::copy(&mut log.clone().reader(0), &mut kept)?;
            kept.sync_data().and_then(|()| log.remove())
        };
        copy().with_context(|| format!("cannot keep its log as {}", path.display()))
    }

    fn report_worker(
        &self,
        name: &str,
        assignment: &Assignment,
        parting: &Parting,
    ) -> anyhow::Result<()> {
        let report = self.report_of(name);
        if let (Duty::Digest { chat, is_posted }, Parting::Ended(End::Completed)) =
            (&assignment.duty, parting)
        {
            return self.publish_digest(name, &report, is_posted.then_some(chat));
        }
        let excerpt = &report[..report.floor_char_boundary(EXCERPT)];
        let (sequel, kind, priority) = match parting {
            Parting::Ended(End::Dismissed) => {
                (String::new(), Some("worker-dismissed"), Priority::Normal)
            }
            Parting::Ended(_) if excerpt.len() < report.len() => (
                format!("\n{excerpt}\n[cut; `nbs-workers results {name}` has it all]"),
                None,
                Priority::Normal,
            ),
            Parting::Ended(_) => (format!("\n{report}"), None, Priority::Normal),
            _ => (
                format!("\n`nbs-workers continue {name}` resumes it."),
                Some("worker-died"),
                Priority::High,
            ),
        };
        // Whoever dismisses its own worker needs no model call to hear of that.
        let is_known = self
            .record
            .agent(name, |agent| agent.dismissed_by.as_ref() == Some(&assignment.sponsor));
        let addressee = if is_known {
            String::new()
        } else {
            format!("@{} ", self.heir_of(&assignment.sponsor))
        };
        let text = format!(
            "{addressee}{}",
            defused(format!("worker {name} {parting}{sequel}").trim_end())
        );
        self.id.chat().send(&SIDECAR_HANDLE.parse()?, text.as_bytes())?;
        kind.into_iter().for_each(|kind| self.announce_worker(name, kind, priority));
        Ok(())
    }

    fn report_oracle(&self, name: &str, parting: &Parting) {
        if let Parting::Died(_) | Parting::TimedOut = parting {
            self.alert(Some(name), format!("oracle {name} {parting}"));
        }
    }

    fn publish_digest(
        &self,
        name: &str,
        digest: &str,
        chat: Option<&PathBuf>,
    ) -> anyhow::Result<()> {
        let path = digest_path(&self.id, name);
        file::create_dirs(path.parent().unwrap_or(Path::new(".")))?;
        nbs_store::file::replace(&path, format!("{digest}\n").as_bytes())?;
        if let Some(chat) = chat {
            let text =
                format!("digest of the chat, kept as {}:\n{}", path.display(), defused(digest));
            Chat::at(chat).send(
                &SIDECAR_HANDLE.parse()?,
                &text.as_bytes()[..text.floor_char_boundary(nbs_store::chat::MAX_TEXT)],
            )?;
        }
        Ok(())
    }

    /// For programs that follow the bus. Agents hear through the chat.
    pub(crate) fn announce_worker(&self, name: &str, kind: &str, priority: Priority) {
        let bus = self.id.bus();
        if let Err(error) = bus.ensure().and_then(|()| {
            bus.publish_unsynced(&Draft { source: name, kind, priority, payload: name })
        }) {
            tracing::warn!("{error}");
        }
    }

    /// The operator hears in the place of a sponsor that has left.
    pub(super) fn heir_of(&self, sponsor: &str) -> String {
        let spec = self.spec();
        spec.mates().find(|mate| *mate == sponsor).unwrap_or(&spec.operator).to_owned()
    }
}

impl fmt::Display for Parting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ended(End::Completed) => write!(f, "has completed its task"),
            Self::Ended(End::Failed) => write!(f, "has failed at its task"),
            Self::Ended(End::Escalated) => write!(f, "has escalated its task"),
            Self::Ended(End::Dismissed) => write!(f, "was dismissed"),
            Self::Posted => write!(f, "has posted"),
            Self::Silent => write!(f, "had nothing to say"),
            Self::TimedOut => write!(f, "ran out of time"),
            Self::Died(last_words) => write!(f, "has died: {last_words}"),
            Self::TeamDown => write!(f, "was stopped with its team"),
        }
    }
}
