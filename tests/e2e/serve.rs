//! `nbs serve`: its guard, and the ways to sign in.

use nbs_store::accounts::Role;

use crate::support::{Served, TestTeam};

#[test]
fn a_credential_is_needed_until_it_is_revoked() {
    let team = TestTeam::new();
    let served = Served::start(&team);
    for path in ["/api/me", "/no/such/route", "/api/me/logout"] {
        assert_eq!(served.stranger().get(path).status, 401, "{path}");
    }
    let viewer = served.user(Role::Viewer);
    assert_eq!(viewer.get("/api/me").json()["name"], viewer.name());
    assert_eq!(viewer.get("/api/workspace/members").json()[1]["role"], "viewer");
    assert_eq!(viewer.get("/no/such/route").status, 404);
    served.revoke(&viewer);
    assert_eq!(viewer.get("/api/me").status, 401);
}
