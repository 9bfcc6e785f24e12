//! Passing a team's orders and mail to its outpost here, and the outpost's news back.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use nbs_actors::afar::{Aim, Inbound, Orders, Outbound, Report, Sighting};
use nbs_actors::events::Reader;
use nbs_actors::protocol::{AgentRequest, Control, Request};
use nbs_actors::spec::{Cli, Outpost, Program};
use nbs_runtime::control::Call;
use nbs_runtime::holder::Environment;
use nbs_runtime::linux::DirWatch;
use nbs_runtime::signals::wait_readable;
use nbs_runtime::site::create_private_dir;
use nbs_store::chat::{Handle, Mirror, Waybill};

use super::{Peer, from_home};
use crate::client::{self, Team};
use crate::failure::Failure;

/// It names the newest link, so that one whose connection died unnoticed can leave. It is
/// locked while mail is stored.
const CLAIM: &str = "link";

pub struct Governor {
    peer: Peer,
    team: Team,
    agent: String,
    mirror: Mirror,
    events: Reader,
    heard_until: Timestamp,
    /// The newest orders, and their number.
    orders: Option<(u64, Orders)>,
    /// Those that the runtime is carrying out.
    obeying: Option<(u64, Call<Control>)>,
    /// Those that it last finished with, and why it refused them.
    obeyed: Option<(u64, Option<String>)>,
    in_transit: Option<Waybill>,
    has_claimed: bool,
}

impl Governor {
    pub fn new(
        peer: Peer,
        team: Team,
        agent: String,
        heard_until: Option<Timestamp>,
    ) -> anyhow::Result<Self> {
        create_private_dir(team.dir().path())?;
        Ok(Self {
            mirror: Mirror { chat: team.id.chat(), link: agent.parse()?, reader: Handle::link() },
            events: Reader::new(&team.dir()),
            heard_until: heard_until.unwrap_or_else(Timestamp::now),
            orders: None,
            obeying: None,
            obeyed: None,
            in_transit: None,
            has_claimed: false,
            peer,
            team,
            agent,
        })
    }

    /// The runtime records an event for each post and each change, so one watch shows them all.
    pub fn serve(mut self) -> Result<(), Failure> {
        let changes = DirWatch::new(self.team.dir().path())?;
        while !self.is_superseded()? {
            while let Some(message) = self.peer.take()? {
                self.take(message)?;
            }
            self.obey()?;
            self.tell()?;

            let obeying = self.obeying.as_ref().map(|(_, call)| call.as_fd());
            let [has_message, has_answer, _] =
                wait_readable([Some(io::stdin().as_fd()), obeying, Some(changes.as_fd())], None)?;
            changes.clear();
            if has_message && !self.peer.fill() {
                break;
            }
            // If the runtime died first, the orders are given again.
            if let Some((number, mut call)) = self.obeying.take_if(|_| has_answer)
                && let Ok(answer) = call.receive()
            {
                self.obeyed = Some((number, answer.err().map(|refusal| refusal.to_string())));
            }
        }
        Ok(())
    }

    fn is_superseded(&mut self) -> io::Result<bool> {
        let (claim, own) = (self.team.dir().path().join(CLAIM), std::process::id().to_string());
        if self.has_claimed {
            return Ok(fs::read_to_string(claim)? != own);
        }
        if self.outpost().is_some() {
            fs::write(claim, own)?;
            self.has_claimed = true;
        }
        Ok(false)
    }

    fn take(&mut self, message: Outbound) -> Result<(), Failure> {
        match message {
            Outbound::Orders(number, mut orders) => {
                self.peer.send(&Inbound::Received)?;
                self.settle_in(&mut orders)?;
                // A halt does not wait for what is under way, which it may have to cut short.
                self.obeying.take_if(|_| matches!(orders.aim, Aim::Halt { .. }));
                self.orders = Some((number, *orders));
            }
            Outbound::Mail(letters) => {
                // The link before us may still be storing the same letters.
                let claim = fs::File::open(self.team.dir().path().join(CLAIM))?;
                claim.lock()?;
                if !self.is_superseded()? {
                    self.mirror.unpack(&letters)?;
                    self.peer.send(&Inbound::Stored)?;
                }
            }
            Outbound::Stored => {
                self.in_transit.take().map_or(Ok(()), |waybill| self.mirror.sign_off(&waybill))?
            }
            Outbound::Encourage => drop(self.team.ask_agent(&self.agent, AgentRequest::Encourage)),
            // Every message is followed by a report.
            Outbound::Refresh => self.peer.send(&Inbound::Received)?,
        }
        Ok(())
    }

    /// Fills in what only this machine knows.
    fn settle_in(&self, orders: &mut Orders) -> anyhow::Result<()> {
        let process =
            &mut orders.spec.agents.first_mut().context("the orders name no agent")?.process;
        process.cwd.clone_from(&self.team.id.root);
        let words = match &mut process.program {
            Program::Command(words) => words,
            Program::Assistant(assistant) => match &mut assistant.cli {
                Cli::Described(description) => &mut Arc::make_mut(description).command,
                _ => return Ok(()),
            },
        };
        if let Some(program) = words.first_mut().filter(|program| program.starts_with("~/")) {
            *program = from_home(program.as_ref()).to_string_lossy().into();
        }
        Ok(())
    }

    fn obey(&mut self) -> Result<(), Failure> {
        let is_new = |(number, _): &&(u64, Orders)| {
            self.obeyed.as_ref().is_none_or(|(done, _)| done != number)
        };
        let Some((number, orders)) = self.orders.as_ref().filter(is_new) else { return Ok(()) };
        let (root, dir) = (&self.team.id.root, self.team.dir());
        if self.obeying.is_some() {
            return Ok(());
        }
        if !root.is_dir() && !dir.is_up() {
            let refusal = anyhow!(
                "there is no directory {} on its machine\nhelp: create it, or set the agent's `cwd`",
                root.display()
            );
            self.obeyed = Some((*number, Some(refusal.to_string())));
            return Ok(());
        }
        // What was posted for an earlier team of this name is not for this one.
        if self.outpost().is_none() && !dir.is_up() && self.mirror.chat.path().exists() {
            self.mirror.skip_all()?;
        }
        let (team, environment) = (self.team.id.clone(), Environment::of_this_process());
        let request = Request::Obey { team, orders: Box::new(orders.clone()), environment };
        self.obeying = Some((*number, client::call(&self.team.home, &request)?));
        Ok(())
    }

    fn tell(&mut self) -> Result<(), Failure> {
        let Some((orders, refusal)) = self.obeyed.clone() else { return Ok(()) };
        let Some(outpost) = self.outpost() else {
            return Ok(self.peer.send(&Inbound::Report(Box::new(Report {
                orders,
                refusal,
                sighting: None,
            })))?);
        };
        // Before the mail, so that an outpost that is seen to be down has posted its last.
        let sighting = self.sighting(outpost.generation)?;
        while let Some(entry) = self.events.next_entry()? {
            if entry.time > self.heard_until {
                self.peer.send(&Inbound::Event(entry))?;
            }
        }
        if self.in_transit.is_none()
            && self.mirror.chat.path().exists()
            && let Some((letters, waybill)) = self.mirror.pack()?
        {
            self.peer.send(&Inbound::Mail(letters))?;
            self.in_transit = Some(waybill);
        }
        if self.obeying.is_none() && (sighting.is_some() || self.in_transit.is_none()) {
            self.peer.send(&Inbound::Report(Box::new(Report { orders, refusal, sighting })))?;
        }
        Ok(())
    }

    fn sighting(&self, generation: u64) -> Result<Option<Sighting>, Failure> {
        match self.team.status() {
            Ok(status) => {
                let agent = status.agents.into_iter().find(|agent| agent.name == self.agent);
                Ok(agent.map(|agent| Sighting { generation, agent, orphans: status.orphans }))
            }
            Err(_) if self.obeying.is_some() || !self.team.dir().is_up() => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// The team here, if it is the outpost of the one that gives the orders.
    fn outpost(&self) -> Option<Outpost> {
        let ours = &self.orders.as_ref()?.1.spec.outpost.as_ref()?.token;
        self.team.dir().last_spec()?.outpost.clone().filter(|outpost| outpost.token == *ours)
    }
}
