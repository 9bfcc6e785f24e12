//! How a plain command hears of its mail.

use crate::support::TestTeam;

#[test]
fn the_demo_works_through_the_chat() {
    let team = TestTeam::start(include_str!("../../team-configs/demo.toml"));
    team.wait_for_chat("checker: Confirmed: 168 primes up to 1000.");
    team.crash("worker");
    team.say("me", "@lead primes 5000");
    let chat = team.wait_for_chat("checker: Confirmed: 669 primes up to 5000.");
    assert!(chat.contains("checker: Confirmed: 1 files in the project."), "{chat}");
}
