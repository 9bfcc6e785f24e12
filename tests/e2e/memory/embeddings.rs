//! Recall by meaning, against a stand-in for Ollama.

use std::fs;

use serde_json::json;

use super::ollama::Ollama;
use super::{client, import, import_texts, recall, user};
use crate::scripts::assert_has;
use crate::support::{TestTeam, finish};

fn beside_ollama() -> (TestTeam, Ollama) {
    let (mut team, ollama) = (user(), Ollama::start());
    team.environment.insert("OLLAMA_BASE_URL".into(), ollama.url().into());
    (team, ollama)
}

fn git(team: &TestTeam, line: &str) -> String {
    let mut git = team.program("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(line.split(' '));
    let output = finish(git.spawn().unwrap());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn install_merges_its_settings_once_the_model_works() {
    let (team, ollama) = beside_ollama();
    git(&team, "init -q");
    git(&team, "commit -q --allow-empty -m Begin");
    git(&team, "worktree add -q other");
    let mine = "# Mine\r\nexport MEMORY_EMBEDDINGS_ENABLED=false\r\nKEY='a b'";
    let (file, other) = (team.write(".env.local", mine), team.project.join("other/.env.local"));
    assert_has(&team.exits(&["sb", "memory", "install", "--skip-pull"], 1), &["try pulling"]);
    assert_has(&team.exits(&["memory", "install", "--model", "unknown"], 1), &["does not exist"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), mine);

    team.ok(&["sb", "memory", "install"]);
    assert!(!other.exists());
    team.ok(&["sb", "memory", "install", "--all", "--skip-pull"]);
    assert_eq!(ollama.state.lock().models, ["mxbai-embed-large"]);
    let ours =
        format!("MEMORY_EMBEDDING_MODEL=mxbai-embed-large\nOLLAMA_BASE_URL={}\n", ollama.url());
    let merged = format!("{}\n{ours}", mine.replace("false", "true"));
    assert_eq!(fs::read_to_string(&file).unwrap(), merged);
    assert_eq!(
        fs::read_to_string(other).unwrap(),
        format!("MEMORY_EMBEDDINGS_ENABLED=true\n{ours}")
    );
    assert!(!git(&team, "status --short").contains(".env.local"));

    let open_quote = "KEY=\"never closed\n";
    team.write(".env.local", open_quote);
    assert_has(&team.exits(&["memory", "install"], 1), &["not closed"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), open_quote);
}

#[test]
fn meaning_is_fused_with_text_which_remains_when_ollama_is_down_or_off() {
    let (mut team, ollama) = beside_ollama();
    team.ok(&["memory", "install"]);
    team.environment.remove(std::ffi::OsStr::new("OLLAMA_BASE_URL"));
    for text in ["walk the puppy", "walk to work", "the puppy sleeps", "wash the car"] {
        team.ok(&["memory", "remember", text]);
    }
    team.ok(&["memory", "remember", "-a", "bob", "my dog"]);
    let fused = recall(&team, &["dog", "walk"]);
    assert_eq!(fused, ["walk the puppy", "the puppy sleeps", "walk to work"]);
    assert_eq!(recall(&team, &["the", "automobile"])[0], "wash the car");
    team.ok(&["memory", "forget", "3"]);
    assert_eq!(recall(&team, &["dog"]), ["walk the puppy"]);

    ollama.state.lock().is_down = true;
    assert_has(&team.ok(&["memory", "remember", "a dog"]), &["memory 6", "sb memory backfill"]);
    let fallback = ["> a dog", "searched by text alone", "ollama serve"];
    assert_has(&team.ok(&["memory", "recall", "dog"]), &fallback);
    assert_has(&client(&team, "ann").call("recall", json!({"query": "dog"})).unwrap(), &fallback);

    ollama.state.lock().is_down = false;
    let settings = fs::read_to_string(team.project.join(".env.local")).unwrap();
    team.write(".env.local", settings + "MEMORY_EMBEDDINGS_ENABLED=false\n");
    assert_eq!(recall(&team, &["dog"]), ["a dog"]);
    assert_has(&team.exits(&["memory", "backfill"], 1), &["sb memory install"]);
}

#[test]
fn backfill_logs_its_progress_and_goes_on_past_a_refusal() {
    let (team, ollama) = beside_ollama();
    import_texts(&team, &["odd", "wash the car"]);
    import(&team, (0..40).map(|n| json!({"content": format!("note {n}")})));
    team.ok(&["memory", "install"]);
    assert!(recall(&team, &["automobile"]).is_empty());

    ollama.state.lock().refuses = Some("odd");
    assert_has(&team.exits(&["sb", "memory", "backfill"], 1), &["32/42", "Embedded 41 of 42"]);
    let log = fs::read_dir(team.home.join(".ink/logs/jobs")).unwrap().next().unwrap().unwrap();
    assert!(log.file_name().to_str().unwrap().starts_with("memory-backfill-"));
    assert_has(&fs::read_to_string(log.path()).unwrap(), &["Memory 1: ", "too long", "42/42"]);
    assert_eq!(recall(&team, &["automobile"]), ["wash the car"]);

    let again = ["sb", "memory", "backfill", "--log-file", "job.log"];
    ollama.state.lock().is_down = true;
    team.exits(&again, 1);
    let mut state = ollama.state.lock();
    (state.is_down, state.refuses, state.embedded) = (false, None, Vec::new());
    drop(state);
    team.ok(&again);
    assert_eq!(ollama.state.lock().embedded, ["odd"]);
    let log = fs::read_to_string(team.project.join("job.log")).unwrap();
    assert_has(&log, &["Failed: Ollama does not answer", "Embedded 1 of 1"]);
}
