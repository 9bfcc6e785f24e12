//! What a long-lived service asks for: a runtime that stays, and its teams back after a reboot.

use nbs_runtime::control::Caller;
use nbs_runtime::holder::Environment;

use super::Teams;
use crate::home::TeamId;
use crate::protocol::{Control, Refusal, Response};

/// Any client keeps the runtime from leaving, so there is only the waiting to do.
pub async fn stay(caller: &mut Caller<Control>) -> Result<Response, Refusal> {
    let _hung_up = caller.receive::<()>().await;
    Ok(Response::Done)
}

impl Teams {
    /// An `up` with the spec that the team has, if no copy of its environment is left.
    pub async fn revive(&self, id: &TeamId, environment: Environment) -> Result<Response, Refusal> {
        let turn = self.take_turn(id).await;
        let Some(commons) = self.staying(id).await? else { return Ok(Response::Done) };
        // Until every holder has been heard from, one may yet hand its copy back.
        commons.until_known().await;
        if commons.environment.lock().is_some() {
            return Ok(Response::Done);
        }
        commons.bind()?;
        let (changes, baseline) = commons.apply(commons.spec(), environment).await?;
        drop(turn);
        let not_started = commons.until_started(baseline).await?;
        Ok(Response::Up { status: Box::new(commons.status().await?), changes, not_started })
    }
}
