//! Two chats and a link that loses parcels and receipts.

use nbs_store::chat::Mirror;

use super::*;

#[derive(Clone, Copy, Debug)]
enum Step {
    Post,
    /// A parcel of which this many letters are stored before the link breaks.
    Break(usize),
    Deliver,
}

fn end_of(fixture: &Fixture, reader: Handle) -> Mirror {
    Mirror { chat: fixture.chat.clone(), link: handle("far"), reader }
}

/// Says whether there was anything to send.
fn deliver(from: &Mirror, to: &Mirror) -> bool {
    let Some((letters, waybill)) = from.pack().unwrap() else { return false };
    to.unpack(&letters).unwrap();
    from.sign_off(&waybill).unwrap();
    true
}

fn count_by(mirror: &Mirror, sender: &str) -> usize {
    mirror.chat.since(0).unwrap().iter().filter(|message| message.sender == sender).count()
}

#[test]
fn a_long_backlog_crosses_in_order_through_archiving() {
    let (near, far) = (Fixture::with(0..2100), Fixture::new());
    let ends = [end_of(&near, handle("far")), end_of(&far, Handle::link())];
    while deliver(&ends[0], &ends[1]) {}
    far.assert_holds(0..2100);
    assert!(!deliver(&ends[1], &ends[0]));
}

#[test]
fn a_parcel_whose_receipt_was_lost_is_known_again_once_it_is_archived() {
    let (near, far) = (Fixture::new(), Fixture::new());
    let [near, far] = [end_of(&near, handle("far")), end_of(&far, Handle::link())];
    far.chat.send(&handle("far"), b"done").unwrap();
    near.unpack(&far.pack().unwrap().unwrap().0).unwrap();
    while near.chat.numbers().unwrap().start == 0 {
        near.chat.send(&handle("sam"), b"meanwhile").unwrap();
    }
    assert!(deliver(&far, &near));
    assert_eq!(count_by(&near, "far"), 1);
}

proptest! {
    #![proptest_config(seeded())]

    /// All the posts of one side are alike, down to the second.
    #[test]
    fn each_post_arrives_once(steps in prop::collection::vec(
        (0..2usize, prop_oneof![3 => Just(Step::Post), 2 => (0..4usize).prop_map(Step::Break), 1 => Just(Step::Deliver)]),
        0..12,
    )) {
        let (near, far, senders) = (Fixture::new(), Fixture::new(), ["sam", "far"]);
        let (ends, mut posted) = ([end_of(&near, handle("far")), end_of(&far, Handle::link())], [0, 0]);
        for (side, step) in steps {
            let (from, to) = (&ends[side], &ends[1 - side]);
            match step {
                Step::Post => {
                    from.chat.send(&handle(senders[side]), b"ok")?;
                    posted[side] += 1;
                }
                Step::Break(stored) => {
                    let letters = from.pack()?.map(|(letters, _)| letters).unwrap_or_default();
                    // A new parcel starts where the last one did, so it reaches at least as far.
                    let stored = stored.max(letters.len().saturating_sub(posted[side] - count_by(to, senders[side])));
                    to.unpack(&letters[..stored.min(letters.len())])?;
                }
                Step::Deliver => _ = deliver(from, to),
            }
        }
        while deliver(&ends[0], &ends[1]) | deliver(&ends[1], &ends[0]) {}
        for end in &ends {
            prop_assert_eq!(senders.map(|sender| count_by(end, sender)), posted);
        }
    }
}
