//! The routes behind the page, and the page itself in a browser.

use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use nbs_actors::status::State;
use nbs_store::accounts::Role;
use nbs_store::chat::MAX_TEXT;
use serde_json::{Value, json};

use crate::dashboard::asking_among;
use crate::scripts::*;
use crate::support::{NBS, Notes, PATIENCE, Process, Served, TestTeam, Visitor, poll};

const ECHO: &str = r#"printf '\033[1;31m<b>red</b>\033[m\n'; sleep 300"#;

/// A visitor to the first team of their workspace.
struct Page {
    visitor: Visitor,
    team: String,
}

impl Page {
    fn of(visitor: Visitor) -> Self {
        let teams = visitor.get("/api/teams").json();
        Self { team: format!("/api/teams/{}", teams[0]["key"].as_str().unwrap()), visitor }
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.visitor.get(&format!("{}/{path}", self.team)).json()
    }

    /// Returns the answer, which must have this status.
    #[track_caller]
    fn post(&self, path: &str, body: Value, status: u16) -> Value {
        let answer = self.visitor.post(&format!("{}/{path}", self.team), body);
        assert_eq!(answer.status, status, "{answer:?}");
        serde_json::from_str(&answer.text).unwrap()
    }

    fn follow(&self, path: &str) -> Notes {
        follow(&self.visitor, &format!("{}/{path}", self.team))
    }
}

fn follow(visitor: &Visitor, path: &str) -> Notes {
    Notes::open(&visitor.url, path, visitor.secret(), PATIENCE).unwrap()
}

impl Notes {
    #[track_caller]
    fn with(&mut self, topic: &str, text: &str) -> Value {
        self.next(topic, |content| content.to_string().contains(text)).unwrap()
    }
}

#[test]
fn a_page_hears_of_states_posts_tasks_restarts_and_screens() {
    let team = TestTeam::start(&agent("ann", "", ECHO));
    let served = Served::start(&team);
    let page = Page::of(served.user(Role::Viewer));
    let mut live = page.follow("live");
    live.with("standing", r#""state":"running""#);

    team.say("bob", "**hi** <i>");
    let post = live.with("post", "bob");
    assert_eq!(
        post["body"],
        json!([{"tag": "p"}, {"tag": "strong"}, "hi", null, " ", "<i>", null])
    );
    team.ok(&["task", "add", "Count"]);
    live.with("tasks", "Count");
    let screen = page.follow("agents/ann/screen").with("screen", "red");
    assert_eq!(screen["rows"][0][0], json!(["<b>red</b>", "var(--ansi-1)", null, ["bold"]]));
    team.crash("ann");
    assert_eq!(live.with("restarts", "KILL")["count"], 1);

    let runtime = team.runtime();
    runtime.kill();
    live.next("standing", |it| it["link"] == "up" && it["status"]["runtime_pid"] != runtime.pid)
        .unwrap();
    let mut teams = follow(&page.visitor, "/api/teams/live");
    teams.with("teams", r#""is_up":true"#);
    team.ok(&["team", "down"]);
    live.with("standing", r#""link":"down""#);
    teams.with("teams", r#""is_up":false"#);
}

#[test]
fn a_post_is_stored_once_and_under_the_name_that_the_server_knows() {
    let team = TestTeam::start(&format!("[team]\noperator = 'sam'\n{}", idle(&["ann"])));
    let draft = json!({"text": "@anne hi", "key": "0f".repeat(16), "sender": "ann"});
    for _ in 0..2 {
        let served = Served::start(&team);
        let page = Page::of(served.owner());
        let post = || {
            let posted = page.post("posts", draft.clone(), 200);
            assert!(posted["warning"].as_str().unwrap().contains("`ann`"), "{posted}");
        };
        thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(post)));
    }
    assert_eq!(team.chat().matches("sam: @anne hi").count(), 1);

    let served = Served::start(&team);
    let page = Page::of(served.user(Role::Admin));
    let name = page.visitor.name();
    page.post("posts", json!({"text": "one"}), 200);
    team.up(&idle(&["ann", name]));
    page.post("posts", json!({"text": "two"}), 200);
    let chat = team.chat();
    assert!(
        chat.contains(&format!("] {name}: one"))
            && chat.contains(&format!("] visitor {name}: two"))
    );

    let too_long = "x".repeat(MAX_TEXT + 1);
    for bad in [
        json!({}),
        json!({"text": " "}),
        json!({"text": "\0"}),
        json!({"text": too_long}),
        json!({"text": "a", "key": "b"}),
    ] {
        assert!(page.post("posts", bad, 400)["error"].as_str().unwrap().contains("\nhelp: "));
    }
}

#[test]
fn history_goes_back_to_the_first_post_and_a_deletion_is_a_new_edition() {
    let team = TestTeam::start(&idle(&["ann"]));
    let (chat, sender) = (team.id().chat(), "bob".parse().unwrap());
    (0..120).for_each(|_| _ = chat.send(&sender, b"short").unwrap());
    (0..3).for_each(|_| _ = chat.send(&sender, &vec![b'x'; MAX_TEXT]).unwrap());
    let served = Served::start(&team);
    let page = Page::of(served.owner());

    let (mut before, mut numbers) = (u64::MAX, Vec::new());
    while before > 0 {
        let older = page.get(&format!("posts?before={before}"));
        let posts = older["posts"].as_array().unwrap();
        assert!(posts.len() <= 100 && older.to_string().len() < 2 << 20);
        numbers.extend(posts.iter().rev().map(|post| post["number"].as_u64().unwrap()));
        before = older["from"].as_u64().unwrap();
    }
    assert!(numbers.into_iter().eq((0..chat.end().unwrap()).rev()));

    let mut live = page.follow("live");
    let edition = live.with("edition", "");
    team.ok(&["chat", "delete", &team.chat_file(), "--after=1h"]);
    assert_ne!(live.with("edition", ""), edition);
    team.say("bob", "anew");
    assert_eq!(live.with("post", "")["body"][1], "anew");
}

#[test]
fn a_stalled_page_holds_up_nobody_and_is_owed_no_backlog() {
    const POSTS: u64 = 40;
    let team = TestTeam::start(&idle(&["ann"]));
    let served = Served::start(&team);
    let threads = || fs::read_dir(format!("/proc/{}/task", served.process().pid)).unwrap();
    let is_watcher =
        |task: fs::DirEntry| fs::read(task.path().join("comm")).is_ok_and(|it| it == b"watcher\n");
    let watchers = || threads().flatten().map(is_watcher).filter(|it| *it).count();
    let page = Page::of(served.owner());
    let (mut stalled, mut lively) = (page.follow("live"), page.follow("live"));
    let mut last = 0;
    for _ in 0..POSTS {
        last = team.id().chat().send(&"bob".parse().unwrap(), &vec![b'x'; MAX_TEXT / 2]).unwrap();
        lively.next("post", |post| post["number"] == last).unwrap();
    }
    let mut got = 1;
    while stalled.next("post", |_| true).unwrap()["number"] != last {
        got += 1;
    }
    assert!(got < POSTS, "all were kept for it");

    assert!(watchers() > 0);
    drop((stalled, lively));
    assert!(poll(|| (watchers() == 0).then_some(())).is_some(), "a watcher outlived its pages");
}

#[test]
fn orders_are_carried_out_and_only_the_request_that_was_read_is_answered() {
    let team = asking_among("Bash: make clean", &idle(&["bob"]));
    let served = Served::start(&team);
    let page = Page::of(served.user(Role::Admin));
    let before = team.pid("bob");
    page.post("agents/bob/kick", json!({}), 200);
    assert_ne!(team.pid("bob"), before);
    for (order, state) in [("stop", State::Stopped), ("start", State::Running)] {
        page.post(&format!("agents/bob/{order}"), json!({}), 200);
        team.wait_for_state("bob", state);
    }
    for (order, is_paused) in [("pause", true), ("resume", false)] {
        page.post(order, json!({}), 200);
        assert_eq!(team.status().paused, is_paused);
    }
    page.post("agents/cy/kick", json!({}), 404);
    page.post("agents/bob/kick", json!({"fersh": true}), 400);

    let request = page.get("agents/ann/request")["request"].clone();
    assert_eq!(request, "Bash: make clean");
    page.post("agents/ann/approve", json!({}), 400);
    page.post("agents/ann/approve", json!({"request": "Bash: ls"}), 409);
    page.post("agents/ann/deny", json!({"request": request}), 200);
    team.wait_for_output("ann", "key 1b");
    assert_eq!(page.visitor.get(&format!("{}/agents/ann/request", page.team)).status, 409);
}

#[test]
fn a_server_that_a_team_supervises_posts_and_approves_for_people() {
    let team = asking_among("Bash: make", &agent("web", "", "exec nbs-serve --listen 0"));
    let greeting = team.wait_for_output("web", "serve link");
    let url = greeting.split_whitespace().nth(2).unwrap().into();
    // The other server only makes the credential.
    let mut owner = Served::start(&team).owner();
    owner.url = url;
    let page = Page::of(owner);
    page.post("posts", json!({"text": "hello"}), 200);
    team.wait_for_chat("operator: hello");
    page.post("agents/ann/approve", page.get("agents/ann/request"), 200);
    team.wait_for_output("ann", "key 31");
}

#[test]
fn a_team_is_seen_only_from_its_workspace_and_only_while_it_is_there() {
    let team = TestTeam::start(&idle(&["ann"]));
    let served = Served::start(&team);
    let outsider = served.user_in(&served.workspace("other"), Role::Admin);
    let page = Page::of(served.user(Role::Viewer));
    assert_eq!(outsider.get("/api/teams").json(), json!([]));
    assert_eq!(outsider.get("/metrics").text, "");
    for path in ["posts", "live", "agents/ann/screen", "agents/ann/request"] {
        assert_eq!(outsider.get(&format!("{}/{path}", page.team)).status, 404);
    }
    assert_eq!(outsider.post(&format!("{}/pause", page.team), json!({})).status, 404);

    let revoked = Page::of(served.user(Role::Viewer));
    let mut live = revoked.follow("live");
    served.revoke(&revoked.visitor);
    assert!(live.is_cut());

    let mut live = page.follow("live");
    team.ok(&["team", "down"]);
    team.up(&format!("[team]\nworkspace = 'other'\n{}", idle(&["ann"])));
    assert!(live.is_cut());
}

#[test]
fn metrics_count_restarts_and_no_look_starts_a_runtime() {
    let team = TestTeam::at("home", r#"a "b\"#);
    team.up(&idle(&["ann"]));
    team.crash("ann");
    let served = Served::start(&team);
    let page = Page::of(served.user(Role::Viewer));
    let project = team.project.parent().unwrap().display();
    let labels = format!(r#"project="{project}/a \"b\\",team="{}""#, team.id().name);
    let text = page.visitor.get("/metrics").text;
    for line in [
        "# TYPE nbs_agent_restarts_total counter".into(),
        format!(r#"nbs_agent_restarts_total{{{labels},agent="ann"}} 1"#),
        format!(r#"nbs_agent_state{{{labels},agent="ann",state="running"}} 1"#),
        format!(r#"nbs_agent_state{{{labels},agent="ann",state="failed"}} 0"#),
    ] {
        assert!(text.lines().any(|it| it == line), "no {line} in\n{text}");
    }

    let everything: Vec<_> =
        [team.runtime(), team.guardian()].into_iter().chain(team.processes()).collect();
    Process::kill_together(&everything);
    page.follow("live").with("standing", "reconnecting");
    page.follow("agents/ann/screen").with("screen", "fault");
    assert_eq!(page.visitor.get(&format!("{}/agents/ann/request", page.team)).status, 409);
    let text = page.visitor.get("/metrics").text;
    assert!(text.contains(&format!("nbs_team_supervised{{{labels}}} 0\n")), "{text}");
    assert!(team.daemons("nbs-runtime").is_empty());
}

#[test]
#[ignore = "needs chromium, and `npm ci --prefix tests/clis`"]
fn the_page_works_in_a_browser() {
    let team = asking_among("Bash: rm <b>\u{202e}x", &agent("bob", "", ECHO));
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    let bin =
        env::var_os("NBS_TEST_CLIS").map_or(tests.join("clis/node_modules/.bin"), PathBuf::from);
    let mut node = team.program(which::which("node").unwrap().to_str().unwrap());
    node.arg(tests.join("e2e/web/page.mjs"))
        .env("NBS", NBS)
        .env("NODE_PATH", bin.parent().unwrap());
    // It has deadlines of its own.
    let output = node.env("CHROMIUM", which::which("chromium").unwrap()).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}\n{}", team.diagnosis());
}
