//! Any program. It is ready once it has started, and its screen means nothing to us.

use anyhow::Context;

use super::{Backend, Occasion, Plan};

/// The program and its arguments.
pub struct Command(pub Vec<String>);

impl Backend for Command {
    fn converses(&self) -> bool {
        false
    }

    fn plan(&self, occasion: &Occasion) -> anyhow::Result<Plan> {
        let (program, args) = self.0.split_first().context("the command is empty")?;
        let args = [args, &occasion.agent.process.args].concat();
        Ok(Plan { program: program.clone(), args, unset: &[], set: Vec::new(), conversation: None })
    }
}
