//! A panic on request, in debug builds only, so that tests can show what follows one.

use actix::prelude::*;
use nbs_runtime::control::Server;
use nbs_runtime::supervisor::{Slot, Supervisor};

use super::{Service, Teams};
use crate::home::TeamId;
use crate::protocol::{Refusal, Response};
use crate::{agent, mail, session, sidecar, team};

#[derive(Message)]
#[rtype(result = "()")]
struct Panic;

macro_rules! panics_on_request {
    ($($actor:ty),*) => {$(
        impl Handler<Panic> for $actor {
            type Result = ();

            fn handle(&mut self, _: Panic, _: &mut Context<Self>) {
                panic!("on request");
            }
        }
    )*};
}

panics_on_request!(
    session::Session,
    agent::Agent,
    sidecar::Sidecar,
    crate::staff::Steward,
    crate::work::Clerk,
    crate::afar::Link,
    crate::loose::Keeper,
    Supervisor
);
panics_on_request!(
    mail::ChatActor,
    mail::BusActor,
    mail::InboxActor,
    mail::Registry,
    team::Team,
    Server<Service>
);

pub async fn cause(
    teams: &Teams,
    team: &TeamId,
    agent: &str,
    actor: &str,
) -> Result<Response, Refusal> {
    let commons = teams.get(team)?;
    match (actor, commons.member(agent)) {
        ("session", Some(member)) => strike(&member.session).await,
        ("agent", Some(member)) => strike(&member.agent).await,
        ("clerk", _) => strike(&commons.clerk).await,
        ("link", Some(member)) => strike(&member.link).await,
        ("steward", _) => strike(&commons.steward).await,
        ("sidecar", Some(member)) => strike(&member.sidecar).await,
        ("member supervisor", Some(member)) => strike(&member.supervisor).await,
        ("team supervisor", _) => strike(&commons.supervisor).await,
        ("keeper", _) => {
            strike(&teams.sessions.get(&agent.parse().expect("a handle"))?.keeper).await
        }
        ("chat", _) => strike(&commons.chat).await,
        ("inbox", _) => strike(&commons.inbox).await,
        ("bus", _) => strike(&commons.bus).await,
        ("registry", _) => strike(&commons.registry).await,
        ("team", _) => strike(&commons.team).await,
        ("control", _) => strike(&teams.control).await,
        _ => return Err(Refusal::Failed(format!("`{agent}` has no actor `{actor}`"))),
    }
    Ok(Response::Done)
}

async fn strike<A: Actor<Context = Context<A>> + Handler<Panic>>(slot: &Slot<A>) {
    let restarts = slot.restarts();
    let _ = slot.ask(Panic).await;
    slot.restarted_after(restarts).await;
}
