//! The page's WebSockets. Each carries notes one way, as JSON arrays of a topic and its content.

mod board;
pub mod chat;
mod markup;
mod roster;
mod screen;
mod status;
mod watchers;

use std::sync::Arc;

use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::response::Response;
use nbs_store::accounts::Role;

use self::board::Serial;
pub use self::watchers::Watchers;
use self::watchers::{Subject, Watcher};
use super::teams::{ChosenAgent, ChosenTeam};
use super::{Access, Refusal, Routes, Server, blocking};
use crate::client::Team;

/// A page sends nothing but the protocol's own frames.
const LONGEST_HEARD: usize = 1 << 10;

pub(super) fn routes(routes: &mut Routes) {
    routes
        .get("/api/teams/live", Role::Viewer, teams)
        .get("/api/teams/{team}/live", Role::Viewer, team)
        .get("/api/teams/{team}/agents/{agent}/screen", Role::Viewer, screen);
}

async fn teams(
    State(server): State<Server>,
    access: Access,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    let watcher = server.watch(Subject::Teams(access.workspace.clone()))?;
    Ok(stream(upgrade, watcher, std::future::pending()))
}

async fn team(
    State(server): State<Server>,
    access: Access,
    ChosenTeam(team): ChosenTeam,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    let watcher = server.watch(Subject::Team(team.id.clone()))?;
    Ok(stream(upgrade, watcher, server.departure(team, access)?))
}

async fn screen(
    State(server): State<Server>,
    access: Access,
    ChosenAgent(team, agent): ChosenAgent,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Refusal> {
    let watcher = server.watch(Subject::Screen(team.id.clone(), agent))?;
    Ok(stream(upgrade, watcher, server.departure(team, access)?))
}

impl Server {
    fn watch(&self, subject: Subject) -> Result<Arc<Watcher>, Refusal> {
        Ok(self.watchers.of(&self.home, subject)?)
    }

    /// Ends when the team is no longer in the caller's workspace.
    fn departure(
        &self,
        team: Team,
        access: Access,
    ) -> Result<impl Future<Output = ()> + use<>, Refusal> {
        let roster = self.watch(Subject::Teams(access.workspace.clone()))?;
        Ok(async move {
            let mut changes = roster.board.clone();
            changes.mark_changed();
            while changes.changed().await.is_ok() {
                let (team, workspace) = (team.clone(), access.workspace.clone());
                if !matches!(blocking(move || Ok(team.is_in(&workspace))).await, Ok(true)) {
                    break;
                }
            }
        })
    }
}

fn stream(
    upgrade: WebSocketUpgrade,
    watcher: Arc<Watcher>,
    end: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let upgrade = upgrade
        .read_buffer_size(LONGEST_HEARD)
        .max_frame_size(LONGEST_HEARD)
        .max_message_size(LONGEST_HEARD);
    upgrade.on_upgrade(|socket| async move {
        tokio::select! {
            _ = relay(socket, &watcher) => {}
            () = end => {}
        }
    })
}

/// A page that stalls holds up only this, and only the note that is on its way.
async fn relay(mut socket: WebSocket, watcher: &Watcher) -> Option<()> {
    let (mut board, mut sent) = (watcher.board.clone(), Serial::default());
    loop {
        let next = board.borrow_and_update().after(sent);
        match next {
            Some((serial, json)) => {
                socket.send(Message::Text(json)).await.ok()?;
                sent = serial;
            }
            None => tokio::select! {
                changed = board.changed() => changed.ok()?,
                heard = socket.recv() => drop(heard?.ok()?),
            },
        }
    }
}
