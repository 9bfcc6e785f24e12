//! `nbs-dashboard`: a team at a glance, and the keys to steer it.
//!
//! [`model`] turns keys into effects and does no I/O, [`view`] draws, and this file carries the
//! effects out.

pub mod feed;
mod model;
pub mod orders;
mod output;
pub mod scroll;
pub mod view;

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use jiff::ZonedDateTime;
use nbs_actors::events::Event;
use nbs_store::chat::{Message, Query, Start};

use crate::client::{Selector, Team};
use crate::failure::{Failure, Outcome};
use crate::team::attach::Attach;
use crate::team::oversight::open_request;
use crate::tools::Run;
use crate::tui::jobs::Jobs;
use crate::tui::text::next_minute;
use crate::tui::watch::TeamWatch;
use crate::tui::{Console, Input};
use feed::Feed;
use model::{Effect, Model, Report};

/// Watch a team live, and steer it
#[derive(Parser)]
#[command(name = "nbs-dashboard", version)]
#[command(after_help = "Press ? there for the keys.\n\n\
    Example:\n  nbs-dashboard ~/project\n\n\
    Exit codes: 0 success, 1 failure, 4 invalid arguments or no terminal")]
pub struct Command {
    /// The same as --root
    #[arg(conflicts_with = "root")]
    project_root: Option<PathBuf>,
    #[command(flatten)]
    selector: Selector,
}

/// Why the dashboard has closed.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    /// The person left it.
    Closed,
    /// A signal asks the whole program to end, or the terminal has gone.
    Quit,
}

struct Dashboard {
    team: Team,
    model: Model,
    watch: TeamWatch,
    /// The screen of the agent whose detail is open.
    feed: Option<Feed>,
    jobs: Jobs<Report>,
    chat_reads: Jobs<Vec<Message>>,
    last_posts: HashMap<String, Message>,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let root = self.project_root.or(self.selector.root);
        let team = Selector { root, ..self.selector }.find()?;
        show(&mut Console::take("`nbs-team status` prints the table")?, &team)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Fills the console until the person leaves.
pub fn show(console: &mut Console, team: &Team) -> Result<Exit, Failure> {
    let mut dashboard = Dashboard::new(team)?;
    loop {
        dashboard.take_news()?;
        dashboard.draw(console)?;
        for input in dashboard.wait(console)? {
            let effect = match input {
                Input::Key(key) => dashboard.model.press(key, dashboard.watch.status()),
                // It would be taken for keys, and some of those stop agents.
                Input::Paste(_) => None,
                Input::Quit => return Ok(Exit::Quit),
            };
            match effect {
                Some(Effect::Close) => return Ok(Exit::Closed),
                Some(effect) => dashboard.carry_out(effect, console)?,
                None => {}
            }
        }
    }
}

impl Dashboard {
    fn new(team: &Team) -> io::Result<Self> {
        let mut dashboard = Self {
            team: team.clone(),
            model: Model::default(),
            watch: TeamWatch::start(team)?,
            feed: None,
            jobs: Jobs::new()?,
            chat_reads: Jobs::new()?,
            last_posts: HashMap::new(),
        };
        dashboard.read_chat(Start::Live);
        Ok(dashboard)
    }

    fn take_news(&mut self) -> io::Result<()> {
        let first_post = self.watch.refresh().into_iter().find_map(|entry| match entry.event {
            Event::Message { number, .. } => Some(number),
            _ => None,
        });
        if let Some(number) = first_post {
            self.read_chat(Start::Number(number));
        }
        for post in self.chat_reads.finished().into_iter().flatten() {
            if self.last_posts.get(&post.sender).is_none_or(|last| last.number <= post.number) {
                self.last_posts.insert(post.sender.clone(), post);
            }
        }
        self.jobs.finished().into_iter().for_each(|report| self.model.hear(report));
        self.model.reconcile(self.watch.status());

        let Some(output) = &mut self.model.output else {
            self.feed = None;
            return Ok(());
        };
        self.feed.take_if(|feed| feed.agent != output.agent);
        match &self.feed {
            Some(feed) => feed.latest().into_iter().for_each(|sight| output.see(sight)),
            None => self.feed = Some(Feed::open(&self.team, &output.agent)?),
        }
        if let Some(size) = output.take_need_of_log() {
            let (team, agent) = (self.team.clone(), output.agent.clone());
            self.jobs.start(format!("Reading the log of {agent}"), move || {
                let rows = feed::scrollback(&team, &agent, size);
                rows.map_or_else(Report::from, |rows| Report::Log { agent, rows })
            });
        }
        Ok(())
    }

    fn draw(&mut self, console: &mut Console) -> io::Result<()> {
        let facts = view::Facts {
            id: &self.team.id,
            link: self.watch.link(),
            status: self.watch.status(),
            events: self.watch.events(),
            last_posts: &self.last_posts,
            progress: self.jobs.progress(),
            now: ZonedDateTime::now(),
        };
        console.draw(|frame| view::draw(frame, &mut self.model, &facts))
    }

    fn wait(&self, console: &mut Console) -> io::Result<Vec<Input>> {
        let mut sources = vec![self.watch.as_fd(), self.jobs.as_fd(), self.chat_reads.as_fd()];
        sources.extend(self.feed.as_ref().map(AsFd::as_fd));
        console.wait(&sources, self.jobs.deadline().or(Some(next_minute())))
    }

    fn carry_out(&mut self, effect: Effect, console: &mut Console) -> io::Result<()> {
        let team = self.team.clone();
        match effect {
            Effect::Close => {}
            Effect::Refresh => {
                self.watch = TeamWatch::start(&team)?;
                self.last_posts.clear();
                self.read_chat(Start::Live);
                console.forget()?;
            }
            Effect::Order(order) => self.jobs.start(order.label(), move || {
                order.give(&team).map_or_else(Report::from, Report::Done)
            }),
            Effect::Review(agent) => self.jobs.start(format!("Asking {agent}"), move || {
                open_request(&team, &agent).map_or_else(Report::from, |(request, screen)| {
                    Report::Request { agent, request, screen }
                })
            }),
            Effect::Attach(agent) => {
                if let Err(failure) = console.lend(|| Attach::to(&agent).visit(&team))? {
                    self.model.hear(failure.into());
                }
            }
        }
        Ok(())
    }

    /// A chat that cannot be read leaves the last posts as they were. `nbs-doctor` says why.
    fn read_chat(&mut self, start: Start) {
        let chat = self.team.id.chat();
        let read = move || chat.read(&Query::new(start)).unwrap_or_default().messages;
        self.chat_reads.start("Reading the chat", read);
    }
}

impl From<Failure> for Report {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.message())
    }
}
