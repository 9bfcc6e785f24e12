//! Who may make each call to a workspace's store.

use nbs_store::accounts::Role::{self, Admin, Member, Viewer};
use nbs_store::identity::Store;
use serde_json::{Value, json};

use super::{CANARY, Stage, assert_covers};

/// The role that these need for an identity that runs elsewhere, and for one that runs on the host.
const CALLS: &[(Role, Role, &str)] = &[
    (Member, Admin, "enrol save_document save_paper"),
    (Member, Admin, "record_session update_session note_session begin_turn end_turn wake"),
    (Member, Admin, "send set_status close_thread offer confirm rewind remind cancel_reminder"),
    (Member, Admin, "claim remember import_memories forget"),
    (Viewer, Viewer, "person agents documents papers paper sessions session session_on may_wake"),
    (
        Viewer,
        Viewer,
        "inbox letter thread undelivered letters_offered_elsewhere reminders next_due",
    ),
    (Admin, Admin, "adopt"),
    (Viewer, Viewer, "ensure_adopted recall memories_after count_without_vector without_vector"),
    (Member, Member, "save_vectors remove_paper"),
];

const TAKE_A_NUMBER: &str = "letter set_status cancel_reminder forget memories_after";

#[test]
fn each_store_call_admits_only_its_own() {
    let rows = CALLS
        .iter()
        .flat_map(|&(own, hosted, calls)| calls.split(' ').map(move |it| (it, own, hosted)));
    assert_covers(rows.clone().map(|row| row.0), Store::CALLS);

    let stage = Stage::new();
    let (own, hosted) = (stage.affairs_of("own"), stage.affairs_of("hosted"));
    stage.audition(|who| {
        let (visitor, mut faults) = (stage.visitor(who), Vec::new());
        // A member reports only on a session that they began.
        let own = Affairs { session: format!("{who:?}").replace(['(', ')'], "-"), ..own };
        for affairs @ Affairs { agent, .. } in [&own, &hosted] {
            for (call, own, hosted) in rows.clone() {
                let answer = visitor.post(&format!("/api/store/{call}"), affairs.arguments(call));
                let is_right = match who.refusal(if *agent == "own" { own } else { hosted }) {
                    Some(status) => answer.status == status,
                    None => matches!(answer.status, 200 | 404),
                };
                if !is_right || !who.may_read(&answer.text) {
                    faults.push(format!(
                        "{call} for {agent} gave {}: {:.200}",
                        answer.status, answer.text
                    ));
                }
            }
        }
        faults
    });
}

/// What an identity has, for calls to be about. Its thread has its name.
struct Affairs {
    agent: &'static str,
    session: String,
    reminder: i64,
}

impl Stage {
    fn affairs_of(&self, agent: &'static str) -> Affairs {
        let affairs = Affairs { agent, session: format!("{agent}-session"), reminder: 0 };
        let call =
            |call, arguments| self.owner.post(&format!("/api/store/{call}"), arguments).json();
        let draft = json!({"to": [agent], "thread": agent, "content": CANARY});
        call("send", json!({"from": {"person": "me"}, "draft": draft}));
        call("record_session", affairs.arguments("record_session"));
        let reminder = call("remind", affairs.arguments("remind"))["id"].as_i64().unwrap();
        Affairs { reminder, ..affairs }
    }
}

impl Affairs {
    /// Those of every call, since each takes only the ones that it names.
    fn arguments(&self, call: &str) -> Value {
        let Self { agent, session, reminder } = self;
        let (time, host) = ("2100-01-01T00:00:00Z", json!({"process": {"pid": 1, "birth": "0"}}));
        let takes_a_number = TAKE_A_NUMBER.split(' ').any(|it| it == call);
        let id = if takes_a_number { json!(reminder) } else { json!(session) };
        let entry = json!({"content": session, "agentId": agent});
        let query = json!({
            "text": "", "agent": agent, "includes_shared": true, "includes_expired": true,
            "topics": [], "limit": 9,
        });
        match call {
            // The other must stay as it is, for those who come next.
            "adopt" => json!({"agent": "hosted"}),
            "record_session" => json!({"session": {
                "id": session, "agent": agent, "backend": "claude", "directory": "/", "host": host,
                "state": "idle", "started_at": time, "active_at": time,
            }}),
            _ => json!({
                "agent": agent, "to": agent, "from": {"person": "me"}, "author": {"agent": agent},
                "kind": "soul", "name": "notes", "text": "t", "note": "n", "content": "c", "at": time,
                "id": id, "session": session, "prefix": session, "host": host, "conversation": "c",
                "opener": "person", "has_failed": false, "key": agent, "letters": [], "status": "read",
                "draft": {"to": [agent], "content": "c"}, "entry": entry, "entries": [entry],
                "query": query, "vectors": [], "model": "m", "limit": 9, "after": 0, "dead": [],
            }),
        }
    }
}
