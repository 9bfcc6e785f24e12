use std::time::Duration;

use nbs_runtime::supervisor::{Intensity, Restart, Strategy};

use super::{Project, spec};
use crate::spec::templates::{DEFAULT, TEMPLATES};
use crate::spec::*;

const RECOVERY: Recovery = Recovery {
    restart: Restart::Permanent,
    max_restarts: 5,
    period: Duration::from_mins(10),
    backoff: Duration::from_secs(1),
    cool_off: Duration::from_mins(15),
    escalate: false,
};

fn assistant(agent: &AgentSpec) -> &AssistantSpec {
    match &agent.process.program {
        Program::Assistant(assistant) => assistant,
        other => panic!("{other:?} is no assistant"),
    }
}

fn outline(group: &GroupSpec) -> String {
    let children = group.children.iter().map(|child| match child {
        ChildSpec::Agent(name) => name.clone(),
        ChildSpec::Group(group) => format!("{}({})", group.name, outline(group)),
    });
    children.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_smallest_spec_gets_every_default() {
    let project = Project::new();
    let accepted = project.accept("[[agent]]\nname = 'live'\ncommand = ['sh']");
    assert_eq!((accepted.staffing.max_workers, accepted.staffing.oracles.len()), (8, 0));
    let expected = TeamSpec {
        staffing: accepted.staffing.clone(),
        outpost: None,
        workspace: Default::default(),
        named_workspace: None,
        name: "live".into(),
        goal: None,
        operator: "login".into(),
        top: GroupSpec {
            name: "team:live".into(),
            strategy: Strategy::OneForOne,
            intensity: None,
            recovery: RECOVERY,
            children: vec![ChildSpec::Agent("live".into())],
        },
        token_budget: None,
        on_attention: None,
        nudge_after: Duration::from_mins(10),
        guests: Vec::new(),
        agents: vec![AgentSpec {
            care: crate::spec::Care::DEFAULT,
            name: "live".into(),
            assignment: None,
            process: ProcessSpec {
                host: None,
                program: Program::Command(vec!["sh".into()]),
                args: vec![],
                env: [].into(),
                cwd: project.dir.path().into(),
            },
            recovery: RECOVERY,
            shutdown: Duration::from_secs(5),
            after: vec![],
            prompt: None,
            notify: false,
        }],
    };
    assert_eq!(accepted, expected);
}

#[test]
fn own_keys_win_over_defaults_and_unsuitable_defaults_are_passed_over() {
    let team = Project::new().accept(&spec(
        "[defaults]; backend = 'claude'; model = 'm'; prompt = 'go'; notify = true; args = ['-x']
         permissions = 'auto'; max_restarts = 9; env = { A = '1', B = '2' }; role = 'medic'
         ; @ai; env.B = '3'; trust_project = true; period = '1h'; restart = 'transient'
         ; @plain; command = ['sh', '-i']; args = []; shutdown = '0s'",
    ));
    let [ai, plain] = &team.agents[..] else { panic!() };
    let AssistantSpec { role, model, permissions, trust_project, .. } = assistant(ai);
    assert!(role.as_ref().unwrap().starts_with("You are the medic."));
    assert_eq!(
        (model.as_deref(), *permissions, *trust_project),
        (Some("m"), Permissions::Auto, true)
    );
    assert_eq!(ai.process.env, [("A".into(), "1".into()), ("B".into(), "3".into())].into());
    assert_eq!((ai.prompt.as_deref(), ai.notify, ai.process.args.len()), (Some("go"), false, 1));
    let (restart, period) = (Restart::Transient, Duration::from_hours(1));
    assert_eq!(ai.recovery, Recovery { restart, period, max_restarts: 9, ..RECOVERY });

    assert_eq!(plain.process.program, Program::Command(vec!["sh".into(), "-i".into()]));
    assert_eq!((plain.prompt.as_deref(), plain.notify, plain.process.args.len()), (None, true, 0));
    assert_eq!(plain.shutdown, Duration::ZERO);
}

#[test]
fn durations() {
    let project = Project::new();
    for (text, millis) in [
        ("250ms", 250),
        ("1.5s", 1_500),
        ("10m", 600_000),
        (" 10 minutes ", 600_000),
        ("1h30m", 5_400_000),
        ("1d 1h", 90_000_000),
        ("365d", 31_536_000_000),
    ] {
        let team = project.accept(&spec(&format!("@a; backoff = '{text}'")));
        assert_eq!(team.agents[0].recovery.backoff, Duration::from_millis(millis), "{text}");
    }
}

#[test]
fn trees() {
    let project = Project::new();
    for (short, expected) in [
        ("@b; @a", "b a"),
        ("%g; members = ['d', 'b']; @a; @b; @c; @d", "a g(d b) c"),
        ("%g; @a; group = 'g'; @b; @c; group = 'g'", "g(a c) b"),
        ("%g; members = ['c']; @a; group = 'g'; @b; @c; group = 'g'", "g(c a) b"),
        ("%in; group = 'out'; %out; @a; @b; group = 'in'; @c; group = 'out'", "a out(in(b) c)"),
        ("%out; members = ['b', 'in']; %in; members = ['a']; @a; @b", "out(b in(a))"),
        ("[defaults]; command = ['sh']; group = 'g'; %g; %h; members = ['b']; @a; @b", "g(a) h(b)"),
        ("%live; members = ['a']; @a", "live(a)"),
    ] {
        assert_eq!(outline(&project.accept(&spec(short)).top), expected, "{short}");
    }
}

#[test]
fn groups_inherit_a_budget_but_not_restart_or_escalate() {
    let team = Project::new().accept(&spec(
        "[team]; strategy = 'rest_for_one'; max_restarts = 7
         [defaults]; command = ['sh']; restart = 'temporary'; escalate = true; period = '1m'
         ; %g; members = ['a']; strategy = 'one_for_all'; max_restarts = 0; period = '2s'
         backoff = '3s'; @a",
    ));
    let inherited = Recovery { period: Duration::from_mins(1), ..RECOVERY };
    assert_eq!((team.top.strategy, team.top.recovery), (Strategy::RestForOne, inherited));
    assert_eq!(team.top.intensity, Some(Intensity { max_restarts: 7, period: inherited.period }));
    let expected = GroupSpec {
        name: "g".into(),
        strategy: Strategy::OneForAll,
        intensity: Some(Intensity { max_restarts: 0, period: Duration::from_secs(2) }),
        recovery: Recovery { backoff: Duration::from_secs(3), ..inherited },
        children: vec![ChildSpec::Agent("a".into())],
    };
    assert_eq!(team.top.children, [ChildSpec::Group(expected)]);
}

#[test]
fn after() {
    let project = Project::new();
    for (short, expected) in [
        ("@a; after = ['b', 'b']; @b", "b|"),
        ("@a; after = ['g', 'c']; @b; @c; %g; members = ['c', 'b']", "b c||"),
        ("[team]; strategy = 'one_for_all'; @a; @b; after = ['a']", "|a"),
        ("[defaults]; command = ['sh']; after = ['a', 'b']; @a; @b; @c; @d; after = []", "||a b|"),
        // Members of a `one_for_one` group may start between each other.
        ("%g; members = ['a', 'c']; @a; @b; after = ['a']; @c; after = ['b']", "|a|b"),
    ] {
        let team = project.accept(&spec(short));
        let lists: Vec<_> = team.agents.iter().map(|agent| agent.after.join(" ")).collect();
        assert_eq!(lists.join("|"), expected, "{short}");
    }
}

#[test]
fn the_operator_is_given_or_the_login_name_or_a_fallback() {
    let mut project = Project::new();
    for (login, short, expected) in [
        (Some("login"), "[team]; operator = 'boss'; @login", "boss"),
        (Some("login"), "@LOGIN", "operator"),
        (Some("first.last"), "@a", "operator"),
        (Some("team"), "@a", "operator"),
        (Some(""), "@a", "operator"),
        (None, "@a", "operator"),
    ] {
        project.environment.login = login.map(String::from);
        assert_eq!(project.accept(&spec(short)).operator, expected, "{login:?}");
    }
}

#[test]
fn programs_are_found_as_the_agent_would_find_them() {
    let project = Project::new();
    let tool = project.path("home/tool");
    for (keys, program, cwd) in [
        ("command = ['./run']; cwd = './sub/'", "./run", "sub"),
        ("command = ['sub/run']", "sub/run", ""),
        ("command = ['run']; env.PATH = '/nowhere:sub'", "run", ""),
        ("command = ['~/tool']; cwd = '~'", tool.to_str().unwrap(), "home"),
        ("command = ['nbs-chat']; env.PATH = ''", "nbs-chat", ""),
    ] {
        let process = &project.accept(&spec(&format!("@a; {keys}"))).agents[0].process;
        assert_eq!(process.program, Program::Command(vec![program.into()]));
        assert_eq!(process.cwd, project.path(cwd));
    }
}

#[test]
fn files_are_beside_the_spec_or_else_in_the_root() {
    let project = Project::new();
    for name in ["conf/both.md", "both.md", "root.md", "home/mine.md"] {
        project.write(name, name);
    }
    for (path, text) in
        [("both.md", "conf/both.md"), ("root.md", "root.md"), ("~/mine.md", "home/mine.md")]
    {
        let team = project.accept(&spec(&format!(
            "[team]; goal = '{path}'; @a; backend = 'claude'; role = '{path}'"
        )));
        assert_eq!(team.goal.as_deref(), Some(text));
        assert_eq!(assistant(&team.agents[0]).role.as_deref(), Some(text));
    }
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let project = Project::new();
    let text =
        spec("[team]; goal = 'f'; @a; backend = 'claude'; role = 'f'; prompt = '''; x; y'''");
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    project.write("f", "one\ntwo\n");
    let clean = project.accept(&text);
    project.write("f", windows("one\ntwo\n"));
    assert_eq!(project.accept(&windows(&text)), clean);
}

#[test]
fn templates_load_in_an_empty_project() {
    let project = Project::new();
    let sizes: Vec<_> =
        TEMPLATES.iter().map(|it| (it.name, project.accept(it.text).agents.len())).collect();
    assert_eq!(sizes, [(DEFAULT, 2), ("standard", 7), ("mixed", 3), ("demo", 3)]);
}
