//! The agents' CLIs: whether each is there, and its version.

use std::io;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use nbs_actors::spec::TeamSpec;
use nbs_runtime::errand;

use super::Findings;
use crate::progress::Progress;

const PATIENCE: Duration = Duration::from_secs(20);

/// Each with its package, and the version that the tests run.
const CLIS: [(&str, &str, [u32; 3]); 3] = [
    ("claude", "@anthropic-ai/claude-code", [2, 1, 361]),
    ("codex", "@openai/codex", [0, 182, 0]),
    ("gemini", "@google/gemini-cli", [0, 72, 0]),
];

/// A CLI's faults count only if the project's team uses it.
pub fn check(spec: Option<&TeamSpec>, findings: &mut Findings) -> io::Result<()> {
    // Each takes up to a second to start.
    let ask_all = || {
        thread::scope(|scope| {
            let asked = CLIS.map(|(name, ..)| {
                scope.spawn(move || which::which(name).ok().map(|path| version_of(&path)))
            });
            asked.map(|asking| asking.join().expect("it does not panic"))
        })
    };
    let answers = Progress::new("asking the agents' CLIs for their versions").during(ask_all)?;
    for ((name, package, tested), answer) in CLIS.into_iter().zip(answers) {
        let mut agents =
            spec.iter().flat_map(|spec| &spec.agents).filter(|agent| agent.process.host.is_none());
        let is_used = agents.any(|agent| agent.process.program.backend_name() == name);
        let install = format!("help: run `npm install -g {package}@latest`, or its own installer");
        match answer {
            Some(Ok(version)) if version >= tested => findings.pass(&format!("{name} is version {}", dotted(version))),
            Some(Ok(version)) => findings.note(&format!(
                "{name} is version {}; nbs is tested with {}, and may not read an older one's state\n{install}",
                dotted(version),
                dotted(tested)
            )),
            Some(Err(why)) if is_used => findings.fail(&format!("`{name} --version` {why}\n{install}")),
            Some(Err(why)) => findings.note(&format!("`{name} --version` {why}\n{install}")),
            // A spec that needs it has been refused already.
            None => findings.note(&format!("{name} is not on the PATH\n{install}")),
        }
    }
    Ok(())
}

fn version_of(program: &Path) -> Result<[u32; 3], String> {
    let mut command = Command::new(program);
    command.arg("--version");
    let (status, output) =
        errand::ask(command, PATIENCE).map_err(|error| format!("cannot be run: {error}"))?;
    let parse = |word: &str| {
        word.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>()?.try_into().ok()
    };
    let version = output.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(parse);
    version.filter(|_| status.success()).ok_or_else(|| format!("gives no version ({status})"))
}

fn dotted([major, minor, patch]: [u32; 3]) -> String {
    format!("{major}.{minor}.{patch}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_versions_are_those_that_the_tests_install() {
        let manifest: serde_json::Value =
            include_str!("../../../tests/clis/package.json").parse().unwrap();
        for (_, package, version) in CLIS {
            assert_eq!(manifest["dependencies"][package], dotted(version));
        }
    }
}
