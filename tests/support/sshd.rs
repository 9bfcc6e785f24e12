//! Another machine: a real sshd on a loopback port, with keys, a home and a PATH of its own.
//!
//! We listen, and give each connection to an `sshd -i`. So no port is raced for, and the link can
//! be cut. Unless it is root, sshd can give a terminal only where /dev/pts is mounted, as is usual,
//! with the `tty` group.

use std::ffi::OsString;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{env, fs};

use nbs_runtime::ssh::Host;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::{NBS, Process, Signal, TestTeam, process};

const NAME: &str = "box";
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Dropping it ends every process on the far side.
pub struct Sshd {
    /// The far side as its user finds it after logging in: `far.home` is its `NBS_HOME`,
    /// `far.project` is a directory to work in, and `far.ok(..)` runs `nbs` there.
    pub far: TestTeam,
    link: Arc<Mutex<Link>>,
    listener: TcpListener,
    porter: Option<JoinHandle<()>>,
    scratch: TempDir,
}

#[derive(Default)]
struct Link {
    is_cut: bool,
    /// Each with a thread that lasts as long as its sshd.
    connections: Vec<(TcpStream, JoinHandle<()>)>,
}

impl Sshd {
    /// With `nbs` on the PATH that the far user's profile sets.
    pub fn start() -> Self {
        let sshd = Self::without_nbs();
        symlink(NBS, sshd.far_bin().join("nbs")).unwrap();
        sshd
    }

    pub fn without_nbs() -> Self {
        let scratch = TempDir::with_prefix("nbs-sshd-").unwrap();
        let dir = scratch.path().canonicalize().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        configure(&dir, listener.local_addr().unwrap().port());

        let user = dir.join("user");
        let path = format!("{}/bin:{SYSTEM_PATH}", user.display());
        let environment = [("HOME", user.to_str().unwrap()), ("PATH", &path)];
        let far = TestTeam::within(&dir.join("home"), &user.join("project"), environment);
        let link = Arc::<Mutex<Link>>::default();
        let porter = thread::spawn({
            let (listener, link) = (listener.try_clone().unwrap(), link.clone());
            move || {
                listener.incoming().map_while(Result::ok).for_each(|to| link.lock().serve(to, &dir))
            }
        });
        Self { far, link, listener, porter: Some(porter), scratch }
    }

    pub fn host(&self) -> Host {
        NAME.parse().unwrap()
    }

    /// A PATH for the near side. Its `ssh` takes every name to this sshd, and reads nothing in
    /// `~/.ssh`. Under any name but [`host`](Self::host), the host key is not known.
    pub fn path(&self) -> OsString {
        let path = env::var_os("PATH").unwrap_or_default();
        env::join_paths([self.file("bin")].into_iter().chain(env::split_paths(&path))).unwrap()
    }

    /// A new home and project on the near side, from which this machine can be reached.
    pub fn near(&self) -> TestTeam {
        let mut team = TestTeam::new();
        team.environment.insert("PATH".into(), self.path());
        team
    }

    /// The far user's `$HOME`.
    pub fn far_user(&self) -> PathBuf {
        self.file("user")
    }

    /// A directory that the far user's profile puts on the PATH.
    pub fn far_bin(&self) -> PathBuf {
        self.file("user/bin")
    }

    /// Changes the far user's login shell, which is bash.
    pub fn set_shell(&self, name: &str) {
        let shell = which::which(name).unwrap_or_else(|_| panic!("{name} is not installed"));
        fs::write(self.file("shell"), shell.to_str().unwrap()).unwrap();
    }

    /// Adds a line to the near user's ssh configuration.
    pub fn configure(&self, line: &str) {
        let config = fs::read_to_string(self.file("ssh_config")).unwrap();
        fs::write(self.file("ssh_config"), format!("{line}\n{config}")).unwrap();
    }

    /// One of its files, such as `user_key`, `known_hosts` or `sshd.log`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(name)
    }

    pub fn port(&self) -> u16 {
        self.listener.local_addr().unwrap().port()
    }

    /// How many connections it has served.
    pub fn connections(&self) -> usize {
        self.link.lock().connections.len()
    }

    /// Drops every connection, and each new one until [`restore`](Self::restore).
    pub fn cut(&self) {
        let mut link = self.link.lock();
        link.is_cut = true;
        for (socket, _) in &link.connections {
            let _ = socket.shutdown(Shutdown::Both);
        }
    }

    pub fn restore(&self) {
        self.link.lock().is_cut = false;
    }

    /// All that runs on the far side, but for sshd itself.
    pub fn far_processes(&self) -> Vec<Process> {
        let daemons =
            ["nbs-guardian", "nbs-runtime", "nbs-holder"].map(|name| self.far.daemons(name));
        let mut all: Vec<Process> = daemons.into_iter().flatten().collect();
        all.extend(process::of_team(&self.far.home));
        all.extend(process::with_variable("HOME", &self.far_user()));
        all.sort_by_key(|process| process.pid);
        all.dedup_by_key(|process| process.pid);
        all
    }
}

impl Link {
    fn serve(&mut self, socket: TcpStream, dir: &Path) {
        if self.is_cut {
            return;
        }
        socket.set_nodelay(true).unwrap();
        let end = || OwnedFd::from(socket.try_clone().unwrap());
        let mut sshd = Command::new("/usr/sbin/sshd");
        sshd.arg("-i").arg("-f").arg(dir.join("sshd_config")).arg("-E").arg(dir.join("sshd.log"));
        let sshd = sshd.env_clear().stdin(end()).stdout(end()).spawn();
        let mut sshd = sshd.expect("openssh-server is not installed");
        let ours = socket.try_clone().unwrap();
        let reaper = thread::spawn(move || {
            let _ = sshd.wait();
            // Or our copy would keep the client waiting.
            let _ = socket.shutdown(Shutdown::Both);
        });
        self.connections.push((ours, reaper));
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.cut();
        // This ends the porter's `accept`.
        rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both).unwrap();
        let _ = self.porter.take().map(JoinHandle::join);
        for (_, reaper) in self.link.lock().connections.drain(..) {
            let _ = reaper.join();
        }
        while let left @ [_, ..] = &self.far_processes()[..] {
            Process::kill_together(left);
        }
        // So that `far` finds no team to start a runtime for.
        let _ = fs::remove_dir_all(&self.far.home);
    }
}

fn configure(dir: &Path, port: u16) {
    if rustix::process::geteuid().is_root() {
        // Only root's sshd needs it, and it is the service manager that makes it.
        fs::create_dir_all("/run/sshd").unwrap();
    }
    for key in ["host_key", "user_key"] {
        let mut keygen = Command::new("ssh-keygen");
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(dir.join(key));
        assert!(keygen.status().expect("OpenSSH is not installed").success());
    }
    let host_key = fs::read_to_string(dir.join("host_key.pub")).unwrap();
    let (ssh, at) = (which::which("ssh").unwrap(), dir.display());
    let files = [
        ("known_hosts", format!("{NAME} {host_key}")),
        ("shell", "/bin/bash".into()),
        ("user/.profile", "export PATH=\"$HOME/bin:$PATH\"\n".into()),
        ("ssh", format!("#!/bin/sh\nexec {} -F {at}/ssh_config \"$@\"\n", ssh.display())),
        (
            "ssh_config",
            format!(
                "HostName 127.0.0.1\nPort {port}\nIdentityFile {at}/user_key\nIdentitiesOnly yes\n\
                 IdentityAgent none\nUserKnownHostsFile {at}/known_hosts\n\
                 GlobalKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256\n\
                 Host {NAME}\nHostKeyAlias {NAME}\n"
            ),
        ),
        (
            "sshd_config",
            format!(
                "HostKey {at}/host_key\nAuthorizedKeysFile {at}/user_key.pub\nStrictModes no\n\
                 UsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n\
                 PermitUserRC no\nPrintMotd no\nPrintLastLog no\n\
                 SetEnv HOME={at}/empty\nForceCommand exec /bin/sh {at}/login\n"
            ),
        ),
        (
            // What sshd does for a user, for one that is in no password file.
            "login",
            format!(
                "export HOME={at}/user NBS_HOME={at}/home PATH={SYSTEM_PATH} SHELL=$(cat {at}/shell)\n\
                 unset SHLVL\ncd\nexec \"$SHELL\" -c \"$SSH_ORIGINAL_COMMAND\"\n"
            ),
        ),
    ];
    for name in ["bin", "user/bin", "empty"] {
        fs::create_dir_all(dir.join(name)).unwrap();
    }
    for (name, text) in files {
        fs::write(dir.join(name), text).unwrap();
    }
    // A copy by another process: one that we wrote could still be open in another test's fork.
    let mut install = Command::new("install");
    assert!(install.arg(dir.join("ssh")).arg(dir.join("bin")).status().unwrap().success());
}
