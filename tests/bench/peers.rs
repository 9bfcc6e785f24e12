//! `cargo bench --bench peers [NAME]...` runs `nbs` beside other supervisors and prints a table.
//!
//! docs/performance.md gives the method.

mod contestants;
mod fleet;
mod measurements;
mod probe;
mod process;
mod screen;
mod table;

use std::env;

use anyhow::{Result, anyhow};

use measurements::Measurement;

fn main() -> Result<()> {
    if let Some(fifo) = env::var_os(probe::FIFO_VARIABLE) {
        return probe::run(fifo.as_ref());
    }
    let (flags, names): (Vec<_>, Vec<_>) = env::args().skip(1).partition(|a| a.starts_with('-'));
    // `cargo test --all-targets` runs this too, unoptimised and without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(());
    }
    let chosen: Vec<&Measurement> = match &names[..] {
        [] => measurements::ALL.iter().collect(),
        names => names.iter().map(|name| find(name)).collect::<Result<_>>()?,
    };
    contestants::ensure_installed()?;
    process::install()?;
    let _keeper = process::Keeper::new()?;

    let load_before = process::load_average()?;
    println!("{}", table::HEADER);
    for measurement in chosen {
        let rows = (measurement.run)().map_err(|error| error.context(measurement.name))?;
        rows.iter().for_each(|row| println!("{row}"));
    }
    println!("\nLoad average: {load_before} before, {} after.", process::load_average()?);
    Ok(())
}

fn find(name: &str) -> Result<&'static Measurement> {
    measurements::ALL.iter().find(|measurement| measurement.name == name).ok_or_else(|| {
        let names: Vec<_> = measurements::ALL.iter().map(|measurement| measurement.name).collect();
        anyhow!("there is no measurement `{name}`\nhelp: choose from {}", names.join(", "))
    })
}
