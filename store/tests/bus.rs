//! What a running team asks of its bus.

use std::fs;
use std::time::Duration;

use nbs_store::bus::{Bus, Dedup, Draft, Error, Event, NEWS_KEPT, Priority, is_news};
use nbs_store::chat::{Chat, Handle};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

fn bus() -> (TempDir, Bus) {
    let root = tempfile::tempdir().unwrap();
    let bus = Bus::at(root.path().join("events"));
    bus.ensure().unwrap();
    (root, bus)
}

#[test]
fn chat_posts_are_not_news() {
    let (root, bus) = bus();
    let chat = Chat::at(root.path().join("chat/live.chat"));
    chat.ensure().unwrap();
    chat.send(&Handle::sidecar_error(), b"@bo this stays off the bus").unwrap();
    chat.send(&"ana".parse().unwrap(), b"@bo! hi").unwrap();
    let draft = Draft { source: "ci", kind: "done", priority: Priority::Low, payload: "" };
    let name = bus.publish(&draft, Dedup::Off).unwrap();

    let pending = bus.pending().unwrap();
    let verdicts: Vec<_> = pending.iter().map(|event| is_news(event.name.as_ref())).collect();
    assert_eq!(verdicts, [false, false, true]);
    assert_eq!(bus.pending_news().unwrap(), pending[2..]);
    assert_eq!(pending[2].name, name);
    assert!(![".tmp-1-2.event", "config.yaml", "processed"].iter().any(|n| is_news(n.as_ref())));
}

#[test]
fn tidy_bounds_the_directory_and_keeps_news() {
    let (_root, bus) = bus();
    let fresh =
        format!("{}-nbs-chat-chat-message-1.event", jiff::Timestamp::now().as_microsecond());
    let stale: Vec<_> = (1..=300).map(|n| format!("{n}-nbs-chat-chat-message-1.event")).collect();
    for name in
        stale.iter().map(String::as_str).chain([&fresh, "1-ci-done-1.event", ".tmp-1-1.event"])
    {
        fs::write(bus.dir().join(name), "ten bytes\n").unwrap();
    }
    fs::write(bus.dir().join("config.yaml"), "retention-max-bytes: 25\n").unwrap();

    bus.tidy(|_| false).unwrap();

    let names = |dir| {
        let mut names: Vec<_> =
            fs::read_dir(dir).unwrap().map(|e| e.unwrap().file_name()).collect();
        names.sort();
        names
    };
    assert_eq!(names(bus.dir().into()), ["1-ci-done-1.event", &fresh, "config.yaml", "processed"]);
    assert_eq!(names(bus.dir().join("processed")), [&*stale[298], &stale[299]]);
}

#[test]
fn tidy_spares_news_that_is_young_or_awaited() {
    let (_root, bus) = bus();
    let now = jiff::Timestamp::now().as_microsecond();
    for micros in [1, 2, 3].into_iter().chain((now..).take(NEWS_KEPT + 1)) {
        let path = bus.dir().join(format!("{micros}-a-b-1.event"));
        fs::write(path, "source: a\ntype: b\npriority: low\n").unwrap();
    }
    bus.tidy(|event| event.micros == 2).unwrap();
    let pending = bus.pending().unwrap();
    assert_eq!((pending[0].micros, pending.len()), (2, NEWS_KEPT + 2));
    assert_eq!(bus.processed().unwrap().events, 2);
}

#[test]
fn blank_lines_that_an_editor_adds_are_no_payload() {
    let file = b"source: a\ntype: b\npriority: low\npayload: |\n  one\n\n  two\n  \n\r\n\n";
    assert_eq!(Event::parse("1-a.event", file).unwrap().payload, "one\n\ntwo\n");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn payloads_round_trip_and_cannot_forge_fields(
        payload in "(\n|\r|  |é|source: x|payload: \\||priority: critical){0,8}"
    ) {
        let (_root, bus) = bus();
        let draft = Draft { source: "ci", kind: "done", priority: Priority::Low, payload: &payload };
        let dedup = Dedup::Identical(Duration::from_hours(1));
        bus.publish(&draft, dedup)?;
        prop_assert!(matches!(bus.publish(&draft, dedup), Err(Error::Duplicate(_))));
        let event = bus.pending()?.remove(0);
        prop_assert_eq!((event.source.as_str(), event.priority), ("ci", Priority::Low));
        let plain = |text: &str| text.replace('\r', "").trim_end_matches('\n').to_owned();
        prop_assert_eq!(plain(&event.payload), plain(&payload));
    }
}
