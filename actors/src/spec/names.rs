//! The names of the team, its operator, its agents and its groups.

use std::collections::HashMap;

use nbs_store::chat::Handle;
use toml::Spanned;

use super::document::{Document, Key};
use super::error::{Fault, Faults};
use super::wording::{self, quoted};

const MAX_NAME_BYTES: usize = Handle::MAX_LEN;
/// `@team` mentions everyone, and the runtime posts as the other two.
const RESERVED: &[&str] = &["team", "sidecar", "nbs-chat"];
const DEFAULT_TEAM: &str = "live";
const FALLBACK_OPERATOR: &str = "operator";

/// An agent or a group, by its position among its kind in the document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Agent(usize),
    Group(usize),
}

/// Agents and groups share one set of names, as `after` and `members` take both.
pub struct Names<'a> {
    document: &'a Document,
    by_lowercase: HashMap<String, Node>,
}

impl<'a> Names<'a> {
    /// `None` if a name is unusable or stands for two things.
    pub fn check(document: &'a Document, faults: &mut Faults) -> Option<Self> {
        let mut names = Self { document, by_lowercase: HashMap::new() };
        let mut are_sound = true;
        for node in names.nodes() {
            are_sound &= faults.keep(names.declare(node)).is_some();
        }
        are_sound.then_some(names)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node> + use<> {
        let agents = (0..self.document.agents.len()).map(Node::Agent);
        agents.chain((0..self.document.groups.len()).map(Node::Group))
    }

    pub fn of(&self, node: Node) -> &'a Spanned<String> {
        match node {
            Node::Agent(agent) => &self.document.agents[agent].name,
            Node::Group(group) => &self.document.groups[group].name,
        }
    }

    /// What `name` refers to, or `None` with the fault recorded.
    pub fn find(&self, name: &Spanned<String>, faults: &mut Faults) -> Option<Node> {
        let found = self.by_lowercase.get(&name.get_ref().to_ascii_lowercase());
        let found = found.copied().filter(|&node| self.of(node) == name);
        if found.is_none() && !faults.is_full() {
            let known = self.nodes().map(|node| self.of(node).get_ref().as_str());
            let help = wording::did_you_mean(name.get_ref(), known)
                .unwrap_or_else(|| "add an [[agent]] or a [[group]] with this name".into());
            let message = format!("no agent or group is called {}", quoted(name.get_ref()));
            faults.add(Fault::at(name.span(), message).help(help));
        }
        found
    }

    fn declare(&mut self, node: Node) -> Result<(), Fault> {
        let name = self.of(node);
        check_handle(name)?;
        match *self.by_lowercase.entry(name.get_ref().to_ascii_lowercase()).or_insert(node) {
            other if other == node => Ok(()),
            other => Err(used_twice(name, self.of(other))),
        }
    }
}

pub fn team(name: &Key<String>) -> Result<String, Fault> {
    let Some(name) = name else { return Ok(DEFAULT_TEAM.into()) };
    check_spelling(name, "_-.")?;
    Ok(name.get_ref().clone())
}

/// The name of the supervisor at the top. No agent or group can have it, because of the colon.
pub fn top(team: &str) -> String {
    format!("team:{team}")
}

pub fn operator(document: &Document, login: Option<&str>) -> Result<String, Fault> {
    let agent_called = |handle: &str| {
        let mut names = document.agents.iter().map(|agent| &agent.name);
        names.find(|name| name.get_ref().eq_ignore_ascii_case(handle))
    };
    if let Some(operator) = &document.team.operator {
        check_handle(operator)?;
        return match agent_called(operator.get_ref()) {
            Some(agent) => Err(used_twice(agent, operator)),
            None => Ok(operator.get_ref().clone()),
        };
    }
    let is_usable = |login: &&str| {
        check_handle(&Spanned::new(0..0, login.to_string())).is_ok()
            && agent_called(login).is_none()
    };
    let handle = login.filter(is_usable).unwrap_or(FALLBACK_OPERATOR);
    match agent_called(handle) {
        Some(agent) => Err(Fault::at(agent.span(), "this agent has the operator's handle")
            .help(r#"rename it, or give yourself a handle with `operator = "..."` under [team]"#)),
        None => Ok(handle.into()),
    }
}

fn used_twice(one: &Spanned<String>, other: &Spanned<String>) -> Fault {
    let (first, second) =
        if one.span().start < other.span().start { (one, other) } else { (other, one) };
    let help = if one == other {
        "rename one of them"
    } else {
        "rename one of them: names must differ in more than case"
    };
    Fault::at(second.span(), format!("the name {} is used twice", quoted(second.get_ref())))
        .related(first.span(), "first used here")
        .help(help)
}

pub fn check_handle(name: &Spanned<String>) -> Result<(), Fault> {
    check_spelling(name, "_-")?;
    if RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name.get_ref())) {
        let reserved = wording::list(RESERVED.iter().copied());
        return Err(Fault::at(name.span(), format!("the name `{name}` is reserved"))
            .help(format!("choose another: {reserved} have a meaning in the chat")));
    }
    Ok(())
}

/// Names become file names and arguments, so none may look like a path or an option.
pub fn check_spelling(name: &Spanned<String>, punctuation: &str) -> Result<(), Fault> {
    let text = name.get_ref();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    let problem = match text.chars().find(|&c| !is_allowed(c)) {
        Some(c) => format!("contains {}", quoted(&c.to_string())),
        None if text.starts_with(['-', '.']) => format!("starts with `{}`", &text[..1]),
        None if !(1..=MAX_NAME_BYTES).contains(&text.len()) => {
            format!("has {} characters", text.len())
        }
        None => return Ok(()),
    };
    let words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
    let example = match words.join("-") {
        tidy if text.is_ascii() && (1..=MAX_NAME_BYTES).contains(&tidy.len()) => {
            format!(", as in `{tidy}`")
        }
        _ => String::new(),
    };
    Err(Fault::at(name.span(), format!("the name {} {problem}", quoted(text))).help(format!(
        "use up to {MAX_NAME_BYTES} ASCII letters, digits and any of `{punctuation}`{example}"
    )))
}
