//! The session of an agent on another machine, where its terminal and its log are.

use anyhow::anyhow;
use nbs_actors::home::Home;
use nbs_actors::loose::Target;
use nbs_actors::protocol::Author;

use super::{Session, Verb};
use crate::client::{Team, author};
use crate::failure::Outcome;
use crate::link::visit;

/// Repeats our own command line there. `None` if it is to be run here, as what the team knows is.
pub(super) fn run_there(home: &Home, verb: &Verb) -> Option<Outcome> {
    let (handle, is_input) = match verb {
        Verb::Send { handle, .. } | Verb::Keys { handle, .. } | Verb::Resize { handle, .. } => {
            (handle, true)
        }
        Verb::ReadNew { handle, .. }
        | Verb::Read { handle, .. }
        | Verb::Screen { handle, .. }
        | Verb::Attach { handle } => (handle, false),
        Verb::WaitComplete(wait) | Verb::WaitPattern { wait, .. } => (&wait.handle, false),
        _ => return None,
    };
    let Target::Agent { team: id, name } = Session::resolve(home, handle).ok()?.target else {
        return None;
    };
    let place = Team { home: home.clone(), id }.place_of(&name)?;
    // There, it would pass for the operator.
    if is_input && matches!(author(home), Author::Agent { .. }) {
        return Some(Err(anyhow!(
            "an agent may not type into another's terminal\nhelp: post in the chat"
        )
        .into()));
    }
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut words: Vec<String> = words.skip_while(|word| word == "ts").collect();
    words.remove(1 + words[1..].iter().position(|word| word == handle)?);
    let verb = words.remove(0);
    Some(visit::run_ts(&place, &name, &verb, words))
}
