//! Damaged archives, and a lost index.

use nbs_store::chat::{Filter, Reach};

use super::*;

/// Messages 0 to 2000, of which bo has read those before 997, and an archive that was changed.
fn with_archive(change: impl FnOnce(String) -> String) -> Fixture {
    let fixture = Fixture::with(0..2000);
    fixture.chat.seek(&handle("bo"), 997).unwrap();
    fixture.send("2000");
    let archive = &fixture.names("archive")[0];
    fixture.put(archive, change(fixture.get(archive)));
    fixture
}

fn record(number: u64) -> String {
    line(&format!("ana|1777887000: {number}"))
}

fn assert_unread(fixture: &Fixture, texts: Range<u64>) {
    let unread: Vec<_> = fixture.chat.unread(&handle("bo")).unwrap().iter().map(text).collect();
    assert_eq!(unread, texts.map(|number| number.to_string()).collect::<Vec<_>>());
}

fn assert_search_agrees_with_read(fixture: &Fixture) {
    let hits = fixture.chat.search(&Filter::default(), Reach::Archives).unwrap();
    let key = |message: &Message| (message.number, text(message));
    let found = hits.iter().rev().flat_map(|hits| &hits.messages).map(key);
    assert!(found.eq(fixture.chat.since(0).unwrap().iter().map(key)));
}

#[test]
fn junk_after_an_archive_hides_and_shifts_nothing() {
    for junk in ["junk!\n", "junk!"] {
        let fixture = with_archive(|archive| archive + junk);
        fixture.assert_holds(0..2001);
        assert_unread(&fixture, 997..2001);
        assert_search_agrees_with_read(&fixture);
    }
}

#[test]
fn a_line_split_or_lost_in_an_archive_hides_no_other() {
    for (replacement, first_unread) in [("YW5!\nhfD!\n", 996), ("", 997)] {
        let fixture = with_archive(|archive| archive.replace(&record(500), replacement));
        assert_eq!(fixture.texts().len(), 2000);
        assert_unread(&fixture, first_unread..2001);
        assert_search_agrees_with_read(&fixture);
    }
}

#[test]
fn an_archive_without_its_last_newline_delivers_its_last_message() {
    with_archive(|archive| archive.trim_end().to_owned()).assert_holds(0..2001);
}

#[test]
fn an_emptied_archive_counts_as_deleted() {
    let fixture = with_archive(|_| String::new());
    fixture.assert_holds(1000..2001);
    assert_unread(&fixture, 1000..2001);
    assert_search_agrees_with_read(&fixture);

    // This send recounts the participants, in the archives too.
    fixture.append("junk!\n");
    assert_eq!(fixture.send("more"), 2002);
}

#[test]
fn an_empty_archive_that_is_not_listed_holds_nothing() {
    let fixture = Fixture::with(0..3);
    fixture.put(ARCHIVE, "");
    fixture.send("3");
    fixture.assert_holds(0..4);
}

#[test]
fn positions_fall_with_the_numbers_when_the_index_is_lost() {
    let fixture = Fixture::with(0..5);
    fixture.put("live.chat.index", "unused 5\n");
    fixture.chat.enrol(&handle("bo")).unwrap();
    assert_eq!(fixture.send("5"), 10);
    for name in ["live.chat.index", "live.chat.lock"] {
        fs::remove_file(fixture.path(name)).unwrap();
    }
    assert_unread(&fixture, 5..6);

    fixture.send("6");
    assert_eq!(fixture.position("bo"), (5, 5));
    assert_unread(&fixture, 5..7);
}
