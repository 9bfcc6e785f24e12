//! Posting, with the checks that catch a sender's slips. Both the command and the MCP tool use it.

use std::env;

use anyhow::anyhow;
use nbs_actors::Sender;
use nbs_actors::spec::wording::{did_you_mean, list};
use nbs_runtime::holder::MARKER;
use nbs_store::chat::{Chat, Handle, Mention};

use super::failure;
use crate::failure::{Failure, INVALID};

/// Pasted code can hold any number of `@words`.
const MAX_NAMED: usize = 5;

pub struct Posted {
    pub number: u64,
    pub warning: Option<String>,
}

pub fn post(chat: &Chat, sender: &Handle, text: &[u8]) -> Result<Posted, Failure> {
    refuse_impostor(chat, sender)?;
    post_vouched(chat, sender, text)
}

/// For the server, which knows who is posting, and whose own environment says nothing of them.
pub fn post_vouched(chat: &Chat, sender: &Handle, text: &[u8]) -> Result<Posted, Failure> {
    let number = chat.send(sender, text).map_err(failure)?;
    Ok(Posted { number, warning: unknown_mentions(chat, text) })
}

/// Reads only files, as an agent's sandbox may allow no socket.
fn refuse_impostor(chat: &Chat, sender: &Handle) -> Result<(), Failure> {
    let agent = env::var_os(MARKER).and_then(|_| env::var("NBS_HANDLE").ok());
    let Some(agent) = agent.filter(|agent| agent != sender.as_str()) else { return Ok(()) };
    // Its team also hears the other chats that its members have registered.
    let own_chat = env::var_os("NBS_CHAT").map(Chat::at);
    let is_taken = [chat].into_iter().chain(&own_chat).any(|chat| {
        Sender::among(sender.as_str(), chat.members().iter().map(String::as_str)) != Sender::Visitor
    });
    if is_taken {
        let error = anyhow!(
            "you are `{agent}`, and `{sender}` is another's handle\nhelp: post as `{agent}`"
        );
        return Err(Failure::new(INVALID, error));
    }
    Ok(())
}

/// Each step reads a file only if the last one left a doubt.
pub fn unknown_mentions(chat: &Chat, text: &[u8]) -> Option<String> {
    let mentions = Mention::all_in(text);
    let mut unknown: Vec<&str> = mentions.iter().map(|mention| mention.handle.as_str()).collect();
    let mut rule_out = |known: &[String]| {
        unknown.retain(|name| !known.iter().any(|known| known == name));
        (!unknown.is_empty()).then_some(())
    };
    rule_out(&[Mention::TEAM.into()])?;
    let members = Some(chat.members()).filter(|members| !members.is_empty())?;
    rule_out(&members)?;
    rule_out(&chat.visitors().ok()?)?;

    unknown.truncate(MAX_NAMED);
    let known = || members.iter().map(String::as_str).chain([Mention::TEAM]);
    let help = unknown.iter().find_map(|name| did_you_mean(name, known()));
    Some(format!(
        "warning: posted, but nobody in this chat is called {}\nhelp: {}",
        list(unknown.iter().copied()),
        help.as_deref().unwrap_or("`nbs-team status` lists the team"),
    ))
}
