//! The chat terminal on a full chat: its first frame, a post, and its cost at rest.

use std::time::Instant;

use anyhow::Result;
use nbs_store::chat::Chat;

use super::{SETTLING, TEAM, milliseconds};
use crate::contestants::{Nbs, nbs};
use crate::fleet::Fleet;
use crate::process::rest;
use crate::screen::Window;
use crate::table::{Goal, Row, Series};

const MESSAGES: usize = 2000;
const SAMPLES: usize = 101;
const TEXT: &str =
    "The **build** is slow in `link`:\n\n- one cause\n- another\n\n```sh\nmake -j8\n```";

pub fn run() -> Result<Vec<Row>> {
    let fleet = Fleet::start(&Nbs, TEAM)?;
    let mut command = nbs(&fleet, &["chat-terminal"])?;
    let project = command.get_current_dir().unwrap_or(".".as_ref());
    let (chat, sender) = (Chat::at(project.join(".nbs/chat/live.chat")), "visitor".parse()?);
    command.arg(chat.path()).arg("operator");
    for number in 1..=MESSAGES {
        chat.send(&sender, format!("{TEXT}\nMessage {number}.").as_bytes())?;
    }
    rest(SETTLING)?;

    let newest = format!("Message {MESSAGES}.");
    let open = |_| Window::open(&command)?.await_text(&newest).map(milliseconds);
    let frames = (0..SAMPLES).map(open).collect::<Result<_>>()?;

    let mut window = Window::open(&command)?;
    window.await_text(&newest)?;
    let post = |index| {
        let (text, sent) = (format!("Post {index}."), Instant::now());
        chat.send(&sender, text.as_bytes())?;
        window.await_text(&text)?;
        Ok(milliseconds(sent.elapsed()))
    };
    let posts = (0..SAMPLES).map(post).collect::<Result<_>>()?;

    let name = "Chat terminal, 2,000 messages";
    let row = |what, samples, limit| Row {
        title: format!("{name}: {what}, ms"),
        series: vec![Series::new("nbs", samples)],
        goals: vec![Goal::AtMost(limit)],
    };
    let timed = [row("first frame", frames, 50.0), row("post to screen", posts, 20.0)];
    Ok(timed.into_iter().chain(window.rows_at_rest(name)?).collect())
}
