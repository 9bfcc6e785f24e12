//! What an agent inherits, and what a team leaves on disk.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nbs_actors::status::State;

use crate::access::paths_under;
use crate::scripts::*;
use crate::support::{NBS, TestTeam, poll};

#[test]
fn an_agent_is_told_who_and_where_it_is() {
    let script = r#"echo "$NBS_HANDLE|$NBS_ROOT|$NBS_CHAT|$PWD|$OWN|${TMUX-no tmux}"; sleep 300"#;
    let mut team = TestTeam::new();
    team.environment.insert("TMUX".into(), "outer".into());
    fs::create_dir(team.project.join("sub")).unwrap();
    team.up(&agent("a", "cwd = 'sub'\nenv = { OWN = '$literal' }", script));
    let (root, chat) = (team.project.display(), team.chat_file());
    let expected = format!("a|{root}|{chat}|{root}/sub|$literal|no tmux\n");
    assert_eq!(team.wait_for_output("a", "\n"), expected);
}

#[test]
fn a_program_is_found_and_run_as_a_shell_would() {
    let team = TestTeam::new();
    let script = |content| {
        fs::set_permissions(team.write("tool", content), Permissions::from_mode(0o755)).unwrap()
    };
    // With no `#!` line, libc copies the argument list onto the stack for `sh`.
    script(r#"echo "$# arguments"; exec sleep 300"#);
    let (arguments, root) = ("'x',".repeat(50_000), team.project.display());
    team.up(&format!(
        "[[agent]]\nname = 'a'\ncommand = ['tool', {arguments}]\n\
         env = {{ PATH = '{root}:/usr/bin:/bin' }}"
    ));
    assert_eq!(team.wait_for_output("a", "\n"), "50000 arguments\n");

    script("#!/no/such/interpreter\n");
    let refusal = team.exits(&["team", "kick", "a"], 1);
    assert!(refusal.contains("or the interpreter on its `#!` line, was not found"), "{refusal}");
}

#[test]
fn an_agent_gets_the_users_file_limit_and_no_signal_settings_or_descriptors() {
    let team = TestTeam::new();
    let spec = |name| format!("[[agent]]\nname = '{name}'\ncommand = ['sleep', '300']\n");
    team.write("team.toml", spec("a"));
    let careless = r#"ulimit -Sn 333; trap '' HUP INT QUIT TERM; exec "$0" team up 7< team.toml"#;
    let up = team.program("sh").args(["-c", careless, NBS]).output().unwrap();
    assert!(up.status.success(), "{up:?}");
    // The runtime has raised its own limit, and starts the guardian that the second comes from.
    team.guardian().kill();
    team.up(&(spec("a") + &spec("b")));

    for name in ["a", "b"] {
        let proc = PathBuf::from(format!("/proc/{}", team.pid(name)));
        let field = |file: &str, key: &str| {
            let text = fs::read_to_string(proc.join(file)).unwrap();
            let rest = text.lines().find_map(|line| line.strip_prefix(key)).unwrap();
            rest.split_whitespace().next().unwrap().to_owned()
        };
        assert_eq!(field("limits", "Max open files"), "333");
        for mask in ["SigIgn:", "SigBlk:"] {
            // Those from 32 on are libc's own, or real-time.
            let standard = u64::from_str_radix(&field("status", mask), 16).unwrap() & 0x7fff_ffff;
            assert_eq!(standard, 0, "{mask}");
        }
        // The loader has a few open for a moment.
        let has_three = || (fs::read_dir(proc.join("fd")).unwrap().count() == 3).then_some(());
        poll(has_three).expect("it has inherited a descriptor");
    }
}

#[test]
fn a_flood_of_output_takes_bounded_disk_and_keeps_its_end() {
    let flood = r"head -c 45000000 /dev/zero | tr '\0' x; printf '\nthe end\n'";
    let team = TestTeam::start(&agent("a", "restart = 'temporary'", flood));
    let status = team.wait_for_state("a", State::Stopped);

    let files = paths_under(&team.dir().agent("a"));
    let mebibytes = files.iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() >> 20;
    assert!((24..=32).contains(&mebibytes), "{mebibytes} MiB in {files:?}");
    assert_eq!(status.last_exit.unwrap().output.last().unwrap(), "the end");
    assert_eq!(team.ok(&["team", "logs", "a", "--last", "1"]), "the end\n");
}

/// With a budget, a hook waits its turn on the disk, and so for any save of the one before.
const TOOL_USER: &str = r#"#!/bin/bash
id=$(grep -oP -- '--session-id \K\S+' <<<"$*")
use_tools() {
    for _ in 1 2 3; do
        echo '{"hook_event_name":"PreToolUse","tool_name":"Read","session_id":"'$id'","transcript_path":"'$PWD'/none"}' | nbs-hook
    done
}
printf '\033]7501;state=idle\033\\'
read -r state
use_tools; ln "$state" before; use_tools
[ "$state" -ef before ] && echo "file kept." || echo "file replaced."
read -r
"#;

#[test]
fn a_tool_call_that_changes_nothing_saves_nothing() {
    let team = crate::guests::project();
    team.write("claude", TOOL_USER);
    team.up("[[agent]]\nname = 'a'\nbackend = 'claude'\ntoken_budget = 1000\n");
    let state = team.dir().path().join("state.json");
    team.ok(&["ts", "send", &team.agent("a").session, state.to_str().unwrap()]);
    assert_has(&team.wait_for_output("a", "file "), &["file kept."]);
}
