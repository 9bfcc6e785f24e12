//! What an edit does to messages, numbers and positions.

use super::*;

#[test]
fn an_edit_of_a_line_that_was_archived_meanwhile_is_refused() {
    let fixture = Fixture::with(0..2000);
    let draft = fixture.chat.draft().unwrap();
    fixture.send("2000");
    let edited = draft.text().replace("ana: 5\n", "ana: five\n");
    let edit = fixture.chat.edit(&draft, edited.as_bytes());
    assert!(matches!(edit, Err(nbs_store::chat::Error::Overtaken)), "{edit:?}");
    fixture.assert_holds(0..2001);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_comes_back_from_an_editor(
        text in prop::collection::vec(prop_oneof![1..=255u8, Just(b'\\'), Just(b' ')], 0..30)
    ) {
        let fixture = Fixture::new();
        fixture.chat.send(&handle("ana"), &text)?;
        let (draft, sent) = (fixture.chat.draft()?, fixture.chat.since(0)?.remove(0));
        fixture.chat.edit(&draft, draft.text().replacen("Z] ana:", "Z] bo:", 1).as_bytes())?;
        prop_assert_eq!(fixture.chat.since(0)?, [Message { sender: "bo".into(), ..sent }]);
    }

    /// A number under 8 keeps that message, and any other adds one.
    #[test]
    fn no_edit_hides_an_unread_message(
        mut lines in prop::sample::subsequence((0..10).collect::<Vec<u64>>(), 0..=10).prop_shuffle(),
        is_in_order: bool,
        read in 0..=8u64,
    ) {
        if is_in_order {
            lines.sort_unstable();
        }
        let fixture = Fixture::with(0..8);
        let (prompt, late) = (handle("prompt"), handle("late"));
        fixture.chat.offer(&prompt, read)?;
        fixture.chat.confirm(&prompt, read / 2)?;
        let line = |n: &u64| if *n < 8 { format!("{n} ana: {n}\n") } else { format!("+ ana: {n}\n") };
        let edited = format!("#\n{}", lines.iter().map(line).collect::<String>());
        fixture.chat.edit(&fixture.chat.draft()?, edited.as_bytes())?;
        // This reader was shown its messages before the edit, and records that only now.
        fixture.chat.offer(&late, read)?;
        fixture.send("10");
        lines.push(10);

        let named = |messages: Vec<Message>| -> Vec<u64> {
            messages.iter().map(|message| text(message).parse().unwrap()).collect()
        };
        prop_assert_eq!(&named(fixture.chat.since(0)?), &lines);
        let check = |reader: &Handle, read: u64, is_exact: bool| {
            let unread = named(fixture.chat.unread(reader).unwrap());
            let is_due = |n: &&u64| **n >= read && (is_in_order || !(8..10).contains(*n));
            let due: Vec<_> = lines.iter().filter(is_due).copied().collect();
            assert!(due.iter().all(|n| unread.contains(n)), "{reader} {unread:?}");
            assert!(!is_exact || unread == due, "{reader} {unread:?}");
        };
        check(&late, read, false);
        check(&prompt, read, is_in_order);
        fixture.chat.rewind(&prompt)?;
        check(&prompt, read / 2, is_in_order);
    }
}
