//! `nbs-chat-init`, with a script in the place of Claude Code.

use std::fs;

use nbs_actors::spec::Permissions;

use crate::guests::project;
use crate::support::{NBS, Terminal, TestTeam};

#[track_caller]
fn init(team: &TestTeam, flags: &[&str], code: i32) -> String {
    team.exits(&[&["nbs-chat-init", "--name=app"], flags].concat(), code)
}

fn read(team: &TestTeam, path: &str) -> String {
    fs::read_to_string(team.project.join(path)).unwrap()
}

fn members(team: &TestTeam) -> Vec<String> {
    team.status().agents.into_iter().map(|agent| agent.name).collect()
}

#[test]
fn a_second_run_destroys_nothing() {
    let team = project();
    assert!(init(&team, &["--project-name=Primes"], 0).contains("safe defaults"));
    assert!(read(&team, ".nbs/scribe/app-log.md").contains("Project: Primes\n"));
    assert!(read(&team, ".nbs/events/config.yaml").contains("dedup-window: 300"));
    assert_eq!(read(&team, ".nbs/project-id").trim().len(), 4);
    team.ok(&["chat", "send", ".nbs/chat/app.chat", "sam", "keep this"]);
    team.write(".nbs/commands/nbs-medic.md", "Mine.");
    fs::remove_file(team.project.join(".nbs/commands/nbs-fixup.md")).unwrap();

    let again = init(&team, &["--force"], 0);
    assert!(again.contains("keep .nbs/commands/nbs-medic.md, which was edited"), "{again}");
    assert!(again.contains("not trusted, and permissions are `ask`"), "{again}");
    assert_eq!(read(&team, ".nbs/commands/nbs-medic.md"), "Mine.");
    assert!(read(&team, ".nbs/commands/nbs-fixup.md").contains("You are Fixup"));
    assert!(team.ok(&["chat", "read", ".nbs/chat/app.chat"]).contains("keep this"));
}

#[test]
fn a_dry_run_and_bad_arguments_change_nothing() {
    let team = project();
    let plan = init(&team, &["--dry-run", "--spawn-all", "--trust", "--compact-log"], 0);
    assert!(
        plan.contains("would create .nbs/chat/app.chat") && plan.contains("would start the team")
    );
    team.exits(&["nbs-chat-init"], 4);
    for name in ["--name=", "--name=../up", "--name=a b"] {
        assert!(team.exits(&["nbs-chat-init", name], 4).contains("help:"), "{name}");
    }
    for flags in [
        &["--root=nowhere"][..],
        &["--spawn-only"],
        &["--spawn-only", "--spawn-all"],
        &["--trust", "--no-trust"],
        &["--permissions=all"],
        &["--project-name=a\nb"],
    ] {
        init(&team, flags, 4);
    }
    assert!(!team.project.join(".nbs").exists());
    team.exits(&["team", "validate"], 4);
    team.write(".nbs", "in the way");
    assert!(init(&team, &[], 1).contains("cannot create"));
}

#[test]
fn linked_prompts_are_left_alone() {
    let team = project();
    let shared = team.project.join("shared");
    fs::create_dir_all(team.project.join("sub/.nbs")).unwrap();
    fs::create_dir(&shared).unwrap();
    std::os::unix::fs::symlink(&shared, team.project.join("sub/.nbs/commands")).unwrap();
    assert_eq!(init(&team, &["--root=sub"], 0).matches("which is a link").count(), 1);
    assert_eq!(fs::read_dir(shared).unwrap().count(), 0);
    team.ok(&["team", "validate", "--root=sub"]);
}

#[test]
fn the_project_runs_the_standard_team_with_its_answers_and_prompts() {
    let team = project();
    init(&team, &["--trust", "--permissions=auto"], 0);
    team.write(".nbs/commands/nbs-medic.md", "Mind the primes.");
    assert!(team.ok(&["team", "validate"]).starts_with("The standard team is valid: team app,"));
    team.ok(&["team", "up"]);
    let spec = team.dir().last_spec().unwrap();
    assert_eq!((spec.agents.len(), spec.staffing.oracles.len()), (7, 4));
    let medic = spec.agents[1].process.program.assistant().unwrap();
    assert_eq!((medic.trust_project, medic.permissions), (true, Permissions::Auto));
    let briefing = fs::read_to_string(team.dir().agent("medic").join("briefing.md")).unwrap();
    assert!(briefing.contains("Mind the primes.") && briefing.contains(".nbs/docs/tools.md"));

    assert!(!init(&team, &[], 0).contains("old answers"));
    assert!(init(&team, &["--no-trust"], 0).contains("keeps the old answers"));
    team.ok(&["team", "up"]);
    let spec = team.dir().last_spec().unwrap();
    assert!(!spec.agents[1].process.program.assistant().unwrap().trust_project);

    team.ok(&["team", "down"]);
    let worker = team.ok(&["workers", "spawn", "sieve", ".", "Count."]);
    team.wait_for_output(worker.trim(), "--permission-mode acceptEdits");
}

#[test]
fn a_first_worker_has_the_answers_too() {
    let team = project();
    init(&team, &["--permissions=auto"], 0);
    let worker = team.ok(&["workers", "spawn", "sieve", ".", "Count."]);
    assert_eq!(team.id().name, "app");
    team.wait_for_output(worker.trim(), "--permission-mode acceptEdits");
}

#[test]
fn spawn_flags_add_to_what_runs() {
    let team = project();
    init(&team, &["--spawn-pythia"], 0);
    assert_eq!(members(&team), ["pythia"]);
    init(&team, &["--spawn-only", "--spawn-scribe"], 0);
    assert_eq!(members(&team), ["scribe", "pythia"]);
    let scribe = team.pid("scribe");
    init(&team, &["--spawn-only", "--spawn-all"], 0);
    init(&team, &["--spawn-scribe"], 0);
    assert_eq!((members(&team).len(), team.pid("scribe")), (8, scribe));
}

#[test]
fn a_person_is_asked_once_and_never_under_force() {
    let team = project();
    let open = |flags: &[&str]| {
        Terminal::open(&team, NBS, &[&["chat-init", "--name=app"], flags].concat())
    };
    open(&["--force"]).wait_for("not trusted");
    let mut terminal = open(&[]);
    terminal.wait_for("Trust it?");
    terminal.press("y\n");
    terminal.wait_for("Permissions?");
    terminal.press("auto\n");
    terminal.wait_for("The project is ready");
    open(&[]).wait_for("is trusted, and permissions are `auto`");
    assert!(init(&team, &["--no-trust"], 0).contains("not trusted, and permissions are `auto`"));
}

#[test]
fn an_agent_cannot_widen_the_answers() {
    let team = TestTeam::start(
        "[[agent]]\nname = 'ann'\ncommand = ['sh', '-c', '''for flag in --trust --permissions=auto --no-trust; \
         do nbs-chat-init --name=app $flag; echo \"code $?\"; done; echo over; exec cat''']",
    );
    let output = team.wait_for_output("ann", "over");
    assert_eq!(output.matches("code 1").count(), 2, "{output}");
    assert!(output.contains("an agent may not trust") && output.contains("code 0"), "{output}");
    assert!(init(&team, &["--spawn-scribe"], 4).contains("team.toml has no team `app`"));
}

#[test]
fn only_a_long_log_is_compacted_and_its_decisions_are_still_found() {
    let team = project();
    init(&team, &[], 0);
    let (path, mut log) = (".nbs/scribe/app-log.md", read(&team, ".nbs/scribe/app-log.md"));
    log.extend((1..=100).map(|n| format!("\n---\n\n### D-{n} Choice {n}\n")));
    team.write(path, &log);
    init(&team, &["--compact-log"], 0);
    assert_eq!(read(&team, path), log);
    team.write(path, log + "\n---\n\n### D-101 Last\n");
    init(&team, &[], 0);
    assert!(read(&team, path).contains("D-101"));
    init(&team, &["--compact-log"], 0);
    assert!(
        read(&team, path).contains("Previous log: app-log-")
            && !read(&team, path).contains("D-101")
    );
    assert_eq!(team.ok(&["scribe-query", "--chat=.nbs/chat/app.chat", "--count"]).trim(), "101");
}

#[test]
fn each_page_that_the_manual_names_is_installed() {
    let team = project();
    init(&team, &[], 0);
    let manual = read(&team, ".nbs/docs/tools.md");
    let pages: Vec<_> = manual.split_whitespace().filter(|word| word.ends_with(".md")).collect();
    assert!(pages.contains(&"tasks.md"), "{manual}");
    for page in pages {
        assert!(team.project.join(".nbs/docs").join(page).is_file(), "{page}");
    }
}
