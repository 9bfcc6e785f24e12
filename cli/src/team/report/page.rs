//! A page of lists, as text or Markdown. Whatever is put on it stays text, and on its own line.

use std::fmt::Write;

use nbs_store::text::printable;

/// Beyond these, the JSON has the rest.
const MAX_ITEMS: usize = 20;
const MAX_CHARS: usize = 300;

pub struct Page {
    pub title: String,
    pub summary: Vec<String>,
    /// A heading and its items. One with none is left out.
    pub sections: Vec<(&'static str, Vec<String>)>,
}

/// What goes before each kind of line, and how its words are kept from acting.
struct Style {
    title: &'static str,
    heading: (&'static str, &'static str),
    item: &'static str,
    escape: fn(String) -> String,
}

impl Page {
    pub fn text(&self) -> String {
        self.render(&Style { title: "", heading: ("", ""), item: "  ", escape: |line| line })
    }

    pub fn markdown(&self) -> String {
        self.render(&Style { title: "# ", heading: ("## ", "\n"), item: "- ", escape: unmarked })
    }

    fn render(&self, Style { title, heading: (above, below), item, escape }: &Style) -> String {
        let line = |text: &String| escape(one_line(text));
        let mut page = format!("{title}{}\n\n", line(&self.title));
        page.extend(self.summary.iter().map(|sentence| line(sentence) + "\n"));
        for (heading, items) in self.sections.iter().filter(|(_, items)| !items.is_empty()) {
            let _ = writeln!(page, "\n{above}{heading}{below}");
            page.extend(items.iter().take(MAX_ITEMS).map(|text| format!("{item}{}\n", line(text))));
            if let more @ 1.. = items.len().saturating_sub(MAX_ITEMS) {
                let _ = writeln!(page, "{item}and {more} more, which --json lists");
            }
        }
        page
    }
}

fn one_line(text: &str) -> String {
    let mut line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((cut, _)) = line.char_indices().nth(MAX_CHARS) {
        line.replace_range(cut.., "…");
    }
    printable(line.as_bytes()).into_owned()
}

fn unmarked(line: String) -> String {
    let is_markup = |c: &char| r"\`*_[]<>&|~#$".contains(*c);
    line.chars().flat_map(|c| is_markup(&c).then_some('\\').into_iter().chain([c])).collect()
}
