//! Seeded runs of kills and commands, none of which waits for the last to be recovered from.

use nbs_actors::status::State;

use crate::scripts::*;
use crate::support::{Process, Signal, TestTeam, finish};

const AGENTS: [&str; 3] = ["a", "b", "c"];
const STEPS: usize = 14;

fn run(strategy: &str, seed: u64) {
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let script = format!("{LOCK}\n{READER}");
    let keys = "notify = true\nmax_restarts = 100\nbackoff = '0s'";
    let agents = AGENTS.map(|name| agent(name, keys, &script)).concat();
    let team = TestTeam::start(&format!("[team]\nstrategy = '{strategy}'\n{agents}"));

    let (mut commands, mut posts) = (Vec::new(), Vec::new());
    for step in 0..STEPS {
        let name = random.choice(AGENTS).unwrap();
        let mut begin = |args: &[&str]| commands.push(team.command(args).spawn().unwrap());
        let kill = |victim: Option<Process>| victim.iter().for_each(|it| it.signal(Signal::KILL));
        match random.u8(..12) {
            0 | 1 => kill(team.daemons("nbs-runtime").pop()),
            2 => kill(team.daemons("nbs-guardian").pop()),
            3 | 4 => kill(random.choice(team.processes())),
            5 => begin(&["team", "kick", name]),
            6 => begin(&["team", random.choice(["stop", "start"]).unwrap(), name]),
            7 => begin(&["team", random.choice(["pause", "resume"]).unwrap()]),
            8 => begin(&["team", "up"]),
            #[cfg(debug_assertions)]
            9 | 10 => {
                use crate::panics::{ACTORS, panic_in};
                panic_in(&team, name, random.choice(ACTORS).unwrap());
            }
            _ => {
                posts.push(format!("post {step}."));
                team.say("sam", posts.last().unwrap());
            }
        }
    }
    // A command may fail, with all this going on, but may not hang.
    for output in commands.into_iter().map(finish) {
        assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}\n{}", team.diagnosis());
    }

    team.ok(&["team", "resume"]);
    for name in AGENTS {
        if team.agent(name).reason.is_some_and(|reason| reason.starts_with("on request")) {
            team.run(&["team", "start", name]);
        }
    }
    // Every copy of the environment may have been killed.
    if team.ok(&["team", "status"]).contains("nbs-team up") {
        team.ok(&["team", "up"]);
    }
    for name in AGENTS {
        team.wait_for_state(name, State::Running);
    }
    team.say("sam", "the last");
    for name in AGENTS {
        let output = team.wait_for_output(name, "sam: the last");
        assert!(!output.contains("overlap"), "{output}\n{}", team.diagnosis());
    }
    assert_has(&team.chat(), &posts.iter().map(String::as_str).collect::<Vec<_>>());
    let log = team.runtime_log();
    assert_eq!(log.matches("panicked").count(), log.matches("service/panic.rs").count(), "{log}");
}

#[test]
fn one_for_one() {
    (0..5).for_each(|seed| run("one_for_one", seed));
}

#[test]
fn rest_for_one() {
    (5..10).for_each(|seed| run("rest_for_one", seed));
}

#[test]
fn one_for_all() {
    (10..15).for_each(|seed| run("one_for_all", seed));
}
