//! An interactive bash that marks its prompts in its own output, so that it can be on any machine.
//!
//! `setup.bash` runs after the user's own start-up files. Where bash has an array of prompt
//! commands, our hook goes last in it, and so outlasts an assignment to `PROMPT_COMMAND`. It also
//! keeps what is sent as it is: `!` and a tab are plain text, and no history is saved.

use std::io::{self, Read};

use memchr::{memchr, memmem};
use nbs_actors::loose::Handle;
use nbs_runtime::log;

const SETUP: &str = include_str!("setup.bash");
const BELL: u8 = 0x07;
/// No mark is longer than this.
const MAX_MARK: usize = 64;

#[derive(Clone, Debug)]
pub struct Shell {
    /// In each mark, so that another session's log cannot pass for this one's output.
    pub(super) nonce: String,
}

/// Which of the user's files bash reads first.
#[derive(Clone, Copy)]
pub enum Startup {
    Interactive,
    Login,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    /// A command was read, and starts now.
    Start,
    Prompt(Prompt),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prompt {
    /// How many lines the shell has read.
    pub lines: u64,
    pub exit_code: i32,
    /// Whether more input is there for it already.
    pub has_input: bool,
}

/// Finds a shell's marks in a log, however its reads cut them.
pub struct Marks {
    reader: log::Reader,
    opening: Vec<u8>,
    /// The end of the last read, in which a mark may have begun.
    held: Vec<u8>,
}

impl Shell {
    pub fn new() -> Self {
        Self { nonce: Handle::random().to_string() }
    }

    /// The program and arguments that start it. It needs no file where it runs. The script `last`
    /// runs just before the first prompt.
    pub fn command_line(&self, startup: Startup, last: &str) -> [String; 5] {
        let users_own = match startup {
            Startup::Interactive => "[ ! -r ~/.bashrc ] || . ~/.bashrc",
            Startup::Login => {
                "[ ! -r /etc/profile ] || . /etc/profile\n\
                 for __nbs_file in ~/.bash_profile ~/.bash_login ~/.profile; do\n\
                 [ ! -r \"$__nbs_file\" ] || { . \"$__nbs_file\"; break; }; done"
            }
        };
        // Ctrl-C may cut the user's files short, and they may undo what we have set.
        let rcfile =
            format!("exec 3<&-\n__nbs_nonce={}\n{SETUP}{users_own}\n{SETUP}{last}", self.nonce);
        ["bash", "-c", r#"exec bash --rcfile /dev/fd/3 -i 3<<<"$1""#, "bash", &rcfile]
            .map(Into::into)
    }

    pub fn marks(&self, reader: log::Reader) -> Marks {
        Marks { reader, opening: format!("\x1b]7502;{};", self.nonce).into(), held: Vec::new() }
    }
}

impl Marks {
    /// Reads up to this offset. Each mark comes with the offset after it.
    pub fn read_to(&mut self, end: u64) -> io::Result<Vec<(Mark, u64)>> {
        let mut marks = Vec::new();
        loop {
            let wanted = end.saturating_sub(self.reader.offset()).min(256 << 10);
            if self.reader.by_ref().take(wanted).read_to_end(&mut self.held)? == 0 {
                return Ok(marks);
            }
            let (start, mut used) = (self.reader.offset() - self.held.len() as u64, 0);
            for body in memmem::find_iter(&self.held, &self.opening) {
                let body = body + self.opening.len();
                let Some(length) = memchr(BELL, &self.held[body..]) else { break };
                if let Some(mark) = parse(&self.held[body..][..length]) {
                    used = body + length + 1;
                    marks.push((mark, start + used as u64));
                }
            }
            self.held.drain(..used.max(self.held.len().saturating_sub(MAX_MARK)));
        }
    }
}

fn parse(body: &[u8]) -> Option<Mark> {
    match str::from_utf8(body).ok()?.split(';').collect::<Vec<_>>()[..] {
        [""] => Some(Mark::Start),
        [lines, exit_code, has_input] => Some(Mark::Prompt(Prompt {
            lines: lines.parse().ok()?,
            exit_code: exit_code.parse().ok()?,
            has_input: has_input == "1",
        })),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use nbs_runtime::holder::output_log;

    use super::*;

    #[test]
    fn only_the_shells_own_marks_are_found_wherever_a_read_ends() {
        let dir = tempfile::tempdir().unwrap();
        let output = b"a\x1b]7502;ours;\x07b\x1b]7502;other;1;0;0\x07\x1b]7502;ours;12;130;1\x07$ ";
        output_log(dir.path()).writer().unwrap().append(output).unwrap();
        let prompt = Mark::Prompt(Prompt { lines: 12, exit_code: 130, has_input: true });
        let end = output.len() as u64;
        for split in 0..end {
            let mut marks = Shell { nonce: "ours".into() }.marks(output_log(dir.path()).reader(0));
            let found = [split, end].map(|end| marks.read_to(end).unwrap()).concat();
            assert_eq!(found, [(Mark::Start, 14), (prompt, end - 2)]);
        }
    }
}
