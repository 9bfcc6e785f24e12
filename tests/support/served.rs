//! An `nbs serve` on a team's home, and people who call it.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use jiff::SignedDuration;
use nbs_actors::home::Home;
use nbs_actors::login::{Login, WORKSPACE_HEADER};
use nbs_store::accounts::{
    Accounts, Bearer, Create, Invite, Issued, Kind, Link, NewToken, Role, SignOut, WorkspaceId,
};
use serde_json::Value;
use ureq::http::{HeaderMap, Request, Response};

use super::{PATIENCE, Process, Signal, TestTeam};

/// Dropping it stops the server.
pub struct Served {
    /// Such as `http://127.0.0.1:40123`.
    pub url: String,
    /// What it printed at its start.
    pub greeting: String,
    home: Home,
    child: Child,
}

/// Sends requests, with a credential or without.
#[derive(Clone)]
pub struct Visitor {
    pub url: String,
    pub token: Option<Issued>,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Served {
    #[track_caller]
    pub fn start(team: &TestTeam) -> Self {
        Self::with(team, &["--listen", "127.0.0.1:0"])
    }

    /// With these arguments, among which must be `--listen`.
    #[track_caller]
    pub fn with(team: &TestTeam, args: &[&str]) -> Self {
        let mut child =
            team.command(&["serve"]).args(args).stderr(Stdio::inherit()).spawn().unwrap();
        let (mut output, mut greeting) =
            (BufReader::new(child.stdout.take().unwrap()), String::new());
        while !greeting.contains("/link/") && !greeting.contains("serve link") {
            assert_ne!(output.read_line(&mut greeting).unwrap(), 0, "it ended: {greeting}");
        }
        let url = greeting.split_whitespace().nth(2).unwrap().into();
        Self { url, greeting, home: Home::at(&team.home), child }
    }

    pub fn process(&self) -> Process {
        Process::open(self.child.id())
    }

    pub fn accounts(&self) -> Accounts {
        self.home.accounts().unwrap()
    }

    /// Makes one, and does not make it active.
    pub fn workspace(&self, name: &str) -> WorkspaceId {
        let accounts = self.accounts();
        let create = Create { name: name.into(), kind: Kind::Team, description: None, slug: None };
        accounts.answer(&accounts.host().unwrap(), create).unwrap().id
    }

    /// With no credential.
    pub fn stranger(&self) -> Visitor {
        Visitor::at(&self.url)
    }

    /// The host's user, who owns every workspace.
    pub fn owner(&self) -> Visitor {
        let accounts = self.accounts();
        let token = accounts.sign_in(&accounts.host().unwrap().user, Bearer::Terminal).unwrap();
        Visitor { token: Some(token), ..self.stranger() }
    }

    /// A new person, with this role in the home's active workspace.
    pub fn user(&self, role: Role) -> Visitor {
        self.user_in(&self.home.active_workspace().unwrap(), role)
    }

    pub fn user_in(&self, workspace: &WorkspaceId, role: Role) -> Visitor {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let email = format!("{role}{}@example.com", COUNT.fetch_add(1, Ordering::Relaxed));
        let invite =
            Invite { email: email.parse().unwrap(), role, lifetime: SignedDuration::from_hours(1) };
        let accounts = self.accounts();
        let host = accounts.host().unwrap().in_workspace(workspace.as_str());
        let (_, link) = Link::split(&accounts.answer(&host, invite).unwrap().url).unwrap();
        let token = accounts.redeem(&link, None, Bearer::Terminal).unwrap();
        Visitor { token: Some(token), ..self.stranger() }
    }

    /// With a token that the host's user has made, for the home's active workspace.
    pub fn program(&self, role: Role, lifetime: SignedDuration) -> Visitor {
        let (accounts, workspace) = (self.accounts(), self.home.active_workspace().unwrap());
        let host = accounts.host().unwrap().in_workspace(workspace.as_str());
        let token = accounts.answer(&host, NewToken { label: "test".into(), role, lifetime });
        Visitor { token: Some(token.unwrap()), ..self.stranger() }
    }

    /// From outside the server, as a command on the host would.
    pub fn revoke(&self, visitor: &Visitor) {
        let accounts = self.accounts();
        let caller = accounts.authenticate(&visitor.secret().into()).unwrap();
        accounts.answer(&caller, SignOut).unwrap();
    }

    /// Leaves another home as `sb auth login` would, with this workspace active.
    pub fn log_in(&self, machine: &TestTeam, visitor: &Visitor, workspace: &WorkspaceId) {
        let (home, token) = (Home::at(&machine.home), visitor.token.clone().unwrap());
        Login { server: self.url.parse().unwrap(), token }.save(&home).unwrap();
        home.activate_workspace(workspace).unwrap();
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let process = self.process();
        process.signal(Signal::TERM);
        let has_left = process.exits_in_time();
        process.signal(Signal::KILL);
        let _ = self.child.wait();
        assert!(has_left || std::thread::panicking(), "the server ignored TERM");
    }
}

impl Visitor {
    pub fn at(url: &str) -> Self {
        Self { url: url.into(), token: None, headers: Vec::new() }
    }

    pub fn secret(&self) -> &str {
        self.token.as_ref().expect("a stranger has none").secret.reveal()
    }

    pub fn name(&self) -> &str {
        self.token.as_ref().expect("a stranger has none").user.name.as_str()
    }

    /// The same, but with this header on each request, in place of any that it had.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut visitor = self.clone();
        visitor.headers.push((name.into(), value.into()));
        visitor
    }

    /// A later one replaces an earlier one of its name.
    pub fn headers(&self) -> impl Iterator<Item = (String, String)> {
        let bearer = self.token.iter().map(|it| format!("Bearer {}", it.secret.reveal()));
        bearer.map(|value| ("authorization".into(), value)).chain(self.headers.clone())
    }

    pub fn within(&self, workspace: &WorkspaceId) -> Self {
        self.with(WORKSPACE_HEADER, workspace.as_str())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, "")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, &body.to_string())
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &str) -> Answer {
        let (head, body) = self.open(method, path, body).into_parts();
        let mut text = String::new();
        body.into_reader().read_to_string(&mut text).unwrap();
        Answer { status: head.status.into(), headers: head.headers, text }
    }

    /// Returns with the head, so the body may be a stream.
    #[track_caller]
    pub fn open(&self, method: &str, path: &str, body: &str) -> Response<ureq::Body> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let mut request = request.header("content-type", "application/json").body(body).unwrap();
        for (name, value) in self.headers() {
            let name = ureq::http::HeaderName::try_from(name).unwrap();
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
        let config = config.http_status_as_error(false).timeout_global(Some(PATIENCE));
        config.build().new_agent().run(request).unwrap()
    }
}

impl Answer {
    /// Of one that must be a success.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name}: {self:?}")).to_str().unwrap()
    }
}
