//! Reaching `nbs link` on another machine, and saying why that failed.

use std::time::Duration;

use futures_util::stream::{Stream, unfold};
use nbs_runtime::control::Caller;
use nbs_runtime::holder::Environment;
use nbs_runtime::ssh::{self, Host, Ssh};
use nbs_runtime::tunnel::{Collapse, START, Tunnel};
use nbs_store::text::printable;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::{Inbound, Opening, Outbound, Purpose, VERSION};
use crate::protocol::{AgentRequest, Control, Keyboard, Refusal, Response};
use crate::team::{Commons, Member};

const SSH_OPTIONS: [&str; 3] = [
    // The user's shared connection is used, but one of our making would outlive the team.
    "ControlMaster=no",
    // A link that has gone silent is noticed in 15 to 20 seconds.
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
];
/// For the login and the user's profile too.
const GREETING_PATIENCE: Duration = Duration::from_secs(30);
/// What an `nbs` that has no `link` exits with.
const UNKNOWN_COMMAND: i32 = 4;

/// What happens on a line. `Lost` is the last.
pub enum News {
    Open,
    Heard(Inbound),
    Lost(String),
}

struct Line {
    tunnel: Tunnel,
    host: Host,
}

enum Progress {
    Dialling(Opening, Environment),
    Open(Box<Line>),
    Over,
}

/// The way to an outpost's machine.
pub fn ssh_to(host: &Host) -> Ssh {
    SSH_OPTIONS.into_iter().fold(Ssh::to(host), Ssh::option)
}

pub fn no_answer(host: &Host) -> String {
    format!("{host} does not answer\nhelp: try `ssh {host}` by hand")
}

/// Dropping the stream hangs up.
pub fn dial(
    opening: Opening,
    environment: Environment,
) -> (mpsc::UnboundedSender<Outbound>, impl Stream<Item = News>) {
    let (sender, outbox) = mpsc::unbounded_channel();
    let start = (Progress::Dialling(opening, environment), outbox);
    let news = unfold(start, async |(progress, mut outbox)| {
        let step = match progress {
            Progress::Dialling(opening, environment) => {
                Line::open(opening, &environment).await.map(|line| (News::Open, Box::new(line)))
            }
            Progress::Open(mut line) => {
                line.listen(&mut outbox).await.map(|message| (News::Heard(message), line))
            }
            Progress::Over => return None,
        };
        Some(match step {
            Ok((news, line)) => (news, (Progress::Open(line), outbox)),
            Err(cause) => (News::Lost(cause), (Progress::Over, outbox)),
        })
    });
    (sender, news)
}

/// Passes a request on to the runtime that the member runs under, on a line of its own.
pub async fn relay(
    commons: &Commons,
    member: &Member,
    request: AgentRequest,
    caller: &mut Caller<Control>,
) -> Result<Response, Refusal> {
    commons.until_reachable(&member.name).await?;
    let (Some(place), Some(environment)) = (member.place.clone(), commons.environment_of(member))
    else {
        return Err(Refusal::NotUp(commons.id.name.clone()));
    };
    let opening = Opening { place, agent: member.name.clone(), purpose: Purpose::Request(request) };
    let mut line = Line::open(opening, &environment).await.map_err(Refusal::Failed)?;
    loop {
        tokio::select! {
            keyboard = caller.receive::<Keyboard>() => match keyboard {
                Ok(keyboard) => line.tunnel.send(&keyboard).await,
                Err(_) => return Ok(Response::Done),
            },
            answer = line.receive() => match answer.map_err(Refusal::Failed)? {
                frame @ Ok(Response::Frame(_)) => drop(caller.send(&frame).await),
                last => return last,
            },
        }
    }
}

impl Line {
    async fn open(opening: Opening, environment: &Environment) -> Result<Self, String> {
        let host = opening.place.host.clone();
        let words = ["/bin/sh", "-c", r#"printf %s "$0"; exec nbs link"#, START];
        let mut command = ssh_to(&host).logged_in(&words);
        command.env_clear().envs(environment.iter());
        let tunnel = Tunnel::open(command).map_err(|error| {
            format!("cannot run `ssh` to reach {host}: {error}\nhelp: install the OpenSSH client")
        })?;
        let mut line = Self { tunnel, host };
        match tokio::time::timeout(GREETING_PATIENCE, line.receive::<u32>()).await {
            Ok(Ok(VERSION)) => line.tunnel.send(&opening).await,
            Ok(Ok(other)) => {
                return Err(line.mismatch(&format!("has link protocol {other}, not {VERSION}")));
            }
            Ok(Err(cause)) => return Err(cause),
            Err(_) => return Err(no_answer(&line.host)),
        }
        Ok(line)
    }

    async fn listen(
        &mut self,
        outbox: &mut mpsc::UnboundedReceiver<Outbound>,
    ) -> Result<Inbound, String> {
        loop {
            tokio::select! {
                Some(message) = outbox.recv() => self.tunnel.send(&message).await,
                heard = self.receive() => return heard,
            }
        }
    }

    async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, String> {
        self.tunnel.receive().await.map_err(|collapse| match collapse {
            Collapse::Garbled(error) => self.mismatch(&format!("is not understood ({error})")),
            Collapse::Ended { status, .. } if status.code() == Some(UNKNOWN_COMMAND) => {
                self.mismatch("is too old to host an agent")
            }
            Collapse::Ended { status, stderr } => {
                printable(ssh::explain(&self.host, status, &stderr).as_bytes()).into()
            }
        })
    }

    fn mismatch(&self, how: &str) -> String {
        format!(
            "the `nbs` on {} {how}\nhelp: install nbs {} there, from the same source as this one",
            self.host,
            env!("CARGO_PKG_VERSION")
        )
    }
}
