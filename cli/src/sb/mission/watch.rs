//! `--watch`. A thread sleeps until the store's bell rings, a team has an event or a session's
//! process ends, and then surveys again.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyModifiers};
use jiff::{Timestamp, ZonedDateTime};
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::{wait_for_any, wait_while_heard};
use nbs_store::identity::AgentId;
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::text::{Span, Text};

use super::Mission;
use crate::dashboard::scroll::{Motion, Scroll};
use crate::dashboard::view::{rule, under};
use crate::failure::Failure;
use crate::sb::presence::Census;
use crate::sb::rows::{self, Row, quiet};
use crate::tui::mailbox::{Mailbox, Sender, mailbox};
use crate::tui::text::{hints, next_minute};
use crate::tui::watch::GAP;
use crate::tui::{Console, Input, theme};

pub type News = anyhow::Result<Arc<Mission>>;

/// Fills the terminal until the person leaves.
pub fn show(census: Census, agent: Option<AgentId>) -> Result<(), Failure> {
    let mut console = Console::take("`sb mission` prints it once")?;
    let (news, mut mission, mut scroll) = (follow(census, agent)?, None, Scroll::default());
    loop {
        mission = news.take().last().transpose()?.or(mission);
        console.draw(|frame| mission.iter().for_each(|it| draw(frame, it, &mut scroll)))?;
        for input in console.wait(&[news.as_fd()], Some(next_minute()))? {
            match input {
                Input::Key(key) => match (key.code, key.modifiers) {
                    (KeyCode::Char('q') | KeyCode::Esc, _)
                    | (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Ok(()),
                    (code, _) => Motion::of(code).into_iter().for_each(|it| scroll.go(it)),
                },
                Input::Paste(_) => {}
                Input::Quit => return Ok(()),
            }
        }
    }
}

/// Prints it after each change, for as long as anyone reads.
pub fn print(census: Census, agent: Option<AgentId>, as_json: bool) -> Result<(), Failure> {
    let (news, mut printed) = (follow(census, agent)?, String::new());
    while wait_while_heard(news.as_fd(), io::stdout().as_fd())? {
        let Some(mission) = news.take().last().transpose()? else { continue };
        let facts = serde_json::to_string(&*mission)?;
        match as_json {
            _ if facts == printed => {}
            true => rows::print_json([&*mission])?,
            false => rows::print(mission.rows().into_iter().chain([Row::default()]))?,
        }
        printed = facts;
    }
    Ok(())
}

pub fn follow(census: Census, agent: Option<AgentId>) -> io::Result<Mailbox<News>> {
    let (sender, news) = mailbox()?;
    thread::spawn(move || {
        look_out(&census, agent.as_ref(), &sender).unwrap_or_else(|error| sender.send(Err(error)));
    });
    Ok(news)
}

/// Until the mailbox is dropped.
fn look_out(census: &Census, agent: Option<&AgentId>, sender: &Sender<News>) -> anyhow::Result<()> {
    let (bell, changes) = (census.whereabouts.bell()?, DirWatch::empty()?);
    loop {
        bell.clear();
        changes.clear();
        // Before the survey, so that no event falls between the two.
        for team in census.home.running_teams() {
            let _ = changes.add(census.home.team(&team).path());
        }
        let mission = Arc::new(Mission::survey(census, agent)?);
        sender.send(Ok(mission.clone()));

        let rested = Instant::now() + GAP;
        let keepers = mission.sessions().filter_map(|seen| seen.keeper.as_ref());
        let mut sources = vec![sender.as_fd(), bell.as_fd(), changes.as_fd()];
        sources.extend(keepers.map(AsFd::as_fd));
        let left = |time| Duration::try_from(Timestamp::now().duration_until(time));
        let expiry = mission.good_until.map(|time| Instant::now() + left(time).unwrap_or_default());
        if wait_for_any(&sources, expiry)?[0] {
            return Ok(());
        }
        thread::sleep(rested.saturating_duration_since(Instant::now()));
    }
}

fn draw(frame: &mut Frame, mission: &Mission, scroll: &mut Scroll) {
    let edge = Length((frame.area().height > 3).into());
    let [body, footer] = Layout::vertical([Fill(1), edge]).areas(frame.area());
    let title =
        [Span::styled(" Mission ", theme::HEADING), format!(" {} ", mission.totals()).into()];
    let clock = Row::from(quiet(ZonedDateTime::now().strftime(" %H:%M ").to_string()));
    let body = under(frame, body, rule(Row::from_iter(title)).title(clock.right_aligned()));
    let rows = mission.rows();
    let shown = scroll.window(rows.len(), body.height.into());
    frame.render_widget(Text::from(rows[shown].to_vec()), body);
    frame.render_widget(hints(&[("↑↓", "scroll"), ("q", "quit")], footer.width), footer);
}
