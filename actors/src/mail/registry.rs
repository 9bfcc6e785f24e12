//! The registry actor: it follows NBS's control files in `.nbs/`.
//!
//! Lines appended to `control-inbox-<agent>` add and remove the further chats and buses that the
//! agent listens to, which `control-registry-<agent>` lists. `control-pause` pauses the team.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use actix::prelude::*;
use nbs_runtime::supervisor::{AddChildren, RemoveChild, Slot};
use nbs_runtime::watch::Change;
use nbs_store::bus::Bus;
use nbs_store::chat::Chat;

use super::{BusActor, ChatActor, Look};
use crate::home::REMAKE_AFTER;
use crate::home::TeamId;
use crate::team::{Commons, Member, actor};

const INBOX: &str = "control-inbox-";
const REGISTRY: &str = "control-registry-";
/// For one agent. More is a loop gone wrong.
const MAX_SOURCES: usize = 64;

pub struct Registry {
    commons: Arc<Commons>,
    watchers: BTreeMap<Source, Watcher>,
    had_pause_file: bool,
    look: Look,
}

/// The members, or what they listen to, have changed.
#[derive(Message)]
#[rtype(result = "()")]
pub struct MembersChanged;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Chat(PathBuf),
    Bus(PathBuf),
}

enum Watcher {
    Chat(Slot<ChatActor>),
    Bus(Slot<BusActor>),
}

impl Registry {
    pub fn new(commons: Arc<Commons>) -> Self {
        Self { commons, watchers: BTreeMap::new(), had_pause_file: false, look: Look::Done }
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        if !self.look.begin() {
            return;
        }
        let commons = Arc::clone(&self.commons);
        let looked = self.commons.mail_lane.run(move || {
            let listens = |member: &Arc<Member>| {
                member.place.is_none()
                    && member.spec().assignment.is_none()
                    && (member.spec().notify || member.spec().process.program.assistant().is_some())
            };
            let listeners = commons.members().into_iter().filter(listens);
            listeners.map(|member| (further_sources(&commons.id, &member), member)).collect()
        });
        ctx.spawn(looked.into_actor(self).map(|found: Vec<_>, this, ctx| {
            this.subscribe(&found);
            if this.look.finish() {
                this.look(ctx);
            }
        }));
    }

    fn subscribe(&mut self, found: &[(BTreeSet<Source>, Arc<Member>)]) {
        let own = own_sources(&self.commons.id);
        for (further, member) in found {
            let is_wanted = |source: Source| further.contains(&source) || own.contains(&source);
            let mut inbox = member.inbox.lock();
            inbox.chats.retain(|path, _| is_wanted(Source::Chat(path.clone())));
            inbox.buses.retain(|path, _| is_wanted(Source::Bus(path.clone())));
            for source in further {
                match source {
                    Source::Chat(path) => _ = inbox.chats.entry(path.clone()).or_default(),
                    Source::Bus(path) => _ = inbox.buses.entry(path.clone()).or_default(),
                }
            }
        }
        let wanted: BTreeSet<&Source> = found.iter().flat_map(|(further, _)| further).collect();
        for (unwanted, _) in self.watchers.extract_if(.., |source, _| !wanted.contains(source)) {
            self.commons.supervisor.tell(RemoveChild(format!("{unwanted:?}")));
        }
        for source in wanted {
            match self
                .watchers
                .entry(source.clone())
                .or_insert_with(|| Watcher::start(source, &self.commons))
            {
                Watcher::Chat(slot) => slot.tell(MembersChanged),
                Watcher::Bus(slot) => slot.tell(MembersChanged),
            }
        }
    }

    /// The file's coming and going count, so that it does not undo a pause that was asked for
    /// in another way.
    fn follow_pause_file(&mut self) {
        let exists = self.commons.id.pause_file().exists();
        if std::mem::replace(&mut self.had_pause_file, exists) != exists {
            let commons = Arc::clone(&self.commons);
            actix_rt::spawn(async move {
                commons.set_paused(exists).await.unwrap_or_else(|error| tracing::error!("{error}"));
            });
        }
    }
}

impl Watcher {
    fn start(source: &Source, commons: &Arc<Commons>) -> Self {
        let (name, shared) =
            (format!("{source:?}"), |path: &PathBuf| (Arc::clone(commons), path.clone()));
        let (chat, bus) = (Slot::new(), Slot::new());
        let (child, watcher) = match source {
            Source::Chat(path) => (
                actor(&name, &chat, &shared(path), |(c, path)| ChatActor::new(c, Chat::at(path))),
                Self::Chat(chat),
            ),
            Source::Bus(path) => (
                actor(&name, &bus, &shared(path), |(c, path)| BusActor::new(c, Bus::at(path))),
                Self::Bus(bus),
            ),
        };
        // An earlier registry's watcher would not hear from us.
        let supervisor = commons.supervisor.clone();
        actix_rt::spawn(async move {
            let _ = supervisor.ask(RemoveChild(name)).await;
            supervisor.tell(AddChildren(vec![child]));
        });
        watcher
    }
}

impl Source {
    fn new(kind: &str, path: &str, root: &Path) -> Option<Self> {
        match (kind, fs::canonicalize(root.join(path.trim())).ok()?) {
            ("chat", path) if path.is_file() => Some(Self::Chat(path)),
            ("bus", path) if path.is_dir() => Some(Self::Bus(path)),
            _ => None,
        }
    }
}

fn own_sources(id: &TeamId) -> [Source; 2] {
    [Source::Chat(id.chat().path().into()), Source::Bus(id.bus().dir().into())]
}

/// Blocks. The inbox is never emptied, so it is applied from the top each time.
fn further_sources(id: &TeamId, member: &Member) -> BTreeSet<Source> {
    let file = |prefix: &str| id.project_dir().join(format!("{prefix}{}", member.name));
    let listed = fs::read_to_string(file(REGISTRY)).ok();
    let mut sources: BTreeSet<Source> = match &listed {
        Some(text) => lines(text)
            .filter_map(|line| line.split_once(':'))
            .filter_map(|(kind, path)| Source::new(kind, path, &id.root))
            .collect(),
        None => id.chat().neighbours().take(MAX_SOURCES).map(Source::Chat).collect(),
    };
    // The files are named by agent alone, and another team may have one of this name.
    sources.retain(
        |source| !matches!(source, Source::Chat(path) if !Chat::at(path).members().is_empty()),
    );
    for (verb, path) in lines(&fs::read_to_string(file(INBOX)).unwrap_or_default())
        .filter_map(|line| line.split_once(' '))
    {
        let Some((verb, kind)) = verb.split_once('-') else { continue };
        match (verb, Source::new(kind, path, &id.root)) {
            ("register", Some(source)) if sources.len() < MAX_SOURCES => _ = sources.insert(source),
            ("unregister", Some(source)) => _ = sources.remove(&source),
            _ => {}
        }
    }
    let own = own_sources(id);
    let resolved = |path: &Path| fs::canonicalize(path).unwrap_or(path.into());
    sources.remove(&Source::Chat(resolved(id.chat().path())));
    sources.remove(&Source::Bus(resolved(id.bus().dir())));

    let mut text = String::new();
    for source in own.iter().chain(&sources) {
        let _ = match source {
            Source::Chat(path) => writeln!(text, "chat:{}", path.display()),
            Source::Bus(path) => writeln!(text, "bus:{}", path.display()),
        };
        if let (Source::Chat(path), false) = (source, own.contains(source)) {
            member.join(&Chat::at(path), 0).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }
    if listed.as_ref() != Some(&text) {
        let registry = nbs_store::file::private().truncate(true).open(file(REGISTRY));
        let _ = registry.and_then(|mut registry| registry.write_all(text.as_bytes()));
    }
    sources
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().map(str::trim)
}

impl Actor for Registry {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        match self.commons.id.watch(&self.commons.id.project_dir()) {
            Some(changes) => drop(ctx.add_stream(changes)),
            None => return ctx.stop(),
        }
        self.follow_pause_file();
        self.look(ctx);
    }
}

impl StreamHandler<Change> for Registry {
    fn handle(&mut self, change: Change, ctx: &mut Context<Self>) {
        match change {
            Change::File(name) if name.as_encoded_bytes().starts_with(INBOX.as_bytes()) => {
                self.look(ctx)
            }
            Change::File(name) | Change::Deleted(name)
                if self.commons.id.pause_file().ends_with(&name) =>
            {
                self.follow_pause_file()
            }
            Change::File(_) | Change::Deleted(_) => {}
            Change::Unknown => {
                self.follow_pause_file();
                self.look(ctx);
            }
            Change::Gone => _ = ctx.run_later(REMAKE_AFTER, |_, ctx| ctx.stop()),
        }
    }
}

impl Handler<MembersChanged> for Registry {
    type Result = ();

    fn handle(&mut self, _: MembersChanged, ctx: &mut Context<Self>) {
        self.commons.chat.tell(MembersChanged);
        self.commons.bus.tell(MembersChanged);
        self.look(ctx);
    }
}
