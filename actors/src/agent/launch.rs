//! Working out how to start an incarnation.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::sync::Arc;

use actix::prelude::*;
use nbs_runtime::holder::{Environment, Launch};

use super::Agent;
use crate::backend::{self, Backend, Conversation, Occasion};
use crate::events::Event;
use crate::session::Spawn;
use crate::team::record::Note;
use crate::team::{Commons, Member};

/// They describe the terminal that `up` was run in, which is not the agent's.
const TERMINAL_VARIABLES: [&str; 8] = [
    "TMUX",
    "TMUX_PANE",
    "STY",
    "ZELLIJ",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "COLUMNS",
    "LINES",
];
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// A newcomer to a long chat is given this much of it, and no model calls for the rest.
const NEWCOMER_BACKLOG: u64 = 20;

impl Agent {
    pub(super) fn launch(
        &mut self,
        incarnation: u64,
        environment: Environment,
        ctx: &mut Context<Self>,
    ) {
        *self.member.environment.lock() = Some(environment.clone());
        let was_observed = self.backend.converses();
        self.backend = backend::of(&self.member.spec().process.program);
        self.life.converses = self.backend.converses();
        if was_observed || self.backend.converses() {
            self.subscribe(ctx);
        }

        let (commons, member) = (Arc::clone(&self.commons), Arc::clone(&self.member));
        let backend = Arc::clone(&self.backend);
        let plan = move || {
            let launch = plan(&commons, &member, &*backend, environment);
            Spawn { incarnation, launch: launch.map_err(|error| format!("{error:#}")) }
        };
        if self.backend.converses() {
            // On the mail lane, so that the last incarnation's confirmations come first.
            let planned = self.commons.mail_lane.run(plan).into_actor(self);
            ctx.spawn(planned.map(|spawn, this, ctx| this.spawn(spawn, ctx)));
        } else {
            self.spawn(plan(), ctx);
        }
    }
}

/// For an assistant this blocks.
fn plan(
    commons: &Commons,
    member: &Member,
    backend: &dyn Backend,
    environment: Environment,
) -> anyhow::Result<Launch> {
    let (team, agent) = (commons.spec(), member.spec());
    let conversation = commons.record.agent(&member.name, |record| record.conversation.clone());
    let plan = backend.plan(&Occasion {
        id: &commons.id,
        team: &team,
        agent: &agent,
        dir: &member.dir,
        environment: &environment,
        conversation: conversation.as_deref(),
    })?;
    if let Some(conversation) = plan.conversation {
        take_up(conversation, commons, member);
    }

    let own_path = agent.process.env.get("PATH").map(AsRef::as_ref);
    let path = own_path.or(environment.get("PATH")).unwrap_or(DEFAULT_PATH.as_ref());
    let identity: [(&str, OsString); 6] = [
        ("PATH", join_paths([commons.home.tools()].into_iter().chain(split_paths(path)))?),
        ("NBS_HOME", commons.home.path().into()),
        ("NBS_ROOT", commons.id.root.clone().into()),
        ("NBS_TEAM", commons.id.name.clone().into()),
        ("NBS_HANDLE", member.name.clone().into()),
        ("NBS_CHAT", commons.id.chat().path().into()),
    ];
    let terminal = [("TERM", "xterm-256color".into()), ("PWD", agent.process.cwd.clone().into())];
    let set = (terminal.into_iter())
        .chain(agent.process.env.iter().map(|(name, value)| (name.as_str(), value.into())))
        .chain(identity);
    let overrides = (TERMINAL_VARIABLES.iter().chain(plan.unset).map(|&name| (name, None)))
        .chain(set.map(|(name, value)| (name, Some(value))))
        .map(|(name, value)| (name.to_owned(), value));
    Ok(Launch {
        program: plan.program,
        args: plan.args,
        cwd: agent.process.cwd.clone(),
        overrides: overrides.collect(),
        environment,
    })
}

/// Records the conversation, and gives again whatever mail the last incarnation did not finish.
fn take_up(conversation: Conversation, commons: &Commons, member: &Member) {
    let (Conversation::New(id) | Conversation::Resumed(id)) = &conversation;
    commons.record.edit_agent(&member.name, |record| {
        let was_cut_short = std::mem::take(&mut record.is_mid_turn).then_some(Note::Restarted);
        record.owed = was_cut_short
            .or(record.owed)
            .filter(|_| matches!(conversation, Conversation::Resumed(_)));
        record.conversation = Some(id.clone());
    });
    commons.record.save_soon();
    commons.journal.record(Event::Conversation { agent: member.name.clone(), id: id.clone() });

    let (chat, handle) = (commons.id.chat(), &member.handle);
    let rewound = chat.positions().and_then(|positions| {
        if !positions.contains_key(&member.name) {
            let start = chat.end()?.saturating_sub(NEWCOMER_BACKLOG);
            chat.offer(handle, start).and_then(|()| chat.confirm(handle, start))?;
        }
        chat.rewind(handle)
    });
    rewound.unwrap_or_else(|error| tracing::warn!("{error}"));
}
