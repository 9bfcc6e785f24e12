//! `nbs serve`: its guard, and the ways to sign in.

mod auth;
mod roles;
mod streams;
mod workspaces;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use nbs_store::accounts::{Link, Role};
use serde_json::json;

use crate::scripts::assert_has;
use crate::support::{NBS, PATIENCE, Served, TestTeam, Visitor};

/// The path of the link in this text.
fn link_in(text: &str) -> String {
    let url = text.split_whitespace().find(|word| word.contains(Link::PATH)).expect(text);
    url[url.find(Link::PATH).unwrap()..].into()
}

/// A browser that has pressed the link's button.
#[track_caller]
fn browser(served: &Served, link: &str) -> Visitor {
    let page = served.stranger().with("origin", &served.url);
    let answer = page.send("POST", link, "");
    assert_eq!(answer.status, 303, "{answer:?}");
    page.with("cookie", answer.header("set-cookie").split(';').next().unwrap())
}

/// A connection on which this has been sent, and perhaps not finished.
fn begin(served: &Served, request: &str) -> TcpStream {
    let mut stream = TcpStream::connect(served.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

fn status_line(stream: &mut TcpStream) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).unwrap();
    String::from_utf8_lossy(&line).into()
}

#[test]
fn a_credential_is_needed_until_it_is_revoked() {
    let team = TestTeam::new();
    let served = Served::start(&team);
    for path in ["/api/me", "/no/such/route", "/api/me/logout"] {
        let answer = served.stranger().get(path);
        assert_eq!(answer.status, 401, "{path}");
        assert_has(answer.header("www-authenticate"), &["Bearer"]);
        assert_has(answer.header("content-security-policy"), &["default-src 'none'"]);
    }
    let viewer = served.user(Role::Viewer);
    assert_eq!(viewer.get("/api/me").json()["name"], viewer.name());
    assert_eq!(viewer.get("/no/such/route").status, 404);
    assert_eq!(viewer.get("/api/me/logout").status, 405);
    let mistyped = format!("Bearer {}x", &viewer.secret()[..viewer.secret().len() - 1]);
    assert_eq!(viewer.with("authorization", &mistyped).get("/api/me").status, 401);
    served.revoke(&viewer);
    assert_eq!(viewer.get("/api/me").status, 401);
}

#[test]
fn the_owners_link_survives_a_preview_and_works_once() {
    let team = TestTeam::new();
    let served = Served::start(&team);
    let link = link_in(&served.greeting);
    for _ in 0..2 {
        let preview = served.stranger().get(&link);
        assert_has(&preview.text, &["<form method=\"post\">"]);
        assert!(!preview.headers.contains_key("set-cookie"));
    }
    let owner = browser(&served, &link);
    assert_eq!(owner.get("/api/workspaces").json()[0]["role"], "owner");
    assert_eq!(served.stranger().send("POST", &link, "").status, 401);

    let (older, newer) = (team.ok(&["serve", "link"]), team.ok(&["serve", "link"]));
    assert_eq!(served.stranger().get(&link_in(&older)).status, 401);
    let second = browser(&served, &link_in(&newer));
    assert_has(second.send("POST", "/logout", "").header("set-cookie"), &["Max-Age=0"]);
    assert_eq!((second.get("/api/me").status, owner.get("/api/me").status), (401, 200));

    drop(served);
    assert!(!Served::start(&team).greeting.contains(Link::PATH));
}

#[test]
fn no_secret_is_on_the_servers_disk() {
    let team = TestTeam::new();
    let served = Served::start(&team);
    let secrets = [link_in(&served.greeting), served.owner().secret().into()];
    for entry in std::fs::read_dir(team.home.join("accounts")).unwrap().flatten() {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{entry:?}");
        let content = String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap()).into_owned();
        assert!(!secrets.iter().any(|it| content.contains(&it[it.len() - 32..])), "{entry:?}");
    }
}

#[test]
fn other_names_and_other_pages_are_refused() {
    let team = TestTeam::new();
    let served = Served::with(&team, &["--listen", "0", "--origin", "https://nbs.example.com"]);
    assert_has(&served.greeting, &["http://127.0.0.1:", "https://nbs.example.com/link/"]);
    let owner = served.owner();
    for (host, origin, status) in [
        ("localhost:9", "http://localhost:9", 200),
        ("[::1]:9", "http://[::1]:9", 200),
        ("nbs.example.com", "https://nbs.example.com", 200),
        ("127.0.0.1:9", "https://nbs.example.com", 200),
        ("nbs.example.com", "http://nbs.example.com", 403),
        ("localhost:9", "http://localhost:8", 403),
        ("localhost:9", "null", 403),
        ("other.example.com", "http://other.example.com", 403),
        ("localhost.example.com", "http://localhost.example.com", 403),
    ] {
        let answer = owner.with("host", host).with("origin", origin).get("/api/me");
        assert_eq!(answer.status, status, "{host}, from {origin}");
    }

    let page = served.stranger().with("origin", "https://nbs.example.com");
    let answer = page.send("POST", &link_in(&served.greeting), "");
    assert_has(answer.header("set-cookie"), &["HttpOnly", "SameSite=Lax", "Secure"]);
    let cookie = answer.header("set-cookie").split(';').next().unwrap();
    let unattributed = served.stranger().with("cookie", &format!("other=1; {cookie}"));
    assert_eq!(unattributed.get("/api/me").status, 200);
    assert_eq!(unattributed.send("POST", "/api/me/link", "").status, 403);
    assert_eq!(page.with("cookie", cookie).send("POST", "/api/me/link", "").status, 200);
}

#[test]
fn failed_sign_ins_hold_up_only_that_clients_sign_ins() {
    let team = TestTeam::new();
    let served = Served::with(&team, &["--listen", "0", "--origin", "https://nbs.example.com"]);
    let link = link_in(&served.greeting);
    let from = |visitor: Visitor, client| visitor.with("x-forwarded-for", client);
    let clumsy = from(served.stranger(), "192.0.2.1");
    assert!((0..10).all(|_| clumsy.get(&link).status == 200));
    assert!((0..10).all(|_| clumsy.get("/link/mistyped").status == 401));
    assert_eq!(clumsy.send("POST", &link, "").status, 429);
    assert_eq!(from(served.stranger(), "192.0.2.2, 192.0.2.1").get(&link).status, 429);
    assert_eq!(from(served.owner(), "192.0.2.1").get("/api/me").status, 200);
    assert_eq!(from(served.stranger(), "192.0.2.2").send("POST", &link, "").status, 303);
}

#[test]
fn requests_are_bounded_in_size_and_time() {
    let team = TestTeam::new();
    let served = Served::start(&team);
    let owner = served.owner();
    let mut unfinished = begin(&served, "GET /api/me HTTP/1.1\r\nHost: loc");

    let post = |path, rest: &str| {
        let head = format!("Host: localhost\r\nAuthorization: Bearer {}", owner.secret());
        status_line(&mut begin(&served, &format!("POST {path} HTTP/1.1\r\n{head}\r\n{rest}")))
    };
    assert_eq!(post("/api/workspaces/create", "Content-Length: 3000000\r\n\r\n"), "HTTP/1.1 413");
    let chunk = format!("Transfer-Encoding: chunked\r\n\r\n2000\r\n{:8192}\r\n", "");
    assert_eq!(post("/api/login/link", &chunk), "HTTP/1.1 413");
    assert_eq!(
        post("/api/me/link", &format!("Long: {}\r\n\r\n", "x".repeat(40_000))),
        "HTTP/1.1 431"
    );
    assert_eq!(owner.post("/api/workspaces/create", json!({"name": 1})).status, 400);

    unfinished.read_to_end(&mut Vec::new()).expect("the server should hang up");
}

#[test]
fn names_stay_text_on_the_sign_in_pages() {
    let team = TestTeam::new();
    let served = Served::start(&team);
    team.ok(&["workspace", "create", "<b>R&D</b>", "--slug", "rd"]);
    let link = link_in(&team.ok(&["workspace", "invite", "rd", "a@example.com"]));
    assert_has(&served.stranger().get(&link).text, &["&lt;b>R&amp;D&lt;/b>"]);
    let refusal = served.user(Role::Viewer).with("accept", "text/html");
    let refusal = refusal.get("/api/workspace/members?workspace=%3Cb%3E");
    assert_has(&refusal.text, &["<h1>Forbidden</h1>", "&lt;b>"]);
}

#[test]
fn under_supervision_it_logs_no_link_and_keeps_its_credentials() {
    let spec = format!("[[agent]]\nname = 'web'\ncommand = ['{NBS}', 'serve', '--listen', '0']");
    let team = TestTeam::start(&spec);
    let stranger = |start| {
        let output = team.wait_for_outputs("web", "nbs serve link", start);
        assert!(!output.contains(Link::PATH), "{output}");
        Visitor::at(output.split_whitespace().rfind(|word| word.starts_with("http://")).unwrap())
    };
    let first = stranger(1);
    let answer = first.send("POST", &link_in(&team.ok(&["serve", "link"])), "");
    team.crash("web");
    let cookie = answer.header("set-cookie").split(';').next().unwrap();
    assert_eq!(stranger(2).with("cookie", cookie).get("/api/me").status, 200);
}

#[test]
fn an_agent_gets_no_credential() {
    let script = "nbs serve link; nbs auth token mine --role owner; echo done; exec cat";
    let team =
        TestTeam::start(&format!("[[agent]]\nname = 'a'\ncommand = ['sh', '-c', '{script}']"));
    let output = team.wait_for_output("a", "done");
    assert_eq!(output.matches("not agents").count(), 2, "{output}");
}

#[test]
fn a_port_that_is_taken_is_reported() {
    let team = TestTeam::new();
    let served = Served::start(&team);
    let address = served.url.trim_start_matches("http://");
    assert_has(&team.exits(&["serve", "--listen", address], 1), &["cannot listen", "--listen"]);
    assert_has(&team.exits(&["serve", "--origin", "https://a.example/nbs"], 4), &["no path"]);
}
