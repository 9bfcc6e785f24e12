//! The daemon that is running at a site, for a program that wants it replaced.
//!
//! This uses only the greeting and signals, so it works on a daemon of any version.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::control::{Call, CallError, IfAbsent, Protocol};
use crate::linux::{self, Held};
use crate::site::Site;

/// Makes a daemon dismiss its guardian and leave, whatever the demand.
pub(crate) const ABDICATE: Signal = Signal::USR1;

const PATIENCE: Duration = Duration::from_secs(15);

pub struct Incumbent {
    pub pid: u32,
    process: Held,
}

/// No daemon speaks this, so each answers with its own version and its process id.
struct Census;

impl Protocol for Census {
    const VERSION: u32 = 0;
    type Request = ();
    type Response = ();
}

impl Incumbent {
    pub fn find(site: &Site) -> Result<Option<Self>, CallError> {
        let deadline = Instant::now() + PATIENCE;
        let ask = || loop {
            match Call::<Census>::open(site, &(), IfAbsent::Fail) {
                Err(CallError::OtherVersion { pid, .. }) => return Ok(Some(pid)),
                // It is leaving, or is yet to make again a socket that was deleted.
                Err(CallError::Absent) if site.is_claimed() && Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(10))
                }
                Err(CallError::Absent) | Ok(_) => return Ok(None),
                Err(error) => return Err(error),
            }
        };
        let Some(pid) = ask()? else { return Ok(None) };
        let Some(process) = Held::open(pid) else { return Ok(None) };
        // Again with the process held, since its number may have been reused in between.
        Ok((ask()? == Some(pid)).then_some(Self { pid, process }))
    }

    /// Whether its pair is as one that we started would be: run from the site's program, and in
    /// our control group, which the holders that it forks inherit.
    pub fn is_like_ours(&self, site: &Site) -> bool {
        linux::program_name(self.pid).as_deref() == Some(site.program.as_os_str().as_bytes())
            && linux::control_group(self.pid) == linux::control_group(std::process::id())
    }

    /// Ends it, for its guardian to start whatever file is at its program's path now.
    pub fn restart(self) -> io::Result<()> {
        self.process.end(Signal::TERM, Instant::now() + PATIENCE)
    }

    /// Ends it, and leaves the holders running. Its guardian is kept if it will do, since only
    /// that one inherits what a dead holder leaves.
    pub fn depose(self, site: &Site) -> io::Result<()> {
        let signal = if self.is_like_ours(site) { Signal::TERM } else { ABDICATE };
        self.process.end(signal, Instant::now() + PATIENCE)
    }
}
