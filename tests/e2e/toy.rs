//! A shell script as a described CLI, for testing assistants with no real one.

use nbs_actors::events::Event;
use nbs_actors::status::State;

use crate::support::TestTeam;

/// A turn prints its mail and then runs `$ACT`. The file `.broken` keeps it from starting, and
/// `.lost` from resuming.
pub const SCRIPT: &str = r#"
printf 'started:'; printf ' <%s>' "$@"; echo
[ -e .broken ] && exit 1
case " $* " in *' --resume='*) [ -e .lost ] && exit 1;; esac
eval "$GREET"
while printf '\033[2J\033[Hnotes on @team\ntoy$ '; read -r line; do
    printf '\033[2J\033[Hthinking\n'
    # A real turn is never too short to be seen.
    until nbs-team status | grep -qE "^\W*$NBS_HANDLE .*working"; do :; done
    mail=$(nbs-mail)
    printf '%s\n' "$mail"
    eval "$ACT"
    echo 'turn over'
done
"#;

const BACKEND: &str = r#"
[[backend]]
name = 'toy'
command = ['sh', 'toy.sh']
start = ['--new={id}']
resume = ['--resume={id}']
prompt = ['--', '{prompt}']
model = ['--model={model}']
auto = ['--auto']
idle = 'toy\$ '
busy = '^thinking$'
blocked = 'Sure\? \(y/n\)\z'
"#;

/// An `[[agent]]` table with these further keys.
pub fn toy(name: &str, keys: &str) -> String {
    format!("[[agent]]\nname = '{name}'\nbackend = 'toy'\n{keys}\n")
}

/// A whole spec. `rest` may start with more keys for `[team]`.
pub fn toy_spec(rest: &str) -> String {
    format!("{BACKEND}[team]\noperator = 'sam'\n{rest}")
}

impl TestTeam {
    /// With what toys need, and a `goal.md`.
    pub fn for_toys() -> Self {
        let team = Self::new();
        team.write("toy.sh", SCRIPT);
        team.write("goal.md", "Count the primes.");
        team
    }

    #[track_caller]
    pub fn of_toys(rest: &str) -> Self {
        let team = Self::for_toys();
        team.up(&toy_spec(rest));
        team
    }

    /// Returns what it printed in its `nth` turn, counting from 1, once it is idle again.
    #[track_caller]
    pub fn turn(&self, agent: &str, nth: usize) -> String {
        let output = self.wait_for_outputs(agent, "turn over", nth);
        self.wait_for_state(agent, State::Idle);
        let turn = output.split("turn over").nth(nth - 1).unwrap();
        turn.rsplit("thinking\n").next().unwrap().into()
    }

    /// Posts, and returns once the sidecars have heard of it.
    #[track_caller]
    pub fn post(&self, sender: &str, text: &str) {
        let mut events = self.subscribe();
        self.say(sender, text);
        events.wait_for(|event| matches!(event, Event::Message { sender: s, .. } if s == sender));
        self.status();
    }

    /// Nothing has been typed to it but the notices of this many turns.
    #[track_caller]
    pub fn assert_notices(&self, agent: &str, count: usize) {
        self.explain(agent);
        let output = self.output(agent);
        assert_eq!(output.matches("You have team mail").count(), count, "{output}");
    }

    #[track_caller]
    pub fn explain(&self, agent: &str) -> String {
        self.ok(&["team", "explain", agent])
    }

    /// What the operator has been told so far.
    pub fn alerts(&self) -> Vec<String> {
        self.status();
        let alerts = self.history().so_far().into_iter().filter_map(|entry| match entry.event {
            Event::Attention { text, .. } => Some(text),
            _ => None,
        });
        alerts.collect()
    }
}
