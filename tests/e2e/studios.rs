//! `sb init`, `studio`, `hooks` and `permissions`, and what the doctor says of them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::mcp::Client;
use crate::scripts::assert_has;
use crate::support::{NBS, TestTeam};

const CLAUDE: &str = ".claude/settings.local.json";

/// With one commit, a HOME of its own, and a name that needs quoting.
fn repository() -> TestTeam {
    let mut team = TestTeam::at("home", "it's a $repo");
    let is_inherited = |name: &str| name.starts_with("GIT_") || name == "AGENT_ID";
    team.environment.retain(|name, _| !is_inherited(&name.to_string_lossy()));
    team.environment.insert("HOME".into(), team.home.clone().into());
    fs::write(team.home.join(".gitconfig"), "[user]\nname = t\nemail = t@example.com\n").unwrap();
    sh(&team, "git init -qb main && echo a > a && git add a && git commit -qm first");
    team
}

/// A script that has `sb`, and must succeed.
#[track_caller]
fn sh(team: &TestTeam, script: &str) -> String {
    let script = format!("sb() {{ \"$0\" sb \"$@\"; }}\n{script}");
    let output = team.program("sh").args(["-ec", &script, NBS]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn inside(team: &TestTeam, name: &str, script: &str) -> String {
    sh(team, &format!("eval \"$(sb ws cd {name})\"\n{script}"))
}

fn place(team: &TestTeam, name: &str) -> PathBuf {
    format!("{}--{name}", team.project.display()).into()
}

fn put(dir: &Path, file: &str, text: &str) {
    fs::create_dir_all(dir.join(file).parent().unwrap()).unwrap();
    fs::write(dir.join(file), text).unwrap();
}

fn text(dir: &Path, file: &str) -> String {
    fs::read_to_string(dir.join(file)).unwrap()
}

fn parsed(dir: &Path, file: &str) -> Value {
    serde_json::from_str(&text(dir, file)).unwrap()
}

#[test]
fn a_studio_is_furnished_and_git_sees_none_of_it() {
    let team = repository();
    team.write(".env.local", "KEY=1\n");
    team.write(".mcp.json", r#"{"mcpServers": {"mine": {"command": "x"}}}"#);
    sh(&team, "sb init -a wren; sb permissions auto");
    sh(&team, "sb ws create auth -a Lumen -b codex -br feat/auth -p Logins -t reviewer");
    let dir = place(&team, "auth");
    let identity = parsed(&dir, ".ink/identity.json");
    let keys = ["agentId", "backend", "branch", "description", "context", "createdBy"];
    let values = ["lumen", "codex", "feat/auth", "Logins", "studio-auth", "t@example.com"];
    assert_eq!(keys.map(|key| identity[key].as_str().unwrap()), values);
    assert_has(&text(&dir, ".ink/ROLE.md"), &["You review"]);
    assert_eq!(text(&dir, ".env.local"), "KEY=1\n");
    let servers = json!({"mine": {"command": "x"}, "nbs": {"command": NBS, "args": ["mcp"]}});
    assert_eq!(parsed(&dir, ".mcp.json")["mcpServers"], servers);
    assert_has(&inside(&team, "auth", "sb permissions show"), &["Bash(rm -rf *)  (auto)"]);
    assert_eq!(inside(&team, "auth", "sb hooks status").matches("installed").count(), 13);
    assert_eq!(inside(&team, "auth", "git add -A; git status --porcelain"), "");

    inside(&team, "auth", "mkdir deep; cd deep; sb studio create 'UI  Work!'");
    assert_has(&sh(&team, "sb studio list"), &["lumen/studio/main-ui-work", "Logins"]);
    assert!(place(&team, "UI  Work!").is_dir());
    assert_has(&team.exits(&["studio", "create", "auth"], 1), &["exists already"]);
    assert_has(&team.exits(&["studio", "create", "../x"], 1), &["cannot name a studio"]);
    assert_has(&team.exits(&["studio", "create", "x", "--branch=-f"], 1), &["name a branch"]);
    assert_has(&team.exits(&["studio", "create", "x", "-t", "no"], 1), &["builder, reviewer"]);
    sh(&team, "sb studio clean auth");
    assert!(!dir.exists());
}

#[test]
fn files_that_the_project_has_committed_stay_out_of_a_studios_commits() {
    let team = repository();
    team.write(".mcp.json", "{}\n");
    put(&team.project, ".ink/identity.json", r#"{"agentId": "wren"}"#);
    sh(&team, "git add -A; git commit -qm settings; sb studio create s -a aster");
    assert_eq!(parsed(&place(&team, "s"), ".ink/identity.json")["agentId"], "aster");
    assert_eq!(inside(&team, "s", "git add -A; git status --porcelain"), "");
    sh(&team, "sb studio clean s");
}

#[test]
fn work_is_lost_only_by_force() {
    let team = repository();
    sh(&team, "git config status.showUntrackedFiles no; sb studio create s");
    inside(&team, "s", "echo b > draft; echo KEY=2 > .env.local");
    for action in ["remove", "clean"] {
        assert_has(
            &team.exits(&["studio", action, "s"], 1),
            &["?? draft", ".env.local", "--force"],
        );
    }
    inside(&team, "s", "rm .env.local; git add draft; git commit -qm 'Keep me'");
    assert_has(&sh(&team, "sb studio status"), &["0 uncommitted file(s), 1 unmerged"]);
    assert_has(&team.exits(&["studio", "clean", "s"], 1), &["unmerged", "Keep me"]);
    sh(&team, "sb studio remove s; sb studio create s");
    assert_eq!(text(&place(&team, "s"), "draft"), "b\n");

    inside(&team, "s", "git checkout -q --detach; git commit -q --allow-empty -m Adrift");
    assert_has(&team.exits(&["studio", "remove", "s"], 1), &["Adrift"]);
    sh(&team, "sb studio clean s --force");
    assert_eq!(sh(&team, "git branch"), "* main\n");

    put(&place(&team, "plain"), "file", "mine");
    assert_has(&team.exits(&["studio", "remove", "plain", "--force"], 1), &["no studio"]);
    assert_eq!(text(&place(&team, "plain"), "file"), "mine");
}

#[test]
fn a_branch_that_was_only_borrowed_outlives_the_studio() {
    let team = repository();
    sh(&team, "git checkout -qb feature; sb studio create m -br main");
    assert_has(&sh(&team, "sb studio clean m"), &["Kept branch main"]);
    sh(&team, "sb studio create m -br main");
    fs::remove_dir_all(place(&team, "m")).unwrap();
    sh(&team, "sb studio clean m --force; sb studio create n -br new; sb studio clean n");
    assert_eq!(sh(&team, "git branch"), "* feature\n  main\n");
}

#[test]
fn work_that_git_does_not_see_is_lost_only_by_force() {
    let team = repository();
    sh(&team, "sb studio create s -t builder");
    let dir = place(&team, "s");
    inside(&team, "s", "git update-index --assume-unchanged a");
    for file in [".ink/ROLE.md", ".mcp.json", "a"] {
        let before = text(&dir, file);
        put(&dir, file, r#"{"mcpServers": {"mine": {}}}"#);
        assert_has(&team.exits(&["studio", "remove", "s"], 1), &[&format!(" {file}")]);
        put(&dir, file, &before);
    }
    put(&dir, ".ink/notes.md", "mine");
    assert_has(&team.exits(&["studio", "remove", "s"], 1), &["!! .ink/notes.md"]);
    fs::remove_file(dir.join(".ink/notes.md")).unwrap();
    sh(&team, "sb studio remove s");
}

#[test]
fn an_agent_stays_itself_through_the_launcher_of_another() {
    let team = repository();
    sh(&team, "sb studio create s -a lumen");
    inside(&team, "s", "sb studio cli");
    for (name, mark, owner) in [
        ("a", "", "lumen"),
        ("b", "INK_SESSION_ID=1", "wren"),
        ("c", "NBS_LAUNCH=x", "wren"),
        ("d", "NBS_HANDLE=wren", "wren"),
    ] {
        sh(&team, &format!("AGENT_ID=wren {mark} ~/.ink/bin/sb-lumen studio create {name}"));
        assert_eq!(parsed(&place(&team, name), ".ink/identity.json")["agentId"], owner);
    }
}

#[test]
fn an_awakened_agent_takes_the_place_of_the_placeholder_only() {
    let team = repository();
    let owner_after = |name: &str| {
        let mut command = team.command(&["mcp"]);
        command.env("NBS_AWAKENING", "claude");
        let document = json!({"name": name, "document": "self", "text": "I am new"});
        Client::of(command).call("identity_save", document).unwrap();
        parsed(&team.project, ".ink/identity.json")["agentId"].clone()
    };
    sh(&team, "sb init");
    assert_eq!(owner_after("wren"), "wren");
    assert_eq!(owner_after("sb"), "wren");
    sh(&team, "sb init -a sb");
    assert_eq!(owner_after("lumen"), "sb");
}

#[test]
fn a_studio_whose_directory_was_deleted_can_be_made_again_or_cleaned() {
    let team = repository();
    for _ in 0..2 {
        sh(&team, "sb studio create s");
        fs::remove_dir_all(place(&team, "s")).unwrap();
    }
    assert_has(
        &sh(&team, "sb studio list; sb studio clean s; sb ws list"),
        &["(missing)", "no studios"],
    );
}

#[test]
fn hooks_and_rules_come_and_go_and_leave_the_users_as_they_were() {
    let team = repository();
    let mine = r#"{
    // Mine.
    "permissions": {
        "allow": ["WebSearch"]
    },
    "hooks": {
        "Stop": [
            { "hooks": [{ "type": "command", "command": "make lint" }] }
        ]
    }
}
"#;
    put(&team.project, CLAUDE, mine);
    assert_has(&sh(&team, "sb permissions auto --dry-run"), &["Would add 15"]);
    assert_eq!(text(&team.project, CLAUDE), mine);
    sh(&team, "sb hooks install; sb permissions auto");
    let merged = text(&team.project, CLAUDE);
    assert_has(&merged, &["// Mine.", "make lint", "PreCompact", "--backend claude --installed"]);
    sh(&team, "sb hooks install; sb permissions auto");
    assert_eq!(text(&team.project, CLAUDE), merged);
    sh(&team, "sb hooks uninstall; sb permissions reset");
    assert_eq!(text(&team.project, CLAUDE), mine);

    assert_eq!(sh(&team, "sb hooks install --force >&2; cat .ink/claude-*.bak"), mine);
    assert!(!text(&team.project, CLAUDE).contains("make lint"));
}

#[test]
fn init_merges_and_changes_nothing_if_one_file_is_unsound() {
    let team = repository();
    let dir = &team.project;
    for (file, bad) in [
        (CLAUDE, "{,"),
        (CLAUDE, r#"{"hooks": 1}"#),
        (".mcp.json", "[]"),
        (".codex/config.toml", "a = "),
    ] {
        put(dir, file, bad);
        assert_has(&team.exits(&["init", "-b", "claude"], 1), &[file, "not changed"]);
        assert_eq!(text(dir, file), bad);
        fs::remove_file(dir.join(file)).unwrap();
        assert_eq!(sh(&team, "git status --porcelain --ignored"), "");
    }
    let config = "# Mine.\nmodel = 'm' # Fast.\n\n[mcp_servers.other]\ncommand = 'x'\n";
    put(dir, ".codex/config.toml", config);
    put(dir, ".ink/identity.json", r#"{"agentId": "wren", "runtime": {"a": 1}}"#);
    sh(&team, "sb init -b gemini");
    assert_has(&text(dir, ".codex/config.toml"), &[config, "[mcp_servers.nbs]", "AGENT_ID"]);
    assert_eq!(parsed(dir, ".ink/identity.json")["runtime"], json!({"a": 1}));
    assert_has(&text(dir, ".gemini/settings.json"), &["BeforeAgent", "mcpServers"]);
}

#[test]
fn all_means_each_worktree_with_its_own_backend() {
    let team = repository();
    sh(&team, "sb studio create s -b codex; sb hooks uninstall --all");
    assert!(!sh(&team, "sb hooks status --all").contains("installed"));
    inside(&team, "s", "sb hooks install --all");
    // Codex reads those of the main worktree.
    let exists = |dir: &Path| [CLAUDE, ".codex/hooks.json"].map(|file| dir.join(file).exists());
    assert_eq!([exists(&team.project), exists(&place(&team, "s"))], [[true, true], [false, false]]);
}

#[test]
fn the_agent_is_found_upward_or_in_the_users_settings() {
    let team = repository();
    let owner = |prefix: &str, name: &str| {
        sh(&team, &format!("mkdir -p deep; cd deep; {prefix} sb studio create {name} -b codex"));
        parsed(&place(&team, name), ".ink/identity.json")["agentId"].clone()
    };
    assert_eq!(owner("", "a"), "sb");
    put(&team.home, ".ink/config.json", r#"{"agentMapping": {"claude-code": "x", "codex": "y"}}"#);
    assert_eq!(owner("", "b"), "y");
    put(&team.project, ".ink/identity.json", r#"{"agentId": "wren"}"#);
    assert_eq!(owner("", "c"), "wren");
    assert_eq!(owner("export AGENT_ID=aster;", "d"), "aster");
    put(&team.project, ".ink/identity.json", "{");
    assert_has(&team.exits(&["studio", "create", "e"], 1), &[".ink/identity.json", "line 1"]);
}

#[test]
fn a_launcher_runs_in_its_studio_and_the_doctor_mends_what_has_gone_stale() {
    let mut team = repository();
    // Git, and none of the agents' CLIs for the doctor to start.
    let bin = team.home.join("path");
    fs::create_dir(&bin).unwrap();
    for name in ["sh", "git"] {
        std::os::unix::fs::symlink(which::which(name).unwrap(), bin.join(name)).unwrap();
    }
    team.environment.insert("PATH".into(), bin.into());
    sh(&team, "sb init; sb studio create s -a lumen");
    inside(
        &team,
        "s",
        "sb studio cli; sb studio cli --name sb-dev; sb studio cli --name sb-dev --unlink",
    );
    assert!(!team.home.join(".ink/bin/sb-dev").exists());
    assert_has(
        &sh(&team, "cd /; sh ~/.ink/bin/sb-lumen hooks status"),
        &["--s/.gemini/settings.json"],
    );
    put(&team.home, ".ink/bin/other", "mine");
    assert_has(&team.exits(&["studio", "cli", "--name", "other"], 1), &["not a launcher"]);

    for (dir, file) in [(&team.project, CLAUDE), (&team.home, ".ink/bin/sb-lumen")] {
        put(dir, file, &text(dir, file).replace(NBS, "/gone/nbs"));
    }
    assert_has(&team.exits(&["sb", "doctor"], 1), &["call another nbs", "has gone", "mends 2"]);
    team.ok(&["sb", "doctor", "--fix"]);
    assert_has(&team.ok(&["doctor"]), &["call this nbs", "runs this nbs", "memories is whole"]);
    sh(&team, "sb studio remove s");
    assert!(!team.home.join(".ink/bin/sb-lumen").exists());

    put(&team.project, ".ink/identity.json", "{}");
    assert_has(&team.exits(&["doctor"], 1), &["identity.json", "agentId"]);
}
