//! `sb awaken`: a first conversation, in which an agent and its user settle who it is.

use std::ffi::OsString;
use std::fmt::Write;

use clap::Parser;
use nbs_actors::home::Home;
use nbs_actors::identity::peers;
use nbs_actors::studio::backend_named;
use nbs_store::identity::{self, DocumentKind, Store};

use super::{Options, become_cli, line};
use crate::failure::{Failure, INVALID, Outcome};
use crate::tools::Run;

/// Names the backend, while the agent has yet to choose its own name.
pub const AWAKENING: &str = "NBS_AWAKENING";
const MAX_SIBLINGS: usize = 20;
const MAX_INTRODUCTION: usize = 300;

const INVITATION: &str = "# Your awakening

You are a new agent, about to get an identity that lasts from one session to the next. This conversation is for finding it, not for work. Get to know your user and what matters to them, take your time, and choose a name together: one word that no other agent has.

Once they agree to it, call the `identity_save` tool with that `name`, once for each document that you have something to say in: `self` (who you are; always write this one), `soul` (your character), `values`, `process` (how you work), `user` (who they are) and `heartbeat` (what to check regularly). Every later session starts from these documents, and has nothing else of this conversation. Then tell your user that `sb -a NAME` starts you.
";

/// Meet a new agent, which chooses its name and writes down who it is
#[derive(Parser)]
#[command(name = "nbs-awaken", version, args_override_self = true)]
#[command(mut_arg("backend", |flag| flag.help("claude, codex or gemini [default: claude]")))]
pub struct Awaken {
    #[command(flatten)]
    options: Options,
}

impl Run for Awaken {
    fn parse_line(args: &[OsString]) -> Result<Self, clap::Error> {
        let (mut command, words) = line::parse::<Self>(args)?;
        command.options.words = words;
        Ok(command)
    }

    fn run(self) -> Outcome {
        let cli = backend_named(self.options.backend.as_deref().unwrap_or("claude"))
            .map_err(|error| Failure::new(INVALID, error))?;
        let home = Home::from_environment()?;
        let whereabouts = home.whereabouts()?;
        let text = invitation(&whereabouts.open()?)?;
        let exports = [(AWAKENING, cli.name().into())].into_iter().chain(whereabouts.pins());
        become_cli(self.options.prepare(&home, &cli, &text, exports.collect())?)
    }
}

/// What it has in place of a briefing: what all agents share, and who the others are.
pub fn invitation(store: &Store) -> identity::Result<String> {
    let mut text = String::from(INVITATION);
    for shared in store.documents(None)? {
        let _ =
            write!(text, "\n## Shared by all agents: {}\n\n{}\n", shared.kind, shared.text.trim());
    }
    for sibling in peers(store)?.filter(|it| it.is_awakened).take(MAX_SIBLINGS) {
        let mut documents = store.documents(Some(&sibling.id))?.into_iter();
        let own = documents.find(|it| it.kind == DocumentKind::Own && !it.is_shared);
        let words = own.iter().flat_map(|own| own.text.split_whitespace());
        let words = words.collect::<Vec<_>>().join(" ");
        let start = &words[..words.floor_char_boundary(MAX_INTRODUCTION)];
        let _ = write!(text, "\nThe agent `{}` says of itself:\n> {start}\n", sibling.id);
    }
    Ok(text)
}
