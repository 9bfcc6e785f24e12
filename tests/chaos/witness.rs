//! What can be seen without asking the runtime: the process table, and the files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};

/// The processes of one home.
#[derive(Default)]
pub struct Census {
    pub runtimes: Vec<u32>,
    pub guardians: Vec<u32>,
    pub holders: BTreeMap<String, u32>,
    /// The agents' own processes.
    pub agents: BTreeMap<String, Vec<u32>>,
}

/// What an agent has written of itself.
#[derive(Default)]
pub struct Journal {
    offset: u64,
    /// The argument of each start.
    pub starts: Vec<String>,
    pub messages: BTreeSet<u64>,
    /// How many starts it had made when it was last told to carry on.
    pub prompted_at: usize,
    pub revision: Option<u32>,
    /// A message that it was first given after a later one.
    pub overtaken: Option<u64>,
    pub has_overlapped: bool,
    pub has_answered: bool,
}

impl Census {
    pub fn take(home: &Path) -> Self {
        let (mut census, home) = (Self::default(), home.to_str().unwrap());
        let pids = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
        let (mut holders, mut shells) = (BTreeMap::new(), Vec::new());
        for pid in pids {
            let read =
                |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
            let is_ours = || read("cmdline").ends_with(&format!("\0{home}\0"));
            let stat = read("stat");
            let Some((name, rest)) =
                stat.split_once('(').and_then(|(_, rest)| rest.rsplit_once(") "))
            else {
                continue;
            };
            match name {
                _ if rest.starts_with('Z') => {}
                "nbs-runtime" if is_ours() => census.runtimes.push(pid),
                "nbs-guardian" if is_ours() => census.guardians.push(pid),
                "nbs-holder" if is_ours() => {
                    let dir = fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
                    holders.extend(
                        dir.file_name().map(|name| (pid, name.to_string_lossy().into_owned())),
                    );
                }
                // Its subshells have its name too, and are in its process group.
                "sh" => {
                    let numbers: Vec<u32> =
                        rest.split(' ').skip(1).take(2).flat_map(str::parse).collect();
                    shells.extend(
                        (numbers.get(1) == Some(&pid)
                            && read("cmdline").contains("agent.sh")
                            && !read("cmdline").contains("setsid"))
                        .then(|| (pid, numbers[0])),
                    );
                }
                _ => {}
            }
        }
        for (pid, parent) in shells {
            holders
                .get(&parent)
                .into_iter()
                .for_each(|name| census.agents.entry(name.clone()).or_default().push(pid));
        }
        census.holders = holders.into_iter().map(|(pid, name)| (name, pid)).collect();
        census
    }

    pub fn agent(&self, name: &str) -> Option<u32> {
        self.agents.get(name)?.first().copied()
    }

    /// The context switches so far of every thread of the supervising processes.
    pub fn wake_ups(&self) -> u64 {
        let pids = self.runtimes.iter().chain(&self.guardians).chain(self.holders.values());
        let threads = pids.flat_map(|pid| {
            fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten()
        });
        let statuses: String = threads
            .filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok())
            .collect();
        statuses
            .lines()
            .filter_map(|line| line.split_once("ctxt_switches:")?.1.trim().parse::<u64>().ok())
            .sum()
    }
}

impl Journal {
    pub fn catch_up(&mut self, path: &Path) {
        let Ok(mut file) = File::open(path) else { return };
        let mut text = String::new();
        file.seek(SeekFrom::Start(self.offset))
            .and_then(|_| file.read_to_string(&mut text))
            .unwrap();
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            self.offset += line.len() as u64 + 1;
            self.starts.extend(line.strip_prefix("start ").map(String::from));
            let number_after = |prefix| line.strip_prefix(prefix)?.parse::<u64>().ok();
            self.revision = number_after("revision ").map(|it| it as u32).or(self.revision);
            if let Some(number) = number_after("> message ")
                && self.messages.insert(number)
                && self.messages.last() != Some(&number)
            {
                self.overtaken = Some(number);
            }
            if line.starts_with("[nbs] You were restarted") {
                self.prompted_at = self.starts.len();
            }
            self.has_overlapped |= line == "overlap";
            self.has_answered |= line == "answered";
        }
    }
}

/// The numbered messages in a chat and its archives, in their order.
pub fn stored_messages(chat: &Path) -> Vec<u64> {
    let mut files = files_in(chat.parent().unwrap(), |name| name.ends_with("-archive.chat"));
    files.push(chat.into());
    let text: String = files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect();
    let records =
        text.lines().filter_map(|line| String::from_utf8(BASE64_STANDARD.decode(line).ok()?).ok());
    records
        .filter_map(|record| record.strip_prefix("sam|")?.split_once(": message ")?.1.parse().ok())
        .collect()
}

pub fn logged_output(session: &Path) -> String {
    let files = files_in(session, |name| name.starts_with("output."));
    let text: String = files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect();
    text.replace('\r', "")
}

/// Whether anything is left of an agent's last incarnation.
pub fn holds_its_lock(journal: &Path) -> bool {
    let lock = File::open(journal.with_extension("lock"));
    lock.is_ok_and(|lock| lock.try_lock().is_err() || lock.unlock().is_err())
}

fn files_in(dir: &Path, is_wanted: fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries
        .filter(|entry| is_wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    files.sort();
    files
}
