//! A CLI that the spec describes. It has no hooks, and its screen is all that we see of it.

use std::fs;
use std::sync::Arc;

use anyhow::Context;
use nbs_runtime::site::create_private_dir;
use nbs_store::file::ensure_content;

use super::briefing::briefing;
use super::{Activity, Backend, Conversation, Input, Occasion, Plan, Reading};
use crate::session::Screen;
use crate::spec::{AssistantSpec, Description};

/// In an agent's directory, until `nbs-mail` has shown it.
pub const UNREAD_BRIEFING: &str = "unread-briefing.md";
/// Linux takes 128 KiB, and the spec may put text around a prompt.
const MAX_ARGUMENT_BYTES: usize = 100 << 10;

pub struct Described {
    pub cli: Arc<Description>,
    pub spec: AssistantSpec,
}

impl Backend for Described {
    fn converses(&self) -> bool {
        true
    }

    fn has_hooks(&self) -> bool {
        false
    }

    fn plan(&self, occasion: &Occasion) -> anyhow::Result<Plan> {
        let (cli, spec, agent) = (&*self.cli, &self.spec, occasion.agent);
        // We cannot look at its files, so only a whole turn shows that there is anything to resume.
        let past = occasion.past.filter(|past| past.is_established && cli.resume.is_some());
        let mut prompt = agent.prompt.clone().filter(|_| past.is_none());

        let text = briefing(occasion, spec)?;
        let (file, unread) = (occasion.dir.join("briefing.md"), occasion.dir.join(UNREAD_BRIEFING));
        let is_known = past.is_some()
            && !unread.exists()
            && fs::read_to_string(&file).is_ok_and(|last| last == text);
        create_private_dir(occasion.dir)?;
        let _ = fs::remove_file(&unread);
        match &mut prompt {
            _ if is_known || cli.briefing.is_some() => {}
            Some(prompt) if text.len() + prompt.len() < MAX_ARGUMENT_BYTES => {
                *prompt = format!("{text}\n# Your first task\n\n{prompt}");
            }
            _ => ensure_content(&unread, &text)?,
        }
        ensure_content(&file, text)?;

        let (program, always) = cli.command.split_first().context("the command is empty")?;
        let mode = cli.mode(spec.permissions).context("it has no such permission mode")?;
        let mut args = [always, mode].concat();
        args.extend(filled(cli.model.as_deref(), Description::MODEL, spec.model.as_deref()));
        args.extend(filled(cli.briefing.as_deref(), Description::FILE, file.to_str()));
        args.extend(agent.process.args.iter().cloned());
        let conversation = if let Some(past) = past {
            args.extend(filled(cli.resume.as_deref(), Description::ID, Some(past.id)));
            Conversation::Resumed
        } else {
            let id = uuid::Uuid::new_v4().to_string();
            args.extend(filled(Some(&cli.start), Description::ID, Some(&id)));
            Conversation::New(Some(id))
        };
        args.extend(filled(cli.prompt.as_deref(), Description::PROMPT, prompt.as_deref()));
        Ok(Plan {
            program: program.clone(),
            args,
            unset: &[],
            set: Vec::new(),
            conversation: Some(conversation),
        })
    }

    /// Some CLIs keep their input box up under a dialog or a turn, so it counts for least.
    fn read(&self, screen: &Screen) -> Reading {
        let text = screen.lines().collect::<Vec<_>>().join("\n");
        let text = text.trim_end();
        let input = self.input(screen);
        let activity = match self.cli.blocked.as_ref().and_then(|blocked| blocked.0.find(text)) {
            Some(found) => {
                let row_start = text[..found.start()].rfind('\n').map_or(0, |at| at + 1);
                let row = text[row_start..].lines().next().unwrap_or_default().trim();
                Activity::Blocked(format!("it shows: {row}"))
            }
            None if self.cli.busy.0.is_match(text) => Activity::Working,
            None if input != Input::Absent => Activity::Idle,
            None => Activity::Silent,
        };
        Reading { activity, input }
    }
}

impl Described {
    /// A draft is the least text that must be rubbed out for the row to look idle. It ends at the
    /// cursor, which spares a border to its right, or else at the end of the row.
    fn input(&self, screen: &Screen) -> Input {
        let is_idle = |row: &str| self.cli.idle.0.is_match(row);
        let (left, right) = screen.around_cursor();
        let row = format!("{left}{right}");
        if is_idle(&row) || is_idle(row.trim_end()) {
            return Input::Empty;
        }
        let starts = left.char_indices().map(|(at, _)| at).chain([left.len()]).rev();
        let mut splits = starts.map(|start| left.split_at(start));
        let draft = splits.find_map(|(prompt, typed)| {
            let blanks = " ".repeat(typed.chars().count());
            if !right.is_empty() && is_idle(&format!("{prompt}{blanks}{right}")) {
                return Some(typed.to_owned());
            }
            (is_idle(prompt) || is_idle(prompt.trim_end())).then(|| format!("{typed}{right}"))
        });
        draft.map_or(Input::Absent, Input::Draft)
    }
}

/// Nothing, unless there are both the arguments and a value for them.
fn filled(arguments: Option<&[String]>, placeholder: &str, value: Option<&str>) -> Vec<String> {
    let Some((arguments, value)) = arguments.zip(value) else { return Vec::new() };
    arguments.iter().map(|argument| argument.replace(placeholder, value)).collect()
}

#[cfg(test)]
mod tests {
    use nbs_runtime::holder::Size;

    use super::*;
    use crate::spec::{Cli, Pattern, Permissions};

    fn read(idle: &str, output: &str) -> Reading {
        let cli = Arc::new(Description {
            name: "toy".into(),
            command: vec!["toy".into()],
            start: Vec::new(),
            resume: None,
            prompt: None,
            model: None,
            briefing: None,
            ask: Vec::new(),
            auto: None,
            dangerous: None,
            idle: Pattern::whole(idle).unwrap(),
            busy: Pattern::within_lines("^Thinking$").unwrap(),
            blocked: Some(Pattern::within_lines(r"\(y/n\)\z").unwrap()),
        });
        let spec = AssistantSpec {
            cli: Cli::Described(Arc::clone(&cli)),
            role: None,
            model: None,
            permissions: Permissions::Ask,
            trust_project: false,
            has_studio: false,
        };
        let mut screen = Screen::new(Size { columns: 20, rows: 5 });
        screen.replay(output.as_bytes());
        Described { cli, spec }.read(&screen)
    }

    #[test]
    fn only_an_empty_input_is_empty() {
        let draft = |text: &str| Input::Draft(text.into());
        for (idle, output, expected) in [
            (">", "> ", Input::Empty),
            ("^> $", "> old\r\n> ", Input::Empty),
            (">", "> hello", draft("hello")),
            ("> ", "> > ", draft("> ")),
            ("> ", "> hello\x1b[5D", draft("hello")),
            ("> ", "> 日本語\x1b[2D", draft("日本語")),
            ("> ", "> more than one row can hold", draft("more than one row can hold")),
            ("> ", "> exactly fills a row> ", draft("exactly fills a row> ")),
            ("> (Ask me)?", "> Ask me\x1b[6D", Input::Empty),
            ("│ > +│", "│ >        │\x1b[5G", Input::Empty),
            ("│ > +│", "│ > hello  │\x1b[10G", draft("hello")),
            ("> ", "> \r\n", Input::Absent),
            ("> ", "a > ", Input::Absent),
        ] {
            assert_eq!(read(idle, output).input, expected, "{idle:?} on {output:?}");
        }
    }

    #[test]
    fn a_dialog_outranks_a_turn_which_outranks_the_input() {
        for (output, expected) in [
            ("Thinking\r\nRun it? (y/n) ", Activity::Blocked("it shows: Run it? (y/n)".into())),
            ("Thinking\r\n> ", Activity::Working),
            ("I said (y/n)\r\nand Thinking\r\n> ", Activity::Idle),
            ("Pick a theme", Activity::Silent),
        ] {
            assert_eq!(read("> ", output).activity, expected, "{output:?}");
        }
    }
}
