//! `nbs man`: a page for each tool.
//!
//! Subcommands are sections of their tool's page. Pages of their own would clash, as
//! `nbs-team status` would with `nbs-team-status`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use super::{built, examples, family, map};
use crate::failure::Outcome;
use crate::style::Palette;
use crate::tools::{self, Run};

/// Write the man pages into a directory
#[derive(Parser)]
#[command(name = "nbs-man", version)]
pub struct Command {
    /// Made if it is missing; pages that are there already are replaced
    dir: PathBuf,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let mut pages = vec![("nbs".to_owned(), overview()?)];
        for tool in tools::visible().map(built) {
            pages.push((tool.get_name().into(), page(&tool)?));
        }
        let dir = self.dir.display();
        fs::create_dir_all(&self.dir).with_context(|| format!("cannot make {dir}"))?;
        for (name, text) in &pages {
            let path = self.dir.join(format!("{name}.1"));
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        writeln!(io::stdout(), "Wrote {} pages in {dir}.", pages.len())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn overview() -> io::Result<Vec<u8>> {
    let nbs = clap::Command::new("nbs").version(env!("CARGO_PKG_VERSION")).about(super::ABOUT);
    let (mut page, mut roff) = (head(&nbs)?, Roff::new());
    verbatim(roff.control("SH", ["DESCRIPTION"]), map::render(Palette { is_on: false }).lines());
    roff.control("SH", ["TOOLS"]);
    for tool in tools::visible() {
        roff.control("TP", []).text([bold(tool.get_name()), roman("(1)")]).text([about(&tool)]);
    }
    roff.to_writer(&mut page)?;
    Ok(page)
}

fn page(tool: &clap::Command) -> io::Result<Vec<u8>> {
    let mut page = head(tool)?;
    for (path, command) in family(tool) {
        let body = body(command, examples::of(tool, &path))?;
        if path.is_empty() {
            page.extend(body.bytes());
        } else {
            let title = format!("{} {}", tool.get_name(), path.join(" "));
            Roff::new().control("SH", [&*title]).text([about(command)]).to_writer(&mut page)?;
            page.extend(body.replace("\n.SH ", "\n.SS ").bytes());
        }
    }
    Ok(page)
}

fn head(tool: &clap::Command) -> io::Result<Vec<u8>> {
    // An empty date would be dropped, and the later fields would move up.
    let (man, mut head) = (Man::new(tool.clone()).date(r#""""#).manual("nbs"), Vec::new());
    man.render_title(&mut head)?;
    man.render_name_section(&mut head)?;
    Ok(head)
}

fn body<'a>(
    command: &clap::Command,
    examples: impl Iterator<Item = &'a str>,
) -> io::Result<String> {
    let (man, mut body, mut roff) = (Man::new(command.clone()), Vec::new(), Roff::new());
    man.render_synopsis_section(&mut body)?;
    man.render_options_section(&mut body)?;
    verbatim(roff.control("SH", ["EXAMPLES"]), examples);
    if let Some(notes) = command.get_after_help() {
        roff.control("SH", ["NOTES"]);
        for line in notes.to_string().lines() {
            roff.text([roman(line)]).control("br", []);
        }
    }
    roff.to_writer(&mut body)?;
    Ok(String::from_utf8_lossy(&body).into())
}

fn about(command: &clap::Command) -> clap_mangen::roff::Inline {
    roman(command.get_about().map(ToString::to_string).unwrap_or_default())
}

fn verbatim<'a>(roff: &mut Roff, lines: impl Iterator<Item = &'a str>) {
    roff.control("nf", []);
    for line in lines {
        roff.text([roman(line)]);
    }
    roff.control("fi", []);
}
