//! Another machine's bytes on our standard output: as they are in a pipe, as text on a terminal.

use std::io::{self, IsTerminal, Write};

use nbs_actors::session::PlainText;

pub struct Shown(Option<PlainText>);

impl Shown {
    pub fn new() -> Self {
        Self(io::stdout().is_terminal().then(PlainText::default))
    }
}

impl Write for Shown {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let shown = self.0.as_mut().map_or(bytes, |text| text.convert(bytes).as_bytes());
        io::stdout().write_all(shown)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
