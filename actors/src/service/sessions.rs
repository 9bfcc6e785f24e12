//! Requests about a terminal, whether it is loose or an agent's.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use nbs_runtime::control::Caller;
use nbs_runtime::supervisor::Slot;
use tokio::time::sleep;

use super::{Teams, attach};
use crate::backend;
use crate::loose::{Action, SessionRequest, Target};
use crate::protocol::{Author, Control, Refusal, Response};
use crate::session::{Refused, Screen, Session, SetSize, Type, look};

/// An assistant's CLI takes an Enter that comes sooner than this after a paste for a part of it.
const AFTER_PASTE: Duration = Duration::from_millis(200);
/// A shell takes long lines only once it is at its prompt, and no event tells of a terminal's mode.
const MODE_PATIENCE: Duration = Duration::from_secs(1);
const MODE_RETRY: Duration = Duration::from_millis(20);

pub async fn serve(
    teams: &Teams,
    request: SessionRequest,
    caller: &mut Caller<Control>,
) -> Result<Response, Refusal> {
    match request {
        SessionRequest::Create { handle, label, launch } => {
            teams.sessions.create(handle, label, launch).await?
        }
        SessionRequest::Kill { handle, grace } => teams.sessions.kill(&handle, grace).await?,
        SessionRequest::Settle(handle) => teams.sessions.settle(&handle).await,
        SessionRequest::Act { target, action, by } => {
            return act(teams, target, action, by, caller).await;
        }
    }
    Ok(Response::Done)
}

async fn act(
    teams: &Teams,
    target: Target,
    action: Action,
    by: Author,
    caller: &mut Caller<Control>,
) -> Result<Response, Refusal> {
    let (session, assistant) = match &target {
        Target::Loose(handle) => (teams.sessions.get(handle)?.session.clone(), None),
        Target::Agent { team, name } => {
            if by != Author::Operator && !matches!(action, Action::Screen | Action::Watch) {
                return Err(anyhow!(
                    "an agent may not type into an agent's terminal, or resize it\n\
                     help: post in the chat"
                )
                .into());
            }
            let member = teams.get(team)?.member(name);
            let member = member.ok_or_else(|| anyhow!("`{name}` has left its team"))?;
            if let Some(place) = &member.place {
                return Err(anyhow!(
                    "`{name}` runs on {}\nhelp: `nbs-ts` reaches it there",
                    place.host
                )
                .into());
            }
            let backend = backend::of(&member.spec().process.program);
            (member.session.clone(), backend.converses().then_some(backend))
        }
    };
    match (action, assistant) {
        (Action::Screen, _) => return Ok(Response::Frame(look(&session, Screen::paint).await?)),
        (Action::Watch, _) => return attach::serve(&session, None, caller).await,
        (Action::Press(keys), _) => press(&session, keys).await?,
        (Action::Submit(text), None) => press(&session, [&text[..], b"\r"].concat()).await?,
        (Action::Submit(text), Some(assistant)) => {
            press(&session, assistant.paste(&String::from_utf8_lossy(&text))).await?;
            sleep(AFTER_PASTE).await;
            press(&session, b"\r".into()).await?;
        }
        (Action::Resize(size), _) => {
            session.ask(SetSize(size)).await?;
            if let Target::Loose(handle) = &target {
                teams.sessions.record_size(handle, size).await?;
            }
        }
    }
    Ok(Response::Done)
}

async fn press(session: &Slot<Session>, bytes: Vec<u8>) -> Result<(), Refusal> {
    let count = bytes.len();
    let give_up_at = Instant::now() + MODE_PATIENCE;
    let refused = loop {
        match session.ask(Type { bytes: bytes.clone(), check: None }).await? {
            Ok(()) => return Ok(()),
            Err(Refused::LineTooLong) if Instant::now() < give_up_at => sleep(MODE_RETRY).await,
            Err(refused) => break refused,
        }
    };
    let cause = match refused {
        Refused::Person => {
            "a person is typing there, or has left a line unfinished\n\
             help: try again once it is sent or cleared"
        }
        Refused::NotReading => {
            "the program has left about 1 MiB of input unread\nhelp: try again once it has read some"
        }
        Refused::LineTooLong => {
            "the terminal is taking whole lines just now, and would cut one of over 4095 bytes\n\
             help: send shorter lines, wait for the shell's prompt, or put the text in a file"
        }
        Refused::NotRunning | Refused::ScreenChanged => {
            "the program is not running\nhelp: `nbs-ts status` says how it ended"
        }
    };
    Err(anyhow!("none of the {count} bytes were typed: {cause}").into())
}
