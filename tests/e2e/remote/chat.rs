//! `nbs-chat-remote`.

use std::fs;
use std::os::unix::fs::symlink;

use super::{Machines, ODD};
use crate::support::{NBS, Sshd};

#[test]
#[ignore = "needs sshd"]
fn the_far_chat_answers_as_a_local_one_does() {
    let mut both = Machines::with(Sshd::start());
    assert!(both.near.ok(&["nbs-chat-remote", "help"]).contains("NBS_CHAT_HOST"));
    assert!(both.near.exits(&["nbs-chat-remote", "read", "a"], 4).contains("is not set"));
    both.set("NBS_CHAT_HOST", "box");
    let file = both.odd_dir().join("live.chat");
    let file = file.to_str().unwrap();
    let chat = |args: &[&str], code| both.near.exits(&[&["nbs-chat-remote"], args].concat(), code);

    chat(&["read", file], 2);
    chat(&["create", file], 0);
    chat(&["create", file], 2);
    chat(&["poll", file, "bob", "--timeout=0"], 3);
    chat(&["read", file, "--unknown"], 4);
    for message in [ODD, "--help"] {
        chat(&["send", file, "ann", message], 0);
    }
    chat(&["send", file, "ann", "--", "-h"], 0);
    let long = "'".repeat(100_000);
    assert!(chat(&["send", file, "ann", &long], 4).contains("too long"));
    let sent = both.with_input(&["nbs-chat-remote", "send", file, "ann", "-"], long.as_bytes());
    assert!(sent.status.success(), "{sent:?}");

    let lines = chat(&["poll", file, "bob", "--json"], 0);
    let texts = lines
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["text"].take());
    assert_eq!(texts.collect::<Vec<_>>(), [ODD, "--help", "-h", &long]);
    for command in ["read", "participants"] {
        assert_eq!(chat(&[command, file], 0), both.sshd.far.ok(&["chat", command, file]));
    }
    both.sshd.cut();
    chat(&["read", file], 1);
}

#[test]
#[ignore = "needs sshd"]
fn each_variable_reaches_ssh() {
    let mut both = Machines::new();
    both.set("NBS_CHAT_HOST", "box");
    let help = ["nbs-chat-remote", "help", "send"];
    assert!(
        both.near.exits(&help, 1).contains("there is no \"nbs-chat\" on box\nhelp: run `cargo")
    );
    let program = both.odd_dir().join("nbs-chat");
    symlink(NBS, &program).unwrap();
    both.set("NBS_CHAT_BIN", program.to_str().unwrap());
    both.near.ok(&help);

    let key = both.near.project.join("my key");
    fs::rename(both.sshd.file("user_key"), &key).unwrap();
    both.near.exits(&help, 1);
    both.set("NBS_CHAT_KEY", key.to_str().unwrap());
    both.near.ok(&help);

    let closed = Sshd::without_nbs();
    closed.cut();
    both.sshd.configure(&format!("Port {}", closed.port()));
    both.near.exits(&help, 1);
    both.set("NBS_CHAT_PORT", "http");
    both.near.exits(&help, 4);
    both.set("NBS_CHAT_PORT", &both.sshd.port().to_string());
    both.set("NBS_CHAT_OPTS", "Ciphers=3des-cbc,aes128-ctr,Compression=yes");
    both.near.ok(&help);
    both.set("NBS_CHAT_OPTS", "Compression=yes,Ciphers=3des-cbc");
    assert!(both.near.exits(&help, 1).contains("no matching cipher"));
    both.set("NBS_CHAT_OPTS", "nonsense");
    both.near.exits(&help, 4);
}
