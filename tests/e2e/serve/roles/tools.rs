//! Who may see and call each MCP tool.

use nbs_store::accounts::Role::{self, Admin, Member, Viewer};
use serde_json::json;

use super::{Stage, Who, assert_covers};
use crate::mcp_http::{ask, call, tools};

/// An id or a name that nothing has, so that the tool runs and then fails.
const ABSENT: &str = "404";

/// The tool, the role that it needs, and its arguments. As an identity that runs on the host, what
/// needs a member needs an admin.
const TOOLS: &[(&str, Role, &str)] = &[
    ("team_status", Viewer, "{}"),
    ("chat_read", Viewer, r#"{"last": 5}"#),
    ("chat_send", Admin, r#"{"message": "hello"}"#),
    ("bus_check", Viewer, "{}"),
    ("bus_publish", Admin, r#"{"type": "news"}"#),
    ("bus_ack", Admin, r#"{"event": "404.event"}"#),
    ("task_add", Admin, r#"{"title": "Mend it"}"#),
    ("task", Viewer, r#"{"action": "list"}"#),
    ("task", Viewer, r#"{"action": "show", "id": 1}"#),
    ("task", Admin, r#"{"action": "claim", "id": 1}"#),
    ("task", Admin, r#"{"action": "release", "id": 1}"#),
    ("task", Admin, r#"{"action": "done", "id": 404}"#),
    ("claim_files", Admin, r#"{"paths": ["a.rs"]}"#),
    ("claim_files", Admin, r#"{"paths": ["a.rs"], "release": true}"#),
    ("identity_save", Member, r#"{"document": "soul", "text": "Calm."}"#),
    ("inbox_read", Viewer, "{}"),
    ("inbox_send", Member, r#"{"to": ["pal"], "content": "hello"}"#),
    ("inbox_mark", Member, r#"{"id": 404, "status": "read"}"#),
    ("thread_close", Member, r#"{"threadKey": "pr:404"}"#),
    ("remember", Member, r#"{"content": "A fact."}"#),
    ("recall", Viewer, "{}"),
    ("forget", Member, r#"{"id": 404}"#),
    ("document_read", Viewer, "{}"),
    ("document_save", Member, r#"{"name": "notes", "text": "A note."}"#),
    ("document_remove", Member, r#"{"name": "notes"}"#),
    ("reminder_add", Member, r#"{"when": "2h", "content": "Look again."}"#),
    ("reminder_list", Viewer, "{}"),
    ("reminder_cancel", Member, r#"{"id": 404}"#),
];

#[test]
fn each_tool_admits_only_its_own() {
    let stage = Stage::new();
    stage.owner.post("/api/store/enrol", json!({"agent": "pal"})).json();
    let all = tools(&stage.owner, "team=live&agent=own");
    assert_covers(TOOLS.iter().map(|row| row.0), all.split(' '));

    stage.audition(|who| {
        let (visitor, mut faults) = (stage.visitor(who), Vec::new());
        for agent in ["own", "hosted"] {
            let query = format!("team=live&agent={agent}");
            let listed = who.role().map(|_| tools(&visitor, &query)).unwrap_or_default();
            for &(tool, needed, arguments) in TOOLS {
                let needed = if (agent, needed) == ("hosted", Member) { Admin } else { needed };
                let may_fail = arguments.contains(ABSENT);
                let arguments: serde_json::Value = serde_json::from_str(arguments).unwrap();
                let request = json!({"name": tool, "arguments": arguments});
                let (is_right, answer) = match (who, who.refusal(needed)) {
                    (Who::Program(_) | Who::Person(_), refusal) => {
                        let answer = call(&visitor, &query, tool, arguments);
                        let is_listed = listed.split(' ').any(|it| it == tool);
                        let is_refused =
                            answer.as_ref().is_err_and(|it| it.contains("needs the role"));
                        let is_right = match refusal {
                            Some(_) => is_refused && (!is_listed || tool == "task"),
                            None => is_listed && !is_refused && answer.is_err() == may_fail,
                        };
                        (is_right, format!("{answer:?}"))
                    }
                    (_, refusal) => {
                        let with_team = ask(&visitor, &query, "tools/call", request.clone());
                        let without =
                            ask(&visitor, &format!("agent={agent}"), "tools/call", request);
                        let expected = refusal.map_or((404, 200), |status| (status, status));
                        (
                            (with_team.status, without.status) == expected,
                            with_team.text + &without.text,
                        )
                    }
                };
                if !is_right || !who.may_read(&answer) {
                    faults.push(format!("{tool} as {agent} gave {answer:.300}"));
                }
            }
        }
        faults
    });
}
