//! Every route, store call and MCP tool, tried by every kind of caller. Each table is held against
//! the product's own list, so nothing can be added without a row here.

mod calls;
mod routes;
mod tools;

use std::cell::Cell;
use std::collections::BTreeSet;

use jiff::SignedDuration;
use nbs_store::accounts::{Role, WorkspaceId};
use serde_json::json;

use crate::inbox::awakened;
use crate::support::{Served, TestTeam, Visitor};

/// It is in all that the workspace holds, and must reach nobody outside.
const CANARY: &str = "canary";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    Stranger,
    /// An owner, once.
    Revoked,
    /// An owner of another workspace, who asks for this one.
    Outsider,
    /// The same, in their own workspace, who asks for this one's team and agents.
    Neighbour,
    /// With a token that an owner made.
    Program(Role),
    Person(Role),
}

/// Those who may change nothing come first.
const CAST: [Who; 10] = [
    Who::Stranger,
    Who::Revoked,
    Who::Outsider,
    Who::Neighbour,
    Who::Program(Role::Viewer),
    Who::Person(Role::Viewer),
    Who::Person(Role::Member),
    Who::Program(Role::Admin),
    Who::Person(Role::Admin),
    Who::Person(Role::Owner),
];

/// A workspace with a team, an identity that runs on the host (`hosted`), and one that does not
/// (`own`).
struct Stage {
    served: Served,
    host: TestTeam,
    workspace: WorkspaceId,
    other: WorkspaceId,
    owner: Visitor,
    count: Cell<u32>,
}

impl Stage {
    fn new() -> Self {
        let host = TestTeam::new();
        let served = Served::with(&host, &["--listen", "0", "--origin", "https://nbs.example.com"]);
        let (workspace, other) = (served.workspace(CANARY), served.workspace("other"));
        host.ok(&["workspace", "use", CANARY]);
        host.up("[[agent]]\nname = 'ann'\ncommand = ['cat']");
        host.say("someone", CANARY);
        host.ok(&["task", "add", CANARY]);
        awakened(&host, "hosted").call("remember", json!({"content": CANARY})).unwrap();
        host.ok(&["agent", "send", "hosted", CANARY]);
        let owner = served.owner();
        let paper = json!({"name": CANARY, "text": CANARY, "author": {"person": "me"}});
        owner.post("/api/store/save_paper", paper).json();
        owner.post("/api/store/enrol", json!({"agent": "own"})).json();
        Self { served, host, workspace, other, owner, count: Cell::new(0) }
    }

    fn visitor(&self, who: Who) -> Visitor {
        match who {
            Who::Stranger => self.served.stranger(),
            Who::Revoked => {
                let visitor = self.served.user(Role::Owner);
                self.served.revoke(&visitor);
                visitor
            }
            Who::Outsider => self.visitor(Who::Neighbour).within(&self.workspace),
            Who::Neighbour => self.served.user_in(&self.other, Role::Owner),
            Who::Program(role) => self.served.program(role, SignedDuration::from_hours(1)),
            Who::Person(role) => self.served.user(role),
        }
    }

    /// Has each caller try everything, and reports all the faults together.
    fn audition(&self, faults_of: impl Fn(Who) -> Vec<String>) {
        let before = self.contents();
        let mut faults = Vec::new();
        for who in CAST {
            faults.extend(faults_of(who).iter().map(|fault| format!("{who:?}: {fault}")));
            if who.role().is_none_or(|role| role == Role::Viewer) && self.contents() != before {
                faults.push(format!("{who:?} changed the workspace"));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        assert_ne!(self.contents(), before, "nobody could change anything");
    }

    fn contents(&self) -> String {
        let query = json!({"id": 0, "limit": 200, "agent": "hosted"});
        let calls =
            ["agents", "documents", "papers", "sessions", "inbox", "reminders", "memories_after"];
        let store =
            calls.map(|call| self.owner.post(&format!("/api/store/{call}"), query.clone()).json());
        let status = self.host.status();
        let team = (
            status.paused,
            status.agents[0].pid,
            self.host.chat(),
            self.host.id().tasks().read().unwrap().tasks().len(),
        );
        format!("{store:?} {team:?}")
    }

    fn next_number(&self) -> u32 {
        self.count.replace(self.count.get() + 1)
    }
}

impl Who {
    /// In the stage's workspace.
    fn role(self) -> Option<Role> {
        match self {
            Self::Program(role) | Self::Person(role) => Some(role),
            _ => None,
        }
    }

    /// The status that they get from what needs this role, unless they may have it.
    fn refusal(self, needed: Role) -> Option<u16> {
        match self {
            Self::Stranger | Self::Revoked => Some(401),
            Self::Outsider => Some(403),
            Self::Neighbour => None,
            Self::Program(role) | Self::Person(role) => (role < needed).then_some(403),
        }
    }

    fn may_read(self, answer: &str) -> bool {
        self.role().is_some() || !answer.contains(CANARY)
    }
}

#[track_caller]
fn assert_covers<'a>(
    table: impl IntoIterator<Item = &'a str>,
    all: impl IntoIterator<Item = impl AsRef<str>>,
) {
    let table: BTreeSet<_> = table.into_iter().map(String::from).collect();
    let all: BTreeSet<_> = all.into_iter().map(|it| it.as_ref().to_owned()).collect();
    let odd: Vec<_> = table.symmetric_difference(&all).collect();
    assert!(odd.is_empty(), "these are only in the table, or only in the product: {odd:?}");
}
