//! `sb workspace`, on the host and against a server.

use nbs_store::accounts::Role;
use serde_json::{Value, json};

use super::auth::paste;
use super::{browser, link_in};
use crate::scripts::assert_has;
use crate::support::{Served, TestTeam};

/// `sb workspace` with these words.
#[track_caller]
fn workspace(machine: &TestTeam, line: &str, code: i32) -> String {
    let words = shlex::split(line).unwrap();
    let args = ["sb", "workspace"].into_iter().chain(words.iter().map(String::as_str));
    machine.exits(&args.collect::<Vec<_>>(), code)
}

#[track_caller]
fn column(machine: &TestTeam, line: &str, key: &str) -> Vec<String> {
    let field = |row| serde_json::from_str::<Value>(row).unwrap()[key].as_str().unwrap().into();
    workspace(machine, &format!("{line} --json"), 0).lines().map(field).collect()
}

/// A machine that is logged in as a new member of `acme`.
fn join(inviter: &TestTeam, name: &str, role: Role) -> TestTeam {
    let machine = TestTeam::new();
    paste(
        &machine,
        &workspace(inviter, &format!("invite acme {name}@example.com --role {role}"), 0),
        0,
    );
    machine
}

fn make_choose_and_archive(machine: &TestTeam) {
    let slugs = |line| column(machine, line, "slug");
    assert_eq!(workspace(machine, "current", 0), "personal\n");
    workspace(machine, "create 'Acme Labs!' --description 'Rockets, mostly' --use", 0);
    workspace(machine, "create Diary --type personal --slug notes", 0);
    assert_has(&workspace(machine, "list", 0), &["* acme-labs  Acme Labs!", "Rockets, mostly"]);
    assert_eq!(slugs("list --type personal"), ["personal", "notes"]);
    let id = column(machine, "list --type team", "id").remove(0);
    assert_eq!(workspace(machine, "current", 0).trim(), id);
    workspace(machine, "use notes", 0);
    assert_has(&workspace(machine, &format!("use {id}"), 0), &["Using acme-labs"]);
    assert_eq!(column(machine, "members", "role"), ["owner"]);

    assert_has(&workspace(machine, "archive acme-labs", 0), &["Using personal"]);
    assert_eq!(slugs("list"), ["personal", "notes"]);
    assert_eq!(slugs("list --all"), ["personal", "acme-labs", "notes"]);
    assert_has(&workspace(machine, "use acme-labs", 1), &["unarchive acme-labs"]);
    workspace(machine, "invite acme-labs a@example.com", 1);
    workspace(machine, "unarchive acme-labs", 0);
    workspace(machine, "use acme-labs", 0);

    for (line, code, cause) in [
        ("use nowhere", 2, "no workspace"),
        ("remove notes nobody", 2, "is not in"),
        ("create Notes", 4, "is taken"),
        ("create 日本", 4, "--slug"),
        ("create x --slug ../x", 4, "no slug"),
        (&format!("create x --slug {id}"), 4, "no slug"),
        ("create 'a\u{1b}[2J'", 4, "one line"),
        ("invite notes nobody", 4, "no email"),
        ("invite notes a@example.com --expires 31d", 4, "30d"),
        ("invite notes a@example.com --role boss", 4, "viewer"),
        ("archive personal", 4, "cannot be archived"),
        ("leave notes", 4, "last owner"),
    ] {
        assert_has(&workspace(machine, line, code), &[cause]);
    }
}

#[test]
fn workspaces_need_no_login() {
    make_choose_and_archive(&TestTeam::new());
}

#[test]
fn with_a_login_the_same_commands_act_on_the_server() {
    let (host, machine) = (TestTeam::new(), TestTeam::new());
    let served = Served::start(&host);
    paste(&machine, &served.greeting, 0);
    make_choose_and_archive(&machine);
    assert_has(&workspace(&host, "list", 0), &["* personal", "acme-labs"]);
    assert!(!machine.home.join("accounts").exists());
}

#[test]
fn nobody_reaches_above_their_own_role() {
    let host = TestTeam::new();
    let served = Served::start(&host);
    served.workspace("Acme");
    let (owner, admin) = (join(&host, "owner", Role::Owner), join(&host, "admin", Role::Admin));
    let member = join(&admin, "member", Role::Member);
    workspace(&owner, "invite acme heir@example.com --role owner", 0);
    for line in [
        "invite acme a@example.com --role owner",
        "invite acme heir@example.com",
        "role acme admin owner",
        "role acme owner viewer",
        "remove acme owner@example.com",
        "archive acme",
    ] {
        assert_has(&workspace(&admin, line, 1), &["needs the role owner"]);
    }
    assert_has(&workspace(&member, "create Mine", 1), &["needs the role admin"]);
    member.exits(&["sb", "auth", "token", "mine", "--role", "admin"], 1);
    assert_has(&workspace(&admin, "members", 0), &["heir@example.com"]);
    assert!(!workspace(&member, "members", 0).contains("heir"));

    let keeper = column(&member, "members", "name").remove(0);
    assert_has(&workspace(&owner, &format!("remove acme {keeper}"), 4), &["last owner"]);
    assert_has(&workspace(&owner, &format!("role acme {keeper} admin"), 4), &["last owner"]);
    workspace(&admin, "role acme member viewer", 0);
    workspace(&admin, "leave acme", 0);
    assert_eq!(column(&member, "members", "role"), ["owner", "owner", "viewer"]);
    workspace(&owner, "remove acme member", 0);
    workspace(&member, "members acme", 2);

    workspace(&owner, "create Theirs", 0);
    assert_eq!(column(&host, "members theirs", "name"), [&keeper, "owner"]);
}

#[test]
fn an_invitation_ends_with_its_use_its_time_or_its_inviters_role() {
    let host = TestTeam::new();
    let served = Served::start(&host);
    served.workspace("Acme");
    let admin = join(&host, "admin", Role::Admin);
    let invite = |machine, rest| link_in(&workspace(machine, &format!("invite acme {rest}"), 0));
    let works = |link: &str| served.stranger().get(link).status == 200;

    assert!(!works(&invite(&host, "a@example.com --expires 1ms")));
    let (replaced, used) = (invite(&host, "a@example.com"), invite(&host, "a@example.com"));
    let (withdrawn, orphaned) = (invite(&host, "b@example.com"), invite(&admin, "c@example.com"));
    assert_eq!(
        [&replaced, &used, &withdrawn, &orphaned].map(|it| works(it)),
        [false, true, true, true]
    );
    browser(&served, &used);
    workspace(&host, "remove acme B@example.com", 0);
    workspace(&host, "role acme admin member", 0);
    assert_eq!([&used, &withdrawn, &orphaned].map(|it| works(it)), [false; 3]);
    assert_has(&workspace(&host, "invite acme a@example.com", 4), &["a member already"]);

    let namesake = browser(&served, &invite(&host, "a@example.org"));
    assert_eq!(namesake.get("/api/me").json()["name"], json!("a-2"));
}

#[test]
fn an_invitation_is_no_way_into_an_account_that_exists() {
    let host = TestTeam::new();
    let served = Served::start(&host);
    served.workspace("Acme");
    let (admin, member) = (join(&host, "admin", Role::Admin), join(&host, "member", Role::Member));
    workspace(&admin, "create Side", 0);
    let invitation = workspace(&admin, "invite side member@example.com", 0);
    for machine in [&admin, &TestTeam::new()] {
        assert_has(&paste(machine, &invitation, 1), &["only they can accept"]);
    }
    paste(&member, &invitation, 0);
    assert_eq!(column(&member, "list", "slug"), ["acme", "side"]);
}
