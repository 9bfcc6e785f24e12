//! Colours for code. A grammar's first use takes up to half a second, so a screen has that done
//! on a thread and shows the code plain meanwhile.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use ratatui::style::Style;
use rustix::event::{EventfdFlags, eventfd};
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::tui::theme::{AMBER, BLUE, GREEN, GREY, PURPLE, RED, TEAL};

/// Grammars take more than linear time in a line's length. A longer line stays plain.
const LONGEST_LINE: usize = 1000;
/// What is left of a block after this long stays plain.
const PATIENCE: Duration = Duration::from_secs(10);

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first that matches the innermost scope with any match.
static SCOPES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let plain = Style::new();
    let styles = [
        ("comment", plain.fg(GREY).italic()),
        ("entity.name.tag", plain.fg(BLUE)),
        ("string markup.inserted", plain.fg(GREEN)),
        ("markup.deleted", plain.fg(RED)),
        ("constant", plain.fg(AMBER)),
        ("keyword.operator", plain),
        ("keyword storage variable.language", plain.fg(PURPLE)),
        ("entity.name.function support.function support.macro variable.function", plain.fg(BLUE)),
        ("entity support meta.diff markup.heading", plain.fg(TEAL)),
    ];
    let scopes = styles.into_iter().flat_map(|(names, style)| {
        names.split(' ').map(move |name| (Scope::new(name).expect("it is short"), style))
    });
    scopes.collect()
});

/// Where each run of one style ends.
type Tones = Arc<[(usize, Style)]>;

/// Readable when more code has its colours.
pub struct Highlighter {
    shared: Arc<Shared>,
    hasher: RandomState,
}

struct Shared {
    work: Mutex<Work>,
    news: OwnedFd,
}

#[derive(Default)]
struct Work {
    /// Those that have been shown. `None` while one is waiting or in hand.
    blocks: HashMap<u64, Option<Tones>>,
    waiting: VecDeque<(u64, String, String)>,
    has_worker: bool,
}

impl Highlighter {
    pub fn new() -> Self {
        let news = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .expect("a program that has just started can open a descriptor");
        let shared = Arc::new(Shared { work: Mutex::default(), news });
        Self { shared, hasher: RandomState::new() }
    }

    /// Whether to render again. That asks afresh for what still lacks colours, so code that has
    /// left the screen is not kept waiting ahead of what is on it.
    pub fn take_news(&mut self) -> bool {
        let has_news = rustix::io::read(&self.shared.news, &mut [0; 8]).is_ok();
        if has_news {
            let Work { blocks, waiting, .. } = &mut *self.shared.work();
            waiting.drain(..).for_each(|(key, ..)| _ = blocks.remove(&key));
        }
        has_news
    }

    pub(super) fn tones(&mut self, language: &str, code: &str) -> Option<Tones> {
        if language.is_empty() {
            return None;
        }
        let key = self.hasher.hash_one((language, code));
        let mut work = self.shared.work();
        if let Some(known) = work.blocks.get(&key) {
            return known.clone();
        }
        work.blocks.insert(key, None);
        work.waiting.push_back((key, language.into(), code.into()));
        if !work.has_worker {
            let shared = Arc::clone(&self.shared);
            work.has_worker = thread::Builder::new().spawn(move || shared.serve()).is_ok();
        }
        None
    }
}

impl AsFd for Highlighter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.news.as_fd()
    }
}

impl Shared {
    fn work(&self) -> MutexGuard<'_, Work> {
        self.work.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns when nothing is waiting.
    fn serve(&self) {
        let mut work = self.work();
        while let Some((key, language, code)) = work.waiting.pop_front() {
            drop(work);
            let tones = highlight(&language, &code);
            work = self.work();
            work.blocks.insert(key, Some(tones));
            let _ = rustix::io::write(&self.news, &1_u64.to_ne_bytes());
        }
        work.has_worker = false;
    }
}

fn highlight(language: &str, code: &str) -> Tones {
    let language = match language {
        "shell" | "console" => "bash",
        "delphi" => "pascal",
        "jsx" => "tsx",
        other => other,
    };
    let Some(grammar) = GRAMMARS.find_syntax_by_token(language) else { return Tones::default() };
    let (mut parser, mut scopes) = (ParseState::new(grammar), ScopeStack::new());
    let (mut tones, mut start) = (Vec::new(), 0);
    let deadline = Instant::now() + PATIENCE;
    for line in code.split_inclusive('\n').take_while(|_| Instant::now() < deadline) {
        let steps = (line.len() <= LONGEST_LINE).then(|| parser.parse_line(line, &GRAMMARS).ok());
        for (range, step) in ScopeRangeIterator::new(&steps.flatten().unwrap_or_default(), line) {
            if scopes.apply(step).is_ok() && !range.is_empty() {
                let style = style(&scopes);
                tones.pop_if(|(_, last)| *last == style);
                tones.push((start + range.end, style));
            }
        }
        start += line.len();
    }
    tones.into()
}

fn style(scopes: &ScopeStack) -> Style {
    let of = |&scope| SCOPES.iter().find(|(prefix, _)| prefix.is_prefix_of(scope));
    scopes.as_slice().iter().rev().find_map(of).map(|&(_, style)| style).unwrap_or_default()
}
