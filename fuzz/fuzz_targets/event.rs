//! The parser of event files, and its agreement with their writer.

#![no_main]

use jiff::Timestamp;
use nbs_store::bus::{Draft, Event, Priority};

const NAME: &str = "1-a-b-1.event";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = &String::from_utf8_lossy(bytes);
    Event::parse(text, bytes);
    if let Some(Event { source, kind, priority, payload, .. }) = &Event::parse(NAME, bytes) {
        reads_back(Draft { source, kind, priority: *priority, payload });
    }
    reads_back(Draft { source: "a", kind: "b", priority: Priority::Low, payload: text });
    reads_back(Draft { source: text, kind: text, priority: Priority::High, payload: "" });
});

fn reads_back(draft: Draft) {
    if draft.validate().is_ok() {
        let content = draft.render(Timestamp::UNIX_EPOCH);
        let event = Event::parse(NAME, content.as_bytes()).expect("what we write, we can read");
        assert_eq!((&*event.source, &*event.kind), (draft.source, draft.kind));
        assert_eq!((event.priority, event.payload), (draft.priority, draft.stored_payload()));
    }
}
