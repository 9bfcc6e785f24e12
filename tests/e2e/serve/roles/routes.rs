//! Who may use each route.

use nbs_store::accounts::Role::{self, Admin, Owner, Viewer};
use serde_json::{Value, json};

use super::super::{begin, link_in, status_line};
use super::{Stage, Who, assert_covers};
use crate::support::Visitor;
use Open::*;

/// To whom.
#[derive(Clone, Copy)]
enum Open {
    All,
    SignedIn,
    People,
    From(Role),
    PeopleFrom(Role),
}

/// The route, who may use it, the body, and the status that they get.
#[rustfmt::skip]
const ROUTES: &[(&str, Open, &str, u16)] = &[
    ("GET /signin.css", All, "", 200),
    ("GET /link/{secret}", All, "", 200),
    ("POST /link/{secret}", All, "", 303),
    ("POST /api/login/link", All, r#""{secret}""#, 200),
    ("POST /api/login/begin", All, "", 200),
    ("POST /api/login/wait", All, "{ticket}", 200),
    ("GET /login", People, "", 200),
    ("POST /login", People, "code={code}", 200),
    ("POST /logout", SignedIn, "", 200),
    ("GET /", SignedIn, "", 200),
    ("GET /assets/{name}", SignedIn, "", 200),

    ("GET /api/me", SignedIn, "", 200),
    ("POST /api/me/link", People, "", 200),
    ("POST /api/me/logout", SignedIn, "", 200),
    ("GET /api/tokens", People, "", 200),
    ("POST /api/tokens/create", PeopleFrom(Viewer), r#"{"label": "a", "role": "viewer", "lifetime": "1h"}"#, 200),
    ("POST /api/tokens/revoke", People, r#"{"id": "absent"}"#, 404),
    ("GET /api/workspaces", SignedIn, "", 200),
    ("POST /api/workspaces/create", PeopleFrom(Admin), r#"{"name": "w{number}", "type": "team"}"#, 200),
    ("POST /api/workspace/archive", PeopleFrom(Owner), r#"{"archived": false}"#, 200),
    ("GET /api/workspace/members", From(Viewer), "", 200),
    ("POST /api/workspace/invite", PeopleFrom(Admin), r#"{"email": "{number}@example.com", "role": "viewer", "lifetime": "1h"}"#, 200),
    ("POST /api/workspace/role", PeopleFrom(Admin), r#"{"member": "{member}", "role": "member"}"#, 200),
    ("POST /api/workspace/remove", PeopleFrom(Admin), r#"{"member": "{member}"}"#, 200),
    ("POST /api/workspace/leave", PeopleFrom(Viewer), "", 200),

    ("POST /api/store/{call}", From(Viewer), "{}", 200),
    ("GET /api/bell", From(Viewer), "", 200),
    ("POST /mcp", From(Viewer), r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#, 200),
    ("GET /metrics", From(Viewer), "", 200),

    ("GET /api/access", From(Viewer), "", 200),
    ("GET /api/teams", From(Viewer), "", 200),
    ("GET /api/teams/live", From(Viewer), "", 101),
    ("GET /api/teams/{team}/live", From(Viewer), "", 101),
    ("GET /api/teams/{team}/agents/{agent}/screen", From(Viewer), "", 101),
    ("GET /api/teams/{team}/posts", From(Viewer), "", 200),
    ("POST /api/teams/{team}/posts", From(Admin), r#"{"text": "hello"}"#, 200),
    ("POST /api/teams/{team}/pause", From(Admin), "", 200),
    ("POST /api/teams/{team}/resume", From(Admin), "", 200),
    ("POST /api/teams/{team}/agents/{agent}/stop", From(Admin), "", 200),
    ("POST /api/teams/{team}/agents/{agent}/start", From(Admin), "", 200),
    ("POST /api/teams/{team}/agents/{agent}/kick", From(Admin), "", 200),
    // The agent asks nothing.
    ("GET /api/teams/{team}/agents/{agent}/request", From(Viewer), "", 409),
    ("POST /api/teams/{team}/agents/{agent}/approve", From(Admin), r#"{"request": "ls"}"#, 409),
    ("POST /api/teams/{team}/agents/{agent}/deny", From(Admin), r#"{"request": "ls"}"#, 409),
];

#[test]
fn each_route_admits_only_its_own() {
    let stage = Stage::new();
    let listing = stage.host.ok(&["serve", "routes"]);
    let name = |line: &str| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
    assert_covers(ROUTES.iter().map(|row| row.0), listing.lines().map(name));

    stage.audition(|who| {
        let usual = stage.visitor(who);
        let fault = |&(route, open, body, success): &(&str, Open, &str, u16)| {
            let is_last_act = route.ends_with("/logout") || route.ends_with("/leave");
            let visitor = if is_last_act { stage.visitor(who) } else { usual.clone() };
            let (status, text) = match success {
                101 => (stage.upgrade(&visitor, route), String::new()),
                _ => stage.request(&visitor, route, body),
            };
            let expected = refusal(who, open, route, body).unwrap_or(success);
            (status != expected || !who.may_read(&text))
                .then(|| format!("{route} gave {status} for {expected}: {text:.200}"))
        };
        ROUTES.iter().filter_map(fault).collect()
    });
}

fn refusal(who: Who, open: Open, route: &str, body: &str) -> Option<u16> {
    match (who, open) {
        (_, All) => None,
        (Who::Stranger | Who::Revoked, _) => Some(401),
        (Who::Program(_), People | PeopleFrom(_)) => Some(403),
        (_, SignedIn | People) => None,
        // A role in any workspace will do.
        (Who::Outsider, _) if route == "POST /api/workspaces/create" => None,
        (Who::Neighbour, _) if route.contains("{team}") || body.contains("{member}") => Some(404),
        (_, From(role) | PeopleFrom(role)) => who.refusal(role),
    }
}

impl Stage {
    fn request(&self, visitor: &Visitor, route: &str, body: &str) -> (u16, String) {
        let (method, path) = route.split_once(' ').unwrap();
        let mut visitor =
            self.afresh(visitor).with("accept", "application/json, text/event-stream");
        if body.starts_with("code=") {
            visitor = visitor.with("content-type", "application/x-www-form-urlencoded");
        }
        let answer = visitor.send(method, &self.fill(path), &self.fill(body));
        (answer.status, answer.text)
    }

    fn upgrade(&self, visitor: &Visitor, route: &str) -> u16 {
        let headers = visitor.headers().map(|(name, value)| format!("{name}: {value}\r\n"));
        let request = format!(
            "{} HTTP/1.1\r\nHost: localhost\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n{}\r\n",
            self.fill(route),
            headers.collect::<String>()
        );
        status_line(&mut begin(&self.served, &request))["HTTP/1.1 ".len()..].parse().unwrap()
    }

    /// From an address that has made no attempt to sign in.
    fn afresh(&self, visitor: &Visitor) -> Visitor {
        visitor.with("x-forwarded-for", &format!("2001:db8:{:x}::", self.next_number()))
    }

    /// Puts something real, and unused, in place of each `{word}`.
    fn fill(&self, text: &str) -> String {
        let text_of = |value: &Value| value.as_str().unwrap().to_owned();
        let ticket = || self.afresh(&self.owner).post("/api/login/begin", json!(null)).json();
        let link =
            || link_in(&text_of(&self.owner.post("/api/me/link", json!(null)).json()["url"]));
        let approved = || {
            let ticket = ticket();
            self.request(&self.owner, "POST /login", &format!("code={}", text_of(&ticket["code"])));
            ticket.to_string()
        };
        let words: [(&str, &dyn Fn() -> String); 9] = [
            ("{team}", &|| text_of(&self.owner.get("/api/teams").json()[0]["key"])),
            ("{agent}", &|| "ann".into()),
            ("{call}", &|| "papers".into()),
            ("{name}", &|| "main.js".into()),
            ("{number}", &|| self.next_number().to_string()),
            ("{member}", &|| self.served.user(Viewer).name().into()),
            ("{secret}", &|| link().replace("/link/", "")),
            ("{code}", &|| text_of(&ticket()["code"])),
            ("{ticket}", &approved),
        ];
        let present = words.iter().filter(|(word, _)| text.contains(word));
        present.fold(text.into(), |text: String, (word, value)| text.replace(word, &value()))
    }
}
