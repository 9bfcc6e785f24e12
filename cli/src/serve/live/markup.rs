//! A post's Markdown as steps for building elements, so that a page parses no markup of any kind.

use pulldown_cmark::{Event, Parser, Tag};
use serde::Serialize;

use crate::markdown::EXTENSIONS;

/// A longer post is shown as it was written.
const LONGEST: usize = 64 << 10;
/// Elements below this depth give only their text.
const DEEPEST: usize = 16;

#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Mark {
    Text(String),
    Open {
        tag: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        start: Option<u64>,
    },
    Close,
}

pub fn of(text: &str) -> Vec<Mark> {
    if text.len() > LONGEST {
        return enclosed("p", text).into();
    }
    let (mut marks, mut open) = (Vec::new(), Vec::new());
    for (event, source) in Parser::new_ext(text, EXTENSIONS).into_offset_iter() {
        match event {
            Event::Start(tag) => {
                let start = if let Tag::List(start) = tag { start } else { None };
                marks.extend(
                    (open.len() < DEEPEST).then(|| Mark::Open { tag: element(&tag), start }),
                );
                open.push(tag);
            }
            Event::End(_) => {
                // Nothing is a link, and none hides where it leads.
                if let Some(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = open.pop()
                    && !text[source].starts_with('<')
                {
                    marks.push(Mark::Text(format!(" ({dest_url})")));
                }
                marks.extend((open.len() < DEEPEST).then_some(Mark::Close));
            }
            Event::Code(code) => marks.extend(enclosed("code", &code)),
            Event::Rule => marks.extend(enclosed("hr", "")),
            Event::Text(words) | Event::Html(words) | Event::InlineHtml(words) => {
                marks.push(Mark::Text(words.into_string()));
            }
            Event::SoftBreak | Event::HardBreak => marks.push(Mark::Text("\n".into())),
            _ => marks.push(Mark::Text(format!("{} ", &text[source]))),
        }
    }
    marks
}

fn enclosed(tag: &'static str, text: &str) -> [Mark; 3] {
    [Mark::Open { tag, start: None }, Mark::Text(text.into()), Mark::Close]
}

fn element(tag: &Tag) -> &'static str {
    match tag {
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::List(Some(_)) => "ol",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "s",
        _ => "span",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> String {
        serde_json::to_string(&of(text)).unwrap()
    }

    #[test]
    fn html_is_text_and_a_link_shows_its_address() {
        assert_eq!(json("a<b>"), r#"[{"tag":"p"},"a","<b>",null]"#);
        assert_eq!(json("[a](b:c)"), r#"[{"tag":"p"},{"tag":"span"},"a"," (b:c)",null,null]"#);
    }

    #[test]
    fn nesting_is_bounded_and_loses_no_text() {
        let marks = of(&format!("{}deep", "> ".repeat(1000)));
        assert_eq!((marks.len(), &marks[DEEPEST]), (2 * DEEPEST + 1, &Mark::Text("deep".into())));
    }
}
