//! `honest-fmt`, which reads, checks and writes. Linear means the same cost per MB at each size.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, iter};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::milliseconds;
use crate::process::{counter, do_nothing, output};
use crate::table::{Row, Series};

const ROUNDS: usize = 3;
const SIZES: [(&str, usize); 3] = [("100 MB", 100), ("10 MB", 10), ("1 MB", 1)];
const HEAD: &str = "type Kind = (Note, Task); Entry = record id : LongInt; score : Real; \
                    case kind : Kind of Note : (text : String); Task : (); end; \
                    Log = sequence of Entry; var log : Log = (\n";
const ENTRY: &str = "(id : 1234567; score : 2.3; kind : Note; text : 'It''s the naïve way.');\n";

pub fn run() -> Result<Vec<Row>> {
    let (mut times, mut peaks) = (Vec::new(), Vec::new());
    for (name, megabytes) in SIZES {
        let mut file = NamedTempFile::new()?;
        write!(file, "{HEAD}{});", ENTRY.repeat(megabytes * 1_000_000 / ENTRY.len()))?;
        let samples = iter::repeat_with(|| sample(file.path(), megabytes as f64)).take(ROUNDS);
        let (time, peak) = samples.collect::<Result<_>>()?;
        times.push(Series::new(name, time));
        peaks.push(Series::new(name, peak));
    }
    let dir = tempfile::tempdir()?;
    let mut nothing = do_nothing(dir.path())?;
    let floor = (0..ROUNDS).map(|_| {
        let start = Instant::now();
        output(&mut nothing).map(|_| milliseconds(start.elapsed()))
    });
    times.push(Series::new("do-nothing, in all", floor.collect::<Result<_>>()?));
    let row = |unit, series| Row {
        title: format!("`honest-fmt` on 100 MB, {unit} per MB"),
        series,
        goals: vec![],
    };
    Ok(vec![row("ms", times), row("peak MB", peaks)])
}

fn sample(file: &Path, megabytes: f64) -> Result<(f64, f64)> {
    let start = Instant::now();
    let mut command = Command::new(crate::process::NBS);
    let mut child = command.arg("honest-fmt").arg(file).stdout(Stdio::piped()).spawn()?;
    let mut printed = child.stdout.take().context("it has no output")?;
    // It prints only once it holds everything, and the full pipe keeps it alive to be looked at.
    printed.read_exact(&mut [0])?;
    let peak = counter(&fs::read_to_string(format!("/proc/{}/status", child.id()))?, "VmHWM")?;
    io::copy(&mut printed, &mut io::sink())?;
    ensure!(child.wait()?.success(), "honest-fmt failed");
    Ok((milliseconds(start.elapsed()) / megabytes, peak as f64 * 1024e-6 / megabytes))
}
