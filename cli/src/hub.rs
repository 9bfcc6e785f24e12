//! `nbs-hub`: a project's phases and documents, and workers behind an audit gate.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::{Parser, Subcommand};
use jiff::Timestamp;
use nbs_actors::spec::{self, MAX_TEXT_BYTES};
use nbs_actors::staff::WorkerJob;
use nbs_store::hub::{self, Hub, Manifest, RESULTS_PER_AUDIT, State};
use nbs_store::text::printable;

use crate::failure::{Failure, Outcome};
use crate::project::Project;
use crate::tools::Run;
use crate::workers::{self, Roster};

const NOT_FOUND: u8 = 2;
const AUDIT_REQUIRED: u8 = 3;
const LOG_LINES_IN_STATUS: usize = 10;

/// Keep a project's phases, and spawn workers behind an audit gate
#[derive(Parser)]
#[command(name = "nbs-hub", version)]
#[command(
    after_help = "Exit codes: 0 success, 1 failure, 2 no such hub or document, 3 audit required, 4 usage"
)]
pub struct Command {
    /// The hub is looked for here, and then above
    #[arg(long, global = true, value_name = "PATH", default_value = ".")]
    project: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make a hub
    Init { project_dir: PathBuf, goal: String },
    #[command(flatten)]
    Use(Use),
}

#[derive(Subcommand)]
enum Use {
    /// Show the goal, phase, documents, workers and latest log
    Status,
    /// Start a worker and print its name, unless an audit is required
    Spawn {
        slug: String,
        #[arg(allow_hyphen_values = true)]
        task: String,
    },
    /// Show whether a worker is alive, and the state of its task
    Check { worker: String },
    /// Print a worker's report, and count it towards the next audit
    Result { worker: String },
    /// End a worker
    Dismiss { worker: String },
    /// Show all the project's workers
    List,
    /// Submit a self-check on the goal, delegation and lessons, which opens the gate
    Audit { file: PathBuf },
    /// End the present phase, given its name and the evidence
    Gate { phase: String, tests: PathBuf, audit: PathBuf },
    /// Show the phase, and how near an audit is
    Phase,
    /// Name the present phase
    PhaseName { name: String },
    /// Keep track of the project's documents
    #[command(subcommand)]
    Doc(Doc),
    /// Record a decision
    Decision {
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Show the end of the hub's log
    Log {
        #[arg(value_name = "N", default_value_t = 20)]
        count: usize,
    },
}

#[derive(Subcommand)]
enum Doc {
    /// Give a file a name
    Register { name: String, path: PathBuf },
    /// Show the names and their paths
    List,
    /// Print a document
    Read { name: String },
}

impl Run for Command {
    fn run(self) -> Outcome {
        self.perform().map(|()| ExitCode::SUCCESS).map_err(|failure| {
            // The workers' own exit codes mean other things here.
            let code = match failure.cause() {
                Some(hub::Error::NotFound(_) | hub::Error::NoDocument(_)) => NOT_FOUND,
                Some(hub::Error::AuditRequired) => AUDIT_REQUIRED,
                _ => 1,
            };
            failure.with_code(code)
        })
    }
}

impl Command {
    fn perform(self) -> Result<(), Failure> {
        let text = match self.action {
            Action::Init { project_dir, goal } => {
                let project = Project::at(Some(&project_dir))?;
                let hub = Hub::create(&project.root, &goal)?;
                let made = project.default_team().create_project_dir();
                made.context("cannot keep .nbs out of git")?;
                format!("Hub initialised in {}\n{}", hub.root().display(), phase(&hub.state()?))
            }
            Action::Use(action) => {
                let hub = Hub::find(&self.project)?;
                let text = action.perform(&hub)?;
                warn_of_stall(&hub.state()?)?;
                text
            }
        };
        Ok(io::stdout().write_all(printable(text.as_bytes()).as_bytes())?)
    }
}

impl Use {
    /// Returns what is to be printed.
    fn perform(self, hub: &Hub) -> Result<String, Failure> {
        let roster = || Roster::around(hub.root());
        Ok(match self {
            Self::Status => {
                let manifest = hub.manifest()?;
                format!(
                    "=== NBS Hub Status ===\nGoal: {}\n{}\n{}\n{}\n{}",
                    manifest.goal(),
                    phase(&hub.state()?),
                    documents(&manifest),
                    roster()?.list()?,
                    log(hub, LOG_LINES_IN_STATUS)?
                )
            }
            Self::Spawn { slug, task } => {
                let permit = hub.permit()?;
                let job = WorkerJob { slug, digits: 4, task: task.clone(), ..WorkerJob::default() };
                let name = workers::spawn(hub.root(), job)?;
                permit.used_for(&name, &task)?;
                name + "\n"
            }
            Self::Check { worker } => roster()?.status(&worker)?,
            Self::Result { worker } => {
                let report = roster()?.results(&worker)?;
                if hub.count_result(&worker)?.needs_audit {
                    writeln!(io::stderr(), "note: {}", hub::Error::AuditRequired)?;
                }
                report
            }
            Self::Dismiss { worker } => {
                let text = roster()?.dismiss(&worker)?;
                hub.note(&format!("DISMISS: {worker}"))?;
                text
            }
            Self::List => roster()?.list()?,
            Self::Audit { file } => {
                let audit = spec::read_text(&file, MAX_TEXT_BYTES).map_err(|why| {
                    anyhow!("the audit {} {why}\nhelp: {}", file.display(), why.help())
                })?;
                hub.audit(&audit)?;
                "Audit accepted. Spawn gate cleared.\n".into()
            }
            Self::Gate { phase, tests, audit } => format!(
                "Gate passed. Phase {} complete.\nName the next one with `nbs-hub phase-name NAME`.\n",
                hub.pass_gate(&phase, &tests, &audit)?
            ),
            Self::Phase => phase(&hub.state()?),
            Self::PhaseName { name } => phase(&hub.name_phase(&name)?),
            Self::Doc(Doc::Register { name, path }) => {
                format!("Registered: {name} -> {}\n", hub.register(&name, &path)?.display())
            }
            Self::Doc(Doc::List) => documents(&hub.manifest()?),
            Self::Doc(Doc::Read { name }) if io::stdout().is_terminal() => {
                String::from_utf8_lossy(&hub.read_document(&name)?).replace("\r\n", "\n")
            }
            Self::Doc(Doc::Read { name }) => {
                io::stdout().write_all(&hub.read_document(&name)?)?;
                String::new()
            }
            Self::Decision { text } => {
                hub.decide(&text)?;
                "Decision recorded.\n".into()
            }
            Self::Log { count } => log(hub, count)?,
        })
    }
}

fn phase(State { phase, phase_name, results, needs_audit, .. }: &State) -> String {
    let flag = if *needs_audit { " [AUDIT REQUIRED]" } else { "" };
    format!(
        "Phase: {phase} -- {phase_name}\nAudit: {results}/{RESULTS_PER_AUDIT} results since last check{flag}\n"
    )
}

fn documents(manifest: &Manifest) -> String {
    let rows: String =
        manifest.documents().map(|it| format!("  {:20} {}\n", it.name, it.path)).collect();
    format!("Documents:\n{}", if rows.is_empty() { "  (none)\n" } else { &rows })
}

fn log(hub: &Hub, count: usize) -> Result<String, Failure> {
    let lines: String = hub.log(count)?.into_iter().map(|line| line + "\n").collect();
    Ok(format!("Log (last {count}):\n{lines}"))
}

fn warn_of_stall(state: &State) -> io::Result<()> {
    let Some(stall) = state.stall(Timestamp::now()) else { return Ok(()) };
    writeln!(
        io::stderr(),
        "[HUB-WARNING] No worker has been spawned for {} minutes. Is there work to hand out?",
        stall.as_mins()
    )
}
