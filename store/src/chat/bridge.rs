//! Tells the project's bus about each message and mention.

use std::collections::BTreeSet;
use std::path::Path;

use super::mention::{Mention, MentionKind};
use super::{Handle, handle, members_of};
use crate::bus::{BRIDGE_SOURCE, Bus, Draft, Priority};

use crate::workers::is_worker_name;

const MAX_MENTIONS: usize = 16;
const MAX_PAYLOAD: usize = 2047;
const SEARCH_LEVELS: usize = 10;

/// The message is already stored, so a missing or broken bus is no reason to fail.
pub(super) fn announce(chat: &Path, sender: &Handle, text: &[u8], mut audience: BTreeSet<String>) {
    let Some(bus) = find_bus(chat) else { return };
    let excerpt = String::from_utf8_lossy(&text[..text.len().min(MAX_PAYLOAD)]);
    let publish = |kind: &str, priority, prefix: &str| {
        let payload = format!("{prefix}{sender}: {excerpt}");
        let payload = &payload[..payload.floor_char_boundary(MAX_PAYLOAD)];
        let _ = bus.publish_unsynced(&Draft { source: BRIDGE_SOURCE, kind, priority, payload });
    };

    publish("chat-message", Priority::Normal, "");
    for Mention { handle, kind } in Mention::all_in(text).into_iter().take(MAX_MENTIONS) {
        let (kind, priority) = match kind {
            MentionKind::Plain => ("chat-mention", Priority::High),
            MentionKind::Interrupt => ("chat-interrupt", Priority::Critical),
            MentionKind::Query => ("chat-query", Priority::High),
        };
        if handle == Mention::TEAM {
            let is_told = |name: &&String| {
                *name != sender.as_str() && *name != "sidecar" && !handle::is_reserved(name)
            };
            // Workers that have left are among the posters for ever.
            audience.retain(|name| !is_worker_name(name));
            audience.extend(members_of(chat));
            for member in audience.iter().filter(is_told) {
                publish(kind, priority, &format!("@{member} from "));
            }
        } else {
            publish(&format!("{kind}-{handle}"), priority, &format!("@{handle} from "));
        }
    }
}

fn find_bus(chat: &Path) -> Option<Bus> {
    (chat.ancestors().skip(1).take(SEARCH_LEVELS))
        .flat_map(|directory| [directory.join("../events"), directory.join(".nbs/events")])
        .find(|events| events.is_dir())
        .map(Bus::at)
}
