//! `nbs-team init`: a spec to begin from.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser};
use nbs_actors::spec::templates::{DEFAULT, TEMPLATES};

use super::up::DEFAULT_SPEC;
use crate::client::Selector;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Init {
    #[arg(long, value_name = "NAME", default_value = DEFAULT, value_parser = template_names())]
    template: String,
}

impl Init {
    pub fn run(self, selector: &Selector) -> Outcome {
        let template = TEMPLATES
            .iter()
            .find(|template| template.name == self.template)
            .context("no such template")?;
        let path = selector.root.clone().unwrap_or_default().join(DEFAULT_SPEC);
        match File::create_new(&path).and_then(|mut file| file.write_all(template.text.as_bytes()))
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(anyhow!(
                "{} exists already\nhelp: edit it, or move it away first",
                path.display()
            ))?,
            written => written.with_context(|| format!("cannot write {}", path.display()))?,
        }
        writeln!(io::stdout(), "Wrote {}. Read it over, then run `nbs-team up`.", path.display())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn template_names() -> PossibleValuesParser {
    PossibleValuesParser::new(
        TEMPLATES.iter().map(|template| PossibleValue::new(template.name).help(template.about)),
    )
}
