//! The CLI's process for one turn, and the steps that it reports.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread;

use nbs_actors::session::PlainText;
use nbs_actors::spec::Cli;
use nbs_actors::stream::{self, Step};
use nbs_runtime::brood::{Brood, kept};
use nbs_runtime::signals::wait_readable;

/// In one go, so that a flood cannot keep the keyboard waiting.
const MAX_READ: u64 = 4 << 20;
/// A longer line is dropped.
const MAX_LINE: usize = 32 << 20;
const KEPT_COMPLAINTS: usize = 1500;

/// Dropping it ends the CLI and all that it has started.
pub struct Run {
    pub cli: Cli,
    brood: Brood,
    output: Outlet,
    complaints: Outlet,
}

struct Outlet {
    /// Until its end.
    stream: Option<UnixStream>,
    unread: Vec<u8>,
}

impl Run {
    pub fn start(cli: Cli, command: &Command, prompt: String) -> io::Result<Self> {
        let ((output, stdout), (complaints, stderr)) = (Outlet::pair()?, Outlet::pair()?);
        let (stdin, mut input) = io::pipe()?;
        let mut command = kept(command);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        let brood = Brood::spawn(command)?;
        // If the CLI does not read it, its exit says why.
        thread::spawn(move || input.write_all(prompt.as_bytes()));
        Ok(Self { cli, brood, output, complaints })
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let outlets = [&self.output, &self.complaints].into_iter().flat_map(|it| &it.stream);
        outlets.map(AsFd::as_fd).chain([self.brood.as_fd()])
    }

    /// Ask this before taking the steps, or the last of them may be missed.
    pub fn has_exited(&self) -> bool {
        let now = Some(std::time::Instant::now());
        wait_readable([Some(self.brood.as_fd())], now).is_ok_and(|[has]| has)
    }

    /// Those that have come. It does not wait.
    pub fn steps(&mut self) -> Vec<Step> {
        let complaints = self.complaints.fill();
        complaints.drain(..complaints.len().saturating_sub(KEPT_COMPLAINTS));
        let known = self.output.unread.len();
        let output = self.output.fill();
        let Some(end) = memchr::memrchr(b'\n', &output[known..]) else {
            output.truncate(MAX_LINE);
            return Vec::new();
        };
        let lines: Vec<u8> = output.drain(..=known + end).collect();
        lines.split(|&byte| byte == b'\n').flat_map(|line| stream::steps(&self.cli, line)).collect()
    }

    /// Why a CLI that has exited gave no result.
    pub fn fault(&mut self) -> String {
        let end = self.brood.end().unwrap_or("exited with no result".into());
        let complaints = PlainText::default().convert(&self.complaints.unread).trim().to_owned();
        format!("{} {end}\n{complaints}", self.cli.name()).trim_end().into()
    }
}

impl Outlet {
    fn pair() -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        Ok((Self { stream: Some(ours), unread: Vec::new() }, theirs.into()))
    }

    fn fill(&mut self) -> &mut Vec<u8> {
        self.stream.take_if(|stream| match stream.take(MAX_READ).read_to_end(&mut self.unread) {
            Ok(count) => (count as u64) < MAX_READ,
            Err(error) => error.kind() != io::ErrorKind::WouldBlock,
        });
        &mut self.unread
    }
}
