//! `nbs-team explain`, `approve` and `deny`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::anyhow;
use nbs_actors::protocol::{AgentRequest, Explanation, Response, Verdict};
use nbs_store::text::printable;

use super::table;
use crate::client::{Team, is_agent};
use crate::failure::{Failure, Outcome};

const SCREEN_LINES: usize = 20;

pub fn explain(team: &Team, agent: &str, json: bool) -> Outcome {
    let explanation = into_explanation(team.ask_agent(agent, AgentRequest::Explain)?)?;
    let mut out = io::stdout().lock();
    if json {
        writeln!(out, "{}", serde_json::to_string(&explanation)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let Explanation { status, report, input, last_hook, obstacle, screen, .. } = explanation;
    writeln!(out, "{}", table::sentence(&status))?;
    let mail =
        obstacle.map_or("nothing holds it".into(), |obstacle| format!("held, because {obstacle}"));
    for (label, fact) in [
        ("Status report", report),
        ("Last hook", last_hook.map(|(name, time)| format!("{name}, at {time:.0}"))),
        ("Input box", input),
        ("Conversation", status.conversation),
        ("Mail", Some(format!("{} unread; {mail}", status.unread))),
    ] {
        if let Some(fact) = fact {
            writeln!(out, "{label:15}{}", printable(fact.as_bytes()))?;
        }
    }
    write!(out, "\n{}", excerpt(&screen))?;
    Ok(ExitCode::SUCCESS)
}

/// What the agent asks permission for, and its screen.
pub fn open_request(team: &Team, agent: &str) -> Result<(String, Vec<String>), Failure> {
    if is_agent(&team.home) {
        return Err(anyhow!("only the operator answers a request\nhelp: ask in the chat").into());
    }
    request_in(team.ask_agent(agent, AgentRequest::Explain)?)
}

/// The same, from the runtime's answer to `Explain`.
pub fn request_in(response: Response) -> Result<(String, Vec<String>), Failure> {
    let Explanation { status, request, screen, .. } = into_explanation(response)?;
    let Some(request) = request else {
        return Err(anyhow!(
            "`{}` is not asking for permission\n{}",
            status.name,
            table::sentence(&status).trim_end()
        )
        .into());
    };
    Ok((request, screen))
}

pub fn answer(team: &Team, agent: &str, verdict: Verdict) -> Outcome {
    let (request, screen) = open_request(team, agent)?;
    let shown = printable(request.as_bytes()).into_owned();
    write!(io::stdout(), "{}", excerpt(&screen))?;
    team.ask_agent(agent, AgentRequest::Answer { request, verdict })?;
    let verb = if verdict == Verdict::Approve { "Approved" } else { "Denied" };
    writeln!(io::stdout(), "{verb}: {shown}")?;
    Ok(ExitCode::SUCCESS)
}

fn into_explanation(response: Response) -> Result<Explanation, Failure> {
    match response {
        Response::Explanation(explanation) => Ok(*explanation),
        other => Err(anyhow!("the runtime answered {other:?} in place of an explanation").into()),
    }
}

pub fn excerpt(screen: &[String]) -> String {
    let written: Vec<&String> = screen.iter().filter(|line| !line.is_empty()).collect();
    written[written.len().saturating_sub(SCREEN_LINES)..]
        .iter()
        .map(|line| format!("  | {line}\n"))
        .collect()
}
