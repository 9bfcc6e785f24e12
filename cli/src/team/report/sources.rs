//! What git, the tasks, the chat and the decision log say of a stretch of time.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use anyhow::bail;
use jiff::Timestamp;
use nbs_actors::SIDECAR_HANDLE;
use nbs_store::chat::{Chat, Filter, Mention, Message, Period, Reach};
use nbs_store::scribe::{self, Records};
use nbs_store::tasks::{self, Change, State, Tasks};
use serde::Serialize;

#[derive(Serialize)]
pub struct Commit {
    pub id: String,
    pub time: Timestamp,
    pub author: String,
    pub subject: String,
}

#[derive(Serialize)]
pub struct Decision {
    pub id: String,
    pub time: Timestamp,
    pub summary: String,
    pub supersedes: Option<String>,
}

#[derive(Serialize)]
pub struct Task {
    pub id: tasks::Id,
    pub title: String,
    pub state: State,
    /// Who last moved it, and when.
    pub by: String,
    pub time: Timestamp,
    /// Why the runtime took it back, if that was its last move.
    pub reopened: Option<String>,
}

#[derive(Serialize)]
pub struct Post {
    pub number: u64,
    pub time: Timestamp,
    pub sender: String,
    pub text: String,
}

/// Those on any local branch, oldest first. `None` where there is no git, or no repository.
pub fn commits(root: &Path, since: Timestamp) -> anyhow::Result<Option<Vec<Commit>>> {
    let mut git = Command::new("git");
    git.current_dir(root).env("LC_ALL", "C");
    git.args(["log", "--no-show-signature", "--reverse", "--format=%h%x00%ct%x00%an%x00%s"]);
    git.arg(format!("--max-age={}", since.as_second().max(0)));
    let output = match git.args(["--branches", "--ignore-missing", "HEAD", "--"]).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        output => output?,
    };
    match String::from_utf8_lossy(&output.stderr) {
        _ if output.status.success() => {}
        complaint if complaint.contains("not a git repository") => return Ok(None),
        complaint => bail!("{}", complaint.trim()),
    }
    let commit = |line: &str| {
        let [id, time, author, subject] = line.splitn(4, '\0').collect::<Vec<_>>()[..] else {
            return None;
        };
        let time = Timestamp::from_second(time.parse().ok()?).ok()?;
        Some(Commit { id: id.into(), time, author: author.into(), subject: subject.into() })
    };
    Ok(Some(String::from_utf8_lossy(&output.stdout).lines().filter_map(commit).collect()))
}

/// Those that were done in the window, and all that are not done.
pub fn tasks(root: &Path, since: Timestamp) -> anyhow::Result<Vec<Task>> {
    let board = Tasks::of_project(root).read()?;
    let summary = |task: &tasks::Task| {
        let (state, last) = (board.state(task), task.last_move());
        (state != State::Done || last.at >= since).then(|| Task {
            id: task.id,
            title: task.draft.title.clone(),
            state,
            by: last.by.name.clone(),
            time: last.at,
            reopened: match &last.change {
                Change::Reopened(why) => Some(why.clone()),
                _ => None,
            },
        })
    };
    Ok(board.tasks().iter().filter_map(summary).collect())
}

pub fn decisions(chat: &Chat, since: Timestamp) -> anyhow::Result<Vec<Decision>> {
    let records = match Records::of_chat(chat.path()) {
        Err(scribe::Error::NoLog(_)) => return Ok(Vec::new()),
        records => records?,
    };
    let recent = |scribe::Decision { id, supersedes, summary, .. }| {
        let time = id.time().filter(|time| time.as_second() >= since.as_second())?;
        let supersedes = supersedes.map(|old| old.to_string());
        Some(Decision { id: id.to_string(), time, summary, supersedes })
    };
    let all = records.volumes.into_iter().flat_map(|volume| volume.decisions);
    let mut decisions: Vec<_> = all.filter_map(recent).collect();
    decisions.sort_by_key(|decision| decision.time);
    Ok(decisions)
}

/// Oldest first, archived ones included.
pub fn messages(chat: &Chat, since: Timestamp) -> anyhow::Result<Vec<Message>> {
    if !chat.path().try_exists()? {
        return Ok(Vec::new());
    }
    let filter =
        Filter { period: Period { after: Some(since), before: None }, ..Filter::default() };
    let files = chat.search(&filter, Reach::Archives)?;
    Ok(files.into_iter().rev().flat_map(|hits| hits.messages).collect())
}

/// The operator answers those whom a post names, or everyone if it names nobody or the team.
pub fn unanswered(messages: Vec<Message>, operator: &str) -> Vec<Post> {
    let mut waiting: Vec<Post> = Vec::new();
    for message in messages {
        let mentions = message.mentions();
        let names = |handle: &str| mentions.iter().any(|it| it.handle.eq_ignore_ascii_case(handle));
        if message.sender == operator {
            let is_for_all = mentions.is_empty() || names(Mention::TEAM);
            // Nobody can name the runtime, so any post answers it.
            let is_runtime = |sender: &str| sender.starts_with('[') || sender == SIDECAR_HANDLE;
            waiting.retain(|post| !(is_for_all || names(&post.sender) || is_runtime(&post.sender)));
        } else if let Some(time) = message.time.filter(|_| names(operator)) {
            let text = String::from_utf8_lossy(&message.text).into_owned();
            waiting.push(Post { number: message.number, time, sender: message.sender, text });
        }
    }
    waiting
}
