//! The slash commands for what may be done: tools, paths, skills and delegation.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use nbs_actors::identity::DELEGATION_FIELD;
use serde_json::{Map, Value, json};

use super::commands::{LAST, facts, listed};
use super::delegation::{Claims, OWN_TOOLS, USUAL_MINUTES};
use super::leave::{Caller, Question};
use super::policy::{HARMLESS, Patterns, Policy, Trust, anchored, matcher};
use super::repl::Repl;
use super::settings::Mode;
use super::skills::Skills;
use crate::sb::rows::{self, plain};

pub fn pcp(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let tool = repl.tools.known(operands[0])?.into();
    let input: Map<String, Value> = serde_json::from_str(operands.get(1).unwrap_or(&"{}")).map_err(|error| {
        anyhow!("the arguments are no JSON object: {error}\nhelp: write them as in {{\"query\": \"kiln\"}}")
    })?;
    repl.consider(Question { tool, input: input.into(), caller: Caller::Person });
    Ok(String::new())
}

pub fn tools(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    repl.settings.mode = Mode::from_str(operands[0], false).map_err(anyhow::Error::msg)?;
    let delay = if repl.turn.is_some() { ", for the CLI's own from the next turn" } else { "" };
    Ok(format!("Tools are set to {}{delay}.", repl.settings.mode))
}

pub fn grant(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let tool = grantable(repl, operands[0])?;
    let uses = number(operands.get(1), 1)?;
    let left = repl.grants.0.entry(tool.into()).or_default();
    *left = left.saturating_add(uses);
    Ok(format!("{tool} is granted. Uses left: {left}."))
}

pub fn grant_session(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let tool = grantable(repl, operands[0])?;
    repl.settings.granted.insert(tool.into());
    Ok(format!("{tool} is allowed in this session."))
}

pub fn allow(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let tool = repl.tools.known(operands[0])?;
    repl.policy.change(|policy| policy.allow(tool))?;
    Ok(format!("{tool} is always allowed."))
}

pub fn deny(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let tool = repl.tools.known(operands[0])?;
    repl.policy.change(|policy| policy.deny(tool))?;
    Ok(format!("{tool} is always denied."))
}

pub fn policy(repl: &mut Repl, _: &[&str]) -> Result<String> {
    let policy = repl.policy.load()?;
    let allowed = HARMLESS.into_iter().chain(policy.allow_tools.iter().map(String::as_str));
    let allowed: BTreeSet<_> = allowed.filter(|tool| !policy.deny_tools.contains(*tool)).collect();
    let patterns = |it: &Patterns| if it.0.is_empty() { "any".into() } else { listed(&it.0) };
    let trust = policy.skill_trust.to_possible_value();
    Ok(facts([
        ("File", repl.policy.0.display().to_string()),
        ("Mode", repl.settings.mode.to_string()),
        ("Allowed", listed(allowed)),
        ("Denied", listed(&policy.deny_tools)),
        ("This session", listed(&repl.settings.granted)),
        ("Granted", listed(repl.grants.0.iter().map(|(tool, uses)| format!("{tool} ({uses})")))),
        ("Skill trust", listed(trust.iter().map(|it| it.get_name()))),
        ("Skills", patterns(&policy.allow_skills)),
        ("Read", patterns(&policy.read_paths)),
        ("Write", patterns(&policy.write_paths)),
    ]))
}

pub fn allow_reading(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let all = add_pattern(repl, anchored(operands[0])?, |policy| &mut policy.read_paths)?;
    Ok(format!("Skills are read only from {all}"))
}

pub fn allow_writing(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let all = add_pattern(repl, anchored(operands[0])?, |policy| &mut policy.write_paths)?;
    Ok(format!("From the next turn, edit tools may change only {all}"))
}

pub fn allow_skills(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let all = add_pattern(repl, operands[0].into(), |policy| &mut policy.allow_skills)?;
    Ok(format!("Only these skills may be used: {all}"))
}

pub fn skills(repl: &mut Repl, _: &[&str]) -> Result<String> {
    let (skills, policy) = (Skills::discover(&repl.found.dir), repl.policy.load()?);
    if skills.0.is_empty() {
        return Ok("No skills. One is a file such as .ink/skills/NAME/SKILL.md.".into());
    }
    let table = skills.0.iter().map(|(name, skill)| {
        let state = match skills.read(name, &policy) {
            Err(_) => "blocked",
            Ok(_) if repl.settings.skills.contains(name) => "active",
            Ok(_) => "ready",
        };
        let trust = if skill.is_trusted { "trusted" } else { "untrusted" };
        vec![plain(name), plain(state), plain(trust), plain(skill.file.to_string_lossy())]
    });
    Ok(rows::text(rows::columns(table.collect())))
}

pub fn use_skill(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    Skills::discover(&repl.found.dir).read(operands[0], &repl.policy.load()?)?;
    repl.settings.skills.insert(operands[0].into());
    Ok(active_skills(repl))
}

pub fn clear_skills(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let active = &mut repl.settings.skills;
    match operands {
        [name] => {
            ensure!(active.remove(*name), "{name:?} is not active\nhelp: /skills shows which are")
        }
        _ => active.clear(),
    }
    Ok(active_skills(repl))
}

pub fn trust_skills(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let trust = Trust::from_str(operands[0], false).map_err(anyhow::Error::msg)?;
    repl.policy.change(|policy| policy.skill_trust = trust)?;
    Ok(format!("Skill trust is {}.", operands[0]))
}

pub fn mint(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let (token, claims) = new_token(repl, operands, number(operands.get(2), USUAL_MINUTES)?)?;
    Ok(format!("{}:\n{token}", claims.describe()))
}

pub fn show_token(repl: &mut Repl, _: &[&str]) -> Result<String> {
    Ok(serde_json::to_string_pretty(&last_token(repl)?.1)?)
}

pub fn verify_token(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let token = if operands[0] == LAST { &last_token(repl)?.0 } else { operands[0] };
    let claims = Claims::verify(token).context("the token is not valid")?;
    Ok(format!("The token is valid: {}.", claims.describe()))
}

pub fn delegate(repl: &mut Repl, operands: &[&str]) -> Result<String> {
    let (token, claims) = new_token(repl, operands, USUAL_MINUTES)?;
    let task = json!({
        "to": [operands[0]],
        "content": operands[2],
        "messageType": "task_request",
        "threadKey": claims.thread_key,
        "metadata": {DELEGATION_FIELD: token},
    });
    Ok(format!("{} {}.", repl.call_unless_denied("inbox_send", &task)?, claims.describe()))
}

/// For an agent and its scopes, which are the first two operands.
fn new_token(repl: &mut Repl, operands: &[&str], minutes: u32) -> Result<(String, Claims)> {
    let to = repl.census.known(operands[0].parse()?)?;
    let scopes = operands[1].split(',').filter(|it| !it.is_empty()).map(str::to_lowercase);
    let scopes: BTreeSet<String> = scopes.collect();
    // An agent cannot pass on what it is denied itself.
    scopes.iter().filter(|it| *it != OWN_TOOLS).try_for_each(|it| grantable(repl, it).map(drop))?;
    let mut claims = Claims::new(repl.found.agent.clone(), to, scopes, minutes)?;
    claims.session_id = Some(repl.id.clone());
    claims.thread_key = repl.settings.thread.clone();
    claims.studio_id = repl.found.studio_id.clone();
    Ok(repl.last_token.insert((claims.sign()?, claims)).clone())
}

fn last_token(repl: &Repl) -> Result<&(String, Claims)> {
    repl.last_token.as_ref().context("no token has been made\nhelp: /delegate-create makes one")
}

fn grantable<'a>(repl: &Repl, tool: &'a str) -> Result<&'a str> {
    repl.policy.load()?.tolerate(repl.tools.known(tool)?)?;
    Ok(tool)
}

/// Returns the whole list.
fn add_pattern(
    repl: &Repl,
    pattern: String,
    list: fn(&mut Policy) -> &mut Patterns,
) -> Result<String> {
    matcher(&pattern).map_err(|error| anyhow!("{error}\nhelp: write a pattern such as src/**"))?;
    repl.policy.change(|policy| _ = list(policy).0.insert(pattern))?;
    Ok(listed(&list(&mut repl.policy.load()?).0))
}

fn number(word: Option<&&str>, usual: u32) -> Result<u32> {
    let Some(word) = word else { return Ok(usual) };
    let number = word.parse().ok().filter(|&number| number > 0);
    number.with_context(|| format!("{word:?} is no count\nhelp: give a whole number from 1"))
}

fn active_skills(repl: &Repl) -> String {
    format!("Active skills: {}", listed(&repl.settings.skills))
}
