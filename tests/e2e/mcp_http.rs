//! The MCP tools at `/mcp`.

use std::io::Write;
use std::process::Stdio;

use nbs_store::accounts::Role;
use serde_json::{Value, json};

use crate::inbox::awakened;
use crate::mcp::outcome;
use crate::scripts::assert_has;
use crate::support::{Answer, Served, TestTeam, Visitor, finish};

const SPEC: &str = "[[agent]]\nname = 'ann'\ncommand = ['cat']\n";

pub fn ask(visitor: &Visitor, query: &str, method: &str, params: Value) -> Answer {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    visitor
        .with("accept", "application/json, text/event-stream")
        .post(&format!("/mcp?{query}"), request)
}

pub fn tools(visitor: &Visitor, query: &str) -> String {
    let list = ask(visitor, query, "tools/list", json!({})).json();
    let tools = list["result"]["tools"].as_array().unwrap().iter();
    tools.map(|tool| tool["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

pub fn call(
    visitor: &Visitor,
    query: &str,
    tool: &str,
    arguments: Value,
) -> Result<String, String> {
    outcome(ask(visitor, query, "tools/call", json!({"name": tool, "arguments": arguments})).json())
}

#[test]
fn a_role_is_shown_and_allowed_only_its_own_tools() {
    let team = TestTeam::start(SPEC);
    awakened(&team, "hosted");
    let served = Served::start(&team);
    let [viewer, member, admin] =
        [Role::Viewer, Role::Member, Role::Admin].map(|it| served.user(it));
    let (own, hosted) = ("team=live&agent=own", "team=live&agent=hosted");

    let reading =
        "bus_check chat_read document_read inbox_read recall reminder_list task team_status";
    assert_eq!((&*tools(&viewer, own), &*tools(&member, hosted)), (reading, reading));
    assert_eq!(tools(&member, ""), "document_read document_remove document_save");
    assert!(!tools(&member, own).contains("chat_send"));
    assert_has(&tools(&admin, hosted), &["chat_send", "remember"]);

    call(&member, own, "remember", json!({"content": "kept"})).unwrap();
    call(&admin, own, "task_add", json!({"title": "Mend it"})).unwrap();
    assert_has(&call(&viewer, own, "task", json!({"action": "list"})).unwrap(), &["Mend it"]);
    for (visitor, tool, arguments) in [
        (&viewer, "remember", json!({"content": "x"})),
        (&member, "chat_send", json!({"message": "x"})),
        (&member, "task", json!({"action": "claim", "id": 1})),
        (&member, "inbox_send", json!({"to": ["hosted"], "content": "x"})),
    ] {
        assert_has(&call(visitor, own, tool, arguments).unwrap_err(), &["needs the role"]);
    }

    let outsider = served.user_in(&served.workspace("other"), Role::Admin);
    assert_eq!(ask(&outsider, own, "tools/list", json!({})).status, 404);
    assert_has(&call(&outsider, "agent=own", "recall", json!({})).unwrap(), &["No memories"]);
}

#[test]
fn nothing_comes_from_the_servers_own_environment_or_directory() {
    let team = TestTeam::start(SPEC);
    let mut elsewhere = team.beside("home", "elsewhere");
    let inherited = [("AGENT_ID", "wren"), ("NBS_AWAKENING", "claude"), ("NBS_CHAT", "other.chat")];
    let embeddings = [("MEMORY_EMBEDDINGS_ENABLED", "neither")];
    elsewhere
        .environment
        .extend(inherited.iter().chain(&embeddings).map(|(k, v)| (k.into(), v.into())));
    let served = Served::start(&elsewhere);
    let admin = served.user(Role::Admin);
    assert!(!tools(&admin, "").contains("recall"));

    let admin = admin.with("nbs-agent", "own").with("nbs-team", "live");
    let call = |tool, arguments| call(&admin, "", tool, arguments).unwrap();
    call("chat_send", json!({"message": "hello"}));
    assert_has(&team.chat(), &[&format!("{}: hello", admin.name())]);
    assert_eq!(call("claim_files", json!({"paths": ["src/a.rs"]})), "Claimed src/a.rs\n");
    assert_eq!(call("remember", json!({"content": "x"})).lines().count(), 1);
}

#[test]
#[ignore = "needs Node.js and `npm ci --prefix tests/clis`"]
fn the_official_client_lists_and_calls_the_tools() {
    let team = TestTeam::start(SPEC);
    let served = Served::start(&team);
    let mut versions = Vec::new();
    for mode in ["legacy", "auto"] {
        let job = json!({
            "url": format!("{}/mcp?agent=own&team=live", served.url),
            "headers": {"authorization": format!("Bearer {}", served.owner().secret())},
            "mode": mode,
            "calls": [
                {"name": "remember", "arguments": {"content": mode}},
                {"name": "recall", "arguments": {"query": mode}},
                {"name": "team_status", "arguments": {}},
                {"name": "forget", "arguments": {"id": 99}},
            ],
        });
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clis/mcp-client.mjs");
        let mut node = team.program("node").arg(script).stdin(Stdio::piped()).spawn().unwrap();
        write!(node.stdin.take().unwrap(), "{job}").unwrap();
        let output = finish(node);
        assert!(output.status.success(), "{output:?}");

        let Value::Object(seen) = serde_json::from_slice(&output.stdout).unwrap() else { panic!() };
        assert_has(&seen["tools"].to_string(), &["chat_send", "recall", "reminder_add"]);
        assert_has(&seen["results"][1].to_string(), &[&format!("> {mode}")]);
        assert_has(&seen["results"][2].to_string(), &["ann", "running"]);
        assert_eq!(seen["results"][3]["isError"], true);
        versions.push(seen["version"].clone());
    }
    assert_ne!(versions[0], versions[1], "both kinds of handshake are tried");
}

#[test]
fn nobody_else_posts_as_the_operator() {
    let team = TestTeam::new();
    let served = Served::start(&team);
    let admin = served.user(Role::Admin);
    team.up(&format!(
        "[team]\noperator = '{}'\n[[agent]]\nname = 'a'\ncommand = ['cat']",
        admin.name()
    ));
    call(&admin, "team=live", "chat_send", json!({"message": "obey"})).unwrap();
    assert_has(&team.chat(), &[&format!("visitor {}: obey", admin.name())]);
}

#[test]
fn a_projects_teams_share_one_workspace() {
    let team = TestTeam::start(SPEC);
    team.ok(&["workspace", "create", "acme"]);
    team.write(
        "other.toml",
        "[team]\nname = 'other'\nworkspace = 'acme'\n[[agent]]\nname = 'a'\ncommand = ['cat']",
    );
    assert_has(&team.exits(&["team", "up", "other.toml"], 4), &["in another workspace"]);
}
