//! One shell script, run on another machine over one ssh connection.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use nbs_runtime::signals::wait_readable;
use nbs_runtime::ssh::{self, Ssh};
use nbs_store::text::printable;

use super::frame::{Marks, Stage};
use crate::failure::{Failure, INVALID};
use crate::ts::TIMED_OUT;

const TETHER: &str = include_str!("tether.sh");
/// How long the far side gets to end a script that has run out of time.
const GRACE: Duration = Duration::from_secs(5);

pub struct Call<'a> {
    ssh: &'a Ssh,
    script: String,
    is_logged_in: bool,
    /// With none, the script ends when we do.
    input: Option<Vec<u8>>,
    timeout: Option<Duration>,
    /// The exit code for when ssh fails.
    no_link: u8,
}

/// How the script ended.
pub struct Reply {
    pub code: u8,
    pub stderr: String,
}

impl<'a> Call<'a> {
    pub fn new(ssh: &'a Ssh, script: impl Into<String>) -> Self {
        let script = script.into();
        Self { ssh, script, is_logged_in: false, input: None, timeout: None, no_link: 1 }
    }

    pub fn logged_in(self) -> Self {
        Self { is_logged_in: true, ..self }
    }

    pub fn input(self, input: Option<Vec<u8>>) -> Self {
        Self { input, ..self }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    pub fn without_link(self, no_link: u8) -> Self {
        Self { no_link, ..self }
    }

    /// Passes on the script's output as it comes. Returns when the script ends, even if something
    /// that it started keeps the connection open.
    pub fn run(mut self, output: &mut impl Write) -> Result<Reply, Failure> {
        let marks = Marks::new();
        let mut child = self.spawn(&marks)?;
        let mut tether = child.stdin.take();
        if let Some((input, mut stdin)) = self.input.take().and_then(|i| Some((i, tether.take()?)))
        {
            // A script that reads only a part of it says why.
            thread::spawn(move || stdin.write_all(&input));
        }
        let mut deadline = self.timeout.map(|timeout| Instant::now() + timeout);
        let (mut out, mut err, mut stderr) = (marks.frame(), marks.frame(), Vec::new());
        let mut is_late = false;
        while child.stdout.is_some() || child.stderr.is_some() {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                if is_late || out.stage == Stage::Before {
                    child.kill()?;
                    is_late = true;
                    break;
                }
                drop(tether.take());
                (is_late, deadline) = (true, Some(Instant::now() + GRACE));
            }
            let pipes =
                [child.stdout.as_ref().map(AsFd::as_fd), child.stderr.as_ref().map(AsFd::as_fd)];
            let [has_out, has_err] = wait_readable(pipes, deadline)?;
            if has_out {
                output.write_all(&out.feed(&next(&mut child.stdout)?))?;
                output.flush()?;
            }
            if has_err {
                stderr.extend(err.feed(&next(&mut child.stderr)?));
            }
            if let (Stage::Ended(code), Stage::Ended(_), false) = (out.stage, err.stage, is_late) {
                // ssh is left to finish by itself, as other commands may share its connection.
                return Ok(Reply { code, stderr: printable(&stderr).into() });
            }
        }
        let status = child.wait()?;
        Err(match self.timeout.filter(|_| is_late) {
            Some(timeout) => self.too_slow(timeout, out.stage),
            None => self.broken(status, &[err.preamble, stderr].concat()),
        })
    }

    /// As [`run`](Self::run), and returns the output too.
    pub fn collect(self) -> Result<(Reply, Vec<u8>), Failure> {
        let mut output = Vec::new();
        Ok((self.run(&mut output)?, output))
    }

    fn spawn(&self, marks: &Marks) -> Result<Child, Failure> {
        let (tie, untie) =
            if self.input.is_none() { (TETHER, "kill -s KILL $tether") } else { ("", ":") };
        let (begin, end) = (marks.begin(), marks.end("$code"));
        let wrapper =
            format!("{tie}{begin}; {begin} >&2; (eval \"$1\"); code=$?; {untie}; {end}; {end} >&2");
        let words = ["/bin/sh", "-c", &wrapper, "sh", &self.script];
        let mut command =
            if self.is_logged_in { self.ssh.logged_in(&words) } else { self.ssh.run(&words) };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().map_err(|error| not_started(error, self.no_link))
    }

    fn too_slow(&self, timeout: Duration, stage: Stage) -> Failure {
        let (host, seconds) = (self.ssh.host(), timeout.as_secs());
        let help = "help: give a longer --timeout";
        if stage == Stage::Before {
            let error =
                anyhow!("{host} did not answer in {seconds} s\n{help}, or check `ssh {host}`");
            return Failure::new(self.no_link, error);
        }
        Failure::new(
            TIMED_OUT,
            anyhow!("the command on {host} was ended after {seconds} s\n{help}"),
        )
    }

    fn broken(&self, status: ExitStatus, stderr: &[u8]) -> Failure {
        let why = ssh::explain(self.ssh.host(), status, &String::from_utf8_lossy(stderr));
        Failure::new(self.no_link, anyhow!(why))
    }
}

impl Reply {
    pub fn status(&self) -> ExitStatus {
        ExitStatus::from_raw(i32::from(self.code) << 8)
    }

    /// Passes on the standard error of a far tool whose exit code is ours.
    pub fn relay(&self) -> io::Result<u8> {
        write!(io::stderr(), "{}", self.stderr)?;
        Ok(self.code)
    }
}

pub fn not_started(error: io::Error, code: u8) -> Failure {
    if error.kind() == io::ErrorKind::ArgumentListTooLong {
        let error =
            anyhow!("that is too long for a command line\nhelp: send it as a file or as input");
        return Failure::new(INVALID, error);
    }
    Failure::new(code, anyhow!("cannot run `ssh`: {error}\nhelp: install the OpenSSH client"))
}

/// One read. A pipe that has ended is closed.
fn next(pipe: &mut Option<impl Read>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; 1 << 16];
    let length = pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut bytes))?;
    pipe.take_if(|_| length == 0);
    bytes.truncate(length);
    Ok(bytes)
}
