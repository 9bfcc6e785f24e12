//! Keeps a real CLI away from the network, and from the files and login of whoever runs the tests.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};

use crate::mock::Mock;

/// Names the scratch directory in the copy of a test that runs inside the namespaces.
const SCRATCH_VARIABLE: &str = "NBS_TEST_SANDBOX";

/// The CLIs that `tests/clis/package.json` pins.
const CLIS: &[&str] = &["claude", "codex", "gemini"];

/// The user's own configuration, which must never be edited.
const SETTINGS: &[(&str, &str)] = &[
    (".claude/settings.json", r#"{"theme":"dark"}"#),
    (".codex/config.toml", CODEX_CONFIG),
    (".gemini/settings.json", GEMINI_SETTINGS),
];

const GEMINI_SETTINGS: &str = r#"{
    // It allows comments.
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": false}
}"#;

const CODEX_CONFIG: &str = r#"
openai_base_url = "http://127.0.0.1:4545/v1"
chatgpt_base_url = "http://127.0.0.1:4545/backend-api/"
analytics.enabled = false
features.plugins = false
features.apps = false
features.enable_request_compression = false

[tui]
"#;

/// Made-up stored logins, and what the CLIs write for themselves.
const STATE: &[(&str, &str)] = &[
    (".claude.json", r#"{"hasCompletedOnboarding":true}"#),
    (
        ".claude/.credentials.json",
        r#"{"claudeAiOauth":{"accessToken":"sk-ant-oat01-made-up","refreshToken":"sk-ant-ort01-made-up",
        "expiresAt":4102444800000,"scopes":["user:inference","user:profile"],"subscriptionType":"max"}}"#,
    ),
    (".gemini/.env", "GEMINI_API_KEY=made-up-key\n"),
    // The token is an unsigned JWT that names the plan `plus` and the account `acct`.
    (
        ".codex/auth.json",
        r#"{"auth_mode":"chatgpt","last_refresh":"2099-01-01T00:00:00Z","tokens":{"account_id":"acct",
        "access_token":"made-up","refresh_token":"made-up","id_token":
        "eyJhbGciOiJub25lIn0.eyJlbWFpbCI6InRAZXhhbXBsZS5jb20iLCJleHAiOjQxMDI0NDQ4MDAsImh0dHBzOi8vYXBpLm9wZW5haS5jb20vYXV0aCI6eyJjaGF0Z3B0X3BsYW5fdHlwZSI6InBsdXMiLCJjaGF0Z3B0X2FjY291bnRfaWQiOiJhY2N0In19.x"}}"#,
    ),
];

/// Runs as process 1. Only the namespace's root may raise the loopback interface, but the CLIs
/// treat root specially, so the test becomes an ordinary user. The shell stays to reap orphans.
///
/// Codex keeps `/tmp/codex-daemon-UID` whatever `TMPDIR` says, and runs no command if another user
/// has made it. So /tmp is replaced by one with only the entries that are named before `--`.
const INIT: &str = r#"
set -e
PATH="$PATH:/usr/sbin:/sbin" ip link set lo up
new=$NBS_TEST_SANDBOX/new-tmp
mkdir "$new"
mount -n -t tmpfs tmpfs "$new"
while [ "$1" != -- ]; do
    mkdir -p "$new/$1"
    mount -n --rbind "/tmp/$1" "$new/$1"
    shift
done
mount -n --move "$new" /tmp
unshare --map-user=1000 --map-group=1000 "$@"
exit
"#;

/// A scratch home and git project, inside a network namespace that has only loopback.
pub struct Sandbox {
    pub home: PathBuf,
    /// Has one commit. No CLI has been told to trust it.
    pub project: PathBuf,
    scratch: PathBuf,
    clis: PathBuf,
}

/// Runs the calling test again in network, mount and process namespaces of its own, and `test` there.
/// Every process that it started ends with it. This must be the whole body of the test.
pub fn run(test: impl FnOnce(&Sandbox) -> Result<()>) -> Result<()> {
    let clis = installed_clis()?;
    match env::var_os(SCRATCH_VARIABLE) {
        Some(scratch) => test(&Sandbox::prepare(scratch.into(), clis)?),
        None => rerun_in_namespaces(&clis),
    }
}

impl Sandbox {
    /// A command that runs in the project with [`Self::environment`] and nothing else.
    pub fn command(&self, program: impl AsRef<OsStr>, mock: &Mock) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.environment(mock));
        command.current_dir(&self.project).stdin(Stdio::null());
        command
    }

    /// The whole environment of a user whose CLIs talk to `mock`.
    pub fn environment(&self, mock: &Mock) -> BTreeMap<&'static str, OsString> {
        let mut path = self.clis.clone().into_os_string();
        path.push(":/usr/local/bin:/usr/bin:/bin");
        BTreeMap::from([
            ("PATH", path),
            ("HOME", self.home.clone().into()),
            ("NBS_HOME", self.home.join(".nbs").into()),
            ("TMPDIR", self.scratch.join("tmp").into()),
            ("USER", "tester".into()),
            ("LOGNAME", "tester".into()),
            ("SHELL", "/bin/bash".into()),
            ("LANG", "C.UTF-8".into()),
            ("TERM", "xterm-256color".into()),
            ("ANTHROPIC_BASE_URL", mock.url().into()),
            ("CLAUDE_CODE_MAX_RETRIES", "1".into()),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
            ("CODEX_REFRESH_TOKEN_URL_OVERRIDE", format!("{}/oauth/token", mock.url()).into()),
            ("GOOGLE_GEMINI_BASE_URL", mock.url().into()),
            ("DISABLE_AUTOUPDATER", "1".into()),
            ("DISABLE_TELEMETRY", "1".into()),
        ])
    }

    fn prepare(scratch: PathBuf, clis: PathBuf) -> Result<Self> {
        let (home, project) = (scratch.join("home"), scratch.join("project"));
        for directory in [&home, &project, &scratch.join("tmp")] {
            fs::create_dir(directory)?;
        }
        for (name, content) in SETTINGS.iter().chain(STATE) {
            let path = home.join(name);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)?;
        }
        fs::write(home.join(".gitconfig"), "[user]\nname = tester\nemail = tester@example.com\n")?;

        let sandbox = Self { home, project, scratch, clis };
        sandbox.git(&["init", "--initial-branch=main"])?;
        sandbox.git(&["commit", "--allow-empty", "--message=Start"])?;
        Ok(sandbox)
    }

    /// Without the notes that Codex keeps there for itself.
    pub fn settings(&self) -> Result<Vec<String>> {
        let is_note = |table: &&str| table.starts_with("tui]") || table.starts_with("tui.");
        let read = |name| {
            let text = fs::read_to_string(self.home.join(name))?;
            Ok(text.split("\n[").filter(|table| !is_note(table)).collect())
        };
        SETTINGS.iter().map(|(name, _)| read(name)).collect()
    }

    #[track_caller]
    pub fn wait_for_file(&self, name: &str) {
        let found = crate::support::in_dir(&self.project, || {
            self.project.join(name).exists().then_some(())
        });
        assert!(found.is_some(), "nobody made {name}");
    }

    /// Runs git in the project and returns what it printed.
    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut git = Command::new(which::which("git").context("cannot find git")?);
        git.env_clear().env("HOME", &self.home).current_dir(&self.project);
        let output = git.args(arguments).output()?;
        ensure!(output.status.success(), "git {arguments:?} failed: {output:?}");
        Ok(String::from_utf8(output.stdout)?)
    }
}

fn installed_clis() -> Result<PathBuf> {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clis/node_modules/.bin");
    let directory = env::var_os("NBS_TEST_CLIS").map_or_else(default, PathBuf::from);
    for cli in CLIS {
        ensure!(
            directory.join(cli).is_file(),
            "`{cli}` is not in {}\n\
             help: run `npm install --prefix tests/clis`, or set NBS_TEST_CLIS to a \
             node_modules/.bin directory that has it",
            directory.display(),
        );
    }
    Ok(directory.canonicalize()?)
}

fn rerun_in_namespaces(clis: &Path) -> Result<()> {
    let thread = thread::current();
    let test = thread.name().context("call `sandbox::run` from the test's own thread")?;
    // Codex's sandbox lets anything be written under /tmp, which would hide our mistakes.
    let scratch = tempfile::tempdir_in("/var/tmp")?;
    let program = env::current_exe()?;
    let needed = [&program, clis, Path::new(env!("CARGO_MANIFEST_DIR"))];
    let kept_in_tmp =
        needed.iter().filter_map(|path| path.strip_prefix("/tmp").ok()?.iter().next());
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"])
        .args(["sh", "-c", INIT, "init"])
        .args(kept_in_tmp)
        .arg("--")
        .arg(&program)
        .args([test, "--exact", "--include-ignored", "--nocapture"])
        .env(SCRATCH_VARIABLE, scratch.path().canonicalize()?)
        .output()
        .context("cannot run `unshare`\nhelp: install util-linux")?;
    print!("{}", String::from_utf8_lossy(&output.stdout));
    eprint!("{}", String::from_utf8_lossy(&output.stderr));

    ensure!(
        scratch.path().join("home").exists(),
        "the test did not start in its sandbox\n\
         help: it needs `ip` from iproute2, and permission to create user namespaces"
    );
    ensure!(output.status.success(), "the test failed in its sandbox; its output is above");
    Ok(())
}
