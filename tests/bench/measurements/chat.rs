//! The whole life of `nbs-chat`'s commands, with a bus and with no team running.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use nbs_store::chat::Chat;
use tempfile::TempDir;

use super::milliseconds;
use crate::process::{do_nothing, output};
use crate::table::{Goal, Row, Series};

/// So many sends take the long chat to the brink of an archive.
const CALLS: usize = 100;
const MESSAGE_SIZE: usize = 550;

struct Project {
    root: TempDir,
    chat: Chat,
}

pub fn run() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let text = prose(&mut fastrand::Rng::with_seed(0));
    for size in [10, 1900] {
        let project = Project::with(size)?;
        let reader = "bo".parse()?;
        let one_unread = || Ok(project.chat.seek(&reader, size as u64 - 1)?);
        let title = |command: &str| format!("`{command}`, {size} messages");
        rows.extend([
            project.row(title("count"), &["count"], 1, None, || Ok(()))?,
            project.row(title("read --last=10"), &["read", "--last=10"], 10, None, || Ok(()))?,
            project.row(title("read --unread"), &["read", "--unread=bo"], 1, None, one_unread)?,
            project.row(title("send"), &["send", "ana", &text], 0, Some(1.7), || Ok(()))?,
        ]);
    }
    let (title, project) = ("`search`, 100,000 archived messages".into(), Project::with(101_001)?);
    let search = ["search", "Build failure", "--include-archives"];
    rows.push(project.row(title, &search, 102, Some(100.0), || Ok(()))?);
    Ok(rows)
}

impl Project {
    /// The last message of each thousand is really sent, so that archives are made as usual.
    fn with(messages: usize) -> Result<Self> {
        let root = TempDir::new()?;
        let chat = Chat::at(root.path().join(".nbs/chat/live.chat"));
        chat.ensure()?;
        let mut random = fastrand::Rng::with_seed(1);
        for first in (0..messages).step_by(1000) {
            let mut file = File::options().append(true).open(chat.path())?;
            let lines = (first + 1..messages.min(first + 1000))
                .map(|_| format!("ana|1777887000: {}", prose(&mut random)))
                .map(|record| BASE64_STANDARD.encode(record) + "\n");
            file.write_all(lines.collect::<String>().as_bytes())?;
            chat.send(&"ana".parse()?, b"a build failure")?;
        }
        fs::create_dir(root.path().join(".nbs/events"))?;
        Ok(Self { root, chat })
    }

    fn row(
        &self,
        title: String,
        args: &[&str],
        lines: usize,
        limit: Option<f64>,
        prepare: impl Fn() -> Result<()>,
    ) -> Result<Row> {
        let mut ours = Command::new(crate::process::NBS);
        ours.args(["chat", args[0]]).arg(self.chat.path()).args(&args[1..]);
        let mut nothing = do_nothing(self.root.path())?;
        let mut samples = [Vec::new(), Vec::new()];
        for _ in 0..CALLS {
            prepare()?;
            for ((command, lines), samples) in
                [(&mut ours, lines), (&mut nothing, 0)].into_iter().zip(&mut samples)
            {
                let called = Instant::now();
                let printed = output(command)?;
                samples.push(milliseconds(called.elapsed()));
                ensure!(printed.lines().count() == lines, "{title} printed:\n{printed}");
            }
        }
        let [ours, nothing] = samples;
        let series = vec![Series::new("nbs", ours), Series::new("do-nothing", nothing)];
        Ok(Row {
            title: title + ", ms",
            series,
            goals: limit.map(Goal::AtMost).into_iter().collect(),
        })
    }
}

/// Words that give a search many false starts.
fn prose(random: &mut fastrand::Rng) -> String {
    let words = [
        "the", "build", "of", "parser", "fails", "but", "tests", "pass", "before", "I", "fix", "it",
    ];
    let mut text = String::new();
    while text.len() < MESSAGE_SIZE {
        text += words[random.usize(..words.len())];
        text.push(' ');
    }
    text
}
