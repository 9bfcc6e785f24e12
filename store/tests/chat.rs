//! The chat's files under what other programs, editors and crashes do to them.

#[path = "chat/archives.rs"]
mod archives;
#[path = "chat/mirrors.rs"]
mod mirrors;
#[path = "chat/revisions.rs"]
mod revisions;

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use nbs_store::chat::{Chat, Handle, Message, Mode, Part, Position, Query, Start};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

const ARCHIVE: &str = "live-20260504-093000-archive.chat";

struct Fixture {
    chat: Chat,
    _root: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        // The search for a bus covers ten levels, and must not leave the fixture.
        let chat = Chat::at(root.path().join("d/".repeat(10)).join("live.chat"));
        chat.ensure().unwrap();
        Self { chat, _root: root }
    }

    /// A chat as the original tools leave it, in which each message's text is its number.
    fn with(numbers: Range<u64>) -> Self {
        let fixture = Self::new();
        fixture.put("live.chat", original_file(numbers));
        fixture
    }

    fn path(&self, name: &str) -> PathBuf {
        self.chat.path().with_file_name(name)
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path("new"), content).unwrap();
        fs::rename(self.path("new"), self.path(name)).unwrap();
    }

    fn get(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn append(&self, text: &str) {
        write!(File::options().append(true).open(self.chat.path()).unwrap(), "{text}").unwrap();
    }

    fn send(&self, text: &str) -> u64 {
        self.chat.send(&handle("ana"), text.as_bytes()).unwrap()
    }

    fn texts(&self) -> Vec<String> {
        self.chat.since(0).unwrap().iter().map(text).collect()
    }

    fn position(&self, reader: &str) -> (u64, u64) {
        let position = self.chat.positions().unwrap().remove(reader).unwrap_or_default();
        (position.offered, position.confirmed)
    }

    fn names(&self, part: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path("")).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.contains(part)).collect()
    }

    fn assert_holds(&self, numbers: Range<u64>) {
        let messages = self.chat.since(0).unwrap();
        assert!(messages.iter().map(|message| message.number).eq(numbers));
        assert!(messages.iter().all(|message| text(message) == message.number.to_string()));
    }

    fn assert_header_is_right(&self, participants: &str) {
        let file = self.get("live.chat");
        let lines: Vec<_> = file.lines().map(str::trim_end).collect();
        let length = format!("file-length: {}", file.len());
        assert_eq!(lines[3..6], [&length, &format!("participants: {participants}"), "---"]);
    }
}

fn handle(name: &str) -> Handle {
    name.parse().unwrap()
}

fn text(message: &Message) -> String {
    String::from_utf8_lossy(&message.text).into_owned()
}

fn line(record: &str) -> String {
    BASE64_STANDARD.encode(record) + "\n"
}

fn original_file(numbers: Range<u64>) -> String {
    let posts = numbers.end;
    let body: String = numbers.map(|n| line(&format!("ana|1777887000: {n}"))).collect();
    let file = |length: usize| {
        format!(
            "=== nbs-chat ===\nlast-writer: ana\nlast-write: 2026-05-04T09:30:00+0000\n\
             file-length: {length}\nparticipants: ana({posts})\n---\n{body}"
        )
    };
    file(file(file(0).len()).len())
}

#[test]
fn every_historical_variant_is_read_and_preserved() {
    let fixture = Fixture::new();
    let body = [
        &line("ana|1777887000|c2ln: signed"),
        "\nplain text\n    \n",
        &line("bo: untimed: yes"),
        &line("no separator"),
        &line("cy|soon: bad epoch"),
    ]
    .concat();
    let header = "\u{feff}=== nbs-chat ===\nlast-writer:\nx: y\nparticipants: (none)\n---\n";
    fixture
        .put("live.chat", format!("{header}{body}").replace('\n', "\r\n").replace("=\r", "= \r"));

    let check = || {
        let page = fixture.chat.read(&Query::new(Start::Live)).unwrap();
        let shown: Vec<_> = page.messages.iter().map(|m| format!("{} {m}", m.number)).collect();
        let expected =
            ["0 [2026-05-04T09:30:00Z] ana: signed", "3 bo: untimed: yes", "5 cy: bad epoch"];
        assert_eq!(shown[..3], expected);
        assert_eq!(page.corrupt, [1]);
    };
    check();
    assert_eq!(fixture.send("new"), 6);
    check();
    fixture.assert_header_is_right("ana(2), bo(1), cy(1)");
}

#[test]
fn sends_append_in_place() {
    let fixture = Fixture::new();
    let file = File::open(fixture.chat.path()).unwrap();
    (0..120).for_each(|n| assert_eq!(fixture.send(&n.to_string()), n));
    assert_eq!(file.metadata().unwrap().nlink(), 1, "the file was replaced");
    fixture.assert_holds(0..120);
    fixture.assert_header_is_right("ana(120)");
}

#[test]
fn a_crowd_fits() {
    let fixture = Fixture::new();
    let crowd: Vec<_> = (0..300).map(|n| handle(&format!("participant-number-{n}"))).collect();
    for member in &crowd {
        let number = fixture.chat.send(member, b"here").unwrap();
        fixture.chat.offer(member, number + 1).unwrap();
    }
    let list: Vec<_> = crowd.iter().map(|member| format!("{member}(1)")).collect();
    fixture.assert_header_is_right(&list.join(", "));
    assert_eq!(fixture.position("participant-number-299"), (300, 0));
}

#[test]
fn a_send_that_died_at_any_byte_leaves_no_trace_or_all_of_itself() {
    let lost = line("bo|1777887000: never acknowledged");
    for cut in 1..=lost.len() {
        let fixture = Fixture::with(0..1);
        fixture.append(&lost[..cut]);
        let is_whole = cut == lost.len();
        assert_eq!(fixture.texts().len(), 1 + usize::from(is_whole));
        assert_eq!(fixture.send("next"), 1 + u64::from(is_whole));
        fixture.assert_header_is_right(if is_whole { "ana(2), bo(1)" } else { "ana(2)" });
    }
}

#[test]
fn unterminated_lines_from_elsewhere_are_kept() {
    let whole = original_file(0..2);
    for (file, expected, kept) in [
        (whole.trim_end().to_owned(), &["0", "1", "next"][..], ""),
        (whole.clone() + "a note", &["0", "1", "next"], "\na note\n"),
        (whole[..whole.len() - 5].to_owned(), &["0", "next"], " (cut short)\n"),
    ] {
        let fixture = Fixture::new();
        fixture.put("live.chat", file);
        fixture.send("next");
        assert_eq!(fixture.texts(), expected);
        assert!(fixture.get("live.chat").contains(kept));
    }
}

/// The chat as saved by an editor that trims lines and drops the final newline.
fn trimmed(file: &str) -> String {
    file.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

#[test]
fn an_editor_that_trims_harms_no_message() {
    let saves: [fn(&str) -> String; 2] = [trimmed, |file| file.trim_end().to_owned()];
    // Base64 ends differently for each of these lengths.
    for text in ["a", "ab", "abc"] {
        for save in saves {
            let fixture = Fixture::with(0..1);
            fixture.send(text);
            fixture.put("live.chat", save(&fixture.get("live.chat")));
            assert_eq!(fixture.texts(), ["0", text]);
            assert_eq!(fixture.chat.end().unwrap(), 2);
            assert_eq!(fixture.send("next"), 2);
            assert_eq!(fixture.texts(), ["0", text, "next"]);
        }
    }
}

#[test]
fn a_cut_message_never_reads_as_a_shorter_one() {
    let fixture = Fixture::new();
    fixture.send(&"long ".repeat(60));
    let file = fixture.get("live.chat");
    for cut in 2..300 {
        fixture.put("live.chat", &file[..file.len() - cut]);
        assert!(fixture.texts().is_empty(), "{cut}");
    }
}

#[test]
fn trimming_after_a_repair_shifts_no_number() {
    let fixture = Fixture::with(0..1);
    fixture.append("junk!\n");
    fixture.chat.repair(Mode::Apply).unwrap();
    fixture.chat.offer(&handle("bo"), fixture.send("unread")).unwrap();
    fixture.put("live.chat", trimmed(&fixture.get("live.chat")) + "\n");
    let page = fixture.chat.read(&Query::new(Start::Unread(handle("bo")))).unwrap();
    assert_eq!(page.messages.iter().map(|message| message.number).collect::<Vec<_>>(), [3]);
}

#[test]
fn repair_rebuilds_a_header_and_leaves_other_files_alone() {
    let whole = original_file(0..2);
    let headless = whole.split_once("---\n").unwrap().1.to_owned();
    for file in [format!("oops\n{whole}"), whole.replace("---\n", ""), headless] {
        let fixture = Fixture::new();
        fixture.put("live.chat", &file);
        let foreseen = fixture.chat.repair(Mode::DryRun).unwrap().damage;
        assert_eq!(fixture.get("live.chat"), file);
        let repair = fixture.chat.repair(Mode::Apply).unwrap();
        assert_eq!(repair.damage, foreseen);
        assert!(fs::read_to_string(repair.copy.unwrap()).unwrap().ends_with(&file));
        assert_eq!(fixture.texts()[..2], ["0", "1"]);
        assert_eq!(fixture.send("next"), 3);
        fixture.assert_header_is_right("ana(3), chat-repair(1)");
    }
    let (fixture, notes) = (Fixture::new(), format!("A chat\nlooks like\nthis:\n{whole}"));
    fixture.put("live.chat", &notes);
    assert!(fixture.chat.repair(Mode::Apply).is_err());
    assert_eq!(fixture.get("live.chat"), notes);
}

#[test]
fn a_dropped_last_line_is_kept_in_a_copy() {
    let fixture = Fixture::with(0..1);
    fixture.append("hello");
    assert_eq!(fixture.send("next"), 1);
    let [copy] = &fixture.names("removed")[..] else { panic!("not one copy") };
    assert!(fixture.get(copy).ends_with("---\nhello\n"));
}

#[test]
fn archiving_keeps_numbers_and_unread_messages() {
    let fixture = Fixture::with(0..1999);
    fixture.put("live.chat.cursors", "#\nbo=4\ncy=1500\ncy=7\n");
    fixture.send("1999");
    assert!(fixture.names("archive").is_empty());
    fixture.send("2000");

    let [archive] = &fixture.names("archive")[..] else { panic!("not one archive") };
    let content = fixture.get(archive);
    assert!(content.contains(&format!("length: {}\nparticipants: (archived)\n", content.len())));
    assert_eq!((content.lines().count(), fixture.get("live.chat").lines().count()), (1006, 1007));
    assert!(fixture.get("live.chat.cursors").ends_with("read\ncy=500\n"));
    fixture.assert_header_is_right("ana(2001)");
    fixture.assert_holds(0..2001);
    assert_eq!(fixture.chat.unread(&handle("bo")).unwrap(), fixture.chat.since(5).unwrap());

    fs::remove_file(fixture.path(archive)).unwrap();
    fs::remove_file(fixture.path("live.chat.lock")).unwrap();
    fixture.assert_holds(1000..2001);
}

#[test]
fn archives_made_in_quick_succession_do_not_collide() {
    let fixture = Fixture::with(0..5000);
    for end in [5000, 6000, 7000] {
        fixture.put("live.chat", original_file(if end == 5000 { 0 } else { end - 2000 }..end));
        assert_eq!(fixture.send(&end.to_string()), end);
    }
    assert_eq!(fixture.names("archive").len(), 3);
    fixture.assert_holds(0..7001);
}

#[test]
fn archiving_by_the_original_tools_loses_nothing() {
    let fixture = Fixture::with(0..2000);
    fixture.chat.offer(&handle("bo"), 5).unwrap();
    fixture.chat.offer(&handle("cy"), 1500).unwrap();
    fixture.put(ARCHIVE, original_file(0..1000));
    fixture.put("live.chat", original_file(1000..2001));
    fixture.put("live.chat.cursors", "#\nbo=0\ncy=499\nana=1000\n");
    for _ in 0..2 {
        let positions = ["bo", "cy", "ana"].map(|reader| fixture.position(reader));
        assert_eq!(positions, [(5, 0), (1500, 0), (2001, 2001)]);
        fixture.send(&fixture.chat.end().unwrap().to_string());
    }
    fixture.assert_holds(0..2003);
}

#[test]
fn an_interrupted_archiving_is_void() {
    let fixture = Fixture::with(0..2000);
    fixture.put(ARCHIVE, original_file(0..1000));
    fixture.put(&format!("{ARCHIVE}.pending"), original_file(1000..2000));
    fixture.assert_holds(0..2000);
    fixture.send("2000");
    fixture.assert_holds(0..2001);
    assert_eq!(fixture.names("archive").len(), 1);
}

#[test]
fn a_new_chat_inherits_nothing() {
    let fixture = Fixture::with(0..2000);
    fixture.chat.offer(&handle("bo"), fixture.send("2000")).unwrap();
    fs::remove_file(fixture.chat.path()).unwrap();
    fixture.chat.create().unwrap();
    fixture.send("0");
    fixture.assert_holds(0..1);
    assert_eq!(fixture.position("bo"), (0, 0));
}

#[test]
fn only_outside_changes_to_the_cursors_are_imported() {
    let fixture = Fixture::with(0..9);
    fixture.chat.offer(&handle("bo"), 5).unwrap();
    fixture.chat.offer(&handle("cy"), 6).unwrap();
    fixture.put("live.chat.cursors", "\u{feff}bo=1\r\ncy=5\r\ndi=x\r\n");
    assert_eq!(["bo", "cy", "di"].map(|r| fixture.position(r)), [(2, 2), (6, 0), (0, 0)]);

    // As after a crash between writing the positions and renaming their mirror.
    fixture.put("live.chat.cursors.pending", "");
    assert_eq!(fixture.position("bo"), (5, 0));
}

#[test]
fn cutting_the_chat_short_does_not_hide_the_next_posts() {
    let fixture = Fixture::with(0..9);
    fixture.chat.offer(&handle("bo"), 9).unwrap();
    fixture.put("live.chat", original_file(0..2));
    fixture.send("2");
    assert_eq!(fixture.chat.unread(&handle("bo")).unwrap().len(), 1);
}

#[test]
fn reading_touches_nothing() {
    let fixture = Fixture::with(0..3);
    fixture.put("live.chat.cursors", "bo=1\n");
    fs::remove_file(fixture.path("live.chat.lock")).unwrap();
    let state = || -> Vec<_> {
        let modified = |name: &str| fixture.path(name).metadata().unwrap().modified().unwrap();
        fixture.names("").into_iter().map(|name| (modified(&name), name)).collect()
    };
    let before = state();
    assert_eq!(fixture.chat.end().unwrap(), 3);
    assert_eq!(fixture.chat.unread(&handle("bo")).unwrap().len(), 1);
    assert_eq!(fixture.position("bo"), (2, 2));
    assert_eq!(state(), before);
}

#[test]
fn file_names_are_told_apart() {
    let part = |name: &str| Chat::at("chat/live.chat").is_own_file(name.as_ref());
    assert_eq!(part("live.chat"), Some(Part::Body));
    assert_eq!(part("live.chat.cursors"), Some(Part::Positions));
    assert_eq!(part("live.chat.positions"), Some(Part::Positions));
    for other in ["live.chat.lock", "live.chat.tmp", "live.chat.cursors.pending", "x.chat", ARCHIVE]
    {
        assert_eq!(part(other), None, "{other}");
    }
}

#[derive(Clone, Debug)]
enum Step {
    Send,
    Offer(u64),
    Confirm(u64),
    Rewind,
}

fn step() -> impl Strategy<Value = Step> {
    let number = || prop_oneof![0..2010u64, 998..1003u64, 1995..2010u64];
    prop_oneof![
        Just(Step::Send),
        number().prop_map(Step::Offer),
        number().prop_map(Step::Confirm),
        Just(Step::Rewind),
    ]
}

fn seeded() -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases: 32, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_accepted_handle_and_text_round_trip(
        posts in prop::collection::vec(
            ("[a-cé :|=,()#\n]{1,3}", prop::collection::vec(1..=255u8, 0..40), 1..2000usize),
            1..16,
        )
    ) {
        let fixture = Fixture::new();
        let mut sent = Vec::new();
        for (name, text, repeats) in posts {
            let Ok(sender) = name.parse::<Handle>() else { continue };
            let text = text.repeat(repeats);
            let end = fixture.chat.send(&sender, &text)? + 1;
            fixture.chat.offer(&sender, end)?;
            prop_assert_eq!(fixture.position(&name), (end, 0));
            sent.push((name, text));
        }
        let read = fixture.chat.since(0)?.into_iter().map(|message| (message.sender, message.text));
        prop_assert!(read.eq(sent));
    }

    #[test]
    fn positions_follow_their_rules_across_an_archive(
        steps in prop::collection::vec((0..2usize, step()), 1..24)
    ) {
        let fixture = Fixture::with(0..1998);
        let handles = [handle("bo"), handle("cy")];
        let mut senders = vec![None; 1998];
        let mut model = [Position::default(); 2];
        for (who, step) in steps {
            let (reader, at, end) = (&handles[who], &mut model[who], senders.len() as u64);
            match step {
                Step::Send => {
                    prop_assert_eq!(fixture.chat.send(reader, b"x")?, end);
                    senders.push(Some(who));
                }
                Step::Offer(up_to) => {
                    fixture.chat.offer(reader, up_to)?;
                    at.offered = at.offered.max(up_to.min(end));
                }
                Step::Confirm(up_to) => {
                    fixture.chat.confirm(reader, up_to)?;
                    at.confirmed = at.confirmed.max(up_to.min(at.offered));
                }
                Step::Rewind => {
                    fixture.chat.rewind(reader)?;
                    at.offered = at.confirmed;
                }
            }
            for (reader, at) in handles.iter().zip(model) {
                prop_assert_eq!(fixture.position(reader.as_str()), (at.offered, at.confirmed));
            }
        }
        for (who, reader) in handles.iter().enumerate() {
            let unread = (model[who].offered..senders.len() as u64)
                .filter(|&number| senders[number as usize] != Some(who));
            prop_assert!(fixture.chat.unread(reader)?.iter().map(|m| m.number).eq(unread));
        }
    }
}
