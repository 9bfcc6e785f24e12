//! Picking our own flags out of a command line, of which the rest is a CLI's.

use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;

use clap::{Arg, Parser};
use nbs_actors::solo::Words;
use rustix::fs::{FileType, fstat};

pub fn parse<T: Parser>(args: &[OsString]) -> Result<(T, Words), clap::Error> {
    let mut parser = T::command();
    parser.build();
    let mut args = args.iter().cloned();
    let (mut ours, mut runs, mut run) = (Vec::from_iter(args.next()), Vec::new(), Vec::new());
    while let Some(word) = args.next().filter(|word| word != "--") {
        let Some(flag) = parser.get_arguments().find(|flag| is_named(flag, &word)) else {
            run.push(word);
            continue;
        };
        let takes_next =
            flag.get_action().takes_values() && !word.as_encoded_bytes().contains(&b'=');
        ours.push(word);
        ours.extend(args.by_ref().take(takes_next.into()));
        runs.push(std::mem::take(&mut run));
    }
    runs.push(run);
    let words = Words { runs, verbatim: args.collect(), is_piped: is_piped() };
    Ok((T::from_arg_matches(&parser.try_get_matches_from(ours)?)?, words))
}

fn is_named(flag: &Arg, word: &OsStr) -> bool {
    let word = word.to_string_lossy();
    let name = word.split('=').next().unwrap_or_default();
    flag.get_long().is_some_and(|long| name.strip_prefix("--") == Some(long))
        || flag.get_short().is_some_and(|short| name == format!("-{short}"))
}

/// A terminal and `/dev/null` are both devices.
fn is_piped() -> bool {
    fstat(std::io::stdin().as_fd())
        .is_ok_and(|file| FileType::from_raw_mode(file.st_mode) != FileType::CharacterDevice)
}
