//! Role prompts: the built-in ones, or the user's own file.

use toml::Spanned;

use super::error::Fault;
use super::host::Host;
use super::wording;

macro_rules! embed {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../team-configs/roles/", $name, ".md")))),*]
    };
}

pub const BUILT_IN: &[(&str, &str)] =
    embed!["supervisor", "generalist", "gatekeeper", "theologian", "testkeeper", "scribe", "medic"];

pub fn text(role: &Spanned<String>, host: &mut Host) -> Result<String, Fault> {
    let word = role.get_ref();
    if let Some((_, text)) = BUILT_IN.iter().find(|(name, _)| name == word) {
        return Ok(text.trim().to_owned());
    }
    host.text("role", role).map_err(|fault| {
        if word.contains(['/', '.']) {
            return fault;
        }
        let names = || BUILT_IN.iter().map(|(name, _)| *name);
        let fault = fault.note(format!("the built-in roles are {}", wording::list(names())));
        match wording::did_you_mean(word, names()) {
            Some(suggestion) => fault.help(suggestion),
            None => fault,
        }
    })
}
