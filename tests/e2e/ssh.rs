//! The command lines that we give to ssh, against a real sshd.

use std::fs;
use std::io::Write;
use std::process::{Command, Output, Stdio};

use nbs_runtime::ssh::{self, Ssh};

use crate::support::{Sshd, finish};

const SHELLS: [&str; 5] = ["bash", "dash", "zsh", "fish", "tcsh"];
const WORDS: [&str; 12] = [
    "",
    "a  b",
    "it's \"so\"",
    "$(touch made) `touch made` $HOME",
    "two\nlines\n",
    "-n",
    r"\ \\ \' \0101 \c \",
    "!! !x",
    "~ * {a,b} ; | & # %s",
    "\x1b[2J\r\t\x017",
    "naïve 日本語",
    "'",
];

fn output(sshd: &Sshd, mut command: Command, input: &str) -> Output {
    command.env("PATH", sshd.path());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    finish(child)
}

#[track_caller]
fn printed(sshd: &Sshd, command: Command, input: &str) -> String {
    let output = output(sshd, command, input);
    assert!(output.status.success(), "{output:?}\n{:?}", fs::read_to_string(sshd.file("sshd.log")));
    String::from_utf8(output.stdout).unwrap()
}

fn explained(sshd: &Sshd, ssh: &Ssh) -> String {
    let Output { status, stderr, .. } = output(sshd, ssh.nbs(&["--version"]), "");
    ssh::explain(ssh.host(), status, &String::from_utf8_lossy(&stderr))
}

#[test]
#[ignore = "needs sshd, zsh, fish and tcsh"]
fn words_arrive_as_they_are_whatever_the_login_shell() {
    let sshd = Sshd::without_nbs();
    let words = [&["printf", "<%s>"][..], &WORDS].concat();
    let expected: String = WORDS.iter().map(|word| format!("<{word}>")).collect();
    for shell in SHELLS {
        sshd.set_shell(shell);
        assert_eq!(printed(&sshd, Ssh::to(&sshd.host()).run(&words), ""), expected, "{shell}");
    }
}

#[test]
#[ignore = "needs sshd, zsh, fish and tcsh"]
fn a_profile_sets_variables_but_neither_prints_nor_reads() {
    let sshd = Sshd::without_nbs();
    let user = sshd.far_user();
    fs::create_dir_all(user.join(".config/fish")).unwrap();
    let posix = "echo hello; cat; cd /; export FROM='the profile'\n";
    let fish = "if status is-login; echo hello; cat; set -x FROM 'the profile'; end\n";
    let csh = "echo hello; setenv FROM 'the profile'\n";
    for (name, text) in [
        (".profile", posix),
        (".zprofile", posix),
        (".config/fish/config.fish", fish),
        (".login", csh),
    ] {
        fs::write(user.join(name), text).unwrap();
    }
    for shell in SHELLS {
        sshd.set_shell(shell);
        let command = Ssh::to(&sshd.host()).logged_in(&["sh", "-c", "echo $FROM $PWD; cat"]);
        let expected = format!("the profile {}\ninput", user.display());
        assert_eq!(printed(&sshd, command, "input"), expected, "{shell}");
    }
}

#[test]
#[ignore = "needs sshd"]
fn nbs_is_found_by_the_profile_or_where_cargo_puts_it() {
    let sshd = Sshd::start();
    let ssh = Ssh::to(&sshd.host());
    assert!(printed(&sshd, ssh.nbs(&["--version"]), "").starts_with("nbs "));

    let cargo = sshd.far_user().join(".cargo");
    fs::create_dir(&cargo).unwrap();
    fs::rename(sshd.far_bin(), cargo.join("bin")).unwrap();
    assert!(printed(&sshd, ssh.nbs(&["--version"]), "").starts_with("nbs "));

    fs::remove_dir_all(cargo).unwrap();
    assert!(explained(&sshd, &ssh).contains("not installed on box\nhelp: run `cargo install"));
}

#[test]
#[ignore = "needs sshd"]
fn host_keys_are_checked_whatever_the_user_says() {
    let sshd = Sshd::start();
    sshd.configure("StrictHostKeyChecking no\nNoHostAuthenticationForLocalhost yes");
    let lax = |host: &str| Ssh::to(&host.parse().unwrap()).option("StrictHostKeyChecking=no");
    assert!(
        explained(&sshd, &lax("stranger")).contains("of stranger is not known\nhelp: run `ssh")
    );

    let other_key = fs::read_to_string(sshd.file("user_key.pub")).unwrap();
    fs::write(sshd.file("known_hosts"), format!("box {other_key}")).unwrap();
    assert!(explained(&sshd, &lax("box")).contains("of box has changed"));
}

#[test]
#[ignore = "needs sshd"]
fn a_cut_link_and_a_refused_key_are_explained() {
    let sshd = Sshd::start();
    let ssh = Ssh::to(&sshd.host());
    sshd.cut();
    assert!(explained(&sshd, &ssh).starts_with("cannot reach box: Connection "));
    sshd.restore();
    assert_eq!(printed(&sshd, ssh.run(&["echo", "back"]), ""), "back\n");

    fs::write(sshd.file("user_key.pub"), "").unwrap();
    assert!(explained(&sshd, &ssh).contains("ssh-copy-id box"));
}

#[test]
#[ignore = "needs sshd"]
fn the_users_connection_sharing_applies() {
    let sshd = Sshd::without_nbs();
    let socket = sshd.file("master");
    sshd.configure(&format!(
        "ControlMaster auto\nControlPersist 60\nControlPath {}",
        socket.display()
    ));
    sshd.configure("RequestTTY force\nRemoteCommand tmux");
    for _ in 0..3 {
        assert_eq!(printed(&sshd, Ssh::to(&sshd.host()).run(&["cat"]), "a\n"), "a\n");
    }
    assert_eq!(sshd.connections(), 1);
}

#[test]
#[ignore = "needs sshd"]
fn the_far_side_goes_with_its_sshd() {
    let sshd = Sshd::start();
    let spec = "[[agent]]\nname = \"a\"\ncommand = [\"sleep\", \"1000\"]\n";
    let spec = sshd.far.write("team.toml", spec);
    printed(&sshd, Ssh::to(&sshd.host()).nbs(&["team", "up", spec.to_str().unwrap()]), "");
    let far = sshd.far_processes();
    assert!(far.len() >= 4, "{far:?}");
    drop(sshd);
    assert!(!far.iter().any(|process| process.is_alive()));
}
