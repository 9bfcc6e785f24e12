//! Help, man pages, completions and the schema, each as the program that reads it sees it.

use std::path::Path;
use std::{env, fs};

use crate::support::{NBS, Terminal, TestTeam, finish};

const SPEC: &str = "[[agent]]\nname = 'zebra'\ncommand = ['cat']";

#[test]
fn help_has_a_map_and_examples() {
    let team = TestTeam::new();
    let map = team.ok(&["--help"]);
    assert!(map.contains("Other machines") && !map.replace("hooks", "").contains("hook"), "{map}");
    assert!(map.lines().count() <= 28 && map.lines().all(|line| line.len() <= 80), "{map}");
    for args in [&["team", "kick", "--help"][..], &["nbs-team", "help", "kick"]] {
        assert!(team.ok(args).contains("Examples:\n  nbs-team kick generalist"));
    }
    assert!(team.ok(&["help", "chat"]).contains("\n  nbs-chat send "));
    assert!(team.exits(&["help", "nope"], 4).contains("no command `nope`"));
}

#[test]
fn a_subcommand_is_a_section_of_its_tools_man_page() {
    let team = TestTeam::new();
    team.ok(&["man", "pages"]);
    let page = |name| fs::read_to_string(team.project.join(format!("pages/{name}.1"))).unwrap();
    let text = page("nbs-team").replace(r"\-", "-");
    for part in [".SH \"nbs-team kick\"", "--fresh", "\nnbs-team kick generalist"] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    assert!(page("nbs").contains("honest"));
    assert!(team.exits(&["man", "pages/nbs.1"], 1).contains("cannot make"));
}

#[test]
fn bash_completes_agents() {
    completes("bash", &["--norc"], "source <(nbs completions bash)");
}

#[test]
#[ignore = "needs zsh"]
fn zsh_completes_agents() {
    completes("zsh", &["-f"], "autoload compinit; compinit -uD; source <(nbs completions zsh)");
}

#[test]
#[ignore = "needs fish"]
fn fish_completes_agents() {
    completes("fish", &["--no-config"], "nbs completions fish | source");
}

fn completes(shell: &str, flags: &[&str], setup: &str) {
    let mut team = TestTeam::new();
    let path =
        format!("{}:{}", Path::new(NBS).with_file_name("").display(), env::var("PATH").unwrap());
    let home = team.project.display().to_string();
    for (name, value) in [("PATH", &*path), ("HOME", &home), ("TERM", "xterm")] {
        team.environment.insert(name.into(), value.into());
    }
    team.up(SPEC);
    let runtime = team.runtime();
    team.ok(&["team", "down"]);
    runtime.wait_for_exit();

    let mut terminal = Terminal::open(&team, shell, flags);
    terminal.press(&format!("{setup}; printf 'is %s\\n' ready\n"));
    terminal.wait_for("is ready");
    for (keys, line) in [
        ("nbs team kic\tz\t", "nbs team kick zebra"),
        ("nbs-team logs z\t", "nbs-team logs zebra"),
        ("cd /\nnbs-team --root ~ sto\t", "--root ~ stop"),
    ] {
        terminal.press(keys);
        terminal.wait_for(line);
        terminal.press("\x15");
    }
    terminal.press(&format!("nbs team --root {home} stop z\t"));
    terminal.wait_for("stop zebra");
    assert!(team.daemons("nbs-runtime").is_empty());
}

#[test]
#[ignore = "needs python3-jsonschema"]
fn the_schema_takes_every_template_and_refuses_mistakes() {
    const CHECK: &str = "import json, jsonschema, sys, tomllib
try: jsonschema.validate(tomllib.loads(sys.argv[1]), json.load(open('schema.json')))
except jsonschema.ValidationError as error: print(error.message)";
    let team = TestTeam::new();
    team.write("schema.json", team.ok(&["schema"]));
    let complaint = |spec: &str| {
        let output =
            finish(team.program("/usr/bin/python3").args(["-c", CHECK, spec]).spawn().unwrap());
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    for template in nbs_actors::spec::templates::TEMPLATES {
        assert_eq!(complaint(template.text), "", "{}", template.name);
    }
    for (spec, part) in [
        ("[teem]", "'teem'"),
        ("[team]\ncommand = ['sh']", "'command'"),
        ("[[agent]]\nbackend = 'codex'", "'name' is a required"),
        ("[defaults]\nrestart = 'always'", "'permanent'"),
        ("[defaults]\nenv.PORT = 80", "'string'"),
        ("[workers]\nmax = -1", "minimum"),
    ] {
        assert!(complaint(spec).contains(part), "{spec}: {}", complaint(spec));
    }
}
