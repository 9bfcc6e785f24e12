//! Workspaces' stores, and their use from a second machine, which is a second home.

use std::fs;

use nbs_actors::home::Home;
use nbs_actors::login::Login;
use nbs_store::accounts::{Role, WorkspaceId};
use nbs_store::identity::Store;
use serde_json::{Value, json};

use crate::inbox::{awakened, repository};
use crate::launch::Desk;
use crate::scripts::assert_has;
use crate::support::{Served, TestTeam, Visitor, finish, poll};
use crate::toy::{toy, toy_spec};

/// A host with the agent `hosted` in a shared workspace, which is active there.
struct Site {
    served: Served,
    host: TestTeam,
    workspace: WorkspaceId,
}

impl Site {
    fn new() -> Self {
        let host = repository();
        let served = Served::start(&host);
        let workspace = served.workspace("acme");
        Home::at(&host.home).activate_workspace(&workspace).unwrap();
        awakened(&host, "hosted");
        Self { served, host, workspace }
    }

    /// Whose agent is `lumen`.
    fn laptop(&self, role: Role) -> (Desk, Visitor) {
        let (desk, person) = (Desk::new(), self.served.user(role));
        self.served.log_in(&desk.0, &person, &self.workspace);
        (desk, person)
    }
}

#[test]
fn a_team_keeps_to_the_workspace_of_its_first_up() {
    let Site { host, served: _served, workspace } = Site::new();
    let home = Home::at(&host.home);
    host.ok(&["memory", "remember", "--salience=high", "of acme"]);
    let spec = toy("a", "studio = true\nenv.ACT = 'nbs-memory remember from-the-team'");
    host.up(&toy_spec(&spec));

    home.activate_workspace(&WorkspaceId::personal()).unwrap();
    assert_eq!(host.ok(&["memory", "recall"]), "No memories.\n");
    host.exits(&["agent", "send", "a", "hello"], 2);
    host.write("team.toml", toy_spec(&format!("workspace = 'personal'\n{spec}")));
    assert_has(&host.exits(&["team", "up"], 1), &["cannot move"]);
    host.write("team.toml", toy_spec(&format!("workspace = 'nowhere'\n{spec}")));
    assert_has(&host.exits(&["team", "up"], 4), &["no workspace"]);
    host.ok(&["team", "down"]);
    host.up(&toy_spec(&spec));

    host.say("sam", "go");
    host.turn("a", 1);
    assert_has(&host.output("a"), &["> of acme"]);
    assert_eq!(host.ok(&["memory", "recall"]), "No memories.\n");
    home.activate_workspace(&workspace).unwrap();
    assert_has(&host.ok(&["memory", "recall"]), &["from-the-team"]);
}

#[test]
fn a_teams_agent_uses_its_own_machine_whatever_the_login() {
    let (site, laptop) = (Site::new(), repository());
    site.served.log_in(&laptop, &site.served.user(Role::Admin), &site.workspace);
    laptop.up(&toy_spec(&toy("a", "studio = true\nenv.ACT = 'nbs-memory remember at-home'")));
    laptop.say("sam", "go");
    laptop.turn("a", 1);
    assert_eq!(laptop.ok(&["memory", "recall"]), "No memories.\n");
    let own = Home::at(&laptop.home).own_store(&WorkspaceId::personal()).open().unwrap();
    assert_eq!(own.memories_after(0, 1).unwrap()[0].entry.content, "at-home");
}

#[test]
fn a_second_machine_has_the_servers_identity_memory_and_inbox() {
    let site = Site::new();
    let (desk, person) = site.laptop(Role::Member);
    awakened(&desk.0, "lumen");
    site.host.ok(&["memory", "remember", "--salience=high", "from the host"]);
    let briefing = desk.acting("", "cat $NBS_LAUNCH/briefing.md");
    assert_has(
        &briefing,
        &["I am lumen, who likes tea.", "> from the host", "Other agents: hosted"],
    );

    desk.0.ok(&["memory", "remember", "from the laptop"]);
    desk.0.ok(&["agent", "send", "lumen", "hello"]);
    let by = format!("by {}", person.name());
    assert_has(&site.host.ok(&["memory", "recall", "laptop"]), &["> from the laptop", &by]);
    assert_has(&site.host.ok(&["agent", "inbox", "lumen"]), &[person.name(), "> hello"]);
    assert_has(&desk.0.exits(&["agent", "send", "nobody", "x"], 2), &["there is no agent"]);

    let large = (0..60)
        .map(|n| json!({"content": format!("{n} {}", "x ".repeat(30_000))}).to_string() + "\n");
    desk.0.write("large.jsonl", large.collect::<String>());
    assert_has(&desk.0.ok(&["memory", "import", "large.jsonl"]), &["Imported 60;"]);
    assert!(!desk.0.home.join("identity").exists() && !desk.0.home.join("workspaces").exists());
}

#[test]
fn a_session_on_a_second_machine_is_woken_and_is_not_judged_by_its_pid() {
    let site = Site::new();
    let (desk, person) = site.laptop(Role::Member);
    let live = desk.live();
    let seen = || -> Value {
        serde_json::from_str(&site.host.ok(&["session", "show", &live.session, "--json"])).unwrap()
    };
    let machine = seen()["host"]["elsewhere"]["machine"].take();
    assert!(machine.as_str().unwrap().starts_with(&format!("{}@", person.name())), "{machine}");
    assert_eq!((&seen()["status"], &seen()["attach"]), (&json!("idle"), &Value::Null));

    let bell = live.hook(&["--await-wake"]).spawn().unwrap();
    site.host.ok(&["reminder", "add", "1s", "stretch", "-a", "lumen"]);
    assert_eq!(finish(bell).status.code(), Some(2));
    assert_has(&live.on("Stop"), &["stretch"]);

    let session = live.session.clone();
    drop(live);
    let state = || site.host.ok(&["session", "show", &session]).contains("ended");
    assert!(!state());
    desk.acting("", "true");
    assert!(state());
}

#[test]
fn the_server_vouches_for_its_own_sessions() {
    let (host, laptop) = (Desk::new(), TestTeam::new());
    let served = Served::start(&host.0);
    served.log_in(&laptop, &served.user(Role::Viewer), &WorkspaceId::personal());
    let live = host.live();
    assert_has(&laptop.ok(&["session", "list"]), &["idle", "on the server"]);
    drop(live);
    assert_has(&laptop.ok(&["session", "list"]), &["ended"]);
}

#[test]
fn a_waiting_session_outlasts_a_restart_of_the_server() {
    let site = Site::new();
    let (desk, _) = site.laptop(Role::Member);
    let live = desk.live();
    let bell = live.hook(&["--await-wake"]).spawn().unwrap();
    // It hangs its bell once it has had an answer.
    let threads = || fs::read_dir(format!("/proc/{}/task", bell.id())).unwrap().flatten();
    let is_bell =
        |it: fs::DirEntry| fs::read(it.path().join("comm")).is_ok_and(|name| name == b"bell\n");
    poll(|| threads().any(is_bell).then_some(())).unwrap();

    let address = site.served.url.replace("http://", "");
    drop(site.served);
    site.host.ok(&["agent", "send", "lumen", "meanwhile"]);
    let _served = Served::with(&site.host, &["--listen", &address]);
    assert_eq!(finish(bell).status.code(), Some(2));
}

#[test]
fn a_member_cannot_reach_an_agent_of_the_host_and_a_viewer_changes_nothing() {
    let site = Site::new();
    site.host.ok(&["agent", "send", "hosted", "first", "--thread=pr:1"]);
    site.host.ok(&["reminder", "add", "1d", "later", "-a", "hosted"]);
    let [viewer, member, admin] =
        [Role::Viewer, Role::Member, Role::Admin].map(|it| site.laptop(it).0);
    awakened(&member.0, "lumen");
    for (line, least) in [
        ("mission", Role::Viewer),
        ("agent status hosted", Role::Viewer),
        ("memory recall", Role::Viewer),
        ("memory remember shared", Role::Member),
        ("agent send lumen hello", Role::Member),
        ("reminder add 1d x -a lumen", Role::Member),
        ("document save plan text", Role::Member),
        ("document save soul text -a lumen", Role::Member),
        ("-a lumen", Role::Member),
        ("-a hosted", Role::Admin),
        ("agent send hosted hello", Role::Admin),
        ("agent send --thread=pr:1 reply", Role::Admin),
        ("agent send lumen yes --type=permission_grant", Role::Admin),
        ("agent mark 1 read -a hosted", Role::Admin),
        ("agent close pr:1", Role::Admin),
        ("memory remember -a hosted private", Role::Admin),
        ("reminder add 1d x -a hosted", Role::Admin),
        ("reminder cancel 2", Role::Admin),
        ("document save soul text -a hosted", Role::Admin),
        ("document save values text --identity", Role::Admin),
    ] {
        for (desk, role) in
            [(&viewer, Role::Viewer), (&member, Role::Member), (&admin, Role::Admin)]
        {
            desk.0.write("text", "Some text.");
            let output = finish(desk.sb(line).spawn().unwrap());
            let is_refused = String::from_utf8_lossy(&output.stderr).contains("needs the role");
            let expected = (role >= least, role < least);
            assert_eq!(
                (output.status.success(), is_refused),
                expected,
                "{role}: {line}: {output:?}"
            );
        }
    }
}

#[test]
fn the_server_trusts_nothing_that_a_machine_says_of_sessions() {
    let site = Site::new();
    let (desk, _) = site.laptop(Role::Member);
    let (live, other) = (desk.live(), site.served.user(Role::Member));
    let call =
        |name: &str, arguments| other.post(&format!("/api/store/{name}?machine=a"), arguments);
    assert_eq!(call("note_session", json!({"id": live.session, "note": "x"})).status, 403);
    let mut session = call("session", json!({"prefix": live.session})).json();
    session["host"] = json!({"process": {"pid": 1, "birth": "1"}});
    assert_eq!(call("record_session", json!({"session": session})).status, 403);
    session["id"] = "new".into();
    session["host"] = json!({"team": {"root": "/project", "team": "live", "member": "a"}});
    assert_eq!(call("record_session", json!({"session": session})).status, 400);

    // With no arguments, each is answered or refused.
    for name in Store::CALLS {
        assert!([200, 400].contains(&call(name, json!({})).status), "{name}");
    }
    assert_eq!(call("drop_all", json!({})).status, 404);
}

#[test]
fn without_its_server_or_its_login_a_machine_does_not_use_its_own_store() {
    let site = Site::new();
    let (mut desk, _) = site.laptop(Role::Member);
    let pin = desk.acting("", "echo $NBS_STORE");
    let live = desk.live();
    let Site { served, host, workspace } = site;
    served.log_in(&host, &served.owner(), &workspace);
    drop(served);

    host.ok(&["memory", "remember", "the host needs no server"]);
    for args in [&["sb"][..], &["memory", "remember", "x"], &["mission"]] {
        assert_has(&desk.0.exits(args, 1), &["no answer from", "help: "]);
    }
    assert_has(&live.on("UserPromptSubmit"), &["did not load", "no answer from"]);
    drop(live);

    Login::forget(&Home::at(&desk.0.home)).unwrap();
    assert_has(&desk.0.exits(&["memory", "remember", "x"], 1), &["there is no workspace"]);
    desk.0.environment.insert("NBS_STORE".into(), pin.trim().into());
    assert_has(&desk.0.exits(&["memory", "remember", "x"], 1), &["its login is gone"]);
    assert!(!desk.0.home.join("workspaces").exists());
}
