//! The viewer on a large document: its first frame, the jump to its end, and its cost at rest.

use std::io::Write;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use tempfile::NamedTempFile;

use super::milliseconds;
use crate::screen::Window;
use crate::table::{Goal, Row, Series};

const NAME: &str = "Viewer, 5 MB";
const SAMPLES: usize = 21;
const SECTION: &str = "## A section\n\nSome *prose*, with `code` and a [link](guide.md), that is \
                       long enough to be\nreflowed.\n\n- an item\n  - and another\n\n\
                       | Key | Value |\n|---|--:|\n| naïve | 1 |\n\n```c\nint main(void);\n```\n\n";

pub fn run() -> Result<Vec<Row>> {
    let mut file = NamedTempFile::new()?;
    write!(file, "{}The end.", SECTION.repeat(5_000_000 / SECTION.len()))?;
    let mut command = Command::new(crate::process::NBS);
    command.arg("md-viewer").arg(file.path());
    let sample = |_| {
        let mut window = Window::open(&command)?;
        let frame = window.await_text("q quit")?;
        let pressed = Instant::now();
        window.press("G")?;
        window.await_text("The end.")?;
        Ok((milliseconds(frame), milliseconds(pressed.elapsed())))
    };
    let (frames, jumps) = (0..SAMPLES).map(sample).collect::<Result<_>>()?;
    let row = |what, samples, goals| Row {
        title: format!("{NAME}: {what}, ms"),
        series: vec![Series::new("nbs", samples)],
        goals,
    };
    let timed =
        [row("first frame", frames, vec![Goal::AtMost(50.0)]), row("to the end", jumps, vec![])];
    Ok(timed.into_iter().chain(Window::open(&command)?.rows_at_rest(NAME)?).collect())
}
