//! What `nbs-chat send` does in a team's chat that it does not in any other.

use crate::support::TestTeam;

const PAIR: &str = "[team]\noperator = 'sam'\n[defaults]\ncommand = ['cat']\n\
                    [[agent]]\nname = 'ann'\n[[agent]]\nname = 'bob'\n";

#[test]
fn an_agent_cannot_post_as_another_member() {
    let team = TestTeam::new();
    let script = r#"nbs-chat create side.chat; ln -s "$NBS_CHAT" link.chat
        for handle in bob sam sidecar eve ci-bot; do
            nbs-chat send link.chat $handle hello; echo "$handle=$?"
        done
        nbs-chat send side.chat sam hello; echo "side=$?"; cat"#;
    team.up(&format!("{PAIR}[[agent]]\nname = 'eve'\ncommand = ['sh', '-c', '''{script}''']"));
    let output = team.wait_for_output("eve", "side=");
    for expected in ["bob=4", "sam=4", "sidecar=4", "eve=0", "ci-bot=0", "side=4", "post as `eve`"]
    {
        assert!(output.contains(expected), "{expected}: {output}");
    }
    assert_eq!(team.chat().lines().count(), 2);
}

#[test]
fn an_unknown_name_is_warned_of_and_still_posted() {
    let team = TestTeam::start(PAIR);
    let send = |file: &str, text| team.ok(&["chat", "send", file, "sam", text]);
    let chat = team.chat_file();
    team.say("visitor", "hello");
    assert_eq!(send(&chat, "@ann! @team @sam @visitor me@example.com"), "");
    assert_eq!(
        send(&chat, "@Bob look"),
        "warning: posted, but nobody in this chat is called `Bob`\nhelp: did you mean `bob`?\n"
    );
    assert!(team.chat().contains("sam: @Bob look"));

    team.ok(&["chat", "create", "plain.chat"]);
    assert_eq!(send("plain.chat", "@anyone"), "");
}

#[test]
fn the_bus_hears_at_team_for_members_yet_to_post() {
    let team = TestTeam::start(PAIR);
    team.say("ann", "@team hello");
    let mut payloads: Vec<_> =
        team.id().bus().pending().unwrap().into_iter().map(|event| event.payload).collect();
    payloads.sort();
    assert_eq!(
        payloads,
        ["@bob from ann: @team hello", "@sam from ann: @team hello", "ann: @team hello"]
    );
}
