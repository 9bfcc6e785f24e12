//! What is wrong with a spec, shown in the manner of rustc.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::shape::Shape;

pub(super) type Span = Range<usize>;

/// More than anyone reads, and a bound on the time spent looking for suggestions.
pub(super) const MAX_FAULTS: usize = 20;

/// One or more faults in a spec. `Display` shows them without colour.
#[derive(Debug)]
pub struct SpecError {
    path: PathBuf,
    source: String,
    faults: Faults,
}

impl SpecError {
    /// Each fault with its place, its source line and a way out. The text starts with `error: `
    /// and has no final newline.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let mut reports: Vec<_> =
            self.faults.0.iter().map(|fault| renderer.render(&[self.report(fault)])).collect();
        if self.faults.is_full() {
            let note = format!("stopped after {MAX_FAULTS} errors; there may be more");
            reports.push(renderer.render(&[Group::with_title(Level::NOTE.primary_title(note))]));
        }
        reports.join("\n\n")
    }

    /// The first fault and its way out, for a spec that no person wrote.
    pub(super) fn gist(&self) -> String {
        let Some(Fault { message, help, .. }) = self.faults.0.first() else { return String::new() };
        help.as_ref().map_or_else(|| message.to_string(), |help| format!("{message}\nhelp: {help}"))
    }

    pub(super) fn new(path: &Path, source: String, mut faults: Faults) -> Self {
        faults.0.sort_by_key(|fault| fault.span.as_ref().map(|span| span.start));
        // The renderer disarms only ASCII controls. The stand-in is as long, so spans still hold.
        let source = source.replace(|c| matches!(c, '\u{80}'..='\u{9f}'), "¿");
        Self { path: path.into(), source, faults }
    }

    fn report<'a>(&'a self, fault: &'a Fault) -> Group<'a> {
        let snippet = fault.span.as_ref().map(|span| {
            let related = fault.related.iter().map(|(span, label)| {
                AnnotationKind::Context.span(self.first_line_of(span)).label(label)
            });
            Snippet::source(&self.source)
                .path(super::wording::escaped(&self.path.to_string_lossy()))
                .annotation(AnnotationKind::Primary.span(self.first_line_of(span)))
                .annotations(related)
        });
        Group::with_title(Level::ERROR.primary_title(&*fault.message))
            .elements(snippet)
            .elements(fault.notes.iter().map(|note| Level::NOTE.message(note)))
            .elements(fault.help.iter().map(|help| Level::HELP.message(help)))
    }

    fn first_line_of(&self, span: &Span) -> Span {
        let start = self.source.floor_char_boundary(span.start);
        let end = self.source.ceil_char_boundary(span.end);
        start..self.source[start..end].find('\n').map_or(end, |length| start + length)
    }
}

impl fmt::Display for SpecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for SpecError {}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Fault {
    message: Box<str>,
    span: Option<Span>,
    related: Vec<(Span, String)>,
    notes: Vec<String>,
    help: Option<String>,
    /// If the fault is that a value has another type.
    pub wanted: Option<Box<Shape>>,
}

impl Fault {
    pub fn at(span: Span, message: impl Into<String>) -> Self {
        Self { span: Some(span), ..Self::unplaced(message) }
    }

    pub fn unplaced(message: impl Into<String>) -> Self {
        Self { message: message.into().into(), ..Self::default() }
    }

    pub fn related(mut self, span: Span, label: impl Into<String>) -> Self {
        self.related.push((span, label.into()));
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn wanting(self, shape: Shape) -> Self {
        Self { wanted: Some(Box::new(shape)), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

#[derive(Debug, Default)]
pub(super) struct Faults(Vec<Fault>);

impl Faults {
    /// A fault in `[defaults]` is met once for each agent, and kept once.
    pub fn add(&mut self, fault: Fault) {
        if !self.is_full() && !self.0.contains(&fault) {
            self.0.push(fault);
        }
    }

    /// The value, or `None` with the fault recorded.
    pub fn keep<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.add(fault)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() == MAX_FAULTS
    }
}
