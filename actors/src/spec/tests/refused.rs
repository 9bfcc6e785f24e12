use super::{Project, spec};
use crate::spec::load;

/// Each spec has exactly one fault, and its report has both pieces of text.
#[track_caller]
pub fn check(project: &Project, cases: &[(&str, &str, &str)]) {
    let wrong: Vec<_> = cases
        .iter()
        .map(|case| (case, project.refuse(spec(case.0))))
        .filter(|((_, message, help), report)| {
            let is_one_fault = report.matches("--> conf/team.toml:").count() == 1;
            !(is_one_fault && report.contains(message) && report.contains(help))
        })
        .map(|(case, report)| format!("{case:?}\n{report}\n"))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn faults_are_shown_together_in_the_order_of_the_file() {
    let report = Project::new().refuse("[[agent]]\nname = \"a\"\nperiod = 10\ncomand = [\"sh\"]\n");
    let expected = r#"error: expected a duration for `period`, found an integer
 --> conf/team.toml:3:10
  |
3 | period = 10
  |          ^^
  |
  = help: give it a unit: `period = "10s"`

error: unknown key `comand` in [[agent]]
 --> conf/team.toml:4:1
  |
4 | comand = ["sh"]
  | ^^^^^^
  |
  = help: did you mean `command`?"#;
    assert_eq!(report, expected);
}

#[test]
fn independent_faults_of_meaning_are_all_reported() {
    let short = "[team]; goal = 'no'; @a; after = ['c']; @b; command = ['no']; @d; cwd = 'no'";
    assert_eq!(Project::new().refuse(spec(short)).matches("error: ").count(), 4);
}

#[test]
fn the_only_escape_sequences_are_our_colours() {
    let project = Project::new();
    for short in [
        r#"@a; "\u001b[2J" = 1"#,
        r#"@a; cwd = "\u001b[2J""#,
        "@\x1b[2J",
        "@\u{9b}2J",
        r#"@a; args = "\u009b""#,
    ] {
        let error = project.load(spec(short)).unwrap_err();
        assert!(!error.render(false).contains(['\x1b', '\u{9b}']), "{short:?}");
        assert!(error.render(true).contains('\x1b'));
    }
}

#[test]
#[rustfmt::skip]
fn syntax_and_keys() {
    check(&Project::new(), &[
        ("@a; cwd = 'sub", "invalid TOML", "team.toml:3:"),
        ("@a; cwd = sub", "invalid TOML", "quoted"),
        ("@a; cwd = “sub”", "invalid TOML", "straight quotes"),
        ("@a; cwd\u{a0}= 'sub'", "invalid TOML", "no-break spaces"),
        ("@a; cwd = 'sub'\rargs = []", "invalid TOML", "LF or CRLF"),
        ("```toml; @a; ```", "invalid TOML", "Markdown fence"),
        ("@a; name = 'b'", "duplicate key", "team.toml:3:1"),
        ("[agent]; name = 'a'", "expected an array of tables", "`[[agent]]`"),
        ("[agent]; name = 'a'; [agent]; name = 'b'", "invalid TOML", "`[[agent]]`"),
        ("[[team]]; @a", "expected a table", "`[team]`"),
        ("[[agents]]; name = 'a'", "unknown key `agents`", "did you mean `agent`?"),
        ("[[agent]]; nmae = 'a'", "unknown key `nmae`", "did you mean `name`?"),
        ("[[agent]]; cwd = '.'", "this agent has no name", "name = "),
        ("@a; max-restarts = 1", "unknown key", "did you mean `max_restarts`?"),
        ("@a; colour = 1", "unknown key", "expected one of `name`, `backend`"),
        ("@a; goal = 'g'", "`goal` does not belong in [[agent]]", "under [team]"),
        ("model = 'm'; @a", "does not belong at the top level", "[defaults] or [[agent]]"),
        ("[defaults]; name = 'a'; @a", "does not belong in [defaults]", "[[agent]]"),
    ]);
}

#[test]
#[rustfmt::skip]
fn values() {
    check(&Project::new(), &[
        ("@a; command = 'cargo test'", "found a string", r#"command = ["cargo", "test"]"#),
        ("@a; command = 'a | b'", "found a string", r#"["sh", "-c", "a | b"]"#),
        ("@a; command = []", "names no program", "command = ["),
        ("@a; command = ['sleep', 1]", "found an integer", "in quotes"),
        ("@a; after = 'b, c'", "found a string", r#"after = ["b", "c"]"#),
        ("@a; backend = 'cluade'", "unknown value `cluade`", "did you mean `claude`?"),
        ("@a; restart = 'always'", "unknown value", "`permanent`, `transient`, `temporary`"),
        ("@a; restart = true", "found a boolean", "`permanent`"),
        ("[team]; strategy = 'One-For-All'; @a", "unknown value", "`one_for_all`?"),
        ("@a; notify = 'yes'", "expected a boolean", "`true` or `false`"),
        ("@a; max_restarts = '5'", "expected an integer", "without quotes"),
        ("@a; max_restarts = -1", "out of range", "from 0"),
        ("@a; max_restarts = 99999999999999999999", "out of range", "from 0"),
        ("@a; backoff = 0.5", "found a float", r#""0.5s""#),
        ("@a; period = '10'", "not a usable duration", r#""10s""#),
        ("@a; period = 'soon'", "not a usable duration", r#""1h 30m""#),
        ("@a; period = '1 month'", "not a usable duration", r#""2d""#),
        ("@a; period = '99999999999999999999h'", "not a usable duration", r#""2d""#),
        ("@a; period = '366d'", "too long", r#""365d""#),
        ("@a; period = '-1s'", "negative", r#""10s""#),
        ("@a; cool_off = '0s'", "is zero", "longer"),
        ("@a; cwd = ''", "is empty", "remove it"),
        (r#"@a; args = ["\u0000"]"#, "NUL", "remove it"),
        ("@a; env = ['A=1']", "expected a table", "env = {"),
        ("@a; env.PORT = 80", "for `PORT`", "in quotes"),
        ("@a; env.'A=B' = ''", "cannot name a variable", "no `=`"),
        (r#"@a; env."\u0000" = ''"#, "cannot name a variable", "NUL"),
        ("@a; env.NBS_HANDLE = 'b'", "set by the runtime", "remove it"),
    ]);
}

#[test]
#[rustfmt::skip]
fn names() {
    check(&Project::new(), &[
        ("", "no agents", "nbs-team init"),
        ("@a; @a", "`a` is used twice", "first used here"),
        ("@a; @A", "`A` is used twice", "more than case"),
        ("%a; @a", "`a` is used twice", "team.toml:4:8"),
        ("@code review", "contains ` `", "`code-review`"),
        ("@../x", "contains `.`", "`x`"),
        ("@é", "contains `é`", "ASCII"),
        ("@-a", "starts with `-`", "`a`"),
        (&format!("@{}", "a".repeat(64)), "has 64 characters", "up to 63"),
        ("@Team", "reserved", "`sidecar`, `nbs-chat`"),
        ("[team]; operator = 'sidecar'; @a", "reserved", "choose another"),
        ("[team]; operator = 'A'; @a", "used twice", "rename"),
        ("@login; @operator", "the operator's handle", "operator = "),
        ("[team]; name = '..'; @a", "starts with `.`", "`_-.`"),
        ("[team]; name = 'a/b'; @a", "contains `/`", "`a-b`"),
    ]);
}

#[test]
#[rustfmt::skip]
fn groups_and_order() {
    check(&Project::new(), &[
        ("@coder; @a; after = ['codre']", "is called `codre`", "did you mean `coder`?"),
        ("@a; @b; after = ['A']", "is called `A`", "did you mean `a`?"),
        ("@a; after = ['a']", "cycle: a -> a", "remove one"),
        ("@a; after = ['b']; @b; after = ['c']; @c; after = ['a']", "a -> b -> c -> a", "part of"),
        ("%g; members = ['a']; @a; after = ['g']", "cycle: a -> a", "`after`"),
        ("[defaults]; command = ['sh']; after = ['a']; @a; after = ['b']; @b", "a -> b -> a", ""),
        ("[team]; strategy = 'rest_for_one'; @a; after = ['c']; @b; @c", "a -> c -> b -> a", "`b` after `a`"),
        (
            "%g; strategy = 'one_for_all'; members = ['h', 'c']; %h; members = ['a', 'b']
             ; @a; @b; after = ['x']; @c; @x; after = ['c']",
            "b -> x -> c -> b",
            "`c` after `h`",
        ),
        ("%g; members = ['nobody']; @a", "is called `nobody`", "[[agent]]"),
        ("@a; group = 'nowhere'", "is called `nowhere`", "[[group]]"),
        ("@a; @b; group = 'a'", "`a` is not a group", "`after`"),
        ("%g; @a", "`g` has no agents", "`members`"),
        ("%g; members = ['a', 'a']; @a", "already in the group `g`", "keep one"),
        ("%g; members = ['a']; %h; @a; group = 'h'", "already in the group `g`", "keep one"),
        ("%g; members = ['h', 'a']; %h; members = ['g']; @a", "inside itself: g -> h -> g", "take"),
        ("%g; group = 'g'; @a", "inside itself: g -> g", "take"),
        ("%g; members = ['a']; period = '1m'; @a", "no effect", "add `max_restarts`"),
    ]);
}

#[test]
#[rustfmt::skip]
fn programs_and_files() {
    let project = Project::new();
    project.write("script", "text");
    project.write("bin/unmarked", "text");
    project.write("empty.md", "\n");
    project.write("latin.md", b"one\ncaf\xe9");
    check(&project, &[
        ("[defaults]; @a", "nothing to run", "backend = "),
        ("@a; backend = 'claude'; command = ['sh']", "both set", "keep one"),
        ("@a; model = 'm'", "`model` does not apply", "`backend`"),
        ("@a; backend = 'claude'; notify = false", "only to a plain command", "remove it"),
        ("@a; command = ['absent']", "not on the PATH", "install it"),
        ("[defaults]; command = ['absent']; @a; @b", "not on the PATH", "team.toml:2:12"),
        ("@a; command = ['sh -c x']", "not on the PATH", "its own string"),
        ("@a; command = ['run']; cwd = 'sub'", "not on the PATH", "`./run`"),
        ("@a; command = ['./run']", "does not exist", "relative to"),
        ("@a; command = ['./nbs-x']", "does not exist", "relative to"),
        ("@a; command = ['./sub']", "is a directory", "relative to"),
        ("@a; command = ['./script']", "not executable", "chmod +x"),
        ("@a; command = ['unmarked']", "not executable", "`bin/unmarked`"),
        ("@a; backend = 'claude'; env.PATH = '$PATH'", "`claude` is not on", "no variable is expanded"),
        ("@a; cwd = 'absent'", "`absent` does not exist", "create"),
        ("@a; cwd = 'script'", "is not a directory", "`cwd`"),
        ("@a; backend = 'claude'; role = 'superviser'", "does not exist", "`supervisor`?"),
        ("@a; backend = 'claude'; role = 'absent.md'", "does not exist", "spec's directory"),
        ("[team]; goal = 'Fix the build'; @a", "does not exist", "path of a file"),
        ("[team]; goal = 'sub'; @a", "is a directory", "text file"),
        ("[team]; goal = 'empty.md'; @a", "is empty", "write the goal"),
        ("[team]; goal = 'latin.md'; @a", "from line 2", "save it as UTF-8"),
    ]);
}

#[test]
fn specs_that_cannot_be_read() {
    let project = Project::new();
    for (path, message, help) in [
        (project.path("absent.toml"), "does not exist", "nbs-team init"),
        (project.path("sub"), "is a directory", "sub/team.toml"),
        (project.write("utf16.toml", b"\xff\xfe[\0"), "not UTF-8", "save it as UTF-8"),
        (project.write("empty.toml", ""), "no agents", "[[agent]]"),
    ] {
        let report = load(&path, project.dir.path()).unwrap_err().to_string();
        assert!(report.contains(message) && report.contains(help), "{report}");
    }
}
