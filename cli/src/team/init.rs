//! `nbs-team init`: a spec that suits this machine and its operator.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};
use nbs_actors::home::Home;
use nbs_actors::spec::templates::{self, DEFAULT, DEMO, TEMPLATES, Template};

use super::up::DEFAULT_SPEC;
use crate::client::{Selector, project_root};
use crate::consent::{self, Answers, Asking};
use crate::failure::{Failure, Outcome};

#[derive(Args)]
pub struct Init {
    /// The team to begin from
    #[arg(long, value_name = "NAME", default_value = DEFAULT, value_parser = template_names())]
    template: String,
    /// The agents' CLI, unless the template names one for each [default: the first on the PATH]
    #[arg(long, value_name = "CLI", value_parser = PossibleValuesParser::new(templates::clis()))]
    backend: Option<String>,
    #[command(flatten)]
    answers: Answers,
}

impl Init {
    pub fn run(self, selector: &Selector) -> Outcome {
        let root = project_root(selector.root.as_deref())?;
        let path = selector.root.clone().unwrap_or_default().join(DEFAULT_SPEC);
        // Before any question, as the answers would be wasted.
        if path.symlink_metadata().is_ok() {
            Err(anyhow!(
                "{} exists already\nhelp: edit it, or move it away first",
                path.display()
            ))?;
        }
        let installed = templates::installed_clis();
        let backend = self.backend.as_deref().or(installed.first().copied());
        let text = match (template(&self.template)?, backend) {
            (demo, _) if demo.name == DEMO => demo.text.into(),
            (template, Some(backend)) => self.tailor(template, backend, &installed, &root)?,
            (_, None) => offer_the_demo()?.text.into(),
        };
        File::create_new(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        writeln!(io::stdout(), "Wrote {}. Read it over, then run `nbs-team up`.", path.display())?;
        Ok(ExitCode::SUCCESS)
    }

    fn tailor(
        &self,
        template: &Template,
        backend: &str,
        installed: &[&str],
        root: &Path,
    ) -> Result<String, Failure> {
        let mut out = io::stdout();
        if !installed.is_empty() {
            writeln!(out, "Found {}.", installed.join(", "))?;
        }
        let used = template.clis(backend);
        writeln!(out, "The team will use {}.", used.join(", "))?;
        for missing in used.iter().filter(|cli| !installed.contains(cli)) {
            writeln!(out, "`{missing}` is not on the PATH: install it before `nbs-team up`.")?;
        }
        let home = Home::from_environment()?;
        let answers = self.answers.settle(None, Asking::OnATerminal, &home, root)?;
        writeln!(out, "{}", consent::describe(answers))?;
        let consent = answers.unwrap_or_default();
        if !consent.trust_project {
            writeln!(out, "An agent whose CLI asks about trust waits for `nbs-team attach`.")?;
        }
        Ok(template.tailored(backend, consent))
    }
}

fn offer_the_demo() -> anyhow::Result<&'static Template> {
    let clis = templates::clis().collect::<Vec<_>>().join(", ");
    let lack = format!("agent CLI is on the PATH ({clis})");
    let question = format!("No {lack}.\nWrite a demo team of shell scripts, which needs none?");
    if io::stdin().is_terminal() && consent::confirm(&question)? {
        return template(DEMO);
    }
    bail!("no {lack}\nhelp: install one and log in, or try `nbs-team init --template {DEMO}`")
}

fn template(name: &str) -> anyhow::Result<&'static Template> {
    TEMPLATES.iter().find(|template| template.name == name).context("no such template")
}

fn template_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        TEMPLATES.iter().map(|template| PossibleValue::new(template.name).help(template.about)),
    )
}
