//! Samples, goals, and the Markdown that shows them.

use std::fmt;

pub const HEADER: &str = "| Measurement | Samples | Median | p99 | Peers: median (p99) | Goal | Result |\n\
                          |---|--:|--:|--:|---|---|---|";

pub struct Row {
    /// With its unit.
    pub title: String,
    /// Ours first.
    pub series: Vec<Series>,
    pub goals: Vec<Goal>,
}

/// One contestant's samples. Less is better.
pub struct Series {
    contestant: &'static str,
    sorted: Vec<f64>,
}

/// For our median, against the medians of peers.
#[derive(Clone, Copy)]
pub enum Goal {
    AtMost(f64),
    HalfOf(&'static str),
    ThirdOf(&'static str),
    HalfOfBest,
    NoMoreThan(&'static str),
    /// No more than a tenth above.
    Near(&'static str),
    /// The same goal for the 99th percentiles.
    P99(&'static Goal),
}

impl Series {
    pub fn new(contestant: &'static str, mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        Self { contestant, sorted: samples }
    }

    fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// With fewer samples it would be just the maximum.
    fn p99(&self) -> Option<f64> {
        (self.sorted.len() >= 100).then(|| self.percentile(99))
    }

    /// By nearest rank.
    fn percentile(&self, percent: usize) -> f64 {
        self.sorted[(self.sorted.len() * percent).div_ceil(100) - 1]
    }
}

impl Goal {
    fn is_met(self, ours: &Series, peers: &[Series], percent: usize) -> bool {
        let figure = |series: &Series| series.percentile(percent);
        let peer = |name| peers.iter().find(|peer| peer.contestant == name).map(figure);
        let limit = match self {
            Self::AtMost(limit) => Some(limit),
            Self::HalfOf(name) => peer(name).map(|theirs| theirs / 2.0),
            Self::ThirdOf(name) => peer(name).map(|theirs| theirs / 3.0),
            Self::HalfOfBest => peers.iter().map(figure).reduce(f64::min).map(|best| best / 2.0),
            Self::NoMoreThan(name) => peer(name),
            Self::Near(name) => peer(name).map(|theirs| theirs * 1.1),
            Self::P99(goal) => return goal.is_met(ours, peers, 99),
        };
        limit.is_some_and(|limit| figure(ours) <= limit)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (ours, peers) = self.series.split_first().ok_or(fmt::Error)?;
        let verdict = |goal: &Goal| if goal.is_met(ours, peers, 50) { "met" } else { "**missed**" };
        let describe = |peer: &Series| match peer.sorted.len() {
            count if count < ours.sorted.len() => format!("{peer} [{count} samples]"),
            _ => peer.to_string(),
        };
        let cells = [
            self.title.clone(),
            ours.sorted.len().to_string(),
            figure(ours.median()),
            ours.p99().map(figure).unwrap_or_default(),
            peers.iter().map(describe).collect::<Vec<_>>().join(", "),
            self.goals.iter().map(Goal::to_string).collect::<Vec<_>>().join("; "),
            self.goals.iter().map(verdict).collect::<Vec<_>>().join("; "),
        ];
        write!(f, "| {} |", cells.join(" | "))
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.contestant, figure(self.median()))?;
        self.p99().map_or(Ok(()), |p99| write!(f, " ({})", figure(p99)))
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AtMost(limit) => write!(f, "≤ {limit}"),
            Self::HalfOf(name) => write!(f, "≤ half of {name}"),
            Self::ThirdOf(name) => write!(f, "≤ a third of {name}"),
            Self::Near(name) => write!(f, "≤ {name} + 10%"),
            Self::HalfOfBest => write!(f, "≤ half of the best peer"),
            Self::NoMoreThan(name) => write!(f, "≤ {name}"),
            Self::P99(goal) => write!(f, "p99 {goal}"),
        }
    }
}

/// About three digits, and no decimals on a count.
fn figure(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}
