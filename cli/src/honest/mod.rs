//! `honest-parse`, `-fmt`, `-get`, `-build` and `-extract`.

mod console;
mod get;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Parser};
use nbs_store::honest::{self, Document, Mode};
use serde_json::json;

pub use get::Get;

use crate::failure::Outcome;
use crate::tools::Run;
use console::{complain, conclude, parse, print, read};

const USAGE: u8 = 2;
const EXIT_CODES: &str = "Exit codes: 0 success, 1 invalid input or an error, 2 invalid arguments";

/// Check an Honest document or rulebook
#[derive(Parser)]
#[command(name = "honest-parse", version, after_help = EXIT_CODES)]
pub struct Parse {
    /// An Honest file, or - for standard input
    file: PathBuf,
    /// Print nothing: the exit code is the answer
    #[arg(short, long, group = "output")]
    quiet: bool,
    /// List the types and variables
    #[arg(short, long, group = "output")]
    verbose: bool,
    /// List the types and variables as JSON
    #[arg(long, group = "output")]
    json: bool,
    /// Require a variable
    #[arg(long, group = "kind")]
    document: bool,
    /// Forbid variables
    #[arg(long, group = "kind")]
    rulebook: bool,
}

/// Print an Honest document in its standard layout
#[derive(Parser)]
#[command(name = "honest-fmt", version, after_help = EXIT_CODES, args_override_self = true)]
pub struct Format {
    /// An Honest file, or - for standard input
    file: PathBuf,
    /// Indented, with the comments at the top (the default)
    #[arg(short, long, overrides_with = "wire")]
    document: bool,
    /// On one line, without comments
    #[arg(short, long)]
    wire: bool,
}

/// Make an Honest document from path=value arguments
#[derive(Parser)]
#[command(name = "honest-build", version, after_help = "Exit codes: 0 success, 1 any failure")]
#[command(group = ArgGroup::new("types").required(true))]
pub struct Build {
    /// The type to build
    #[arg(long = "type", value_name = "NAME")]
    type_name: String,
    /// A file that declares it, or - for standard input
    #[arg(long, value_name = "FILE", group = "types")]
    rulebook: Option<PathBuf>,
    /// The declarations themselves, as in 'type Id = Integer;'
    #[arg(long, value_name = "TEXT", group = "types")]
    typedef: Option<String>,
    /// The variable's name
    #[arg(long, value_name = "NAME", default_value = "result")]
    var_name: String,
    /// One for each field, as in id=7 or items.0.name=text; items=() is an empty sequence
    #[arg(required = true, value_name = "PATH=VALUE")]
    assignments: Vec<String>,
}

/// Find an Honest document in prose and print it on one line
#[derive(Parser)]
#[command(name = "honest-extract", version, after_help = EXIT_CODES)]
pub struct Extract {
    /// A text file, or - for standard input
    #[arg(default_value = "-")]
    file: PathBuf,
}

impl Run for Parse {
    const USAGE: u8 = USAGE;

    fn run(self) -> Outcome {
        match self.check() {
            Err(_) if self.quiet => Ok(ExitCode::FAILURE),
            result => conclude(|| result),
        }
    }
}

impl Parse {
    fn check(&self) -> Result<()> {
        let source = read(&self.file)?;
        let document = if self.quiet { Document::parse(&source)? } else { parse(&source)? };
        let (types, variables) = (document.types(), document.variables());
        ensure!(
            !self.document || variables.len() > 0,
            "this is a rulebook: it has no variable\nhelp: add a `var`, or leave out --document"
        );
        ensure!(
            !self.rulebook || variables.len() == 0,
            "a rulebook may have no variable\nhelp: remove each `var`, or leave out --rulebook"
        );
        if self.json {
            let types = types.map(|(name, kind)| json!({"name": name, "kind": kind}));
            let variables =
                variables.map(|(name, node)| json!({"name": name, "type": node.type_name()}));
            let listing =
                json!({"types": Vec::from_iter(types), "variables": Vec::from_iter(variables)});
            return print(&format!("{listing}\n"));
        }
        let mut report = format!("OK: {} type(s), {} variable(s)\n", types.len(), variables.len());
        if self.verbose {
            report.extend(types.map(|(name, kind)| format!("  type {name} = {kind}\n")));
            report.extend(
                variables.map(|(name, node)| format!("  var {name} : {}\n", node.type_name())),
            );
        }
        if self.quiet { Ok(()) } else { print(&report) }
    }
}

impl Run for Format {
    const USAGE: u8 = USAGE;

    fn run(self) -> Outcome {
        let mode = if self.wire { Mode::Wire } else { Mode::Document };
        conclude(|| print(&parse(&read(&self.file)?)?.render(mode)?))
    }
}

impl Run for Build {
    const USAGE: u8 = 1;

    fn run(self) -> Outcome {
        conclude(|| {
            let source = match &self.rulebook {
                Some(file) => read(file)?,
                None => self.typedef.unwrap_or_default().into(),
            };
            let mut document = parse(&source)?;
            let assignments = self.assignments.iter().map(String::as_str);
            document.bind(&self.var_name, &self.type_name, assignments)?;
            print(&document.render(Mode::Document)?)
        })
    }
}

impl Run for Extract {
    const USAGE: u8 = USAGE;

    fn run(self) -> Outcome {
        conclude(|| {
            let prose = read(&self.file)?;
            let document = honest::extract(&prose)?;
            complain(document.warnings());
            print(&document.render(Mode::Wire)?)
        })
    }
}
