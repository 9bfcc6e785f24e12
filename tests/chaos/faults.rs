//! The faults. None waits for the last to be recovered from.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::process::Output;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nbs_actors::home::Home;
use nbs_actors::protocol::{Control, Request, TeamRequest};
use nbs_runtime::control::{Call, IfAbsent};
use nbs_runtime::wire;

use crate::checker::{Damage, Intent};
use crate::stage::{ASKER, Stage, VICTIMS};
use crate::support::{Process, Signal};
use crate::witness::Census;

const ACTORS: [&str; 13] = [
    "session",
    "agent",
    "sidecar",
    "chat",
    "bus",
    "inbox",
    "registry",
    "steward",
    "clerk",
    "team",
    "control",
    "member supervisor",
    "team supervisor",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    KillAgent,
    KillHolder,
    KillRuntime,
    KillGuardian,
    KillSeveral,
    Panic,
    FreezeAgent,
    FreezeHolder,
    FreezeRuntime,
    Kick,
    PauseOrResume,
    StopOrStart,
    EditSpec,
    Upgrade,
    ClientVanishes,
    ClientStalls,
    ClientSendsRubbish,
    FullDisk,
    NoDescriptors,
    DeleteSocket,
    CorruptState,
    DeleteChat,
    DeleteProject,
}

/// One round's faults, and what must be undone before the team can be expected to recover.
pub struct Assault<'a> {
    pub stage: &'a Stage,
    pub random: &'a mut fastrand::Rng,
    pub intent: &'a mut Intent,
    pub damage: &'a mut Damage,
    /// How often each agent had started before the round.
    pub starts: [usize; VICTIMS.len()],
    pub log: &'a mut Vec<String>,
    pub aftermath: Aftermath,
}

#[derive(Default)]
pub struct Aftermath {
    frozen: Vec<Process>,
    stalled: Vec<UnixStream>,
    starved: Vec<Process>,
    /// Commands that failed under a fault, and that the operator gives again.
    pub repeats: Vec<Vec<&'static str>>,
    pub has_hung: bool,
    is_disk_full: bool,
}

impl Fault {
    /// The commoner ones are in it more than once.
    pub fn all() -> Vec<Self> {
        let commoner = [Self::KillAgent, Self::KillHolder, Self::Panic, Self::Panic, Self::Kick];
        [<Self as clap::ValueEnum>::value_variants(), &commoner].concat()
    }

    /// Mail that is deleted unread is rightly lost, so these come only when all have caught up.
    pub fn deletes_mail(self) -> bool {
        matches!(self, Self::DeleteChat | Self::DeleteProject)
    }
}

impl Assault<'_> {
    /// Says whether it landed: its target may be down already.
    pub fn strike(&mut self, fault: Fault) -> bool {
        let (stage, victim) = (self.stage, self.random.choice(VICTIMS).unwrap());
        self.log.push(format!("{:.3} {fault:?} {victim}", jiff::Timestamp::now()));
        let census = Census::take(&stage.team.home);
        let find = |pid: Option<&u32>| Process::find(*pid?);
        let (agent, holder) =
            (find(census.agent(victim).as_ref()), find(census.holders.get(victim)));
        let (runtime, guardian) = (find(census.runtimes.first()), find(census.guardians.first()));
        let has_target = match fault {
            Fault::KillAgent | Fault::FreezeAgent => agent.is_some(),
            Fault::KillHolder | Fault::FreezeHolder => holder.is_some(),
            Fault::KillRuntime | Fault::FreezeRuntime | Fault::NoDescriptors => runtime.is_some(),
            Fault::KillGuardian => guardian.is_some(),
            Fault::KillSeveral => agent.is_some() && runtime.is_some() && guardian.is_some(),
            _ => true,
        };
        self.damage.has_replaced_the_runtime |=
            matches!(fault, Fault::KillRuntime | Fault::KillSeveral | Fault::Upgrade);
        match fault {
            Fault::KillAgent => self.kill(victim, agent, None, []),
            Fault::KillHolder => self.kill(victim, agent, holder, []),
            Fault::KillRuntime => runtime.iter().for_each(Process::kill),
            Fault::KillGuardian => guardian.iter().for_each(Process::kill),
            Fault::KillSeveral => {
                let [holder, runtime, guardian] = [holder, runtime, guardian]
                    .map(|it| (self.random.u8(..3) > 0).then_some(it)?);
                self.kill(victim, agent, holder, [runtime, guardian]);
            }
            Fault::Panic => {
                let actor = self.random.choice(ACTORS).unwrap();
                self.log.push(format!("  in {actor}"));
                let agent = self.random.choice([victim, victim, ASKER]).unwrap();
                return self.call(&Request::Panic {
                    team: stage.team.id(),
                    agent: agent.into(),
                    actor: actor.into(),
                });
            }
            Fault::FreezeAgent => {
                agent.iter().for_each(|it| it.signal(Signal::STOP));
                self.aftermath.frozen.extend(agent);
            }
            Fault::FreezeHolder => self.freeze_for_a_while(holder),
            Fault::FreezeRuntime => self.freeze_for_a_while(runtime),
            Fault::Kick => {
                self.touch(victim);
                self.intent.stopped.remove(victim);
                self.order(vec!["kick", victim]);
            }
            Fault::PauseOrResume => {
                self.intent.is_paused ^= true;
                self.order(vec![if self.intent.is_paused { "pause" } else { "resume" }]);
            }
            Fault::StopOrStart => {
                self.touch(victim);
                self.damage.crashed.remove(victim);
                let is_stop =
                    !self.intent.stopped.remove(victim) && self.intent.stopped.insert(victim);
                self.order(vec![if is_stop { "stop" } else { "start" }, victim]);
            }
            Fault::EditSpec => {
                self.intent.edition.has_extra ^= true;
                if self.random.bool() {
                    self.intent.edition.revision += 1;
                    self.touch("b");
                }
                stage.write_spec(self.intent.edition);
                self.order(vec!["up"]);
            }
            Fault::Upgrade => {
                stage.install_the_other_build();
                self.order(vec!["upgrade"]);
            }
            Fault::ClientVanishes => {
                return self.call(&Request::Team(stage.team.id(), TeamRequest::Status));
            }
            Fault::ClientStalls => {
                let opening =
                    [wire::encode(&1).unwrap(), wire::encode(&Request::Stay).unwrap()].concat();
                let part = &opening[..self.random.usize(..=opening.len())];
                let Some(stream) = self.send(part) else { return false };
                self.aftermath.stalled.push(stream);
            }
            Fault::ClientSendsRubbish => {
                let rubbish: Vec<u8> =
                    (0..self.random.usize(..2000)).map(|_| self.random.u8(..)).collect();
                let version =
                    if self.random.bool() { wire::encode(&1).unwrap() } else { Vec::new() };
                let length = (rubbish.len() as u32).to_le_bytes().into();
                return self.send(&[version, length, rubbish].concat()).is_some();
            }
            Fault::FullDisk => {
                self.aftermath.is_disk_full = true;
                resize_disk(stage, None);
            }
            Fault::NoDescriptors => {
                // Below what it has open, and above what `poll` and `dup` refuse outright.
                runtime.iter().for_each(|runtime| runtime.limit_files(Some(8)));
                self.aftermath.starved.extend(runtime);
                self.linger();
            }
            Fault::DeleteSocket => {
                return fs::remove_file(stage.team.home.join("run/control.sock")).is_ok();
            }
            Fault::CorruptState => {
                let file = stage
                    .team
                    .dir()
                    .path()
                    .join(self.random.choice(["state.json", "spec.json"]).unwrap());
                let whole = fs::read(&file).unwrap_or_default();
                let _ =
                    fs::write(file, &whole[..self.random.usize(..=whole.len().saturating_sub(1))]);
            }
            Fault::DeleteChat => fs::remove_file(stage.chat()).unwrap(),
            Fault::DeleteProject => {
                crate::support::poll(|| fs::remove_dir_all(&stage.team.project).ok()).unwrap();
                self.linger();
                fs::create_dir_all(&stage.team.project).unwrap();
            }
        }
        has_target
    }

    /// Ends the faults that last.
    pub fn relent(&mut self) {
        self.linger();
        self.relieve();
        self.aftermath.frozen.drain(..).for_each(|process| process.signal(Signal::CONT));
        self.aftermath.stalled.clear();
        if self.aftermath.is_disk_full {
            resize_disk(self.stage, Some(512 << 20));
        }
    }

    /// The agent dies with its holder, or else by itself.
    fn kill<const N: usize>(
        &mut self,
        victim: &'static str,
        agent: Option<Process>,
        holder: Option<Process>,
        others: [Option<Process>; N],
    ) {
        self.touch(victim);
        // A process that this round began may be replaced or told already.
        if agent.is_some() && !self.intent.stopped.contains(victim) {
            let index = VICTIMS.iter().position(|name| *name == victim).unwrap();
            self.damage.crashed.entry(victim).or_insert(self.starts[index]);
        }
        let victims: Vec<Process> = others.into_iter().flatten().chain(holder.or(agent)).collect();
        Process::kill_together(&victims);
    }

    fn touch(&mut self, name: &'static str) {
        self.damage.replaced.insert(name);
        self.damage.replaced.extend((name == "c").then_some("d"));
    }

    /// Only a guardian's own children are continued by it, so the rest of the round may wait on us.
    fn freeze_for_a_while(&mut self, process: Option<Process>) {
        let time = Duration::from_millis(self.random.u64(..1500));
        if let Some(process) = process {
            process.signal(Signal::STOP);
            thread::spawn(move || {
                thread::sleep(time);
                process.signal(Signal::CONT);
            });
        }
    }

    /// A runtime with no descriptors can accept no client.
    fn relieve(&mut self) {
        self.aftermath.starved.drain(..).for_each(|runtime| runtime.limit_files(None));
    }

    fn order(&mut self, words: Vec<&'static str>) {
        self.relieve();
        let output = self.stage.order(&words);
        self.intent.last_order = Some(Instant::now());
        // A later order overrules an earlier one on the same thing.
        let subject = |words: &[&'static str]| match words[words.len() - 1] {
            "resume" => "pause",
            word => word,
        };
        self.aftermath.repeats.retain(|earlier| subject(earlier) != subject(&words));
        if !self.note(&output) {
            self.aftermath.repeats.push(words);
        }
    }

    /// Says whether it succeeded.
    fn note(&mut self, output: &Output) -> bool {
        self.aftermath.has_hung |= !matches!(output.status.code(), Some(0 | 1));
        if !output.status.success() {
            self.log.push(format!(
                "  {}: {}",
                output.status,
                String::from_utf8_lossy(&output.stderr).trim()
            ));
        }
        output.status.success()
    }

    /// Leaves before the answer.
    fn call(&mut self, request: &Request) -> bool {
        self.relieve();
        let site = Home::at(&self.stage.team.home).site(self.stage.file("bin/nbs"));
        Call::<Control>::open(&site, request, IfAbsent::Fail).is_ok()
    }

    fn send(&self, bytes: &[u8]) -> Option<UnixStream> {
        let mut stream = UnixStream::connect(self.stage.team.home.join("run/control.sock")).ok()?;
        stream.write_all(bytes).ok().map(|()| stream)
    }

    /// Gives the traffic time to meet a fault.
    fn linger(&mut self) {
        thread::sleep(Duration::from_millis(self.random.u64(..300)));
    }
}

/// With no size, to what it holds now.
fn resize_disk(stage: &Stage, size: Option<u64>) {
    let disk = stage.file("disk");
    // The kernel refuses a size that is below what has been written meanwhile.
    let resized = crate::support::poll(|| {
        let used =
            rustix::fs::statvfs(&disk).map(|it| (it.f_blocks - it.f_bfree) * it.f_frsize).unwrap();
        let option = std::ffi::CString::new(format!("size={}", size.unwrap_or(used))).unwrap();
        rustix::mount::mount_remount(&disk, rustix::mount::MountFlags::empty(), option).ok()
    });
    resized.expect("the disk cannot be resized");
}
