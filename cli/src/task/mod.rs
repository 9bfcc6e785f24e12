//! `nbs task`: the project's list of work, and who holds what.

mod desk;
pub mod view;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use nbs_store::tasks::{Change, Draft, Id, Right, State, Tasks};

use crate::failure::Outcome;
use crate::json;
use crate::tools::Run;
pub use desk::{Desk, Place, right, task_failure};
use view::Record;

/// Share out work that outlives whoever holds it
#[derive(Parser)]
#[command(name = "nbs-task", version)]
#[command(after_help = "You act as NBS_HANDLE, or else as USER.\n\nExit codes: 0 success, \
                        1 failure, 2 no such task, 3 it is taken, blocked or done, \
                        4 invalid arguments")]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    place: Place,
}

#[derive(Subcommand)]
enum Action {
    /// Add a task, and print its id
    Add {
        /// One line
        title: String,
        /// All else that its holder needs to know
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        detail: Option<String>,
        /// Tasks that must be done first
        #[arg(long, value_name = "ID,...", value_delimiter = ',')]
        after: Vec<Id>,
        /// Who is woken when it is ready
        #[arg(long, value_name = "HANDLE")]
        assignee: Option<String>,
    },
    /// List the tasks
    List {
        /// Only those that can be claimed now
        #[arg(long, conflicts_with = "unfinished")]
        ready: bool,
        /// Only those that are not done
        #[arg(long)]
        unfinished: bool,
        /// One object on each line
        #[arg(long)]
        json: bool,
    },
    /// Take a task, unless someone has it
    Claim { id: Id },
    /// Mark a task as done
    Done {
        id: Id,
        /// Even if someone else holds it, or it is blocked
        #[arg(long)]
        force: bool,
    },
    /// Give a task back
    Release {
        id: Id,
        /// Even if someone else holds it
        #[arg(long)]
        force: bool,
    },
    /// Show a task and its history
    Show {
        id: Id,
        /// As one object
        #[arg(long)]
        json: bool,
    },
}

impl Run for Command {
    fn run(self) -> Outcome {
        let Self { action, place } = self;
        let read = || Tasks::of_project(&place.project()?.root).read().map_err(task_failure);
        let apply = |id, change, right| place.desk()?.apply(id, change, right);
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        match action {
            Action::Add { title, detail, after, assignee } => {
                let draft = Draft { title, detail: detail.unwrap_or_default(), after, assignee };
                writeln!(out, "{}", place.desk()?.add(draft)?)?;
            }
            Action::List { ready, unfinished, json } => {
                let board = read()?;
                for task in board.tasks() {
                    match board.state(task) {
                        State::Done if unfinished => {}
                        State::Blocked | State::Claimed | State::Done if ready => {}
                        _ if json => json::write_line(&mut out, &Record::of(&board, task))?,
                        _ => out.write_all(view::line(&board, task).as_bytes())?,
                    }
                }
            }
            Action::Claim { id } => writeln!(out, "{}", apply(id, Change::Claimed, Right::Own)?)?,
            Action::Done { id, force } => {
                writeln!(out, "{}", apply(id, Change::Done, right(force))?)?;
            }
            Action::Release { id, force } => {
                writeln!(out, "{}", apply(id, Change::Released, right(force))?)?;
            }
            Action::Show { id, json } => {
                let board = read()?;
                let task = board.task(id).map_err(task_failure)?;
                if json {
                    json::write_line(&mut out, &Record::with_history(&board, task))?;
                } else {
                    out.write_all(view::page(&board, task).as_bytes())?;
                }
            }
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
