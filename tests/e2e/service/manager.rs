//! A user's systemd, played by the two scripts beside this file. They really run the unit.

use std::fs;
use std::ops::Deref;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::thread;

use crate::support::{Process, Signal, TestTeam, in_dir};

/// A team whose commands find the stand-ins, with its project as the user's home directory.
pub struct Manager {
    team: TestTeam,
    pub state: PathBuf,
}

impl Manager {
    pub fn of(mut team: TestTeam) -> Self {
        let state = team.project.join("manager");
        fs::create_dir(&state).unwrap();
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/service:/usr/bin:/bin");
        team.environment.clear();
        team.environment.extend([
            ("PATH".into(), path.into()),
            ("HOME".into(), team.project.clone().into()),
            ("MANAGER".into(), state.clone().into()),
        ]);
        let socket = UnixDatagram::bind(state.join("notify")).unwrap();
        let ready = state.join("ready");
        thread::spawn(move || {
            let mut notice = [0; 64];
            while let Ok(length @ 1..) = socket.recv(&mut notice) {
                assert_eq!(notice[..length].trim_ascii(), b"READY=1");
                fs::write(&ready, "").unwrap();
            }
        });
        Self { team, state }
    }

    #[track_caller]
    pub fn sysctl(&self, line: &str, code: i32) -> String {
        let args: Vec<_> = ["nbs-ts-sysctl"].into_iter().chain(line.split(' ')).collect();
        self.exits(&args, code)
    }

    pub fn helper(&self) -> Option<Process> {
        Process::find(fs::read_to_string(self.state.join("pid")).ok()?.trim().parse().ok()?)
    }

    pub fn units(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.project.join(".config/systemd/user")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    #[track_caller]
    pub fn wait_for_journal(&self, text: &str) {
        let journal = || fs::read_to_string(self.state.join("journal")).unwrap();
        let found = in_dir(&self.state, || journal().contains(text).then_some(()));
        assert!(found.is_some(), "{text:?} is not in:\n{}\n{}", journal(), self.diagnosis());
    }
}

impl Deref for Manager {
    type Target = TestTeam;

    fn deref(&self) -> &TestTeam {
        &self.team
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        self.helper().inspect(|helper| helper.signal(Signal::TERM));
        // An empty notice ends the listening thread.
        let _ = UnixDatagram::unbound().and_then(|us| us.send_to(&[], self.state.join("notify")));
    }
}
