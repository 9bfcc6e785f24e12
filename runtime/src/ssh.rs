//! The one place that builds command lines for the system's OpenSSH client.
//!
//! The user's own configuration applies, connection sharing included, except that a host's key must
//! be known and that nothing is ever asked.

use std::fmt;
use std::process::{Command, ExitStatus};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The exit code by which ssh says that it failed itself.
pub const FAILED: i32 = 255;
/// The exit code for a program that the far machine does not have.
pub const NOT_FOUND: i32 = 127;

/// ssh keeps the first value that it is given, so these go first.
const RULES: [&str; 5] = [
    "StrictHostKeyChecking=yes",
    "NoHostAuthenticationForLocalhost=no",
    "BatchMode=yes",
    "RemoteCommand=none",
    "EscapeChar=none",
];
/// These go after the caller's options. Much as for scp, what was set up for logging in is left out.
const DEFAULTS: [&str; 6] = [
    "ConnectTimeout=15",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    "RequestTTY=no",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
];

/// Runs its arguments with the variables of a login. The profile runs in a shell of its own, which
/// shares no descriptor with the program: it can neither read its input nor hold its output open.
const LOG_IN: &str = r#"
nbs_path=$PATH
nbs_save="/bin/sh -c 'export -p >\"\$NBS_LOGIN\"'"
if nbs_file=$(mktemp); then
    case $SHELL in
    *csh) echo "$nbs_save" | NBS_LOGIN=$nbs_file "$SHELL" -l ;;
    *) NBS_LOGIN=$nbs_file "${SHELL:-/bin/sh}" -l -c "$nbs_save" ;;
    esac </dev/null >/dev/null 2>&1
    command . "$nbs_file" 2>/dev/null
    rm -f "$nbs_file"
    unset NBS_LOGIN
    cd -P .
fi
export PATH="$PATH:$nbs_path:$HOME/.cargo/bin:$HOME/.nbs/bin"
exec "$@"
"#;

/// `name` or `user@name`, where the name is an address or is in the user's ssh configuration.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Host(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a host\n\
     help: write `name` or `user@name`; a port or an unusual user name goes in ~/.ssh/config"
)]
pub struct BadHost(String);

/// A way to one host, from which commands are made.
#[derive(Clone, Debug)]
pub struct Ssh {
    host: Host,
    flags: Vec<String>,
}

impl Ssh {
    pub fn to(host: &Host) -> Self {
        Self { host: host.clone(), flags: Vec::new() }
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// Adds `Key=value`, as in ssh_config(5).
    pub fn option(self, option: impl AsRef<str>) -> Self {
        self.flag('o', Some(option.as_ref()))
    }

    /// Adds one of ssh's own flags, with its value if it takes one.
    pub fn flag(mut self, letter: char, value: Option<&str>) -> Self {
        self.flags.push(format!("-{letter}"));
        self.flags.extend(value.map(String::from));
        self
    }

    /// Gives the far program a terminal.
    pub fn with_terminal(self) -> Self {
        self.option("RequestTTY=force")
    }

    /// The far program gets exactly these words.
    pub fn run(&self, words: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new("ssh");
        command.args(self.arguments()).arg("--").arg(&self.host.0).arg(for_any_shell(words));
        command
    }

    /// Runs a POSIX shell script, which finds the arguments in `$1` and on.
    pub fn script(&self, script: &str, arguments: &[impl AsRef<str>]) -> Command {
        self.run(&joined(&["/bin/sh", "-c", script, "sh"], arguments))
    }

    /// As [`run`](Self::run), with the variables that the far user's profile sets.
    pub fn logged_in(&self, words: &[impl AsRef<str>]) -> Command {
        self.script(LOG_IN, words)
    }

    /// Runs the far machine's `nbs` with these arguments, or exits with [`NOT_FOUND`].
    pub fn nbs(&self, arguments: &[impl AsRef<str>]) -> Command {
        self.logged_in(&joined(&["nbs"], arguments))
    }

    /// A shell command that lacks the host and what to run there, as git's `GIT_SSH_COMMAND` does.
    pub fn transport(&self) -> String {
        self.arguments().fold("ssh".into(), |line, argument| line + " " + &quoted(argument))
    }

    fn arguments(&self) -> impl Iterator<Item = &str> {
        let options = |list: &'static [&str]| list.iter().flat_map(|option| ["-o", option]);
        options(&RULES).chain(self.flags.iter().map(String::as_str)).chain(options(&DEFAULTS))
    }
}

/// Why a command failed, in one line, and a `help:` line.
pub fn explain(host: &Host, status: ExitStatus, stderr: &str) -> String {
    let last_line = stderr.lines().map(str::trim).rfind(|line| !line.is_empty());
    let last_words =
        last_line.map_or(status.to_string(), |line| line.replace(char::is_control, " "));
    let (cause, help) = match status.code() {
        Some(FAILED) if stderr.contains("IDENTIFICATION HAS CHANGED") => (
            format!("the host key of {host} has changed"),
            format!(
                "find out why before you trust it; `ssh {host}` says how to replace the old one"
            ),
        ),
        Some(FAILED) if stderr.contains("Host key verification failed") => (
            format!("the host key of {host} is not known"),
            format!(
                "run `ssh -o StrictHostKeyChecking=ask {host}` once, check the fingerprint and \
                 accept it"
            ),
        ),
        Some(FAILED) if stderr.contains("Permission denied (") => (
            format!("cannot log in to {host}: {last_words}"),
            format!(
                "no password is ever asked for: run `ssh-copy-id {host}`, or `ssh-add` your key"
            ),
        ),
        Some(FAILED) | None => {
            (format!("cannot reach {host}: {last_words}"), format!("check that `ssh {host}` works"))
        }
        Some(NOT_FOUND) => (
            format!("`nbs` is not installed on {host}"),
            "run `cargo install --locked --path path/to/nbs` there".into(),
        ),
        Some(_) => (
            format!("the command failed on {host}: {last_words}"),
            format!("log in with `ssh {host}` to look into it"),
        ),
    };
    format!("{cause}\nhelp: {help}")
}

/// One word for a POSIX shell.
pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// An argument for `printf %b` that can stand between single quotes in any shell, or be typed.
///
/// Even there, shells disagree about `\`, `!`, newlines and bytes that are not ASCII.
pub fn escaped(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !br"'\!".contains(&byte) => char::from(byte).into(),
        _ => format!(r"\0{byte:03o}"),
    };
    text.bytes().map(escape).collect()
}

/// A command line that sh, bash, zsh, fish and csh all read alike, as /bin/sh reads the real one.
fn for_any_shell(words: &[impl AsRef<str>]) -> String {
    let line =
        words.iter().fold("exec".into(), |line: String, word| line + " " + &quoted(word.as_ref()));
    format!(r#"exec /bin/sh -c 'eval "$(printf %b "$0")"' '{}'"#, escaped(&line))
}

fn joined<'a>(first: &[&'a str], rest: &'a [impl AsRef<str>]) -> Vec<&'a str> {
    first.iter().copied().chain(rest.iter().map(AsRef::as_ref)).collect()
}

impl FromStr for Host {
    type Err = BadHost;

    /// ssh puts both parts unquoted into a `ProxyCommand`, so neither may mean anything to a shell.
    fn from_str(text: &str) -> Result<Self, BadHost> {
        let is_word = |word: &str, marks: &str| {
            word.starts_with(|c: char| c != '-' && c != '.')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let (user, name) = text.rsplit_once('@').map_or((None, text), |(u, name)| (Some(u), name));
        let has_port = name.matches(':').count() == 1;
        if user.is_none_or(|user| is_word(user, "._-+@")) && is_word(name, "._-+:%") && !has_port {
            Ok(Self(text.into()))
        } else {
            Err(BadHost(text.into()))
        }
    }
}

impl TryFrom<String> for Host {
    type Error = BadHost;

    fn try_from(text: String) -> Result<Self, BadHost> {
        text.parse()
    }
}

impl From<Host> for String {
    fn from(host: Host) -> Self {
        host.0
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_a_name_or_an_address_with_or_without_a_user() {
        for good in ["box", "me@box.example", "me@corp@box", "10.0.0.1", "::1", "me@fe80::1%eth0"] {
            assert_eq!(good.parse::<Host>().unwrap().to_string(), good);
        }
        let bad =
            ["", "-v", "me@-v", "-l@box", "@box", "me@", "a b", "$(x)", "a\nb", "a'b", "box:22"];
        for bad in bad.into_iter().chain(["..", "a/b"]) {
            assert!(bad.parse::<Host>().is_err(), "{bad:?}");
        }
    }
}
