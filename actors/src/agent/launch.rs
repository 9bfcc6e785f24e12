//! Working out how to start an incarnation.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::sync::Arc;

use actix::prelude::*;
use nbs_runtime::holder::{Environment, Launch};

use super::Agent;
use super::conversation::{Attempt, Memory};
use crate::backend::{self, Backend, Occasion};
use crate::identity::DELEGATION_SECRET;
use crate::session::{Spawn, terminal_overrides};

use crate::team::{Commons, IDENTITY_VARIABLES, Member};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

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
        let plan = move || plan(&commons, &member, &*backend, environment);
        let spawn = move |planned: anyhow::Result<_>, this: &mut Self, ctx: &mut _| {
            let launch = planned.map_err(|error| format!("{error:#}")).map(|(launch, attempt)| {
                this.attempt = Some(incarnation).zip(attempt);
                launch
            });
            this.spawn(Spawn { incarnation, launch }, ctx);
        };
        if self.backend.converses() {
            // On the mail lane, so that the last incarnation's confirmations come first.
            ctx.spawn(self.commons.mail_lane.run(plan).into_actor(self).map(spawn));
        } else {
            spawn(plan(), self, ctx);
        }
    }
}

/// For an assistant this blocks.
fn plan(
    commons: &Commons,
    member: &Member,
    backend: &dyn Backend,
    environment: Environment,
) -> anyhow::Result<(Launch, Option<Attempt>)> {
    let (team, agent) = (commons.spec(), member.spec());
    let own_path = agent.process.env.get("PATH").map(AsRef::as_ref);
    let path = own_path.or(environment.get("PATH")).unwrap_or(DEFAULT_PATH.as_ref());
    let identity: [(&str, OsString); 2] = [
        ("PATH", join_paths([commons.home.tools()].into_iter().chain(split_paths(path)))?),
        ("NBS_HANDLE", member.name.clone().into()),
    ];
    let outfit = commons.outfit(member)?;
    let exports = [&identity[..], &commons.variables(), &outfit.variables].concat();
    let memory = Memory::of(commons, member);
    let plan = backend.plan(&Occasion {
        id: &commons.id,
        team: &team,
        agent: &agent,
        dir: &member.dir,
        environment: &environment,
        tools: &commons.home.tools(),
        exports: &exports,
        identity: &outfit.briefing,
        past: memory.past(),
    })?;
    let attempt =
        plan.conversation.and_then(|conversation| memory.take_up(conversation, commons, member));
    // A later runtime would take that mail as given to the new process.
    anyhow::ensure!(
        !member.awaits_a_rewind(),
        "its unfinished mail cannot be marked as unread; is the disk full?"
    );

    let set = (agent.process.env.iter().map(|(name, value)| (name.as_str(), value.into())))
        .chain(plan.set.iter().map(|(name, value)| (name.as_str(), value.clone())))
        .chain(exports);
    let withheld =
        IDENTITY_VARIABLES.iter().chain([&DELEGATION_SECRET]).filter(|_| backend.converses());
    let overrides = (plan.unset.iter().chain(withheld).map(|&name| (name, None)))
        .chain(set.map(|(name, value)| (name, Some(value))))
        .map(|(name, value)| (name.to_owned(), value));
    let launch = Launch {
        program: plan.program,
        args: plan.args,
        cwd: agent.process.cwd.clone(),
        overrides: terminal_overrides(&agent.process.cwd).chain(overrides).collect(),
        umask: environment.umask(),
        environment,
    };
    Ok((launch, attempt))
}
