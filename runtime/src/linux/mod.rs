//! Everything that only Linux has, and all of this crate's `unsafe`.

#![allow(unsafe_code)]

mod inotify;
mod process;
mod procfs;
mod socket;
mod spawn;

pub use inotify::DirWatch;
pub(crate) use inotify::{Notice, Notifier, WatchId};
pub(crate) use process::{
    Side, adopt_orphans, descriptor_of, end_with_us, fork, fork_sibling, leave_fork,
    map_large_blocks, own_program, set_apart, set_name, take_foreground, take_terminal,
};
pub use process::{raise_file_limit, release_free_memory, umask};
pub use procfs::{
    Children, Held, birth_of, children_of, command_line, control_group, parent_of, program_name,
    running_file, runs_our_file,
};
pub(crate) use procfs::{
    all_processes, await_exit, directories_of, directory_of, environment_entry, kill_children,
    kill_marked, own_children,
};
pub use socket::{connect, listen};
pub(crate) use socket::{
    is_own_user, peer_pid, receive_descriptors, send_descriptors, until_readable,
};
pub(crate) use spawn::Spawn;
