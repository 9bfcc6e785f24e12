//! `nbs-md-viewer`: a pager for Markdown.

mod draw;
mod pager;
mod scroll;
mod search;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use clap::Parser;

use crate::failure::{Failure, INVALID, Outcome};
use crate::markdown::{Document, Flavour};
use crate::tools::Run;
use crate::tui::{Console, Input};
use pager::Pager;

const MOST_MIB: u64 = 256;
const PLAIN_WIDTH: u16 = 80;

/// Read Markdown in a pager
///
/// Press h there for the keys. When the output is not a terminal, prints plain text instead.
#[derive(Parser)]
#[command(
    name = "nbs-md-viewer",
    version,
    after_help = "Examples:\n  nbs-md-viewer README.md\n  nbs-md-viewer --width=100 < plan.md"
)]
pub struct Command {
    /// The document [default: standard input]
    file: Option<PathBuf>,
    /// Wrap the text at this column [default: the window's, up to 120; 80 with no terminal]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    width: Option<u16>,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let file = self.file.as_deref().filter(|&file| file != Path::new("-"));
        if file.is_none() && io::stdin().is_terminal() {
            let error = anyhow!("there is nothing to read\nhelp: name a file, or pipe one in");
            return Err(Failure::new(INVALID, error));
        }
        let name = file.map_or("standard input".into(), Path::to_string_lossy);
        let bytes = read(file).with_context(|| format!("cannot read {name}"))?;
        let text = String::from_utf8_lossy(&bytes);
        let document = Document::new(&text);
        if io::stdout().is_terminal() {
            let title = file.and_then(Path::file_name).map_or(name, |it| it.to_string_lossy());
            page(Pager::new(document, &title, self.width))?;
        } else {
            print(document, self.width.unwrap_or(PLAIN_WIDTH))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn read(file: Option<&Path>) -> anyhow::Result<Vec<u8>> {
    let source = match file {
        Some(file) => File::open(file)?,
        None => io::stdin().as_fd().try_clone_to_owned()?.into(),
    };
    let (mut bytes, limit) = (Vec::new(), MOST_MIB << 20);
    let is_small = source.metadata()?.len() <= limit
        && source.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit;
    ensure!(
        is_small,
        "it is larger than {MOST_MIB} MiB\nhelp: pipe in a part of it, as with `head`"
    );
    Ok(bytes)
}

fn print(mut document: Document, width: u16) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let mut part = 0;
    while document.has_part(part) {
        for row in document.rows(part, width, Flavour::Plain, None) {
            writeln!(out, "{}", row.line.to_string().trim_end())?;
        }
        part += 1;
    }
    out.flush()
}

fn page(mut pager: Pager) -> Result<(), Failure> {
    let mut console = Console::take("pipe the output, as into `cat`, to print plain text")?;
    loop {
        console.draw(|frame| draw::frame(frame, &mut pager))?;
        let deadline = pager.is_searching().then(Instant::now);
        for input in console.wait(&[pager.scroll.as_fd()], deadline)? {
            match input {
                Input::Key(key) if pager.press(key) == ControlFlow::Continue(()) => {}
                Input::Key(_) | Input::Quit => return Ok(()),
                Input::Paste(text) => pager.paste(&text),
            }
        }
        pager.scroll.take_colours();
        pager.search_on();
    }
}
