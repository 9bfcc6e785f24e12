//! The long run: numbered messages to a mixed team, under random kills and kicks.
//!
//! `cargo test --test real endurance -- --ignored --nocapture`; `SEED` picks the faults.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use nbs_actors::events::Event;

use crate::puppet::{Puppets, speaker};
use crate::sandbox;
use crate::support::{Process, Signal};

/// Each is named after its backend.
const AGENTS: [&str; 3] = ["claude", "codex", "gemini"];
const MESSAGES: usize = 300;
/// The first ones go one at a time to an idle agent, and are timed.
const CALM_MESSAGES: usize = 60;

#[test]
#[ignore = "needs the agent CLIs, and takes minutes"]
fn no_message_is_lost() -> Result<()> {
    sandbox::run(|sandbox| {
        let seed = std::env::var("SEED").map_or(Ok(1), |seed| seed.parse())?;
        let (mut random, puppets) = (fastrand::Rng::with_seed(seed), Puppets::new(sandbox)?);
        let team = &puppets.team;
        let agents =
            AGENTS.map(|name| format!("[[agent]]\nname = '{name}'\nbackend = '{name}'\n")).concat();
        // The sender is a member, as a person's post would wake all three.
        team.up(&format!(
            "[defaults]\ntrust_project = true\nwake = 'mentions'\nperiod = '1s'\n{agents}\
             [[agent]]\nname = 'driver'\ncommand = ['sleep', '86400']"
        ));
        let label = |number: usize| format!("item #{number}.");
        let send =
            |number: usize, agent: &str| team.say("driver", &format!("@{agent} {}", label(number)));

        let mut delays = AGENTS.map(|_| Vec::new());
        for (number, agent) in AGENTS.iter().cycle().take(CALM_MESSAGES).enumerate() {
            let sent = Instant::now();
            send(number, agent);
            delays[number % AGENTS.len()]
                .push(puppets.heard(agent, &label(number))?.arrived - sent);
            puppets.settle(agent);
        }
        let calm_calls = puppets.mock.requests().len();

        let mut faults = [0; 3];
        for number in CALM_MESSAGES..MESSAGES {
            send(number, AGENTS[random.usize(..AGENTS.len())]);
            // So that faults land anywhere in a delivery.
            std::thread::sleep(Duration::from_millis(random.u64(..800)));
            let (fault, victim) = (random.usize(..20), AGENTS[random.usize(..AGENTS.len())]);
            match (fault, team.agent(victim).pid.and_then(Process::find)) {
                (0, Some(process)) => process.signal(Signal::KILL),
                (1, _) => drop(team.ok(&["team", "kick", victim])),
                (2, _) => team.runtime().kill(),
                _ => continue,
            }
            faults[fault] += 1;
        }
        send(MESSAGES, "team");

        for agent in AGENTS {
            puppets.heard(agent, &label(MESSAGES))?;
            puppets.settle(agent);
            // Not only seen once, but still there in the conversation that it goes on with.
            let requests = puppets.mock.requests();
            let last = requests.iter().rfind(|request| speaker(request) == agent).unwrap();
            let lost: Vec<usize> =
                (0..MESSAGES).filter(|number| !last.contains(&label(*number))).collect();
            assert_eq!(lost, [0; 0], "{agent} lost these, with seed {seed}\n{}", team.diagnosis());
        }
        let deliveries: Vec<(String, u64)> = (team.history().so_far().into_iter())
            .flat_map(|entry| match entry.event {
                Event::Delivered { agent, messages } => {
                    messages.into_iter().map(|number| (agent.clone(), number)).collect()
                }
                _ => Vec::new(),
            })
            .collect();
        let duplicates = deliveries.len() - BTreeSet::from_iter(&deliveries).len();
        let [kills, kicks, runtime_kills] = faults;
        let stormy_calls = puppets.mock.requests().len() - calm_calls;
        println!(
            "{MESSAGES} messages, {kills} kills, {kicks} kicks, {runtime_kills} kills of the runtime: none lost"
        );
        println!("duplicates: {duplicates} of {} deliveries", deliveries.len());
        println!("model calls per message, calm: {:.2}", calm_calls as f64 / CALM_MESSAGES as f64);
        println!(
            "model calls per message, under faults: {:.2}",
            stormy_calls as f64 / (MESSAGES - CALM_MESSAGES) as f64
        );
        for (agent, mut delays) in AGENTS.into_iter().zip(delays) {
            delays.sort();
            println!(
                "send to request, {agent}: median {:.0?}, slowest {:.0?}",
                delays[delays.len() / 2],
                delays[delays.len() - 1]
            );
        }
        Ok(())
    })
}
