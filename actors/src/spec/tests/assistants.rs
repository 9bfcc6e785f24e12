//! The keys that say how assistants are minded, and `[[backend]]`.

use std::time::Duration;

use super::refused::check;
use super::{Project, spec};
use crate::spec::{Care, Cli, TeamSpec, Wake};

/// Its table is still open at the end.
const TOY: &str = "[[backend]]; name = 'toy'; command = ['~/tool']; idle = '> '; busy = 'wait'";

#[test]
fn care_is_inherited_key_by_key() {
    let project = Project::new();
    let team = project.accept(&spec("@a; backend = 'claude'"));
    assert_eq!((team.agents[0].care, team.nudge_after), (Care::DEFAULT, Duration::from_mins(10)));
    assert_eq!((team.token_budget, team.on_attention), (None, None));

    let team = project.accept(&spec(
        "[team]; token_budget = 5_000_000_000; nudge_after = '1h'; on_attention = ['~/tool', 'x'];
         [defaults]; backend = 'claude'; wake = 'mentions'; batch = '0s'; token_budget = 7;
         @a; wake = 'never'; stall_timeout = '2h'; @plain; command = ['sh']",
    ));
    let care = Care {
        wake: Wake::Never,
        batch: Duration::ZERO,
        stall_timeout: Duration::from_hours(2),
        token_budget: Some(7),
    };
    assert_eq!(team.agents[0].care, care);
    assert_eq!(
        (team.token_budget, team.nudge_after),
        (Some(5_000_000_000), Duration::from_hours(1))
    );
    assert_eq!(team.on_attention.unwrap(), [project.path("home/tool").to_str().unwrap(), "x"]);
}

#[test]
#[rustfmt::skip]
fn bad_care() {
    check(&Project::new(), &[
        ("@a; backend = 'claude'; wake = 'mention'", "unknown value", "`mentions`?"),
        ("@a; backend = 'claude'; batch = 15", "expected a duration", "batch = \"15s\""),
        ("@a; backend = 'claude'; stall_timeout = '0s'", "interrupt every turn", "longer"),
        ("@a; backend = 'claude'; token_budget = 0", "allow no work", "for no limit"),
        ("@a; backend = 'claude'; token_budget = -1", "out of range", "number of tokens"),
        ("@a; token_budget = 5", "does not apply to a plain command", "remove it"),
        ("@a; nudge_after = '1m'", "does not belong", "under [team]"),
        ("[team]; token_budget = '2M'; @a", "expected an integer", "2_000_000"),
        ("[team]; nudge_after = '0s'; @a", "no time to answer", "longer"),
        ("[team]; on_attention = []; @a", "names no program", "`on_attention = ["),
        ("[team]; on_attention = 'say $NBS_REASON'; @a", "array of strings", "[\"sh\", \"-c\","),
        ("[team]; on_attention = ['absent']; @a", "is not on the PATH", "install it"),
    ]);
}

#[test]
fn a_description_survives_being_saved() {
    let project = Project::new();
    let short =
        format!("{TOY}; auto = []; resume = ['-c']; @a; backend = 'toy'; permissions = 'auto'");
    let team = project.accept(&spec(&short));
    let Cli::Described(cli) = &team.agents[0].process.program.assistant().unwrap().cli else {
        panic!("{team:?}")
    };
    assert_eq!(cli.command, [project.path("home/tool").to_str().unwrap()]);
    let saved = serde_json::to_string(&team).unwrap();
    assert_eq!(serde_json::from_str::<TeamSpec>(&saved).unwrap(), team);
    assert_ne!(project.accept(&spec(&short.replace("wait", "other"))), team);
}

#[test]
fn the_documented_description_loads() {
    let manual = include_str!("../../../../docs/team-spec.md");
    let example = manual.split("```toml\n").find(|block| block.starts_with("[[backend]]"));
    let example = example.unwrap().split("```").next().unwrap();
    Project::new().accept(&example.replace(r#"["mycli""#, r#"["sh""#));
}

#[test]
#[rustfmt::skip]
fn bad_descriptions() {
    let with = |keys: &str| format!("{TOY}; {keys}; @a; backend = 'toy'");
    let changed = |from: &str, to: &str| with("").replacen(from, to, 1);
    let asked = |keys: &str| format!("{}; {keys}", with(""));
    check(&Project::new(), &[
        (&with("blocked = '(y/n'"), "`blocked` is not a valid regex", "stands for itself"),
        (&with(r#"blocked = "\(y""#), "invalid TOML", "single quotes"),
        (&with("blocked = 'x|'"), "matches a blank screen", "some text"),
        (&changed("'> '", "'a)(b'"), "`idle` is not a valid regex", "stands for itself"),
        (&changed("'> '", "'.*'"), "matches a blank screen", "some text"),
        (&changed("idle = '> '", ""), "has no `idle`", "cursor's row"),
        (&changed("busy = 'wait'", ""), "has no `busy`", "during a turn"),
        (&changed("command = ['~/tool']", ""), "has no `command`", "the program"),
        (&changed("~/tool", "absent"), "`absent` is not on the PATH", "command = ['absent']"),
        (&with("model = ['--model']"), "has no `{model}`", "[\"--model\", \"{model}\"]"),
        (&with("start = ['{prompt}']"), "not filled in within `start`", "take `{id}`"),
        (&with("resume = ['{id}']"), "is never given", "start = ["),
        (&with("bussy = 'x'"), "unknown key `bussy` in [[backend]]", "`busy`?"),
        (&with(TOY), "already a backend called `toy`", "another name"),
        (&with("").replace("'toy'", "'claude'"), "already a backend called `claude`", "another name"),
        (&changed("'toy'", "'toys'"), "unknown value `toy`", "`toys`?"),
        ("@a; backend = 'other'", "unknown value `other`", "[[backend]]"),
        ("[defaults]; backend = 'cluade'; @a; command = ['sh']", "unknown value", "`claude`?"),
        (&asked("permissions = 'auto'"), "no arguments for `auto`", "described here"),
        (&asked("[defaults]; permissions = 'dangerous'"), "no arguments for `dangerous`", "its table"),
        (&asked("[defaults]; model = 'm'"), "no arguments for `model`", "its table"),
        (&asked("prompt = 'go'"), "no arguments for `prompt`", "its table"),
        (&asked("token_budget = 5"), "does not apply to a described backend", "remove it"),
    ]);
}
