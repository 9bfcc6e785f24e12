//! A post on its way to every open page, while one more page takes nothing.

#[path = "../../support/notes.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod notes;

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nbs_actors::home::Home;
use nbs_store::accounts::Bearer;
use nbs_store::chat::{Chat, MAX_TEXT};

use self::notes::Notes;
use super::{SETTLING, TEAM, milliseconds};
use crate::contestants::{Nbs, nbs};
use crate::fleet::Fleet;
use crate::process::rest;
use crate::table::{Goal, Row, Series};

const PAGES: usize = 50;
const SAMPLES: usize = 101;
/// Of the longest posts, which together are more than a connection's buffers hold.
const FLOOD: usize = 20;
/// So that each post finds the server at rest.
const PAUSE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(30);

pub fn run() -> Result<Vec<Row>> {
    let fleet = Fleet::start(&Nbs, TEAM)?;
    let mut server = nbs(&fleet, &["serve", "--listen", "0"])?.stdout(Stdio::piped()).spawn()?;
    let mut greeting = BufReader::new(server.stdout.take().context("it has no output")?).lines();
    let listening = greeting.next().context("the server did not start")??;
    let samples = measure(&fleet, listening.trim_start_matches("Listening on "));
    server.kill()?;
    server.wait()?;
    Ok(vec![Row {
        title: format!("A post to {PAGES} open pages, with another stalled, ms"),
        series: vec![Series::new("nbs", samples?)],
        goals: vec![Goal::AtMost(50.0)],
    }])
}

/// From before the send until the last page has read it.
fn measure(fleet: &Fleet, server: &str) -> Result<Vec<f64>> {
    let accounts = Home::at(fleet.dir().join("home")).accounts()?;
    let token = accounts.sign_in(&accounts.host()?.user, Bearer::Terminal)?;
    let open = |path: &str| Notes::open(server, path, token.secret.reveal(), PATIENCE);
    let teams = open("/api/teams/live")?.next("teams", |_| true)?;
    let path = format!("/api/teams/{}/live", teams[0]["key"].as_str().context("no team")?);
    let (chat, sender) = (Chat::at(fleet.dir().join(".nbs/chat/live.chat")), "visitor".parse()?);
    let post = |text: &[u8], pages: &mut [Notes]| {
        let sent = Instant::now();
        let number = chat.send(&sender, text)?;
        for page in pages {
            page.next("post", |post| post["number"] == number)?;
        }
        anyhow::Ok(milliseconds(sent.elapsed()))
    };

    let (_stalled, mut pages) = (open(&path)?, vec![open(&path)?]);
    for _ in 0..FLOOD {
        post(&vec![b'x'; MAX_TEXT], &mut pages)?;
    }
    for _ in 1..PAGES {
        pages.push(open(&path)?);
    }
    post(b"Everyone has caught up.", &mut pages)?;
    rest(SETTLING)?;
    let sample =
        |_| rest(PAUSE).and_then(|()| post(b"The **build** is slow in `link`.", &mut pages));
    (0..SAMPLES).map(sample).collect()
}
