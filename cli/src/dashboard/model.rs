//! What the dashboard has open, and what each key does to that. There is no I/O here.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nbs_actors::protocol::{Memory, Verdict};
use nbs_actors::status::{AgentStatus, Branch, State, TeamStatus};

use super::orders::Order;
use super::output::Output;
use super::scroll::{Motion, Scroll};
use crate::team::table::outline;

#[derive(Default)]
pub struct Model {
    pub tab: Tab,
    /// By name, so that it stays on its agent as others come and go.
    pub selected: Option<String>,
    pub filter: Filter,
    pub list: Scroll,
    pub events: Scroll,
    /// The detail view, which covers the tabs.
    pub output: Option<Output>,
    pub dialog: Option<Dialog>,
    /// Shown until the next key.
    pub notice: Option<Result<String, String>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tab {
    #[default]
    Agents,
    Tree,
    Events,
}

#[derive(Default)]
pub struct Filter {
    pub text: String,
    pub is_being_typed: bool,
}

pub struct Dialog {
    pub question: Question,
    pub scroll: Scroll,
}

pub enum Question {
    Help,
    Kick(String),
    Stop(String),
    Request {
        agent: String,
        request: String,
        screen: Vec<String>,
        /// Set by the view once the end of the request has been on the screen.
        is_read: bool,
    },
}

#[derive(Debug, PartialEq)]
pub enum Effect {
    Close,
    Refresh,
    Order(Order),
    /// Fetch what this agent asks permission for.
    Review(String),
    Attach(String),
}

/// What came of an effect.
pub enum Report {
    Done(String),
    Failed(String),
    Request { agent: String, request: String, screen: Vec<String> },
    Log { agent: String, rows: Vec<String> },
}

impl Tab {
    pub const ALL: [Self; 3] = [Self::Agents, Self::Tree, Self::Events];

    fn after(self, steps: usize) -> Self {
        Self::ALL[(self as usize + steps) % Self::ALL.len()]
    }
}

impl Filter {
    pub fn matches(&self, text: &str) -> bool {
        self.text.is_empty() || text.to_lowercase().contains(&self.text.to_lowercase())
    }

    pub fn admits(&self, agent: &AgentStatus) -> bool {
        self.matches(&format!("{} {}", agent.name, agent.state))
    }

    fn press(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(letter) => self.text.push(letter),
            KeyCode::Backspace => self.is_being_typed = self.text.pop().is_some(),
            KeyCode::Esc => *self = Self::default(),
            _ => self.is_being_typed = false,
        }
    }
}

impl Model {
    pub fn press(&mut self, key: KeyEvent, status: Option<&TeamStatus>) -> Option<Effect> {
        self.notice = None;
        match (key.code, key.modifiers - KeyModifiers::SHIFT) {
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Some(Effect::Close),
            (_, KeyModifiers::NONE) => {}
            _ => return None,
        }
        // An earlier key of the same burst may have changed the filter.
        self.reconcile(status);
        if let Some(dialog) = self.dialog.take() {
            return self.answer(dialog, key.code).map(Effect::Order);
        }
        if self.filter.is_being_typed {
            self.filter.press(key.code);
            return None;
        }
        if self.output.as_mut().is_some_and(|output| output.press(key.code)) {
            return None;
        }
        match key.code {
            KeyCode::Char('?') => self.ask(Question::Help),
            KeyCode::Char('r') => return Some(Effect::Refresh),
            KeyCode::Esc | KeyCode::Char('q') if self.output.is_some() => self.output = None,
            KeyCode::Esc if !self.filter.text.is_empty() => self.filter = Filter::default(),
            KeyCode::Esc | KeyCode::Char('q') => return Some(Effect::Close),
            KeyCode::Char('/') if self.output.is_none() => self.filter.is_being_typed = true,
            KeyCode::Char('1') => self.turn_to(Tab::Agents),
            KeyCode::Char('2' | 't') => self.turn_to(Tab::Tree),
            KeyCode::Char('3' | 'e') => self.turn_to(Tab::Events),
            KeyCode::Tab => self.turn_to(self.tab.after(1)),
            KeyCode::BackTab => self.turn_to(self.tab.after(Tab::ALL.len() - 1)),
            KeyCode::Char('p') => {
                return Some(Effect::Order(if status?.paused {
                    Order::Resume
                } else {
                    Order::Pause
                }));
            }
            key if self.tab == Tab::Events => self.events.go(Motion::of(key)?),
            key => return self.press_on_agent(key, status?),
        }
        None
    }

    pub fn hear(&mut self, report: Report) {
        match report {
            Report::Done(text) => self.notice = Some(Ok(text)),
            Report::Failed(text) => self.notice = Some(Err(text)),
            // A key meant for something else must not answer it.
            Report::Request { .. } if self.dialog.is_some() || self.filter.is_being_typed => {}
            Report::Request { agent, request, screen } => {
                self.ask(Question::Request { agent, request, screen, is_read: false });
            }
            Report::Log { agent, rows } => {
                if let Some(output) = self.output.as_mut().filter(|output| output.agent == agent) {
                    output.take_log(rows);
                }
            }
        }
    }

    /// Keeps the selection and the detail view on agents that are there.
    pub fn reconcile(&mut self, status: Option<&TeamStatus>) {
        let agents = status.map_or(&[][..], |status| &status.agents);
        self.output.take_if(|output| agents.iter().all(|agent| agent.name != output.agent));
        let listed = status.map(|status| self.listed(status)).unwrap_or_default();
        if self.output.is_none() && self.position_in(&listed).is_none() {
            self.selected = listed.first().map(|agent| agent.name.clone());
        }
    }

    /// The agents that the filter admits, in the order of the tab.
    pub fn listed<'a>(&self, status: &'a TeamStatus) -> Vec<&'a AgentStatus> {
        let mut agents: Vec<_> = status.agents.iter().filter(|it| self.filter.admits(it)).collect();
        if self.tab == Tab::Tree {
            let rows = outline(&status.tree, ["", ""]);
            agents.sort_by_cached_key(|agent| {
                rows.iter().position(|row| matches!(row.1, Branch::Agent(it) if *it == agent.name))
            });
        }
        agents
    }

    pub fn position_in(&self, agents: &[&AgentStatus]) -> Option<usize> {
        agents.iter().position(|agent| self.is_selected(agent))
    }

    pub fn is_selected(&self, agent: &AgentStatus) -> bool {
        self.selected.as_ref() == Some(&agent.name)
    }

    /// The one that keys act on.
    pub fn agent<'a>(&self, status: &'a TeamStatus) -> Option<&'a AgentStatus> {
        status.agents.iter().find(|agent| self.is_selected(agent) && self.tab != Tab::Events)
    }

    fn press_on_agent(&mut self, key: KeyCode, status: &TeamStatus) -> Option<Effect> {
        let (agent, listed) = (self.agent(status)?, self.listed(status));
        let name = agent.name.clone();
        match key {
            KeyCode::Enter if self.output.is_none() => self.output = Some(Output::of(name)),
            KeyCode::Char('a') => return Some(Effect::Attach(name)),
            KeyCode::Char('A') => return Some(Effect::Review(name)),
            KeyCode::Char('K') => self.ask(Question::Kick(name)),
            KeyCode::Char('s') if is_startable(agent) => {
                return Some(Effect::Order(Order::Start(name)));
            }
            KeyCode::Char('s') => self.ask(Question::Stop(name)),
            KeyCode::Char('n') => {
                let (before, after) = listed.split_at(self.position_in(&listed)? + 1);
                match after.iter().chain(before).find(|agent| !agent.state.is_healthy()) {
                    Some(unwell) => self.select(unwell),
                    None => self.notice = Some(Ok("No agent here is unwell.".into())),
                }
            }
            _ => {
                let row = self.list.step(self.position_in(&listed)?, Motion::of(key)?);
                self.select(listed.get(row).or(listed.last())?);
            }
        }
        None
    }

    /// Puts the dialog back unless the key settles it.
    fn answer(&mut self, Dialog { question, mut scroll }: Dialog, key: KeyCode) -> Option<Order> {
        use KeyCode::{Char, Esc};
        let verdict = if key == Char('y') { Verdict::Approve } else { Verdict::Deny };
        match (question, key) {
            (_, Esc | Char('n' | 'q')) | (Question::Help, Char('?')) => None,
            (Question::Kick(agent), Char('y')) => Some(Order::Kick(agent, Memory::Keep)),
            (Question::Kick(agent), Char('F')) => Some(Order::Kick(agent, Memory::Fresh)),
            (Question::Stop(agent), Char('y')) => Some(Order::Stop(agent)),
            (Question::Request { agent, request, is_read: true, .. }, Char('y'))
            | (Question::Request { agent, request, .. }, Char('d')) => {
                Some(Order::Answer { agent, request, verdict })
            }
            (question, _) => {
                Motion::of(key).into_iter().for_each(|motion| scroll.go(motion));
                self.dialog = Some(Dialog { question, scroll });
                None
            }
        }
    }

    fn ask(&mut self, question: Question) {
        self.dialog = Some(Dialog { question, scroll: Scroll::default() });
    }

    fn select(&mut self, agent: &AgentStatus) {
        self.selected = Some(agent.name.clone());
        if self.output.as_ref().is_some_and(|output| output.agent != agent.name) {
            self.output = Some(Output::of(agent.name.clone()));
        }
    }

    fn turn_to(&mut self, tab: Tab) {
        (self.tab, self.output) = (tab, None);
    }
}

pub fn is_startable(agent: &AgentStatus) -> bool {
    matches!(agent.state, State::Stopped | State::Failed)
}
