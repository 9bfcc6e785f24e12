//! A line editor with Emacs keys, as a state machine that does no I/O, and its widget.

use std::mem::{replace, take};
use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use nbs_store::text::printable;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Text;
use unicode_segmentation::UnicodeSegmentation;

use super::text::{TAB, columns, wrap};

const UNDO_DEPTH: usize = 100;

#[derive(Default)]
pub struct Editor {
    /// It has no control characters but newline and tab.
    text: String,
    /// A byte offset, between two graphemes.
    cursor: usize,
    width: usize,
    killed: String,
    undo: Vec<(String, usize)>,
    history: Vec<String>,
    /// The entry of the history that is shown, and the draft that it stands in for.
    recalled: Option<(usize, String)>,
    streak: Streak,
}

/// What the last key did, where that changes what the next one does.
#[derive(Default)]
enum Streak {
    #[default]
    None,
    Typing,
    Killing,
    Completing {
        start: usize,
        choices: Vec<String>,
        chosen: usize,
    },
    /// Back through the history, for this.
    Searching(String),
}

/// What a key asks of the editor's owner.
#[derive(Debug, PartialEq)]
pub enum Ask {
    /// The text stays until the owner calls [`Editor::accept`], so a refusal loses nothing.
    Submit,
    /// Ctrl-D or Ctrl-C, with no text.
    Leave,
}

impl Editor {
    pub fn with_history(history: Vec<String>) -> Self {
        Self { history: history.iter().map(|entry| clean(entry)).collect(), ..Self::default() }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    /// What has been written and not submitted: the text, and a draft that it stands in for.
    pub fn unsent(&self) -> impl Iterator<Item = &str> {
        let (entry, draft) =
            self.recalled.as_ref().map(|(at, it)| (&self.history[*at], it)).unzip();
        let text = Some(&self.text).filter(|text| entry != Some(*text));
        draft.into_iter().chain(text).map(String::as_str).filter(|it| !it.trim().is_empty())
    }

    /// What Tab is going through, and where it has got to.
    pub fn choices(&self) -> Option<(&[String], usize)> {
        let Streak::Completing { choices, chosen, .. } = &self.streak else { return None };
        Some((choices, *chosen))
    }

    pub fn set_text(&mut self, text: &str) {
        self.streak = Streak::None;
        self.edit(0..self.text.len(), &clean(text));
    }

    /// Line ends in it are text, and submit nothing.
    pub fn paste(&mut self, text: &str) {
        self.streak = Streak::None;
        self.insert(&clean(text));
    }

    /// Moves the text to the history, and returns it. A draft that it stood in for comes back.
    pub fn accept(&mut self) -> String {
        let draft = self.recalled.take().map(|(_, draft)| draft).unwrap_or_default();
        let entry = self.show(draft);
        if self.history.last() != Some(&entry) {
            self.history.push(entry.clone());
        }
        self.undo.clear();
        entry
    }

    /// `complete` is given the text before the cursor, and says what its last word could become.
    pub fn press(&mut self, key: KeyEvent, complete: impl Fn(&str) -> Vec<String>) -> Option<Ask> {
        use KeyCode::*;
        const CTRL: KeyModifiers = KeyModifiers::CONTROL;
        const ALT: KeyModifiers = KeyModifiers::ALT;
        const NONE: KeyModifiers = KeyModifiers::NONE;
        let (streak, at) = (take(&mut self.streak), self.cursor);
        match (key.modifiers - KeyModifiers::SHIFT, key.code) {
            (NONE, Enter) if key.modifiers.is_empty() => return Some(Ask::Submit),
            (CTRL, Char('c' | 'd')) if self.text.is_empty() => return Some(Ask::Leave),
            (_, Enter) | (CTRL, Char('j')) => self.insert("\n"),
            (NONE, Char(c)) if !c.is_control() => {
                if !matches!(streak, Streak::Typing) || c == ' ' {
                    self.remember();
                }
                self.splice(at..at, c.encode_utf8(&mut [0; 4]));
                self.streak = Streak::Typing;
            }
            (NONE, Left) | (CTRL, Char('b')) => self.cursor = self.before(at),
            (NONE, Right) | (CTRL, Char('f')) => self.cursor = self.after(at),
            (_, Left) | (ALT, Char('b')) => self.cursor = self.word_start(is_word),
            (_, Right) | (ALT, Char('f')) => self.cursor = self.word_end(),
            (NONE, Home) | (CTRL, Char('a')) => self.cursor = self.line().start,
            (NONE, End) | (CTRL, Char('e')) => self.cursor = self.line().end,
            (NONE, Up) | (CTRL, Char('p')) => self.climb(-1),
            (NONE, Down) | (CTRL, Char('n')) => self.climb(1),
            (NONE, Backspace) | (CTRL, Char('h')) => self.edit(self.before(at)..at, ""),
            (NONE, Delete) | (CTRL, Char('d')) => self.edit(at..self.after(at), ""),
            (_, Backspace) => self.kill(self.word_start(is_word)..at, streak),
            (CTRL, Char('w')) => self.kill(self.word_start(|it| it.trim() != "")..at, streak),
            (ALT, Char('d')) => self.kill(at..self.word_end(), streak),
            (CTRL, Char('u')) => self.kill(self.line().start.min(self.before(at))..at, streak),
            (CTRL, Char('k')) => self.kill(at..self.line().end.max(self.after(at)), streak),
            (CTRL, Char('c')) => self.kill(0..self.text.len(), Streak::None),
            (CTRL, Char('y')) => self.insert(&self.killed.clone()),
            (CTRL, Char('t')) => self.transpose(),
            // A terminal sends Ctrl-_ and Ctrl-7 as the same byte.
            (CTRL, Char('_' | '7')) => {
                if let Some(earlier) = self.undo.pop() {
                    (self.text, self.cursor) = earlier;
                }
            }
            (CTRL, Char('r')) => self.search(streak),
            (NONE, Tab) => self.complete(streak, 1, complete),
            (NONE, BackTab) => self.complete(streak, -1, complete),
            _ => {}
        }
        None
    }

    /// Wraps the text to this width, and says how many rows it then takes.
    pub fn fit(&mut self, width: u16) -> usize {
        // The cursor needs a cell after a full row.
        self.width = usize::from(width).saturating_sub(1);
        self.rows().len()
    }

    /// Draws the rows around the cursor, and puts the terminal's cursor there.
    pub fn render(&self, frame: &mut Frame, area: Rect) {
        if area.is_empty() {
            return;
        }
        let rows = self.rows();
        let (row, column) = self.place(&rows);
        let top = (row + 1).saturating_sub(area.height.into());
        let shown = rows[top..].iter().take(area.height.into());
        let shown = shown.map(|row| self.text[row.clone()].replace('\t', TAB));
        frame.render_widget(Text::from_iter(shown), area);
        let column = column.min(usize::from(area.width - 1));
        frame.set_cursor_position((area.x + column as u16, area.y + (row - top) as u16));
    }

    fn rows(&self) -> Vec<Range<usize>> {
        wrap(&self.text, self.width)
    }

    /// The cursor's row and column.
    fn place(&self, rows: &[Range<usize>]) -> (usize, usize) {
        let row = rows.partition_point(|row| row.start <= self.cursor) - 1;
        (row, columns(&self.text[rows[row].start..self.cursor]))
    }

    /// Moves by a row, or through the history from the first or the last.
    fn climb(&mut self, by: isize) {
        let rows = self.rows();
        let (row, column) = self.place(&rows);
        let Some(row) = row.checked_add_signed(by).filter(|row| *row < rows.len()) else {
            let index = self.recalled.as_ref().map_or(self.history.len(), |(index, _)| *index);
            return index.checked_add_signed(by).into_iter().for_each(|it| self.recall(it));
        };
        let Range { start, end } = rows[row];
        // The end of a wrapped row is the start of the next.
        let is_wrapped = rows.get(row + 1).is_some_and(|next| next.start == end);
        let last = if is_wrapped { self.before(end) } else { end };
        self.cursor = start;
        while self.cursor < last && columns(&self.text[start..self.after(self.cursor)]) <= column {
            self.cursor = self.after(self.cursor);
        }
    }

    /// The draft follows the last entry.
    fn recall(&mut self, index: usize) {
        // As in Readline, an entry that has been changed is found so on coming back to it.
        if let Some((shown, _)) = self.recalled.as_ref().filter(|_| !self.text.is_empty()) {
            self.history[*shown].clone_from(&self.text);
        }
        match (self.history.get(index).cloned(), self.recalled.take()) {
            (Some(entry), recalled) => {
                let shown = self.show(entry);
                self.recalled = Some((index, recalled.map_or(shown, |(_, draft)| draft)));
            }
            (None, Some((_, draft))) => _ = self.show(draft),
            (None, None) => {}
        }
    }

    fn search(&mut self, streak: Streak) {
        let (wanted, end) = match (streak, &self.recalled) {
            (Streak::Searching(wanted), Some((index, _))) => (wanted, *index),
            _ => (self.text.clone(), self.history.len()),
        };
        if let Some(index) = self.history[..end].iter().rposition(|it| it.contains(&wanted)) {
            self.recall(index);
        }
        self.streak = Streak::Searching(wanted);
    }

    fn complete(&mut self, streak: Streak, by: isize, complete: impl Fn(&str) -> Vec<String>) {
        let (start, choices, next) = match streak {
            Streak::Completing { start, choices, chosen } => (start, choices, chosen as isize + by),
            _ => {
                let start = self.cursor - last_word(self.before_cursor()).len();
                (start, complete(self.before_cursor()), by.min(0))
            }
        };
        match &choices[..] {
            [] => {}
            [only] => self.edit(start..self.cursor, &format!("{} ", clean(only))),
            _ => {
                let chosen = next.rem_euclid(choices.len() as isize) as usize;
                self.edit(start..self.cursor, &clean(&choices[chosen]));
                self.streak = Streak::Completing { start, choices, chosen };
            }
        }
    }

    fn kill(&mut self, range: Range<usize>, streak: Streak) {
        if !range.is_empty() && !matches!(streak, Streak::Killing) {
            self.killed.clear();
        }
        let at = if range.start < self.cursor { 0 } else { self.killed.len() };
        self.killed.insert_str(at, &self.text[range.clone()]);
        self.edit(range, "");
        self.streak = Streak::Killing;
    }

    fn transpose(&mut self) {
        let end = self.after(self.cursor).min(self.line().end);
        let middle = self.before(end);
        let start = self.before(middle);
        self.edit(start..end, &[&self.text[middle..end], &self.text[start..middle]].concat());
    }

    /// Returns the text that was shown before.
    fn show(&mut self, text: String) -> String {
        self.cursor = text.len();
        replace(&mut self.text, text)
    }

    fn insert(&mut self, text: &str) {
        self.edit(self.cursor..self.cursor, text);
    }

    fn edit(&mut self, range: Range<usize>, text: &str) {
        self.remember();
        self.splice(range, text);
    }

    fn remember(&mut self) {
        self.undo.drain(..self.undo.len().saturating_sub(UNDO_DEPTH));
        self.undo.push((self.text.clone(), self.cursor));
    }

    fn splice(&mut self, range: Range<usize>, text: &str) {
        let end = range.start + text.len();
        self.text.replace_range(range, text);
        // The change may have joined two graphemes.
        self.cursor = if end == 0 { 0 } else { self.after(self.before(end)) };
    }

    fn before(&self, at: usize) -> usize {
        at - self.text[..at].graphemes(true).next_back().map_or(0, str::len)
    }

    fn after(&self, at: usize) -> usize {
        at + self.text[at..].graphemes(true).next().map_or(0, str::len)
    }

    fn line(&self) -> Range<usize> {
        let end = self.text[self.cursor..].find('\n').map_or(self.text.len(), |n| self.cursor + n);
        self.before_cursor().rfind('\n').map_or(0, |at| at + 1)..end
    }

    fn word_start(&self, is_word: fn(&str) -> bool) -> usize {
        let back = self.before_cursor().grapheme_indices(true).rev();
        let word = back.skip_while(|(_, it)| !is_word(it)).take_while(|(_, it)| is_word(it));
        word.last().map_or(0, |(at, _)| at)
    }

    fn word_end(&self) -> usize {
        let on = self.text[self.cursor..].grapheme_indices(true);
        let gap = on.skip_while(|(_, it)| !is_word(it)).find(|(_, it)| !is_word(it));
        gap.map_or(self.text.len(), |(at, _)| self.cursor + at)
    }
}

/// The word that a completion replaces.
pub fn last_word(text: &str) -> &str {
    text.rsplit(char::is_whitespace).next().unwrap_or_default()
}

fn is_word(grapheme: &str) -> bool {
    grapheme.starts_with(char::is_alphanumeric)
}

/// Terminals paste a line end as a carriage return.
fn clean(text: &str) -> String {
    printable(text.replace("\r\n", "\n").replace('\r', "\n").as_bytes()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `^x` is Ctrl-X and `~x` is Alt-X. The result has `|` at the cursor.
    fn after(keys: &str) -> String {
        let mut editor = Editor::with_history(vec!["one fish".into(), "two".into()]);
        editor.fit(11);
        let mut keys = keys.chars();
        while let Some(c) = keys.next() {
            let key = match c {
                '^' => KeyEvent::new(KeyCode::Char(keys.next().unwrap()), KeyModifiers::CONTROL),
                '~' => KeyEvent::new(KeyCode::Char(keys.next().unwrap()), KeyModifiers::ALT),
                '\t' => KeyCode::Tab.into(),
                c => KeyCode::Char(c).into(),
            };
            editor.press(key, |text| {
                let names = ["@ann", "@amy"].map(String::from).into_iter();
                names.filter(|name| name.starts_with(last_word(text))).collect()
            });
        }
        format!("{}|{}", editor.before_cursor(), &editor.text[editor.cursor..])
    }

    #[test]
    fn keys() {
        for (keys, expected) in [
            ("ae\u{301}👩‍🔬^h^b", "a|e\u{301}"),
            ("a b-c d^w^w^a^y", "b-c d|a "),
            ("one two~b~b~d", "| two"),
            ("ab^t", "ba|"),
            ("ab^jcd^a^u", "ab|cd"),
            ("keep me^c^_", "keep me|"),
            ("日本語^jabc^p", "日|本語\nabc"),
            ("aaaa bbbb cccc^p", "aaaa| bbbb cccc"),
            ("draft^p^p^p", "one fish|"),
            ("draft^p^p^n^n^n", "draft|"),
            ("^p and more^p^n", "two and more|"),
            ("^p^u^p^n", "two|"),
            ("o^r^r", "one fish|"),
            ("hi @an\t", "hi @ann |"),
            ("@a\t\t", "@amy|"),
        ] {
            assert_eq!(after(keys), expected, "{keys}");
        }
    }

    #[test]
    fn no_run_of_three_edits_loses_the_cursor() {
        let keys =
            ["🇫", "\u{301}", "語 ", "^j", "^b", "^h", "^t", "^p", "^n", "^k", "^w", "^_", "\t"];
        for (a, b, c) in keys.iter().flat_map(|a| keys.map(|b| keys.map(|c| (a, b, c)))).flatten() {
            let shown = after(&format!("🇷 wide 日本語語^b{a}{b}{c}"));
            let (at, text) = (shown.find('|').unwrap(), shown.replace('|', ""));
            assert!(at == text.len() || text.grapheme_indices(true).any(|(it, _)| it == at));
        }
    }
}
