//! A loose session beside a tmux pane, both of 200 by 50.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use nbs_actors::home::Home;
use nbs_actors::loose::Handle;
use nbs_runtime::holder::output_log;
use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use super::{COLOURED_LINE, interleave, milliseconds, race, turns};
use crate::contestants::{nbs, tmux};
use crate::fleet::{Fleet, PROBE};
use crate::probe::{self, Event};
use crate::process::{PATIENCE, do_nothing, output, rest};
use crate::table::{Goal, Row, Series};

const FLOOD_BYTES: usize = 100_000_000;
const FLOODS: usize = 3;
const COMMANDS: usize = 201;
/// Lets everything go back to sleep.
const GAP: Duration = Duration::from_millis(20);
/// The name of the session, and of the pane's.
const NAME: &str = "bench";

pub fn run() -> Result<Vec<Row>> {
    let mut fleets = [Fleet::start(&nbs::Nbs, 1)?, Fleet::start(&tmux::Tmux, 1)?];
    let rows = measure(&mut fleets);
    // They would keep the runtime from leaving with its team.
    for (handle, _) in home(&fleets[0]).sessions() {
        ts(&fleets[0], &["kill", &handle.to_string()])?;
    }
    rows
}

fn measure(fleets: &mut [Fleet]) -> Result<Vec<Row>> {
    let line = format!("{COLOURED_LINE}\n");
    for fleet in fleets.iter() {
        fs::write(fleet.dir().join("flood"), line.repeat(FLOOD_BYTES / line.len()))?;
    }
    let names = ["nbs", "tmux", "script", "a terminal that is only drained"];
    let floods = race(&names, FLOODS, |index| match names[index] {
        "nbs" | "tmux" => flood(&fleets[index]),
        "script" => script(&fleets[0]),
        _ => drain(&fleets[0]),
    })?;

    for fleet in fleets.iter() {
        let opened = probe::now();
        open(fleet, &format!("head -n 100 flood; exec {PROBE}"))?;
        fleet.reports.expect(Event::Started, opened)?;
    }
    let mut screens = interleave(fleets, COMMANDS, |fleet| time(&mut screen(fleet)?))?;
    let mut nothing = do_nothing(fleets[0].dir())?;
    let floor = (0..COMMANDS).map(|_| time(&mut nothing)).collect::<Result<_>>()?;
    screens.push(Series::new("do-nothing", floor));
    let sends = interleave(fleets, COMMANDS, |fleet| {
        let mut command = send(fleet)?;
        rest(GAP)?;
        let sent = probe::now();
        output(&mut command)?;
        Ok(milliseconds(fleet.reports.expect(Event::ReadInput, sent)?.at - sent))
    })?;

    let row = |title: &str, series, goals: &[Goal]| Row {
        title: title.into(),
        series,
        goals: goals.into(),
    };
    Ok(vec![
        row(
            "100 MB logged and on the screen, ms",
            floods,
            &[Goal::ThirdOf("tmux"), Goal::Near("script")],
        ),
        row("`nbs-ts send`, ms", sends, &[Goal::HalfOf("tmux")]),
        row("`nbs-ts screen`, ms", screens, &[Goal::HalfOf("tmux")]),
        row(
            "`nbs-ts read --last=50` after 1 GB, ms",
            read_last(&fleets[0])?,
            &[Goal::Near("10 kB")],
        ),
    ])
}

fn flood(fleet: &Fleet) -> Result<f64> {
    open(fleet, &format!("read _; cat flood; echo END; exec {PROBE}"))?;
    let started = probe::now();
    output(&mut send(fleet)?)?;
    fleet.reports.expect(Event::Started, started)?;
    while !output(&mut screen(fleet)?)?.contains("END") || logged(fleet)? < FLOOD_BYTES as u64 {
        ensure!(probe::now() - started < 2 * PATIENCE, "the flood did not all arrive");
    }
    let time = milliseconds(probe::now() - started);
    close(fleet).map(|()| time)
}

/// It logs the flood, and keeps no screen.
fn script(fleet: &Fleet) -> Result<f64> {
    let log = fleet.dir().join("script.log");
    let mut script = fleet.command("script")?;
    let time = time(script.args(["-qefc", "cat flood"]).arg(&log).stdout(Stdio::null()))?;
    ensure!(fs::metadata(&log)?.len() >= FLOOD_BYTES as u64, "the flood did not all arrive");
    fs::remove_file(log)?;
    Ok(time)
}

/// The floor: what the kernel takes to pass the flood through a terminal, with no log or screen.
fn drain(fleet: &Fleet) -> Result<f64> {
    let pty = native_pty_system().openpty(PtySize::default())?;
    let mut cat = CommandBuilder::new("cat");
    cat.arg(fleet.dir().join("flood"));
    let start = Instant::now();
    let mut child = pty.slave.spawn_command(cat)?;
    drop(pty.slave);
    let drained = io::copy(&mut pty.master.try_clone_reader()?, &mut io::sink())?;
    ensure!(child.wait()?.success() && drained >= FLOOD_BYTES as u64, "cat failed");
    Ok(milliseconds(start.elapsed()))
}

fn read_last(fleet: &Fleet) -> Result<Vec<Series>> {
    let sizes =
        [("1 GB", "for _ in $(seq 10); do cat flood; done"), ("10 kB", "head -n 100 flood")];
    let mut sessions = Vec::new();
    for (name, script) in sizes {
        let handle = ts(fleet, &["create", &format!("stty raw; {script}; echo END; cat")])?;
        ts(fleet, &["wait-pattern", handle.trim(), "END", "--timeout=300"])?;
        sessions.push((
            name,
            nbs::nbs(fleet, &["ts", "read", handle.trim(), "--last=50"])?,
            vec![],
        ));
    }
    for index in (0..COMMANDS).flat_map(|round| turns(round, sizes.len())) {
        let (_, read, samples) = &mut sessions[index];
        samples.push(time(read)?);
    }
    Ok(sessions.into_iter().map(|(name, _, samples)| Series::new(name, samples)).collect())
}

fn time(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    output(command).map(|_| milliseconds(start.elapsed()))
}

fn is_tmux(fleet: &Fleet) -> bool {
    fleet.contestant.name() == "tmux"
}

fn open(fleet: &Fleet, script: &str) -> Result<()> {
    if !is_tmux(fleet) {
        return ts(fleet, &["create", "--name", NAME, "--size=200x50", script]).map(drop);
    }
    let create = ["new-session", "-d", "-s", NAME, "-x", "200", "-y", "50", script];
    let log = [";", "pipe-pane", "-t", NAME, &format!("cat >'{}/pane.log'", fleet.dir().display())];
    output(tmux::tmux(fleet, &create)?.args(log)).map(drop)
}

fn close(fleet: &Fleet) -> Result<()> {
    match is_tmux(fleet) {
        true => output(&mut tmux::tmux(fleet, &["kill-session", "-t", NAME])?).map(drop),
        false => ts(fleet, &["kill", NAME]).map(drop),
    }
}

fn send(fleet: &Fleet) -> Result<Command> {
    match is_tmux(fleet) {
        true => tmux::tmux(fleet, &["send-keys", "-t", NAME, "hello", "Enter"]),
        false => nbs::nbs(fleet, &["ts", "send", &handle(fleet)?.to_string(), "hello"]),
    }
}

fn screen(fleet: &Fleet) -> Result<Command> {
    match is_tmux(fleet) {
        true => tmux::tmux(fleet, &["capture-pane", "-p", "-t", NAME]),
        false => nbs::nbs(fleet, &["ts", "screen", &handle(fleet)?.to_string()]),
    }
}

fn logged(fleet: &Fleet) -> Result<u64> {
    Ok(match is_tmux(fleet) {
        true => fs::metadata(fleet.dir().join("pane.log"))?.len(),
        false => output_log(home(fleet).session(&handle(fleet)?).path()).end()?,
    })
}

/// Of the one that lives.
fn handle(fleet: &Fleet) -> Result<Handle> {
    let living = home(fleet).sessions().find(|(_, dir)| dir.death().is_none());
    Ok(living.context("no session is alive")?.0)
}

fn home(fleet: &Fleet) -> Home {
    Home::at(fleet.dir().join("home"))
}

fn ts(fleet: &Fleet, args: &[&str]) -> Result<String> {
    output(nbs::nbs(fleet, &["ts"])?.args(args))
}
