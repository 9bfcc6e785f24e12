//! `nbs-ts-render`.

use std::io::{self, BufRead, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::RangedI64ValueParser;
use clap::{Parser, value_parser};
use nbs_actors::session::{LARGEST, SMALLEST, Screen};
use nbs_runtime::holder::Size;

use crate::failure::Outcome;
use crate::tools::Run;

/// Print the screen that the terminal output on standard input leaves
#[derive(Parser)]
#[command(name = "nbs-ts-render", version)]
#[command(after_help = "Exit codes: 0 success, 1 error, 4 invalid arguments")]
pub struct Render {
    /// The screen's columns
    #[arg(long, value_name = "N", default_value_t = 80)]
    #[arg(value_parser = between(SMALLEST.columns, LARGEST.columns))]
    width: u16,
    /// The screen's rows
    #[arg(long, value_name = "N", default_value_t = 24)]
    #[arg(value_parser = between(SMALLEST.rows, LARGEST.rows))]
    height: u16,
    /// Keep colours and styles
    #[arg(long)]
    no_strip: bool,
}

impl Run for Render {
    fn run(self) -> Outcome {
        let mut screen = Screen::new(Size { columns: self.width, rows: self.height });
        let mut input = io::stdin().lock();
        while let output @ [_, ..] = input.fill_buf().context("cannot read standard input")? {
            screen.replay(output);
            let count = output.len();
            input.consume(count);
        }
        let mut rows = if self.no_strip { screen.paint().rows } else { screen.lines().collect() };
        while rows.pop_if(|row| row.is_empty()).is_some() {}

        let mut out = BufWriter::new(io::stdout().lock());
        for row in rows {
            let reset = if row.contains('\x1b') { "\x1b[0m" } else { "" };
            writeln!(out, "{row}{reset}")?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn between(least: u16, most: u16) -> RangedI64ValueParser<u16> {
    value_parser!(u16).range(i64::from(least)..=i64::from(most))
}
