//! Getting an agent's output, from this machine or another: its screen live, and its log.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::bail;
use nbs_actors::protocol::{AgentRequest, Response};
use nbs_actors::session::Screen;
use nbs_runtime::holder::{Size, output_log};
use nbs_runtime::signals::wait_readable;

use super::output::Sight;
use crate::client::{Team, call_if_running};
use crate::failure::Failure;
use crate::link::visit::fetch_log;
use crate::tui::mailbox::{Mailbox, Sender, mailbox};

const RETRY: Duration = Duration::from_secs(1);
const SCROLLBACK_BYTES: usize = 2 << 20;
const SCROLLBACK_ROWS: usize = 5000;

/// Watches until it is dropped. The agent's terminal keeps its size, and gets no keys.
pub struct Feed {
    pub agent: String,
    sights: Mailbox<Sight>,
}

impl Feed {
    pub fn open(team: &Team, agent: &str) -> io::Result<Self> {
        let (sender, sights) = mailbox()?;
        let (team, name) = (team.clone(), agent.to_owned());
        thread::spawn(move || {
            while let Err(error) = relay(&team, &name, &sender) {
                sender.send(Err(format!("{error:#}")));
                let is_dropped =
                    wait_readable([Some(sender.as_fd())], Some(Instant::now() + RETRY));
                if !matches!(is_dropped, Ok([false])) {
                    break;
                }
            }
        });
        Ok(Self { agent: agent.into(), sights })
    }

    /// If anything has come since the last call.
    pub fn latest(&self) -> Option<Sight> {
        self.sights.take().last()
    }
}

impl AsFd for Feed {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.sights.as_fd()
    }
}

/// The rows that the end of the log leaves on a screen of this size, and above it.
pub fn scrollback(team: &Team, agent: &str, size: Size) -> Result<Vec<String>, Failure> {
    let mut bytes = Vec::new();
    match team.place_of(agent) {
        Some(place) => bytes = fetch_log(&place, agent)?,
        None => {
            let log = output_log(&team.dir().agent(agent));
            let (end, most) = (log.end()?, SCROLLBACK_BYTES as u64);
            log.reader(end.saturating_sub(most)).take(most).read_to_end(&mut bytes)?;
        }
    }
    let mut screen = Screen::with_history(size, SCROLLBACK_ROWS);
    screen.replay(&bytes[bytes.len().saturating_sub(SCROLLBACK_BYTES)..]);
    Ok(screen.into_scrollback())
}

/// Ends well only when the feed is dropped.
fn relay(team: &Team, agent: &str, sender: &Sender<Sight>) -> anyhow::Result<()> {
    let mut call = call_if_running(&team.home, &team.agent_request(agent, AgentRequest::Watch))?;
    loop {
        while let Some(response) = call.take()? {
            let Response::Frame(frame) = response? else { bail!("its session has closed") };
            sender.send(Ok(frame));
        }
        match wait_readable([Some(sender.as_fd()), Some(call.as_fd())], None)? {
            [true, _] => return Ok(()),
            _ if call.fill().is_err() => bail!("the runtime has hung up"),
            _ => {}
        }
    }
}
