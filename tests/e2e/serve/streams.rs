//! A stream lasts only as long as the right to it.

use jiff::SignedDuration;
use nbs_store::accounts::Role;

use crate::support::{Notes, PATIENCE, Served, TestTeam, Visitor};

#[test]
fn a_stream_ends_with_its_credential_its_membership_or_its_role() {
    let host = TestTeam::new();
    let served = Served::start(&host);
    host.ok(&["workspace", "create", "acme", "--use"]);
    let open = |it: &Visitor| Notes::open(&served.url, "/api/teams/live", it.secret(), PATIENCE);
    // On a slow machine it may expire before it is used.
    let expiring = open(&served.program(Role::Viewer, SignedDuration::from_secs(2)));
    let [revoked, removed, demoted, bystander] = [(); 4].map(|()| served.user(Role::Admin));
    let mut unaffected = open(&bystander).unwrap();

    let id = &revoked.get("/api/tokens").json()[0]["id"];
    let causes: [(_, &dyn Fn()); 3] = [
        (&revoked, &|| {
            drop(revoked.post("/api/tokens/revoke", serde_json::json!({"id": id})).json())
        }),
        (&removed, &|| drop(host.ok(&["workspace", "remove", "acme", removed.name()]))),
        (&demoted, &|| drop(host.ok(&["workspace", "role", "acme", demoted.name(), "viewer"]))),
    ];
    for (visitor, cause) in causes {
        let mut stream = open(visitor).unwrap();
        cause();
        assert!(stream.is_cut(), "{}", visitor.name());
    }
    assert!(expiring.map_or(true, |mut stream| stream.is_cut()));

    host.up("[[agent]]\nname = 'ann'\ncommand = ['cat']");
    unaffected.next("teams", |teams| teams[0]["name"] == "live").unwrap();
    host.ok(&["workspace", "archive", "acme"]);
    assert!(unaffected.is_cut());
    assert_eq!(bystander.get("/api/access").json()["role"], "viewer");
}
