//! Gemini CLI under `sb`, in an overlay that shares the user's conversations.

use std::ffi::OsString;

use anyhow::Context;
use serde_json::json;

use super::overlay::{History, Overlay};
use super::settings::Settings;
use super::{policy, trust};
use crate::backend::solo::{Forwarded, Grammar, Invocation, Launch, Prompt};

pub const GRAMMAR: Grammar = Grammar {
    switches: "-d --debug -l --list-extensions -s --sandbox -v -y --yolo --accept-raw-output-risk \
        --acp --experimental-acp --list-models --list-sessions --raw-output --screen-reader \
        --skip-trust",
    commands: &[],
};

const EVENTS: &[&str] = &["SessionStart", "BeforeAgent", "AfterAgent"];
/// With these its hooks lose our variables.
const UNSET: &[&str] = &["GITHUB_SHA", "SURFACE"];
const HOME: &str = "GEMINI_CLI_HOME";
/// For a launch from within this one, to which [`HOME`] is only an overlay.
const USERS_HOME: &str = "NBS_GEMINI_HOME";

pub fn plan(launch: &Launch, hook: &str, words: Forwarded) -> anyhow::Result<Invocation> {
    let (ours, rest) = in_overlay(launch, (hook, EVENTS), History::Shared, &policy::of_solo())?;
    let mut args = words.around(ours);
    // It takes what is piped with no flag.
    if let Some(Prompt::Text(text)) = words.prompt {
        args.push(OsString::from_iter(["--prompt=".into(), text]));
    }
    Ok(Invocation { args, ..rest })
}

/// Makes the overlay. Returns our flags, and an invocation that lacks only its arguments.
pub(super) fn in_overlay(
    launch: &Launch,
    (hook, events): (&str, &[&str]),
    history: History,
    rules: &str,
) -> anyhow::Result<(Vec<String>, Invocation)> {
    let home = [USERS_HOME, HOME, "HOME"].into_iter().find_map(|name| launch.variable(name));
    let home = launch.cwd.join(home.context("HOME is not set")?);
    let (settings, overlay) = (Settings::of(&home)?, Overlay::within(launch.dir));
    overlay.link_to(&home, history)?;
    overlay.install_extension(launch.briefing, launch.program, hook, events)?;

    // The flag replaces the user's own policies, unless it names them too.
    let mut policies = settings.policies();
    policies.push(overlay.write("nbs-policy.toml", rules)?);
    let policies = policies.iter().map(|path| format!("--policy={}", path.display()));
    let flags = policies.chain(launch.options("--yolo")).collect();

    let (settings, mut set) = settings.into_file_and_variables(json!({}));
    overlay.write("settings.json", &settings)?;
    let trusted_folders = trust::users_file(launch.variable(trust::FILE_VARIABLE), &home);
    set.push((trust::FILE_VARIABLE.into(), trusted_folders.into()));
    set.extend([(HOME.into(), overlay.home().into()), (USERS_HOME.into(), home.into())]);
    Ok((flags, Invocation { args: Vec::new(), set, unset: UNSET }))
}
