//! Keeping up with a flood: lines that would scroll off the screen unseen are left out.
//!
//! Only text, colours and line erasures are ever dropped. Any other sequence may be a query or set
//! a mode, so it reaches the emulator with the screen as the whole output would have left it.

use memchr::memmem;

const ESCAPE: u8 = 0x1b;
/// They end a control string, or switch the character set.
const STATEFUL: [u8; 6] = [0x07, 0x0e, 0x0f, 0x18, 0x1a, ESCAPE];
const NEWLINE: &[u8] = b"\r\n";

/// Output that leaves a screen of this many rows as `output` would.
pub fn skim(mut output: &[u8], rows: usize) -> Vec<u8> {
    let mut kept = Vec::new();
    while !output.is_empty() {
        let (run, rest) = output.split_at(plain_length(output));
        match scrolled_past(run, rows) {
            Some((start, end)) => {
                kept.extend(&run[..start]);
                keep_style(&run[start..end], &mut kept);
                kept.extend(&run[end..]);
            }
            None => kept.extend(run),
        }
        kept.extend(rest.first());
        output = rest.get(1..).unwrap_or_default();
    }
    kept
}

/// The first lines take the cursor to the bottom, and the last scroll away all that is between.
fn scrolled_past(run: &[u8], rows: usize) -> Option<(usize, usize)> {
    if run.len() < 2 * rows * NEWLINE.len() {
        return None;
    }
    let start = memmem::find_iter(run, NEWLINE).nth(rows)? + NEWLINE.len();
    let end = memmem::rfind_iter(run, NEWLINE).nth(rows)? + NEWLINE.len();
    (start < end).then_some((start, end))
}

fn plain_length(output: &[u8]) -> usize {
    let mut length = 0;
    while let Some(&byte) = output.get(length) {
        length += match byte {
            b' '.. => 1,
            _ if !STATEFUL.contains(&byte) => 1,
            _ => match plain_sequence(&output[length..]) {
                Some(sequence) => sequence.len(),
                None => break,
            },
        };
    }
    length
}

/// The style or line erasure that this starts with.
fn plain_sequence(output: &[u8]) -> Option<&[u8]> {
    let parameters = output.strip_prefix(b"\x1b[")?;
    let last = parameters.iter().position(|byte| !matches!(byte, b'0'..=b';'))?;
    matches!(parameters[last], b'm' | b'K').then(|| &output[..last + 3])
}

/// Keeps the styles that are set in these lines, from the last reset on.
fn keep_style(lines: &[u8], kept: &mut Vec<u8>) {
    let sequences =
        memchr::memrchr_iter(ESCAPE, lines).filter_map(|at| plain_sequence(&lines[at..]));
    let mut styles = Vec::new();
    for style in sequences.filter(|sequence| sequence.ends_with(b"m")) {
        styles.push(style);
        if let [_, _, b'm'] | [_, _, b'0', b'm' | b';', ..] = style {
            break;
        }
    }
    kept.extend(styles.into_iter().rev().flatten());
}

#[cfg(test)]
mod tests {
    use nbs_runtime::holder::Size;

    use super::super::screen::{Output, Screen};
    use super::*;

    const SIZE: Size = Size { columns: 12, rows: 5 };
    const COMMON: &[&str] = &["\r\n", "\r\n", "\r\n", "word ", "日本", "\t", "\r", "\n", "\x08"];
    const STYLES: &[&str] =
        &["\x1b[m", "\x1b[0;4m", "\x1b[1m", "\x1b[44m", "\x1b[38;5;9m", "\x1b[0K", "\x1b[01m"];
    const RARE: &[&str] = &[
        "\x1b[6n",
        "\x1b[H",
        "\x1b[?1049h",
        "\x1b[?1049l",
        "\x1b[2;4r",
        "\x1b[r",
        "\x1b[?7l",
        "\x1b]0;",
        "\x07",
        "\x1b)0",
        "\x0e",
        "\x0f",
        "\x1b7",
        "\x1b[2A",
    ];

    fn shown(mut output: &[u8]) -> impl PartialEq + std::fmt::Debug + use<> {
        let mut screen = Screen::new(SIZE);
        while !output.is_empty() {
            output = screen.feed(output, Output::Live);
        }
        (screen.paint(), screen.take_answers())
    }

    #[test]
    fn what_is_kept_gives_the_same_screen_and_answers() {
        let (mut random, mut dropped) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..300 {
            let piece = |_| {
                let pieces = match random.u8(..) {
                    0..2 => RARE,
                    2..30 => STYLES,
                    _ => COMMON,
                };
                pieces[random.usize(..pieces.len())]
            };
            let output: String = (0..400).map(piece).collect();
            let kept = skim(output.as_bytes(), SIZE.rows.into());
            assert_eq!(shown(&kept), shown(output.as_bytes()), "{output:?}");
            dropped += output.len() - kept.len();
        }
        assert!(dropped > 100_000, "{dropped}");
    }
}
