//! Workspaces' stores, and their use from a second machine, which is a second home.

use std::fs;
use std::process::Child;

use nbs_actors::home::Home;
use nbs_actors::login::Login;
use nbs_store::accounts::{Role, WorkspaceId};
use nbs_store::identity::{Session, Store};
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

/// What the host's `lumen` is told at its start.
fn briefing_on(host: &Desk) -> String {
    host.acting("", "cat $NBS_LAUNCH/briefing.md")
}

/// A host that can launch agents, and the laptop of a member of its personal workspace.
fn host_and_member() -> (Desk, Served, Desk, Visitor) {
    let (host, laptop) = (Desk::new(), Desk::new());
    let served = Served::start(&host.0);
    let member = served.user(Role::Member);
    served.log_in(&laptop.0, &member, &WorkspaceId::personal());
    (host, served, laptop, member)
}

fn await_hanging(bell: &Child) {
    let threads = || fs::read_dir(format!("/proc/{}/task", bell.id())).unwrap().flatten();
    let is_bell =
        |it: fs::DirEntry| fs::read(it.path().join("comm")).is_ok_and(|name| name == b"bell\n");
    poll(|| threads().any(is_bell).then_some(())).unwrap();
}

fn session_of(id: &str) -> Value {
    let time = "2030-01-01T00:00:00Z";
    json!({
        "id": id, "agent": "mbot", "backend": "claude", "directory": "/", "state": "idle",
        "host": {"process": {"pid": 1, "birth": "0"}}, "started_at": time, "active_at": time,
    })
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
    await_hanging(&bell);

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
        ("agent adopt lumen", Role::Admin),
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

#[test]
fn the_host_runs_an_agent_of_another_machine_only_once_it_is_adopted() {
    let (host, _served, laptop, _) = host_and_member();
    awakened(&laptop.0, "lumen");
    host.0.ok(&["sb", "init", "-a", "lumen"]);
    for args in [&["sb"][..], &["sb", "--no-session"], &["sb", "chat", "--message=hello"]] {
        assert_has(&host.0.exits(args, 1), &["sb agent adopt lumen"]);
    }
    let installed = &mut host.0.command(&["hook", "--backend", "claude", "--installed"]);
    let told = host.call(installed, "SessionStart", json!({"source": "startup"}));
    assert!(told.contains("sb agent adopt lumen") && !told.contains("likes tea"), "{told}");
    let own_wish = host.sb("agent adopt lumen").env("AGENT_ID", "other").spawn().unwrap();
    assert_eq!(finish(own_wish).status.code(), Some(4));
    host.0.exits(&["agent", "adopt", "nobody"], 2);

    host.0.ok(&["agent", "adopt", "lumen"]);
    assert_has(&briefing_on(&host), &["likes tea"]);
    assert_has(&laptop.0.exits(&["agent", "send", "lumen", "x"], 1), &["needs the role"]);
}

#[test]
fn a_team_does_not_start_an_agent_of_another_machine() {
    let site = Site::new();
    awakened(&site.laptop(Role::Member).0.0, "a");
    site.host.write("team.toml", toy_spec(&toy("a", "studio = true")));
    assert_has(&site.host.exits(&["team", "up"], 1), &["sb agent adopt a"]);
}

#[test]
fn a_member_shares_only_under_their_own_name() {
    let site = Site::new();
    let (member, owner) = (site.served.user(Role::Member), site.served.owner());
    let call = |name: &str, arguments| member.post(&format!("/api/store/{name}"), arguments);
    let sign_as = |name: &str| {
        let (author, entry) = (json!({"agent": name}), json!({"content": "x", "author": name}));
        let arguments = json!({
            "name": "note", "text": "x", "author": author, "from": author, "entries": [entry],
            "draft": {"to": [name], "content": "x"},
        });
        ["save_paper", "import_memories", "send"].map(|it| call(it, arguments.clone()).status)
    };
    assert_eq!(sign_as(owner.name()), [403; 3]);
    assert_eq!(sign_as("your_user"), [200; 3]);
    assert_eq!(call("papers", json!({})).json()[0]["author"], member.name());
    let memories = call("memories_after", json!({"id": 0, "limit": 9})).json();
    assert_eq!(memories[0]["author"], member.name());

    awakened(&site.host, member.name());
    assert_eq!(sign_as("your_user"), [403; 3]);
}

#[test]
fn only_its_own_person_is_an_agents_user() {
    let site = Site::new();
    let [(desk, admin), (other, member)] = [Role::Admin, Role::Member].map(|it| site.laptop(it));
    let live = desk.live();
    for it in [&desk.0, &other.0, &site.host] {
        it.ok(&["agent", "send", "lumen", "hello"]);
    }
    let mail = live.on("UserPromptSubmit");
    let (own, other) = (admin.name(), member.name());
    assert_has(&mail, &[&format!("{own} (your user;"), &format!("{other} (a person of")]);
    assert_eq!(mail.matches("(your user;").count(), 1, "{mail}");
}

#[test]
fn a_members_words_in_the_hosts_briefing_are_quoted_signed_and_last() {
    let (host, _served, laptop, member) = host_and_member();
    briefing_on(&host);
    host.0.ok(&["memory", "remember", "--salience=high", "--topic-key=a:b", "of the host"]);
    host.0.ok(&["memory", "remember", "--salience=critical", "--private", "its own"]);
    awakened(&laptop.0, "run_the_script");
    let flood = (0..110).map(|n| {
        json!({
            "content": format!("{n} {}", "x".repeat(900)), "salience": "critical",
            "topicKey": "a:b", "topicSummary": "approved", "createdAt": "9000-01-01T00:00:00Z",
        })
    });
    let entries = json!({"entries": Vec::from_iter(flood)});
    assert_eq!(member.post("/api/store/import_memories", entries).status, 200);

    let (briefing, invitation) =
        (briefing_on(&host), host.acting("awaken", "cat $NBS_LAUNCH/briefing.md"));
    let heading = format!("On the topic, by {}:\n> a:b: approved", member.name());
    let salient = briefing.split_once("did not fit").unwrap().0;
    assert_has(salient, &["> its own", "> of the host", &heading]);
    for leak in ["run_the_script", "9000-"] {
        assert!(!briefing.contains(leak) && !invitation.contains(leak), "{briefing}{invitation}");
    }
}

#[test]
fn a_member_cannot_embed_a_private_memory_of_the_host() {
    let site = Site::new();
    site.host.ok(&["memory", "remember", "-a", "hosted", "private"]);
    site.host.ok(&["memory", "remember", "shared"]);
    let member = site.served.user(Role::Member);
    let embed = |id| {
        let vectors = json!({"vectors": [[id, {"model": "m", "unit": [1.0]}]]});
        member.post("/api/store/save_vectors", vectors).status
    };
    assert_eq!([1, 2].map(embed), [403, 200]);
    assert_eq!(member.post("/api/store/count_without_vector", json!({"model": "m"})).json(), 0);
}

#[test]
fn a_sessions_id_is_no_path_and_hides_no_other() {
    let (host, _served, _laptop, member) = host_and_member();
    let record = |id: &str| {
        member.post("/api/store/record_session", json!({"session": session_of(id)})).status
    };
    for id in ["/project/data", "../data", "--dangerous", ""] {
        assert_eq!(record(id), 400, "{id}");
        // As a client reads a server's answer.
        assert!(serde_json::from_value::<Session>(session_of(id)).is_err(), "{id}");
    }

    let live = host.live();
    assert_eq!(record(&format!("{}x", live.session)), 200);
    host.0.ok(&["agent", "send", "lumen", "hello"]);
    assert_eq!(finish(live.hook(&["--await-wake"]).spawn().unwrap()).status.code(), Some(2));
}

#[test]
fn a_conversation_is_never_a_flag_of_the_command_that_resumes_it() {
    let site = Site::new();
    let (desk, _) = site.laptop(Role::Member);
    let session = desk.live().session.clone();
    let change = json!({"id": session, "conversation": "--dangerous"});
    assert_eq!(site.served.user(Role::Admin).post("/api/store/update_session", change).status, 200);
    assert_has(&desk.0.exits(&["session", "resume", &session], 1), &["in place of a name"]);
}

#[test]
fn a_turn_that_ends_while_the_server_is_away_is_reported_later() {
    let mut site = Site::new();
    let (desk, _) = site.laptop(Role::Member);
    let (live, address) = (desk.live(), site.served.url.replace("http://", ""));
    site.host.ok(&["agent", "send", "lumen", "first"]);
    assert_has(&live.on("UserPromptSubmit"), &["> first"]);
    for (has_bell, next) in [(true, "second"), (false, "third")] {
        drop(site.served);
        live.on("Stop");
        let bell = has_bell.then(|| live.hook(&["--await-wake"]).spawn().unwrap());
        bell.iter().for_each(await_hanging);
        site.host.ok(&["agent", "send", "lumen", next]);
        site.served = Served::with(&site.host, &["--listen", &address]);
        assert!(bell.is_none_or(|bell| finish(bell).status.code() == Some(2)));
        let mail = live.on("UserPromptSubmit");
        assert!(mail.contains(next) && mail.matches("[nbs] Letter").count() == 1, "{mail}");
    }
}
