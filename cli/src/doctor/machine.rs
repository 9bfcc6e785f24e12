//! Permissions, and the limits that a team can run into.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use nbs_actors::home::Home;
use rustix::process::{Resource, geteuid, getrlimit};

use super::Findings;

/// Enough for a team of a hundred, with their builds.
const MIN_FILES: u64 = 1024;
const MIN_PROCESSES: u64 = 1024;
const MIN_FREE_TERMINALS: u64 = 128;
const MIN_FREE_BYTES: u64 = 256 << 20;

pub fn check_privacy(home: &Home, findings: &mut Findings) {
    let before = findings.failures;
    let dirs = ["run", "teams", "sessions"].map(|name| home.path().join(name));
    for (dir, metadata) in dirs.iter().filter_map(|dir| Some((dir, dir.metadata().ok()?))) {
        let place = dir.display();
        if metadata.uid() != geteuid().as_raw() {
            findings.fail(&format!("{place} belongs to another user\nhelp: `chown -R` it, or set NBS_HOME to a directory of your own"));
        } else if metadata.mode() & 0o777 != 0o700 {
            let problem =
                format!("{place} has mode {:o}, and is for you alone", metadata.mode() & 0o777);
            findings.mend(&problem, "set mode 700", || {
                Ok(fs::set_permissions(dir, Permissions::from_mode(0o700))?)
            });
        }
    }
    if findings.failures == before {
        findings.pass(&format!("sockets, logs and state in {} are private", home.path().display()));
    }
}

pub fn check_limits<'a>(dirs: impl Iterator<Item = &'a Path>, findings: &mut Findings) {
    let number = |path: &str| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok();
    let terminals = number("/proc/sys/kernel/pty/max").zip(number("/proc/sys/kernel/pty/nr"));
    let raise = |limit| format!("raise `{limit}` in /etc/security/limits.conf, and log in again");
    let mut limits = vec![
        // The runtime raises its own soft limit.
        (
            "the hard limit on open files".into(),
            getrlimit(Resource::Nofile).maximum,
            MIN_FILES,
            raise("nofile"),
        ),
        (
            "the limit on processes".into(),
            getrlimit(Resource::Nproc).current,
            MIN_PROCESSES,
            raise("nproc"),
        ),
        (
            "the number of free terminals".into(),
            terminals.map(|(max, used)| max.saturating_sub(used)),
            MIN_FREE_TERMINALS,
            "run `nbs-ts list`, or raise the sysctl kernel.pty.max".into(),
        ),
    ];
    for dir in dirs {
        let disk = dir.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok());
        let free = disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >> 20);
        limits.push((
            format!("the number of free MiB for {}", dir.display()),
            free,
            MIN_FREE_BYTES >> 20,
            "make room; `nbs-ts gc` removes old sessions' logs".into(),
        ));
    }

    let before = findings.failures;
    for (what, value, least, help) in limits {
        if let Some(value) = value.filter(|value| *value < least) {
            findings
                .fail(&format!("{what} is {value}, and should be {least} or more\nhelp: {help}"));
        }
    }
    if let Err(error) = nbs_runtime::linux::DirWatch::new("/".as_ref()) {
        findings.fail(&format!("no directory can be watched: {error}\nhelp: raise the sysctls fs.inotify.max_user_instances and max_user_watches"));
    }
    if findings.failures == before {
        findings.pass("there are enough files, processes, terminals, watches and disk space");
    }
}
