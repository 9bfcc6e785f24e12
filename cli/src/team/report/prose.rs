//! A report in words, with what needs the operator first.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nbs_store::tasks::State;

use super::Report;
use super::page::Page;
use super::timeline::{Account, Hire, Kind};
use crate::team::table::abbreviated;

pub fn page(report: &Report) -> Page {
    let needs = report.needs();
    let verdict = match needs.len() {
        0 => "Nothing needs you.".into(),
        1 => "One thing needs you.".into(),
        count => format!("{count} things need you."),
    };
    let agents = |describe: fn(&Account) -> Vec<String>| {
        let parts = report.history.agents.iter().map(|(name, account)| (name, describe(account)));
        let told = parts.filter(|(_, parts)| !parts.is_empty());
        told.map(|(name, parts)| format!("{name}: {}", parts.join(", "))).collect()
    };
    let runtime = (0..report.history.runtime_restarts).map(|_| "The runtime was replaced".into());
    Page {
        title: format!(
            "Team {}, from {} to {}",
            report.team,
            local(report.since, "%a %-d %b %H:%M"),
            report.time(report.until)
        ),
        summary: vec![verdict, report.uptime(), report.totals()],
        sections: vec![
            ("Needs you", needs),
            ("Tasks done", report.task_lines(&[State::Done])),
            ("Tasks left", report.task_lines(&[State::Claimed, State::Open, State::Blocked])),
            ("Commits", report.commit_lines()),
            ("Decisions", report.decision_lines()),
            ("Workers and oracles", report.hire_lines()),
            ("Restarts", [tally(runtime), agents(mishaps)].concat()),
            ("Time and tokens", agents(spending)),
            ("Missing from this report", report.gap_lines()),
        ],
    }
}

impl Report {
    fn needs(&self) -> Vec<String> {
        let runtime = self.is_unsupervised.then(|| {
            "No runtime is running, as after a reboot; nbs-team up brings the team back".into()
        });
        let pause = self.history.paused_since.map(|since| {
            format!(
                "The team has been paused since {}; nbs-team resume ends that",
                self.time(since)
            )
        });
        let unwell = self.history.unwell.iter().map(|it| {
            let reason = it.reason.as_deref().unwrap_or_default();
            format!("{} is {}, since {}: {reason}", it.agent, it.state, self.time(it.since))
        });
        let posts = self.unanswered.iter().rev();
        let posts = posts.map(|it| format!("{} at {}: {}", it.sender, self.time(it.time), it.text));
        runtime.into_iter().chain(pause).chain(unwell).chain(posts).collect()
    }

    fn uptime(&self) -> String {
        let now = match (self.is_up, self.is_unsupervised) {
            (_, true) => "unsupervised",
            (true, _) => "up",
            (false, _) => "down",
        };
        let pause = match self.history.paused_seconds {
            0 => String::new(),
            seconds => format!(", and paused for {}", duration(seconds)),
        };
        let up = duration(self.history.up_seconds);
        format!("The team is {now}. In this time it was up for {up}{pause}.")
    }

    fn totals(&self) -> String {
        let restarts = self.history.agents.values().map(|account| account.restarts.len()).sum();
        let commits = self.commits.as_ref().map(|commits| counted(commits.len(), "commit"));
        let others = [
            counted(self.decisions.len(), "decision"),
            counted(self.messages, "message"),
            counted(restarts, "restart"),
        ];
        let counts: Vec<_> = commits.into_iter().chain(others).collect();
        format!("{} and {} tokens.", counts.join(", "), abbreviated(self.history.tokens.charged()))
    }

    fn task_lines(&self, states: &[State]) -> Vec<String> {
        let tasks =
            states.iter().flat_map(|state| self.tasks.iter().filter(|it| it.state == *state));
        let lines = tasks.map(|task| {
            let (by, time) = (&task.by, self.time(task.time));
            let standing = match (task.state, &task.reopened) {
                (State::Done, _) => format!("{by} at {time}"),
                (State::Claimed, _) => format!("with {by} since {time}"),
                (State::Open, Some(why)) => format!("open again, as {by} {why}"),
                (State::Open, None) => "open".into(),
                (State::Blocked, _) => "waits for another".into(),
            };
            format!("Task {}: {} ({standing})", task.id, task.title)
        });
        lines.collect()
    }

    fn commit_lines(&self) -> Vec<String> {
        let commits = self.commits.iter().flatten().rev();
        commits
            .map(|it| format!("{} {} {} ({})", self.time(it.time), it.id, it.subject, it.author))
            .collect()
    }

    fn decision_lines(&self) -> Vec<String> {
        let lines = self.decisions.iter().rev().map(|it| {
            let old = it.supersedes.as_ref().map(|old| format!(", in place of {old}"));
            format!("{} {} ({}{})", self.time(it.time), it.summary, it.id, old.unwrap_or_default())
        });
        lines.collect()
    }

    /// Oracles run all night, so each gets one line.
    fn hire_lines(&self) -> Vec<String> {
        let outcome =
            |hire: &Hire| hire.parting.as_ref().map_or("is at work".into(), ToString::to_string);
        let (mut workers, mut oracles) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for hire in self.history.hires.iter().rev() {
            match hire.kind {
                Kind::Worker => {
                    workers.push(format!("{}, for {}, {}", hire.name, hire.by, outcome(hire)))
                }
                Kind::Oracle => oracles.entry(&hire.name).or_default().push(outcome(hire)),
            }
        }
        let oracles =
            oracles.into_iter().map(|(name, runs)| format!("{name} {}", tally(runs).join(", ")));
        oracles.chain(workers).collect()
    }

    fn gap_lines(&self) -> Vec<String> {
        let dropped = self.history.events_kept_from.map(|from| {
            format!(
                "Restarts, time, tokens and workers before {}: those events are no longer kept",
                self.time(from)
            )
        });
        dropped.into_iter().chain(self.gaps.iter().cloned()).collect()
    }

    /// With its day, unless that is today.
    fn time(&self, time: Timestamp) -> String {
        let is_today = local(time, "%F") == local(self.until, "%F");
        local(time, if is_today { "%H:%M" } else { "%a %-d %b %H:%M" })
    }
}

fn mishaps(account: &Account) -> Vec<String> {
    let causes = account.restarts.iter().map(|restart| restart.cause.clone());
    tally(causes.chain((0..account.stalls).map(|_| "stalled".into())))
}

fn spending(account: &Account) -> Vec<String> {
    let times = [
        ("working", account.working_seconds),
        ("blocked", account.blocked_seconds),
        ("waiting", account.waiting_seconds),
        ("failed", account.failed_seconds),
    ];
    let times = times.into_iter().filter(|(_, seconds)| *seconds > 0);
    let tokens = Some(account.tokens.charged()).filter(|tokens| *tokens > 0);
    (times.map(|(state, seconds)| format!("{state} {}", duration(seconds))))
        .chain(tokens.map(|tokens| format!("{} tokens", abbreviated(tokens))))
        .collect()
}

/// Each phrase once, with how often it came.
fn tally(phrases: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    phrases.into_iter().for_each(|phrase| *counts.entry(phrase).or_default() += 1);
    let told = counts.into_iter().map(|(phrase, count)| match count {
        1 => phrase,
        _ => format!("{phrase} ({count} times)"),
    });
    told.collect()
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn duration(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60) {
        (0, 0) => format!("{seconds} s"),
        (0, minutes) => format!("{minutes} min"),
        (hours, 0) => format!("{hours} h"),
        (hours, minutes) => format!("{hours} h {minutes} min"),
    }
}

fn local(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}
