//! The input is a chat file, its cursors, its positions and an edited text, parted by `\x1e`.

#![no_main]

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use libfuzzer_sys::fuzz_target;
use nbs_store::chat::{Chat, Error, Filter, Message, Mode, Query, Reach, Start};

fuzz_target!(|input: &[u8]| {
    let mut parts = input.split(|&byte| byte == 0x1e);
    let [file, cursors, positions, edited] = [(); 4].map(|()| parts.next().unwrap_or_default());
    let root = tempfile::tempdir().unwrap();
    // The search for a bus ends at the first one.
    fs::create_dir_all(root.path().join(".nbs/events")).unwrap();
    let directory = root.path().join(".nbs/chat");
    fs::create_dir(&directory).unwrap();
    for (name, bytes) in
        [("", &chat_file(file)[..]), (".cursors", cursors), (".positions", positions)]
    {
        fs::write(directory.join(format!("c.chat{name}")), bytes).unwrap();
    }
    let (chat, reader) = (Chat::at(directory.join("c.chat")), "bo".parse().unwrap());
    let read = || chat.read(&Query::new(Start::Live));

    let page = match read() {
        Err(Error::NotAChat(_)) => return,
        page => page.unwrap(),
    };
    let hits = chat.search(&Filter::default(), Reach::Live).unwrap().remove(0);
    assert_eq!((&hits.messages, &hits.corrupt), (&page.messages, &page.corrupt));
    for message in &page.messages {
        assert!(!message.to_string().contains(|c: char| c.is_control() && !"\n\t".contains(c)));
        message.mentions();
    }
    chat.unread(&reader).unwrap();

    let draft = chat.draft().unwrap();
    let edit = chat.edit(&draft, draft.text().as_bytes()).unwrap();
    assert_eq!((edit.changed, edit.removed, edit.added), (0, 0, 0));

    let foreseen = chat.repair(Mode::DryRun).unwrap().damage.len();
    assert_eq!(chat.repair(Mode::Apply).unwrap().damage.len(), foreseen);
    let number = chat.send(&"ana".parse().unwrap(), b"last").unwrap();
    let is_last = |message: &Message| message.number == number && message.text == b"last";
    let after = read().unwrap();
    assert!(after.messages.starts_with(&page.messages) && after.corrupt.is_empty());

    match chat.edit(&draft, edited) {
        // A repair is a change that overtakes an edit.
        Err(Error::Overtaken) => assert!(foreseen > 0),
        Ok(_) | Err(Error::Draft { .. }) => {}
        Err(error) => panic!("{error}"),
    }
    assert!(after.messages.last().is_some_and(is_last));
    assert!(chat.unread(&reader).unwrap().last().is_some_and(|last| last.text == b"last"));
});

/// Helps the fuzzer along: a line that starts with `~` is encoded, and most inputs get a header.
fn chat_file(input: &[u8]) -> Vec<u8> {
    let header = if input.starts_with(b"=") { "" } else { "=== nbs-chat ===\n---\n" };
    let lines = input.split(|&byte| byte == b'\n').map(|line| match line.strip_prefix(b"~") {
        Some(record) => BASE64_STANDARD.encode(record).into_bytes(),
        None => line.to_vec(),
    });
    [header.as_bytes(), &lines.collect::<Vec<_>>().join(&b'\n')].concat()
}
