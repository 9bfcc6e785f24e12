//! `nbs-remote-session`, and the tools that work through a session.

use std::fs;
use std::ops::Deref;

use super::git::{commit, git};
use super::{Machines, ODD};
use crate::support::{finish, in_dir};

/// Machines with a session named `far`, in a directory with an odd name.
struct LoggedIn {
    both: Machines,
    handle: String,
}

impl LoggedIn {
    fn new() -> Self {
        let both = Machines::new();
        both.odd_dir();
        fs::write(both.sshd.far_user().join(".profile"), "cd /; export FROM=profile").unwrap();
        let handle =
            both.near.ok(&["nbs-remote-session", "box", "--name=far", &format!("--cwd={ODD}")]);
        both.near.ok(&["chat", "create", "team.chat"]);
        Self { handle: handle.trim_end().into(), both }
    }

    #[track_caller]
    fn tool(&self, name: &str, args: &[&str], code: i32) -> String {
        self.near.exits(&[&[&format!("nbs-remote-{name}"), "far"], args].concat(), code)
    }
}

impl Deref for LoggedIn {
    type Target = Machines;

    fn deref(&self) -> &Machines {
        &self.both
    }
}

impl Drop for LoggedIn {
    fn drop(&mut self) {
        self.near.run(&["ts", "kill", &self.handle]);
    }
}

#[test]
#[ignore = "needs sshd"]
fn a_session_is_a_login_shell_whose_commands_complete() {
    let far = LoggedIn::new();
    let ts = |args: &[&str]| far.near.ok(&[&["ts", args[0], &far.handle], &args[1..]].concat());
    assert_eq!(far.near.ok(&["ts", "list"]), format!("{}\talive\tfar\tssh box\n", far.handle));
    ts(&["send", "echo $$ >~/shell; echo $FROM >here; (exit 7)"]);
    assert_eq!(ts(&["wait-complete"]), "7\n");
    assert_eq!(fs::read(far.sshd.far_user().join(ODD).join("here")).unwrap(), b"profile\n");
    let shell = far.far_process("shell").unwrap();
    ts(&["kill"]);
    shell.wait_for_exit();
    for (name, args) in [("build", &["true"][..]), ("diff", &[]), ("status", &[])] {
        far.tool(name, args, 2);
    }
}

#[test]
#[ignore = "needs sshd"]
fn a_login_that_fails_leaves_no_session() {
    let both = Machines::new();
    let login =
        |args: &[&str], code| both.near.exits(&[&["nbs-remote-session"], args].concat(), code);
    assert!(login(&["stranger"], 1).contains("host key of stranger is not known"));
    assert!(login(&["box", "--cwd=$(touch made)"], 2).contains("cannot enter"));
    login(&["box", "--name=a b"], 2);
    login(&["--", "-v"], 2);
    both.sshd.cut();
    assert!(login(&["box"], 1).contains("cannot reach box: Connection"));
    assert_eq!(both.near.ok(&["ts", "list", "--all"]), "");
}

#[test]
#[ignore = "needs sshd"]
fn a_build_ends_when_its_command_does_and_not_at_what_looks_like_a_prompt() {
    let far = LoggedIn::new();
    let build = |command| far.tool("build", &[command, "--quiet"], 0);
    assert_eq!(build("printf '$ '; sleep 0.2; echo 'é\t!!' # a comment\nX=kept"), "$ é\t!!\n");
    assert_eq!(build("printf $X; (exit 3)"), "kept\nwarning: the build exited with 3\n");
    assert_eq!(far.near.ok(&["ts", "wait-complete", "far"]), "3\n");
    assert!(build("echo 'unclosed").ends_with("exited with 2\n"));
    assert_eq!(build(&format!("echo {} | wc -c", "x".repeat(20_000))), "20001\n");
    for flag in ["--prompt=(", "--poll=0", "--timeout=soon", "--chat=team.chat"] {
        far.tool("build", &["touch ~/made", flag], 4);
    }
    far.tool("build", &["touch ~/made", "--chat=absent", "--handle=ann"], 1);
    assert!(far.tool("build", &["exit"], 1).contains("before the command had finished"));
}

#[test]
#[ignore = "needs sshd"]
fn a_build_shows_chat_messages_while_it_runs() {
    let far = LoggedIn::new();
    let log = far.near.project.join("log");
    let shown = |text| {
        in_dir(&far.near.project, || fs::read_to_string(&log).ok().filter(|all| all.contains(text)))
            .unwrap()
    };
    let args = [
        "nbs-remote-build",
        "far",
        "echo begun; read -s; echo done",
        "--chat=team.chat",
        "--handle=ann",
        "--poll=1000",
    ];
    let build = far.near.command(&args).stdout(fs::File::create(&log).unwrap()).spawn().unwrap();
    shown("begun");
    far.near.ok(&["chat", "send", "team.chat", "bob", "stop that"]);
    shown("bob: stop that");
    far.near.ok(&["ts", "send", "far", ""]);
    assert!(finish(build).status.success());
    assert_eq!(shown("done").matches("stop that").count(), 1);
    assert_eq!(far.near.ok(&["chat", "read", "team.chat", "--unread=ann"]), "");
}

#[test]
#[ignore = "needs sshd"]
fn a_timeout_interrupts_our_command_and_no_other() {
    let far = LoggedIn::new();
    let slow = "sh -c 'echo $$ >~/slow; exec sleep 1000'";
    let said = far.tool("build", &[slow, "--timeout=2.5", "--poll=1"], 3);
    assert!(said.starts_with('.') && said.contains("it was interrupted"), "{said}");
    assert!(far.far_process("slow").is_none());

    far.near.ok(&["ts", "send", "far", &slow.replace("slow", "other")]);
    let other = far.far_process("other").unwrap();
    for name in ["diff", "status"] {
        assert!(far.tool(name, &["--timeout=0.1"], 3).contains("has not begun"));
    }
    assert!(other.is_alive());
}

#[test]
#[ignore = "needs sshd"]
fn a_session_of_plain_ssh_will_do_and_so_will_any_prompt() {
    let both = Machines::new();
    let handle = both.near.ok(&["ts", "create", "--name=far", "ssh -t box 'PS1=\"ready> \" dash'"]);
    let far = LoggedIn { both, handle: handle.trim_end().into() };
    far.near.ok(&["ts", "wait-pattern", "far", "ready> "]);
    let said =
        far.tool("build", &["sleep 0.2; echo $((6 * 7))", "--prompt=^ready>[[:space:]]*$"], 0);
    assert!(said.ends_with("\n42\n"), "{said}");
    assert_eq!(far.tool("build", &["echo marked", "--quiet"], 0), "marked\n");
    // With no line editor, this is more than the terminal takes in a line.
    let long = format!("echo {} | wc -c", "x".repeat(20_000));
    assert_eq!(far.tool("build", &[&long, "--quiet"], 0), "20001\n");
}

#[test]
#[ignore = "needs sshd"]
fn diff_and_status_print_what_git_does_and_can_post_it() {
    let far = LoggedIn::new();
    let dir = far.sshd.far_user().join(ODD);
    for name in ["diff", "status"] {
        assert!(far.tool(name, &[], 1).contains("not a git repository"));
        far.tool(name, &["--chat=team.chat"], 4);
        far.near.exits(&[&format!("nbs-remote-{name}"), "unknown"], 2);
    }
    git(&dir, &["init", "-b", "main"]);
    commit(&dir, "first");
    commit(&dir, "second");
    fs::write(dir.join(ODD), "staged\n").unwrap();
    git(&dir, &["add", "."]);
    fs::write(dir.join("file"), format!("$ \n\tlong {}\r\n", "é".repeat(200))).unwrap();

    let path = format!("--path={ODD}");
    let cases: [(&[&str], &[&str]); 4] = [
        (&[], &[]),
        (&["--staged", "--stat"], &["--cached", "--stat"]),
        (&["--commit=HEAD~1"], &["HEAD~1"]),
        (&["--commit=HEAD", &path], &["HEAD", "--", ODD]),
    ];
    for (ours, gits) in cases {
        assert_eq!(far.tool("diff", ours, 0), git(&dir, &[&["diff"], gits].concat()));
    }
    assert!(
        far.tool("diff", &["--staged", "--last=1"], 0).starts_with("+staged\nwarning: the first")
    );
    far.tool("diff", &["--commit=--output=made"], 4);
    far.tool("diff", &["--commit=$(touch ~/made)"], 1);

    far.tool("build", &["cd"], 0);
    let posting = [&format!("--cwd={ODD}"), "--chat=team.chat", "--handle=ann"];
    let status = far.tool("status", &posting, 0);
    assert!(status.starts_with("Branch: main\n") && status.contains(" M file\n"), "{status}");
    far.tool("diff", &posting, 0);
    far.tool("diff", &[posting[0], "--chat=absent", "--handle=ann"], 1);
    let chat = far.near.ok(&["chat", "read", "team.chat"]);
    assert!(chat.contains("Branch: main") && chat.contains("-second"), "{chat}");
    assert_eq!(far.tool("build", &["echo ${PWD##*/}", "--quiet"], 0), "user\n");
}

#[test]
#[ignore = "needs sshd"]
fn claude_remote_lists_the_far_sessions() {
    let both = Machines::with(crate::support::Sshd::start());
    both.sshd.far.up("[[agent]]\nname = 'ann'\ncommand = ['cat']\n");
    assert!(
        both.near.ok(&["nbs-claude-remote", "--host=box", "--list"]).contains("\talive\tnbs-ann-")
    );
}

#[test]
#[ignore = "needs sshd"]
fn a_prompt_that_never_matches_is_not_blamed_on_the_command() {
    let said = LoggedIn::new().tool("build", &["true", "--prompt=never$", "--timeout=1"], 3);
    assert!(said.contains("no last line matched --prompt"), "{said}");
}
