//! The five Honest tools.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::{env, io};

use nbs_store::honest::MAX_SIZE;

use crate::support::{NBS, Terminal, TestTeam, finish};

const TYPES: &str = "type Kind = (Text, Ping); Tags = sequence of String; \
    Body = record case kind : Kind of Text : (content : String); Ping : (); end; \
    Message = record id : LongInt; score : Real; mark : Char; seen : Boolean; \
    tags : Tags; body : Body; end;";
const FIELDS: &str = "body.content=it's\x1b[2J=\n id=+7 score=5 mark=é seen=true tags.1=b tags.0=a \
                      body.kind=Text";

/// A project with the variable `msg` in the file `doc`.
fn project() -> TestTeam {
    let team = TestTeam::new();
    team.write("rules", TYPES);
    let build = format!("honest-build --type=Message --rulebook rules --var-name msg {FIELDS}");
    team.write("doc", run(&team, &build, 0).0);
    team
}

/// The standard output and error of a command line that must give this code.
#[track_caller]
fn run(team: &TestTeam, line: &str, code: i32) -> (String, String) {
    let output = team.run(&Vec::from_iter(line.split(' ')));
    assert_eq!(output.status.code(), Some(code), "{line}: {output:?}");
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()).into()
}

#[test]
fn parse_counts_and_lists() {
    let team = project();
    assert_eq!(run(&team, "honest-parse --rulebook rules", 0).0, "OK: 4 type(s), 0 variable(s)\n");
    assert_eq!(
        run(&team, "honest-parse -v --document doc", 0).0,
        "OK: 4 type(s), 1 variable(s)\n  type Kind = enum\n  type Tags = sequence\n  \
         type Body = record\n  type Message = record\n  var msg : Message\n"
    );
    team.write("alias", "type Byte = Word; var b : Byte = 256;");
    let (listing, warnings) = run(&team, "honest-parse --json alias", 0);
    assert_eq!(
        listing.trim_end(),
        r#"{"types":[{"name":"Byte","kind":"alias"}],"variables":[{"name":"b","type":"Byte"}]}"#
    );
    assert!(warnings.starts_with("warning:1:6: "), "{warnings}");
    assert_eq!(run(&team, "honest-parse -q alias", 0), Default::default());
    assert_eq!(run(&team, "honest-parse -q --rulebook alias", 1), Default::default());
}

#[test]
fn get_descends_until_it_meets_a_scalar() {
    let team = project();
    let get = |paths, code| run(&team, &format!("honest-get doc msg {paths}"), code);
    assert_eq!(get("id score mark seen", 0).0, "7\n5\n\\u00E9\ntrue\n");
    assert_eq!(get("body kind tags 1 body.content", 0).0, "Text\nb\nit's\x1b[2J=\n\n");
    assert_eq!(get("tags.2 id id.x", 1).0, "\n7\n\n");
    let (name, warning) = get("tags", 0);
    assert!(name == "Tags\n" && warning.starts_with("warning"), "{name} {warning}");
    assert_eq!(
        get("--json nothing .", 1).0,
        "null\n{\"id\":7,\"score\":5.0,\"mark\":\"é\",\"seen\":true,\"tags\":[\"a\",\"b\"],\
         \"body\":{\"kind\":\"Text\",\"content\":\"it's\\u001b[2J=\\n\"}}\n"
    );
}

#[test]
fn the_tools_chain_under_their_own_names() {
    let team = project();
    team.ok(&["setup"]);
    let script = r#"PATH="$NBS_HOME/bin:$PATH"
        { echo Here; honest-build --typedef 'type Id = Byte;' --type Id .=7; } |
        honest-extract | honest-fmt -w -d - | honest-get - result ."#;
    let output = finish(team.program("sh").args(["-ec", script]).spawn().unwrap());
    assert_eq!(output.stdout, b"7\n", "{output:?}");

    let document = fs::read_to_string(team.project.join("doc")).unwrap();
    assert_eq!(run(&team, "honest-fmt -w -d doc", 0).0, document);
    let wire = run(&team, "honest-fmt -w -d -w doc", 0).0;
    assert!(wire.starts_with(TYPES) && wire.ends_with(");"), "{wire}");
    assert_eq!(run(&team, "honest-extract doc", 0).0, wire);
}

#[test]
fn failures_have_their_codes_and_causes_and_no_output() {
    let team = project();
    team.write("bad", "\ntype T = U;");
    team.write("marked", format!("\u{feff}{TYPES}"));
    File::create(team.project.join("huge")).unwrap().set_len(MAX_SIZE as u64 + 1).unwrap();
    for (line, code, cause) in [
        ("honest-parse bad", 1, "error:2:10: unknown type"),
        ("honest-parse marked", 1, "error:1:1: Honest forbids a byte order mark"),
        ("honest-parse absent", 1, "error: cannot read \"absent\""),
        ("honest-parse huge", 1, "error: cannot read \"huge\": a document may take only 256 MiB"),
        ("honest-parse --document rules", 1, "error: this is a rulebook"),
        ("honest-parse -q -v doc", 2, "error: the argument"),
        ("honest-parse doc doc", 2, "error: unexpected argument"),
        ("honest-fmt bad", 1, "error:2:10: "),
        ("honest-fmt", 2, "error: the following required"),
        ("honest-get doc other id", 1, "error: there is no variable"),
        ("honest-get doc msg", 2, "error: the following required"),
        ("honest-extract bad", 1, "No valid Honest document found\nerror:2:10: "),
        ("honest-build --type Kind .=Ping", 1, "error: the following required"),
        ("honest-build --type Kind --rulebook doc --typedef x .=Ping", 1, "error: the argument"),
        ("honest-build --type Kid --rulebook doc .=Ping", 1, "error: `Kid` is not"),
        ("honest-build --type Kind --rulebook doc --var-name end .=Ping", 1, "error: `end` cannot"),
        ("honest-build --type Kind --rulebook doc --var-name msg .=Ping", 1, "error: `msg` is a"),
    ] {
        let (out, err) = run(&team, line, code);
        assert!(out.is_empty() && err.starts_with(cause), "{line}: {out} {err}");
    }
}

#[test]
fn a_broken_pipe_is_a_failure() {
    let team = project();
    let (_, writer) = io::pipe().unwrap();
    let mut format = team.program(NBS);
    let output = finish(format.arg0("honest-fmt").arg("doc").stdout(writer).spawn().unwrap());
    assert_eq!(output.status.code(), Some(1), "{output:?}");
}

#[test]
fn a_terminal_gets_no_live_control_sequence() {
    let team = project();
    let mut terminal = Terminal::open(&team, NBS, &["honest-get", "doc", "msg", "body.content"]);
    terminal.wait_for(r"it's\x1b[2J=");
    assert!(terminal.wait_for_exit().success());
}

#[test]
#[ignore = "needs $NBS_SAMPLES"]
fn the_samples_get_their_recorded_verdicts() {
    let team = TestTeam::new();
    let samples = PathBuf::from(env::var_os("NBS_SAMPLES").expect("NBS_SAMPLES is not set"));
    let load = |name: &str| team.write("it", fs::read(samples.join("honest").join(name)).unwrap());
    for (name, types, variables) in [
        ("01-simple-record.honest", 1, 1),
        ("03-variant-records.honest", 3, 2),
        ("04-sequences.honest", 5, 4),
        ("chars-and-unicode.honest", 1, 1),
        ("primitive-shadow.honest", 1, 1),
        ("session.honest-rulebook", 2, 0),
    ] {
        load(name);
        let (out, err) = run(&team, "honest-parse it", 0);
        assert_eq!(out, format!("OK: {types} type(s), {variables} variable(s)\n"));
        assert_eq!(err.starts_with("warning:"), name.contains("shadow"), "{err}");
    }
    for (name, cause) in [
        ("duplicate-enum-member", "duplicate member"),
        ("variant-without-arms", "expected an arm"),
        ("arm-field-clash", "duplicate field"),
        ("byte-range", "0 to 255"),
        ("integer-as-real", "such as 1.0"),
        ("wrong-field-name", "found `wrong`"),
    ] {
        load(&format!("invalid-{name}.honest"));
        assert!(run(&team, "honest-parse it", 1).1.contains(cause), "{name}");
    }
    for (name, code) in [("eval-result-pass.txt", 0), ("eval-result-fail-json.txt", 1)] {
        load(name);
        run(&team, "honest-parse it", 1);
        assert_eq!(run(&team, "honest-extract it", code).0.contains("verdict : Pass;"), code == 0);
    }
}
