//! `nbs-remote-read` and `nbs-remote-edit`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{Machines, ODD};
use crate::support::finish;

impl Machines {
    fn odd_file(&self, content: &[u8]) -> PathBuf {
        let file = self.odd_dir().join(ODD);
        fs::write(&file, content).unwrap();
        file
    }

    #[track_caller]
    fn edit(&self, action: &str, file: &Path, code: i32) -> String {
        let action: Vec<&str> = action.split(' ').collect();
        let args = [&["nbs-remote-edit"], &action[..], &["box", file.to_str().unwrap()]];
        self.near.exits(&args.concat(), code)
    }

    #[track_caller]
    fn pull(&self, file: &Path) -> PathBuf {
        self.near.project.join(self.edit("pull", file, 0).strip_suffix('\n').unwrap())
    }
}

fn text(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}

#[test]
#[ignore = "needs sshd"]
fn read_gives_the_bytes_or_the_lines_asked_for() {
    let both = Machines::new();
    let content = b"one\n-two '$(touch made)'\nthree\n\0\xff\x1b[m\r\nfive";
    let file = both.odd_file(content);
    let read = |flags: &[&str]| {
        let output =
            both.near.run(&[&["nbs-remote-read", "box", file.to_str().unwrap()], flags].concat());
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        output.stdout
    };
    assert_eq!(read(&[]), content);
    assert_eq!(read(&["--head=1"]), b"one\n");
    assert_eq!(read(&["--tail=1"]), b"five");
    assert_eq!(read(&["--lines=3-3"]), b"three\n");
    assert_eq!(read(&["--grep", "-two '$(touch"]), b"-two '$(touch made)'\n");
    assert_eq!(read(&["--grep=absent"]), b"");
    assert_eq!(read(&["--lines=1-3", "--grep=e$", "--tail=1"]), b"three\n");
}

#[test]
#[ignore = "needs sshd"]
fn read_has_a_code_for_each_failure() {
    let both = Machines::new();
    let read =
        |args: &[&str], code| both.near.exits(&[&["nbs-remote-read", "box"], args].concat(), code);
    let file = both.odd_file(b"");
    let file = file.to_str().unwrap();
    assert!(read(&["/"], 1).contains("not a regular file"));
    assert!(read(&[&format!("{file}x")], 2).contains("is not on box"));
    for flag in ["--lines=3-2", "--lines=0-1", "--lines=7", "--head=-1", "--grep=["] {
        read(&[file, flag], 4);
    }
    assert!(read(&["relative"], 4).contains("not absolute"));
    both.sshd.cut();
    assert!(read(&[file], 3).contains("cannot reach box"));
}

#[test]
#[ignore = "needs sshd"]
fn a_push_replaces_the_file_whole_and_keeps_its_mode_and_links() {
    let both = Machines::new();
    let file = both.odd_file(b"old\n");
    fs::set_permissions(&file, Permissions::from_mode(0o4751)).unwrap();
    let link = both.sshd.far_user().join("link");
    symlink(format!("{ODD}/{ODD}"), &link).unwrap();
    for (path, new) in [(&file, "new\n"), (&link, "newer\n")] {
        let (copy, old, reader) = (both.pull(path), text(&file), fs::File::open(&file).unwrap());
        assert!(copy.starts_with(both.near.project.join(".nbs/remote-edit/box")));
        assert_eq!(both.edit("diff", path, 0), "");
        fs::write(&copy, new).unwrap();
        assert!(both.edit("diff", path, 0).ends_with(&format!("-{old}+{new}")));
        both.edit("push", path, 0);
        assert_eq!(text(&file), new);
        assert_eq!(std::io::read_to_string(reader).unwrap(), old);
        assert_eq!(fs::metadata(&file).unwrap().mode() & 0o7777, 0o4751);
    }
    assert!(link.is_symlink());

    // A second push needs no second pull.
    let copy = both.pull(&file);
    for content in [(0..=255).cycle().take(3_000_000).collect(), Vec::new()] {
        fs::write(&copy, &content).unwrap();
        both.edit("diff", &file, 0);
        both.edit("push", &file, 0);
        assert_eq!(fs::read(&file).unwrap(), content);
    }
    assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);
}

#[test]
#[ignore = "needs sshd"]
fn neither_sides_edits_are_lost() {
    let both = Machines::new();
    let file = both.odd_file(b"base");
    let copy = both.pull(&file);
    fs::write(&file, "update").unwrap();
    assert_eq!(text(&both.pull(&file)), "update");

    fs::write(&copy, "ours").unwrap();
    fs::write(&file, "theirs").unwrap();
    assert!(both.edit("push", &file, 1).contains("has changed since the pull"));
    assert!(both.edit("pull", &file, 1).contains("edits that were not pushed"));
    assert_eq!([text(&copy), text(&file)], ["ours", "theirs"]);
    assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);

    assert!(both.edit("pull --force", &file, 0).contains("Your edits are in"));
    assert_eq!([text(&copy), text(&copy.with_added_extension("~1~"))], ["theirs", "ours"]);

    fs::remove_file(&file).unwrap();
    assert!(both.edit("push", &file, 1).contains("has been removed since the pull"));
    assert!(!file.exists());
    both.edit("pull", &file, 2);
    both.edit("push", &file, 0);
    assert_eq!(text(&file), "theirs");
}

#[test]
#[ignore = "needs sshd"]
fn of_pushes_at_once_one_wins() {
    let both = Machines::new();
    let file = both.sshd.far.write("file", "base");
    let edit = |action, who| {
        let mut command =
            both.near.command(&["nbs-remote-edit", action, "box", file.to_str().unwrap()]);
        command.env("NBS_REMOTE_EDIT_DIR", who).spawn().unwrap()
    };
    let editors = ["a", "b", "c", "d"];
    for who in editors {
        let copy = String::from_utf8(finish(edit("pull", who)).stdout).unwrap();
        assert!(copy.starts_with(&format!("{who}/box/")));
        both.near.write(copy.trim_end(), who);
    }
    let pushes = editors.map(|who| (who, edit("push", who)));
    let winners =
        pushes.into_iter().filter_map(|(who, push)| finish(push).status.success().then_some(who));
    assert_eq!(winners.collect::<Vec<_>>(), [text(&file)]);
}

#[test]
#[ignore = "needs sshd"]
fn a_copy_that_was_never_pulled_makes_a_file_but_replaces_none() {
    let both = Machines::new();
    let copies = both.pull(&both.sshd.far.write("other", ""));
    let (new, taken) = (both.sshd.far.project.join("new"), both.sshd.far.write("taken", "theirs"));
    for name in ["new", "taken"] {
        fs::write(copies.with_file_name(name), "ours").unwrap();
    }
    both.edit("push", &new, 0);
    assert!(both.edit("push", &taken, 1).contains("was never pulled"));
    assert_eq!([text(&new), text(&taken)], ["ours", "theirs"]);
    assert_eq!(new.metadata().unwrap().mode(), taken.metadata().unwrap().mode());
}

#[test]
#[ignore = "needs sshd"]
fn edit_has_a_code_for_each_failure_and_stays_in_its_directory() {
    let both = Machines::new();
    let file = both.sshd.far.write("file", "base");
    for action in ["pull", "push", "diff"] {
        both.edit(action, &file.with_file_name("absent"), 2);
        for path in ["/../../../../escaped", "/", "relative"] {
            both.edit(action, Path::new(path), 4);
        }
    }
    both.edit("pull", &both.sshd.far.project, 1);
    let huge = both.sshd.far.project.join("huge");
    fs::File::create(&huge).unwrap().set_len(1 << 30).unwrap();
    assert!(both.edit("pull", &huge, 1).contains("over 256 MiB"));

    let copy = both.pull(&file);
    fs::write(&copy, "edited").unwrap();
    both.sshd.cut();
    for action in ["pull", "push", "diff"] {
        both.edit(action, &file, 3);
    }
    both.sshd.restore();
    both.edit("push", &file, 0);

    fs::remove_dir_all(copy.parent().unwrap()).unwrap();
    symlink(&both.near.project, copy.parent().unwrap()).unwrap();
    assert!(both.edit("pull", &file, 4).contains("symbolic link"));
}
