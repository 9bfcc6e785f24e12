//! What the runtime does for each request on its control socket.

mod attach;
mod guests;
mod outpost;
mod oversight;
#[cfg(debug_assertions)]
mod panic;
mod sessions;
mod standby;
mod teams;

use std::sync::Arc;

use nbs_runtime::control::{self, Caller};
use nbs_runtime::supervisor::RestartChild;
use tokio::sync::oneshot;

pub use teams::Teams;

use crate::afar::relay;
use crate::protocol::{
    AgentRequest, Author, Control, Memory, Refusal, Request, Response, TeamRequest,
};
use crate::sidecar::{Bell, serve_fetch, serve_hook};
use crate::team::record::Note;
use crate::team::{Commons, Hold, Manner, Member};

#[derive(Clone)]
pub(crate) struct Service(pub Arc<Teams>);

impl control::Service for Service {
    type Protocol = Control;

    async fn serve(&self, request: Request, caller: &mut Caller<Control>) {
        let response = self.respond(request, caller).await;
        let _ = caller.send(&response).await;
    }
}

impl Service {
    async fn respond(
        &self,
        request: Request,
        caller: &mut Caller<Control>,
    ) -> Result<Response, Refusal> {
        let teams = &self.0;
        match request {
            #[cfg(debug_assertions)]
            Request::AdvanceClock(by) => {
                crate::clock::put_forward(by);
                teams
                    .all()
                    .iter()
                    .flat_map(|team| team.members())
                    .for_each(|member| member.reconsider());
                teams.all().iter().for_each(|team| team.steward.tell(crate::staff::Review));
                Ok(Response::Done)
            }
            Request::Up { team, spec, environment, by } => {
                if let Author::Agent { team: own_team, name } = by {
                    let author = teams.get(&own_team)?.member(&name);
                    let author = author.map(|member| member.spec());
                    oversight::check_not_wider(
                        &spec,
                        teams.last_spec(&team).as_deref(),
                        author.as_deref(),
                        &own_team.root,
                    )?;
                }
                teams.up(team, Arc::from(spec), environment).await
            }
            Request::Revive { team, environment } => teams.revive(&team, environment).await,
            Request::Stay => standby::stay(caller).await,
            Request::Obey { team, orders, environment } => {
                teams.obey(team, *orders, environment).await.map(|()| Response::Done)
            }
            Request::Session(request) => sessions::serve(teams, *request, caller).await,
            Request::Join(join) => teams.join(*join).await,
            Request::Hire(hire) => teams.hire(*hire).await,
            Request::Leave { team, guest, by } => {
                teams.leave(&team, &guest, by).await.map(|()| Response::Done)
            }
            Request::Team(team, request) => {
                match request {
                    TeamRequest::Status => return status(&teams.get(&team)?).await,
                    TeamRequest::ReapOracles => {
                        return teams.reap_oracles(&teams.get(&team)?).await;
                    }
                    TeamRequest::Restart { digest } => teams.get(&team)?.restart(digest).await?,
                    TeamRequest::Pause => teams.get(&team)?.set_paused(true).await?,
                    TeamRequest::Resume(by) => resume(&*teams.get(&team)?, by).await?,
                    TeamRequest::Unpause => unpause(&*teams.get(&team)?).await?,
                    TeamRequest::AutoRestart(on) => teams.get(&team)?.set_auto_restart(on).await?,
                    TeamRequest::Down => teams.down(&team, Manner::Graceful).await?,
                    TeamRequest::Kill => teams.down(&team, Manner::AtOnce).await?,
                }
                Ok(Response::Done)
            }
            Request::Agent { team, agent, request } => {
                let commons = teams.get(&team)?;
                let known = || commons.members().iter().map(|member| member.name.clone()).collect();
                let member = commons
                    .member(&agent)
                    .ok_or_else(|| Refusal::NoSuchAgent { name: agent, known: known() })?;
                respond_for_agent(&commons, &member, request, caller).await
            }
            Request::RestartSidecars { handle, session_name } => {
                let mut restarted = Vec::new();
                for commons in teams.all() {
                    for member in commons.members().into_iter().filter(|it| it.place.is_none()) {
                        let name = commons.id.session_name_of(&member.name);
                        if handle.as_ref().is_none_or(|handle| *handle == member.name)
                            && session_name.as_ref().is_none_or(|part| name.contains(part))
                        {
                            restart_sidecar(&member).await?;
                            restarted.push(name);
                        }
                    }
                }
                Ok(Response::Sidecars(restarted))
            }
            #[cfg(debug_assertions)]
            Request::Panic { team, agent, actor } => {
                panic::cause(teams, &team, &agent, &actor).await
            }
        }
    }
}

async fn respond_for_agent(
    commons: &Arc<Commons>,
    member: &Arc<Member>,
    request: AgentRequest,
    caller: &mut Caller<Control>,
) -> Result<Response, Refusal> {
    match request {
        AgentRequest::Start | AgentRequest::Kick(_)
            if commons.record.read(|record| record.closing) =>
        {
            return Err(Refusal::NotUp(commons.id.name.clone()));
        }
        AgentRequest::Start => commons.start(member).await?,
        AgentRequest::Remodel(model) => remodel(commons, member, model).await?,
        AgentRequest::Stop => commons.stop(member).await?,
        AgentRequest::Kick(memory) => {
            // Whoever kicks it wants it to try now.
            commons.record.edit_agent(&member.name, |agent| agent.outage = None);
            commons.kick(member, memory).await?;
        }
        AgentRequest::Encourage => {
            member.encourage();
            return Ok(Response::Done);
        }
        request if member.place.is_some() => return relay(commons, member, request, caller).await,
        AgentRequest::Attach(size) => {
            return attach::serve(&member.session, Some(size), caller).await;
        }
        AgentRequest::Watch => return attach::serve(&member.session, None, caller).await,
        AgentRequest::Hook(payload) => {
            serve_hook(commons, member, &payload, caller).await?;
            return Ok(Response::Done);
        }
        AgentRequest::FetchMail => {
            serve_fetch(commons, member, caller).await?;
            return Ok(Response::Done);
        }
        AgentRequest::Explain => {
            return Ok(Response::Explanation(Box::new(oversight::explain(commons, member).await?)));
        }
        AgentRequest::Answer { request, verdict } => {
            oversight::answer(commons, member, request, verdict).await?
        }
        AgentRequest::AwaitWake => return await_wake(member, caller).await,
    }
    status(commons).await
}

async fn remodel(commons: &Arc<Commons>, member: &Member, model: String) -> Result<(), Refusal> {
    let teams = commons.teams.upgrade().expect("a request is being served");
    let turn = teams.take_turn(&commons.id).await;
    let mut spec = Arc::unwrap_or_clone(commons.spec());
    let agent = spec.agents.iter_mut().find(|agent| agent.name == member.name);
    agent.map_or(Ok(()), |agent| crate::staff::set_model(agent, Some(model)))?;
    let environment = commons.environment.lock().clone();
    let environment = environment.ok_or_else(|| Refusal::NotUp(commons.id.name.clone()))?;
    let (changes, baseline) = commons.apply(Arc::new(spec), environment).await?;
    drop(turn);
    if changes.restarted.is_empty() {
        return commons.kick(member, Memory::Keep).await;
    }
    commons.record.change_agent(&member.name, |agent| agent.owed = Some(Note::Restarted));
    commons.until_started(baseline).await.map(drop)
}

async fn resume(commons: &Commons, by: Author) -> Result<(), Refusal> {
    let is_spent = |member: &Arc<Member>| matches!(commons.hold(member), Some(Hold::Budget));
    match by {
        Author::Operator => commons.lift_holds(),
        Author::Agent { .. }
            if commons.is_over_budget() || commons.members().iter().any(is_spent) =>
        {
            return Err(Refusal::Failed(
                "a token budget is used up, and only the operator lifts that".into(),
            ));
        }
        Author::Agent { .. } => {}
    }
    unpause(commons).await
}

async fn unpause(commons: &Commons) -> Result<(), Refusal> {
    if commons.is_over_budget() {
        return Err(Refusal::Failed(format!("{}, and stays paused", Hold::TeamBudget)));
    }
    let _ = std::fs::remove_file(commons.id.pause_file());
    commons.set_paused(false).await
}

async fn status(commons: &Arc<Commons>) -> Result<Response, Refusal> {
    Ok(Response::Status(Box::new(commons.status().await?)))
}

async fn restart_sidecar(member: &Member) -> Result<(), Refusal> {
    member.sidecar.ask(crate::sidecar::Reconsider).await?;
    let restarts = member.sidecar.restarts();
    member.supervisor.ask(RestartChild(Member::SIDECAR.into())).await?;
    member.sidecar.restarted_after(restarts).await;
    Ok(())
}

async fn await_wake(member: &Member, caller: &mut Caller<Control>) -> Result<Response, Refusal> {
    let rung = async {
        // A sidecar that restarts drops its bells, and its successor needs them.
        loop {
            let (bell, rung) = oneshot::channel();
            member.sidecar.ask(Bell(bell)).await?;
            if let Ok(notice) = rung.await {
                return Ok(notice.map_or(Response::Done, Response::Wake));
            }
        }
    };
    tokio::select! {
        response = rung => response,
        _hung_up = caller.receive::<()>() => Ok(Response::Done),
    }
}
