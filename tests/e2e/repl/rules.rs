//! The tool policy, skills and delegation.

use std::fs;
use std::os::unix::fs::symlink;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use nbs_store::identity::{Draft, Wake};
use serde_json::{Value, json};

use super::{Desk, assert_has, assert_lacks, letter};

fn memories(desk: &Desk) -> String {
    desk.0.ok(&["sb", "memory", "recall"])
}

#[test]
fn each_grant_lasts_as_long_as_it_says_for_the_model_and_for_pcp() {
    let mut desk = Desk::new();
    let file = desk.0.project.join("rules/policy.json");
    desk.0.environment.insert("INK_TOOL_POLICY_PATH".into(), file.clone().into());
    let lines = [
        "do: keep no-1",
        r#"/pcp remember {"content": "no-2"}"#,
        "/grant remember 2",
        r#"/pcp remember {"content": "yes-1"}"#,
        "do: keep yes-2; keep no-3",
        "/grant-session remember",
    ];
    assert_has(&desk.chat("", &lines, 1), &["needs a grant", "help: /grant remember"]);
    desk.chat("--attach-latest", &["do: keep yes-3"], 0);
    desk.chat("", &["do: keep no-4", "/tools privileged", "do: keep yes-4", "/allow remember"], 0);
    desk.chat("", &["do: keep yes-5", "/deny remember", "/deny recall"], 0);
    let said = desk.chat("--tools privileged", &["do: keep no-5", "/pcp recall", "/policy"], 1);
    assert_has(&said, &["denies `remember`", "denies `recall`", file.to_str().unwrap()]);
    assert_has(&memories(&desk), &["yes-1", "yes-2", "yes-3", "yes-4", "yes-5"]);
    assert_lacks(&memories(&desk), &["no-"]);

    for (policy, fault) in [
        (json!({"denyTool": []}), "unknown field `denyTool`"),
        (json!({"denyTools": ["Forget"]}), "no tool's name"),
        (json!({"writePaths": ["/src/["]}), "unclosed"),
    ] {
        fs::write(&file, policy.to_string()).unwrap();
        assert_has(&desk.chat("", &["hi"], 1), &[fault, "help: correct it"]);
    }
}

#[test]
fn the_write_allowlist_goes_by_where_a_path_leads() {
    let desk = Desk::new();
    fs::create_dir(desk.0.project.join("src")).unwrap();
    symlink("..", desk.0.project.join("src/up")).unwrap();
    let act = "do: for f in src/new/a.rs b.rs src/../b.rs src/up/b.rs src/new/../../b.rs; do edit $f; done";
    let said = desk.chat("", &["/path-allow-write src/**", act], 0);
    assert_has(&said, &["src/new/a.rs=0 b.rs=2 src/../b.rs=2 src/up/b.rs=2 src/new/../../b.rs=2"]);
}

#[test]
fn no_turn_starts_with_a_write_allowlist_that_would_not_hold() {
    let desk = Desk::new();
    fs::create_dir(desk.0.project.join(".claude")).unwrap();
    desk.0.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    let said = desk.chat("", &["hi", "/path-allow-write src/**", "again"], 1);
    assert_has(&said, &["**claude** here", "allowlist would not hold", "`disableAllHooks`"]);
    assert_lacks(&desk.given("prompt"), &["again"]);

    fs::create_dir(desk.0.project.join(".gemini")).unwrap();
    desk.0.write(".gemini/settings.json", r#"{"hooksConfig": {"enabled": false}}"#);
    assert_has(&desk.chat("", &["/backend gemini", "again"], 1), &["`hooksConfig.enabled`"]);
}

#[test]
fn a_denial_binds_the_commands_that_use_the_tool() {
    let lines = [
        "hi",
        "/bookmark",
        "/deny remember",
        "/eject last",
        "/deny inbox_send",
        "/delegate-send wren recall Sum it up",
    ];
    assert_has(&Desk::new().chat("", &lines, 1), &["denies `remember`", "denies `inbox_send`"]);
}

#[test]
fn neither_sb_nor_a_team_gives_its_cli_the_secret() {
    let desk = Desk::new();
    desk.0.ok(&["sb"]);
    assert_lacks(&desk.given("environment"), &["a made-up secret"]);

    let mut team = crate::guests::project();
    team.environment.insert("INK_DELEGATION_SECRET".into(), "a made-up secret".into());
    let ready = r"printf '\033]7501;state=idle\033\\'";
    team.write(
        "claude",
        format!("#!/bin/sh\n{ready}\necho secret=$INK_DELEGATION_SECRET.\nread _"),
    );
    team.up("[[agent]]\nname = 'a'\nbackend = 'claude'\n");
    assert_has(&team.wait_for_output("a", "."), &["secret=."]);
}

#[test]
fn a_skill_is_in_the_briefing_while_it_is_active_and_allowed() {
    let desk = Desk::new();
    for (base, dir) in
        [(&desk.0.home, ".claude/skills/glaze"), (&desk.0.project, ".ink/skills/fire")]
    {
        fs::create_dir_all(base.join(dir)).unwrap();
        fs::write(base.join(dir).join("SKILL.md"), format!("Guidance of {dir}")).unwrap();
    }
    let active = |lines: &[&str], code| {
        desk.chat("--attach-latest", &[lines, &["hi"]].concat(), code);
        let briefing = desk.given("briefing");
        ["Guidance of .claude", "Guidance of .ink"].map(|it| briefing.contains(it))
    };
    assert_has(
        &desk.chat("", &["/skills"], 0),
        &["fire   ready  untrusted", "glaze  ready  trusted"],
    );
    assert_eq!(active(&["/skill-use glaze", "/skill-use fire"], 0), [true, true]);
    assert_eq!(active(&["/skill-trust trusted-only"], 0), [true, false]);
    assert_eq!(active(&["/skill-trust all", "/skill-allow f*"], 0), [false, true]);
    assert_eq!(active(&["/skill-allow *", "/path-allow-read ~/.claude/**"], 0), [true, false]);
    assert_eq!(active(&["/skill-clear", "/skill-use fire"], 1), [false, false]);
}

#[test]
fn a_delegated_task_has_its_scopes_and_nothing_else() {
    let desk = Desk::new();
    let act = "do: keep yes-1; call recall {}; echo secret=$INK_DELEGATION_SECRET.";
    let send = format!("/delegate-send lumen Remember {act}");
    let said = desk.chat("-a wren", &[&send, "/delegate-show", "/delegate-verify last"], 0);
    assert_has(
        &said,
        &["Sent as letter 1", r#""sub": "lumen""#, "valid: wren lets lumen use remember"],
    );

    let said = desk.chat(
        "--tools privileged --non-interactive --message 'do: call inbox_read {}'",
        &[],
        0,
    );
    assert_has(&said, &["Delegated tasks are left out"]);
    assert_has(&said, &["`recall` is outside this task's delegation", "secret=."]);
    assert_has(&desk.given("args"), &["--tools=\n"]);
    assert_lacks(&desk.given("args"), &["--dangerously"]);
    assert_lacks(&fs::read_to_string(desk.transcript()).unwrap(), &["eyJ"]);
    // Its grant has ended with its turn.
    desk.chat("--attach-latest", &["do: keep no-1"], 0);
    assert_has(&memories(&desk), &["yes-1"]);
    assert_lacks(&memories(&desk), &["no-1"]);

    desk.chat("-a wren", &["/delegate-send lumen backend build it"], 0);
    desk.chat("--tools privileged", &[], 0);
    assert_has(&desk.given("prompt"), &["build it"]);
    assert_lacks(&desk.given("args"), &["--tools=", "--dangerously"]);
}

#[test]
fn a_bad_token_grants_nothing() {
    let (desk, now) = (Desk::new(), jiff::Timestamp::now().as_second());
    let token = |secret: &str, changes: Value| {
        let mut claims = json!({"v": 1, "iss": "wren", "sub": "lumen", "scopes": ["backend", "remember"],
            "iat": now, "exp": now + 900, "jti": "0123456789abcdef"});
        changes.as_object().unwrap().iter().for_each(|(key, it)| claims[key] = it.clone());
        let header = Header { typ: Some("PCP-DELEGATION".into()), ..Header::new(Algorithm::HS256) };
        let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
        json!(jsonwebtoken::encode(&header, &claims, &key).unwrap())
    };
    let signed = |changes| token("a made-up secret", changes);
    let cases = [
        (token("another secret", json!({})), "signature does not match"),
        (signed(json!({"exp": now - 1})), "has expired"),
        (signed(json!({"iat": now + 600})), "in the future"),
        (signed(json!({"exp": now + 90_000})), "more than a day"),
        (signed(json!({"iss": "aster"})), "not its sender"),
        (signed(json!({"sub": "aster"})), "is for aster"),
        (signed(json!({"threadKey": "pr:1"})), "another thread"),
        (json!(7), "no delegation token"),
    ];
    let act_on = |token: Value, memory: &str| {
        let metadata = Some(json!({"delegationToken": token}));
        desk.post(Draft { metadata, ..letter(&format!("do: keep {memory}"), Wake::Usual) });
        desk.chat("--tools privileged", &[], 0)
    };
    for (token, why) in cases {
        assert_has(&act_on(token, "no-1"), &["grants nothing", why]);
        assert_has(&desk.given("args"), &["--tools=\n"]);
    }
    act_on(signed(json!({})), "yes-1");
    assert_has(&memories(&desk), &["yes-1"]);
    assert_lacks(&memories(&desk), &["no-1"]);
}
