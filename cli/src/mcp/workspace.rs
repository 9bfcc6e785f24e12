//! The tools for a workspace's shared documents, and an agent's reminders.

use nbs_store::identity::{AgentId, Paper, Reminder, Sender};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;

use super::{Answer, MAX_RESULT, Server, bounded, or_else, quoted};
use crate::sb::when;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct DocumentRead {
    name: Option<String>,
    /// In bytes
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DocumentSave {
    name: String,
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DocumentRemove {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReminderAdd {
    /// Such as 90m or 2d, or RFC 3339
    when: String,
    content: String,
    /// Default you
    #[schemars(with = "Option<String>")]
    to: Option<AgentId>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReminderCancel {
    id: i64,
}

#[tool_router(router = document_tools, vis = "pub(super)")]
impl Server {
    /// Read a shared document. With no name, list them.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn document_read(&self, Parameters(call): Parameters<DocumentRead>) -> Answer {
        let store = self.persona()?.store()?;
        let Some(name) = call.name else {
            let labels = store.papers()?.into_iter();
            let text = labels.map(|it| format!("> {} ({} bytes)\n", it.name, it.bytes)).collect();
            return Ok(or_else(bounded(text, "sb document list"), "[nbs] No documents."));
        };
        Ok(page(&store.paper(&name)?, call.offset))
    }

    /// Make or replace a shared document.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn document_save(&self, Parameters(call): Parameters<DocumentSave>) -> Answer {
        let persona = self.persona()?;
        persona.store()?.save_paper(&call.name, &call.text, &persona.author()?)?;
        Ok("Saved.".into())
    }

    /// Delete a shared document.
    #[tool(annotations(open_world_hint = false))]
    fn document_remove(&self, Parameters(call): Parameters<DocumentRemove>) -> Answer {
        self.persona()?.store()?.remove_paper(&call.name)?;
        Ok("Removed.".into())
    }
}

#[tool_router(router = reminder_tools, vis = "pub(super)")]
impl Server {
    /// Have a letter wake you, or another agent, at a later time.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn reminder_add(&self, Parameters(call): Parameters<ReminderAdd>) -> Answer {
        let (store, agent) = self.identity()?;
        let (from, to) = (Sender::Agent(agent.clone()), call.to.as_ref().unwrap_or(agent));
        let Reminder { id, due_at, .. } =
            store.remind(&from, to, when(&call.when)?, &call.content)?;
        Ok(format!("Reminder {id} is due at {due_at:.0}."))
    }

    /// List the reminders that you set or will get.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn reminder_list(&self) -> Answer {
        let (store, agent) = self.identity()?;
        let item = |Reminder { id, sender, recipient, due_at, content }| {
            let text = quoted(&content);
            format!("[nbs] Reminder {id} from {sender} to {recipient}, at {due_at:.0}:\n{text}")
        };
        let text = store.reminders(Some(agent))?.into_iter().map(item).collect();
        Ok(or_else(bounded(text, "sb reminder list"), "[nbs] No reminders."))
    }

    /// Cancel a reminder.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    fn reminder_cancel(&self, Parameters(call): Parameters<ReminderCancel>) -> Answer {
        let (store, agent) = self.identity()?;
        store.cancel_reminder(call.id, Some(agent))?;
        Ok("Cancelled.".into())
    }
}

/// As much as fits from `offset` on, once it is quoted.
fn page(Paper { label, text }: &Paper, offset: usize) -> String {
    let (start, mut room) = (text.floor_char_boundary(offset), MAX_RESULT);
    let overflow = text[start..].char_indices().find(|&(_, c)| {
        let quotation = if c == '\n' { "> ".len() } else { 0 };
        room.checked_sub(c.len_utf8() + quotation).map(|left| room = left).is_none()
    });
    let end = overflow.map_or(text.len(), |(length, _)| start + length);
    let rest = overflow.map_or(String::new(), |_| format!("[nbs] offset={end} goes on.\n"));
    let (author, date) = (&label.author, label.updated_at.strftime("%F"));
    format!("[nbs] Saved by {author} on {date}:\n{}{rest}", quoted(&text[start..end]))
}
