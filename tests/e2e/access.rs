//! What other local users can reach, and where the launch environment ends up.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use base64::prelude::*;

use crate::scripts::*;
use crate::support::{NBS, Terminal, TestTeam, finish};

const SECRET: &str = "made-up-secret-7f3a9c";

/// Shows its arguments, and that it has the secret, without giving that away.
const WITNESS: &str = r#"echo "args: $*"; echo "length ${#API_KEY}"; sleep 300 & wait"#;

/// Prints each of its arguments that its user may read or write. To connect is to write.
const PROBE: &str = r#"for path; do
    if [ -r "$path" ]; then echo "read $path"; fi
    if [ -w "$path" ]; then echo "write $path"; fi
done"#;

/// Everything below a directory, but for links.
pub fn paths_under(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let paths = entries.flat_map(|entry| match entry.file_type().unwrap() {
        kind if kind.is_dir() => [vec![entry.path()], paths_under(&entry.path())].concat(),
        kind if kind.is_symlink() => Vec::new(),
        _ => vec![entry.path()],
    });
    paths.collect()
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

impl TestTeam {
    /// Runs a script that must succeed, in which `nbs` is the program under test.
    #[track_caller]
    fn shell(&self, script: &str) {
        let script = format!("nbs() {{ \"$0\" \"$@\"; }}\n{script}");
        let output = finish(self.program("sh").args(["-exc", &script, NBS]).spawn().unwrap());
        assert!(output.status.success(), "{output:?}\n{}", self.diagnosis());
    }

    fn stored_paths(&self) -> Vec<PathBuf> {
        [paths_under(&self.home), paths_under(&self.project.join(".nbs"))].concat()
    }

    /// Leaves something in every kind of store, under a umask that protects nothing.
    fn use_every_store(&self) {
        let workers = "[workers]\ncommand = ['sh', '-c', 'echo working; nbs-workers finish done']";
        self.write("team.toml", format!("[team]\nname = 'live'\n{workers}\n{}", idle(&["a"])));
        self.shell("umask 0; nbs chat-init --name=live; nbs team up");
        let mut chat = File::options().append(true).open(self.chat_file()).unwrap();
        let line = BASE64_STANDARD.encode("sam|1700000000: old") + "\n";
        chat.write_all(line.repeat(2000).as_bytes()).unwrap();
        self.shell(
            r#"umask 0
            nbs chat send .nbs/chat/live.chat sam 'one too many'
            nbs chat read .nbs/chat/live.chat --unread=sam
            nbs bus publish .nbs/events ci failed high 'linker error'
            nbs scribe-log .nbs/scribe/live-log.md Keep --participants=sam --rationale=Why
            nbs task add Parse
            nbs claim src/lexer.rs
            nbs hub init . Goal
            nbs ts create 'sleep 300'
            nbs digest-spawn .nbs/chat/live.chat --wait
            nbs workers spawn job . Count >worker"#,
        );
        self.parting_of(fs::read_to_string(self.project.join("worker")).unwrap().trim());
        let sit = r#"umask 0; exec "$0" chat-terminal .nbs/chat/live.chat sam"#;
        let mut terminal = Terminal::open(self, "sh", &["-c", sit, NBS]);
        terminal.wait_for("sam>");
        terminal.press("/pause\r");
        terminal.wait_for("The team is paused");
    }

    /// What a user with no account and no group may do with these paths.
    fn open_to_a_stranger(&self, paths: &[PathBuf]) -> BTreeSet<String> {
        let mut probe = self.program("setpriv");
        probe.args(["--reuid=54321", "--regid=54321", "--clear-groups"]);
        let output = finish(probe.args(["sh", "-c", PROBE, "sh"]).args(paths).spawn().unwrap());
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().lines().map(Into::into).collect()
    }

    #[track_caller]
    fn assert_secret_is_kept(&self) {
        // JSON spells bytes as a list of numbers.
        let as_list = serde_json::to_string(SECRET.as_bytes()).unwrap();
        let mut forms = vec![SECRET.into(), as_list.trim_matches(['[', ']']).to_owned()];
        // Chats are in base64, whose spelling depends on where the groups of three bytes begin.
        forms.extend((0..3).map(|skipped| {
            BASE64_STANDARD.encode(SECRET.as_bytes()[skipped..].as_chunks::<3>().0.as_flattened())
        }));
        let command_lines = fs::read_dir("/proc").unwrap().flatten();
        let command_lines = command_lines.map(|process| process.path().join("cmdline"));
        let files = [paths_under(&self.home), paths_under(&self.project)].concat();
        assert!(files.iter().any(|file| file.ends_with("state.json")), "{files:?}");
        for path in files.into_iter().chain(command_lines).filter(|path| path.is_file()) {
            let bytes = fs::read(&path).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            assert!(!forms.iter().any(|form| text.contains(form)), "{path:?}");
        }
    }
}

#[test]
#[ignore = "needs root, to play a second user"]
fn as_root_another_user_can_read_and_write_nothing_of_a_team() {
    // The user may have made `.nbs/`, and then its mode is theirs to choose.
    for premade in [&[][..], &[".nbs"]] {
        let team = TestTeam::new();
        let mut public = vec![team.home.clone(), team.project.clone()];
        public.extend(premade.iter().map(|name| team.project.join(name)));
        public.push(team.home.parent().unwrap().into());
        for dir in &public {
            fs::create_dir_all(dir).unwrap();
            set_mode(dir, 0o755);
        }
        team.use_every_store();

        let mut paths = team.stored_paths();
        let kinds = ["-archive.chat", ".event", "-log.md", "/tasks", "/hub/", "/digests/", "/job-"];
        assert_has(&format!("{paths:?}"), &kinds);
        assert_has(&format!("{paths:?}"), &["claims", "history", "/sessions/", "runtime.log"]);
        let is_socket =
            |path: &&PathBuf| path.metadata().is_ok_and(|it| it.file_type().is_socket());
        assert!(paths.iter().filter(is_socket).count() >= 3, "{paths:?}");

        // These show that the probe finds what is open.
        let [notice, guestbook] = [team.home.join("notice"), team.project.join("guestbook")];
        for (file, mode) in [(&notice, 0o644), (&guestbook, 0o622)] {
            fs::write(file, "").unwrap();
            set_mode(file, mode);
        }
        public.push(notice);
        let mut expected: BTreeSet<_> =
            public.iter().map(|path| format!("read {}", path.display())).collect();
        expected.insert(format!("write {}", guestbook.display()));
        paths.extend(public.into_iter().chain([guestbook, team.project.join(".nbs")]));
        assert_eq!(team.open_to_a_stranger(&paths), expected);
    }
}

#[test]
fn a_secret_in_the_environment_is_in_no_file_and_no_command_line() {
    let assistants = ["claude", "codex", "gemini"];
    let mut team = crate::guests::project();
    team.environment.insert("API_KEY".into(), SECRET.into());
    // Like its HOME, so that what is written there is searched too.
    team.environment.insert("TMPDIR".into(), team.project.clone().into());
    let command = format!("command = ['sh', '-c', '{WITNESS}']");
    let mut spec = format!("[workers]\n{command}\n[[oracle]]\nname = 'pythia'\n{command}\n");
    spec += &agent("plain", "", WITNESS);
    team.up(&spec);
    for name in assistants {
        set_mode(&team.write(name, format!("#!/bin/sh\n{WITNESS}")), 0o755);
        spec += &format!("[[agent]]\nname = 'on-{name}'\nbackend = '{name}'\n");
    }
    team.write("team.toml", spec);
    let agents = ["plain", "on-claude", "on-codex", "on-gemini"];
    let has_it = format!("length {}", SECRET.len());

    // The stand-ins never say that they are ready, so this does not return.
    let mut up = team.command(&["team", "up"]).spawn().unwrap();
    agents.iter().for_each(|name| drop(team.wait_for_output(name, &has_it)));
    team.wait_for_output(&team.spawn("wait"), &has_it);
    team.ok(&["team", "oracle", "pythia"]);
    team.wait_for_output("pythia", &has_it);
    let session = team.ok(&["ts", "create", WITNESS]);
    team.ok(&["ts", "wait-pattern", session.trim(), &has_it]);
    team.assert_secret_is_kept();
    up.kill().unwrap();
    up.wait().unwrap();

    team.runtime().kill();
    // From another path, so that the guardian is replaced too.
    let successor = team.home.with_file_name("nbs");
    team.shell(&format!("cp \"$0\" {successor:?}; {successor:?} upgrade"));
    for name in agents {
        team.process(name).kill();
        team.wait_for_outputs(name, &has_it, 2);
    }
    team.assert_secret_is_kept();
    team.ok(&["team", "down"]);
    team.assert_secret_is_kept();
}

#[test]
fn an_agent_has_the_umask_of_its_up_and_not_the_runtimes() {
    let team = TestTeam::new();
    let spec = |name| agent(name, "", "umask; sleep 300");
    team.write("team.toml", spec("a"));
    team.shell("umask 002; nbs team up");
    team.write("team.toml", spec("a") + &spec("b"));
    team.shell("umask 057; nbs team up");
    team.wait_for_output("a", "0002");
    team.wait_for_output("b", "0057");

    team.runtime().kill();
    team.crash("b");
    team.wait_for_outputs("b", "0057", 2);
}
