//! `nbs-doctor`: checks of the installation, the runtime and the project.

mod clis;
mod findings;
mod identity;
mod installation;
mod machine;
mod processes;
mod project;

use std::io::{self, Write};

use clap::Parser;

use crate::failure::Outcome;
use crate::project::Project;
use crate::tools::Run;
pub use findings::Findings;
pub use installation::shadowed;

/// Check the installation, the runtime and this project
#[derive(Parser)]
#[command(name = "nbs-doctor", version)]
#[command(
    after_help = "Exit codes: 0 all is well or was fixed, 1 problems remain, 4 invalid arguments"
)]
pub struct Command {
    /// Mend what can be mended. No record is ever deleted
    #[arg(long)]
    fix: bool,
}

impl Run for Command {
    fn run(self) -> Outcome {
        let (Project { home, root: here }, findings) =
            (Project::at(None)?, &mut Findings::new(self.fix));
        machine::check_privacy(&home, findings);
        processes::check_runtime(&home, findings)?;
        installation::check(&home, findings)?;
        let root = project::around(&home, &here);
        machine::check_limits([home.path()].into_iter().chain(root), findings);
        let spec = root.and_then(|root| project::check(&home, root, findings));
        clis::check(spec.as_ref(), findings)?;
        identity::check(&home, &here, findings);
        processes::check_teams(&home, findings);
        processes::check_strays(&home, findings);

        match (findings.failures, findings.fixable) {
            (0, _) => writeln!(io::stdout(), "\nAll is well."),
            (count, 0) => writeln!(io::stdout(), "\nProblems: {count}."),
            (count, fixable) => {
                writeln!(io::stdout(), "\nProblems: {count}. `nbs-doctor --fix` mends {fixable}.")
            }
        }?;
        findings.outcome()
    }
}
