//! A workspace's identity store, for `sb` on other machines: its calls, and its bell.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use jiff::Timestamp;
use nbs_actors::home::Home;
use nbs_actors::identity::Bell;
use nbs_runtime::linux::birth_of;
use nbs_store::accounts::{Role, WorkspaceId};
use nbs_store::identity::{Guest, Store};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::timeout;

use super::{Access, Refusal, Routes, Server, blocking};

const MAX_MACHINE: usize = 64;

/// The number of the last ring, for each workspace that anyone waits on.
#[derive(Clone, Default)]
struct Bells(Arc<Mutex<HashMap<WorkspaceId, Sender<u64>>>>);

#[derive(Deserialize)]
struct Whence {
    #[serde(default)]
    machine: String,
}

#[derive(Deserialize)]
struct Heard {
    after: Option<u64>,
}

pub fn routes(routes: &mut Routes) {
    let bells = Bells::default();
    // The store holds each call to the role that it needs.
    routes.post("/api/store/{call}", Role::Viewer, call);
    routes.get("/api/bell", Role::Viewer, |server, access, heard| {
        bells.next_ring(server, access, heard)
    });
}

/// Blocks. What they say of their machine can only tell their own sessions apart.
pub fn guest(home: &Home, access: &Access, machine: &str) -> Result<Guest, Refusal> {
    let person = access.user.name.clone();
    let is_running = |pid, birth: &str| birth_of(pid).as_deref() == Some(birth);
    let others = match access.role {
        Role::Member => home.accounts()?.names_other_than(&access.user)?,
        _ => Vec::new(),
    };
    Ok(Guest {
        machine: format!("{person}@{machine}"),
        person,
        is_host: access.user.is_host(),
        role: access.role,
        others,
        is_running,
    })
}

async fn call(
    State(server): State<Server>,
    access: Access,
    Path(call): Path<String>,
    Query(Whence { machine }): Query<Whence>,
    Json(arguments): Json<Map<String, Value>>,
) -> Result<Json<Value>, Refusal> {
    if machine.len() > MAX_MACHINE
        || machine.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-')
    {
        let text = format!(
            "that cannot name a machine\nhelp: use up to {MAX_MACHINE} letters, digits and `-`"
        );
        return Err(Refusal::new(StatusCode::BAD_REQUEST, text));
    }
    blocking(move || {
        let dir = server.home.identity_dir_of(&access.workspace);
        Ok(Json(
            Store::visit(&dir, guest(&server.home, &access, &machine)?)?
                .answer(&call, arguments)?,
        ))
    })
    .await
}

impl Bells {
    async fn next_ring(
        self,
        State(server): State<Server>,
        access: Access,
        Query(Heard { after }): Query<Heard>,
    ) -> Result<Json<u64>, Refusal> {
        let mut rings = self.subscribe(server, access.workspace.clone()).await?;
        let _ = timeout(Bell::HOLD, rings.wait_for(|ring| Some(*ring) != after)).await;
        Ok(Json(*rings.borrow()))
    }

    async fn subscribe(self, server: Server, id: WorkspaceId) -> Result<Receiver<u64>, Refusal> {
        if let Some(rings) = self.0.lock().get(&id) {
            return Ok(rings.subscribe());
        }
        let store = server.home.own_store(&id);
        let bell = UnixStream::from_std(blocking(move || Ok(store.bell()?)).await?.into())?;
        Ok(match self.0.lock().entry(id.clone()) {
            Entry::Occupied(rings) => rings.get().subscribe(),
            Entry::Vacant(place) => {
                // So that it is not a number that was heard before a restart.
                let rings = Sender::new(Timestamp::now().as_microsecond().unsigned_abs());
                tokio::spawn(self.clone().relay(id, bell, rings.clone()));
                place.insert(rings).subscribe()
            }
        })
    }

    /// Until nobody listens.
    async fn relay(self, id: WorkspaceId, mut bell: UnixStream, rings: Sender<u64>) {
        loop {
            match timeout(Bell::HOLD, bell.read(&mut [0; 256])).await {
                Ok(Ok(1..)) => rings.send_modify(|ring| *ring += 1),
                Err(_) if rings.receiver_count() > 0 => {}
                _ => break,
            }
        }
        self.0.lock().remove(&id);
    }
}
