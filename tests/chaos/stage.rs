//! A team on a small disk of its own, run by a program that can be replaced.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output};

use tempfile::TempDir;

use crate::support::{NBS, Process, TestTeam, finish};

/// `c` and `d` are a rest_for_one group.
pub const VICTIMS: [&str; 4] = ["a", "b", "c", "d"];
/// It waits at a dialog. Its holder is never killed, so a copy of the environment is always left.
pub const ASKER: &str = "asker";
/// Edits of the spec add and remove it.
pub const EXTRA: &str = "extra";

/// A plain command that prints each message's number as it is posted, whatever is down then.
pub const PRINTER: &str = "printer";

pub struct Stage {
    pub team: TestTeam,
    /// It has one of our names, and is none of ours.
    pub bystander: Child,
    /// On the machine's own disk.
    scratch: TempDir,
}

/// What an edit of the spec can change.
#[derive(Clone, Copy, Default)]
pub struct Edition {
    pub has_extra: bool,
    /// Of `b`'s environment, so a change restarts it.
    pub revision: u32,
}

impl Stage {
    pub fn build() -> Self {
        let scratch = TempDir::with_prefix("nbs-chaos-").unwrap();
        let dir = scratch.path().canonicalize().unwrap();
        ["disk", "witness", "bin"].iter().for_each(|name| fs::create_dir(dir.join(name)).unwrap());
        succeed(
            Command::new("mount")
                .args(["-t", "tmpfs", "-o", "size=512m", "tmpfs"])
                .arg(dir.join("disk")),
        );
        fs::write(dir.join("agent.sh"), include_str!("agent.sh")).unwrap();
        fs::write(dir.join("witness/numbers"), "").unwrap();
        // By another process: a file that we wrote could still be open in another thread's fork.
        for build in ["one", "other"] {
            succeed(Command::new("strip").arg(NBS).arg("-o").arg(dir.join(build)));
        }
        std::os::unix::fs::symlink(which::which("sleep").unwrap(), dir.join("nbs-holder")).unwrap();

        let environment =
            [("PATH", PathBuf::from("/usr/bin:/bin")), ("WITNESS", dir.join("witness"))];
        let team = TestTeam::within(&dir.join("disk/home"), &dir.join("disk/project"), environment);
        let bystander = Command::new(dir.join("nbs-holder")).arg("100000").spawn().unwrap();
        let stage = Self { team, bystander, scratch };
        fs::hard_link(stage.file("one"), stage.file("bin/nbs")).unwrap();
        stage
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(name)
    }

    pub fn chat(&self) -> PathBuf {
        self.team.project.join(".nbs/chat/live.chat")
    }

    pub fn is_installed(&self, program: &Path) -> bool {
        let inode = |path: &Path| fs::metadata(path).map(|file| file.ino()).ok();
        inode(program) == inode(&self.file("bin/nbs"))
    }

    pub fn install_the_other_build(&self) {
        let build = if self.is_installed(&self.file("one")) { "other" } else { "one" };
        fs::hard_link(self.file(build), self.file("bin/new")).unwrap();
        fs::rename(self.file("bin/new"), self.file("bin/nbs")).unwrap();
    }

    pub fn write_spec(&self, Edition { has_extra, revision }: Edition) {
        let mut spec = format!(
            "[team]\noperator = 'sam'\n\
             [[backend]]\nname = 'toy'\ncommand = ['sh', '{}']\nstart = ['new={{id}}']\nresume = ['resume={{id}}']\n\
             idle = 'ready\\$ '\nbusy = '^thinking$'\nblocked = 'Sure\\? \\(y/n\\)\\z'\n\
             [defaults]\nbackend = 'toy'\nmax_restarts = 1000000\nbackoff = '0s'\nshutdown = '20ms'\n\
             [[group]]\nname = 'pair'\nstrategy = 'rest_for_one'\nmembers = ['c', 'd']\n",
            self.file("agent.sh").display()
        );
        for name in VICTIMS.into_iter().chain([ASKER]).chain(has_extra.then_some(EXTRA)) {
            spec += &format!(
                "[[agent]]\nname = '{name}'\nenv.REVISION = '{}'\n",
                if name == "b" { revision } else { 0 }
            );
        }
        let numbers = self.file("witness/numbers");
        spec +=
            &format!("[[agent]]\nname = '{PRINTER}'\ncommand = ['tail', '-fn+1', {numbers:?}]\n");
        fs::write(self.file("team.toml"), spec).unwrap();
    }

    /// Runs the installed program. One that hangs is killed, and so has no exit code.
    pub fn nbs(&self, args: &[&str]) -> Output {
        let mut command = self.team.program(self.file("bin/nbs").to_str().unwrap());
        finish(command.args(args).current_dir("/").spawn().unwrap())
    }

    pub fn team(&self, args: &[&str]) -> Output {
        self.nbs(&[&["team", "--root", self.team.project.to_str().unwrap()], args].concat())
    }

    /// One of the operator's.
    pub fn order(&self, words: &[&str]) -> Output {
        match words {
            ["up"] => self.up(),
            ["upgrade"] => self.nbs(words),
            _ => self.team(words),
        }
    }

    pub fn up(&self) -> Output {
        self.team(&["up", self.file("team.toml").to_str().unwrap()])
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let _ = self.bystander.kill().and_then(|()| self.bystander.wait());
        let everything = || {
            let daemons =
                ["nbs-guardian", "nbs-runtime", "nbs-holder"].map(|name| self.team.daemons(name));
            daemons.into_iter().flatten().chain(self.team.processes()).collect::<Vec<_>>()
        };
        while let left @ [_, ..] = &everything()[..] {
            Process::kill_together(left);
        }
        succeed(Command::new("umount").arg("--lazy").arg(self.file("disk")));
    }
}

/// The bytes in the files below `dir` that pass.
pub fn size_of(dir: &Path, counts: &impl Fn(&Path) -> bool) -> u64 {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let sizes = entries.filter_map(|entry| match entry.metadata().ok()? {
        metadata if metadata.is_dir() => Some(size_of(&entry.path(), counts)),
        metadata => counts(&entry.path()).then_some(metadata.len()),
    });
    sizes.sum()
}

fn succeed(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}
