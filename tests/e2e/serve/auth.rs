//! `sb auth`, from a second home.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Output, Stdio};

use nbs_store::accounts::{Link, Role};
use serde_json::{Value, json};

use super::{browser, link_in};
use crate::scripts::assert_has;
use crate::support::{Process, Served, TestTeam, Visitor, finish, in_dir};

/// Passes TLS on port 0 to the port that it is told next, once it has printed its own.
const TLS_PROXY: &str = r#"
import asyncio, ssl
async def copy(source, sink):
    while data := await source.read(65536):
        sink.write(data)
    sink.close()
async def serve(reader, writer):
    back, forth = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(copy(reader, forth), copy(back, writer))
async def main():
    global port
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    print(server.sockets[0].getsockname()[1], flush=True)
    port = int(input())
    await asyncio.to_thread(input)
asyncio.run(main())
"#;

fn machine_for(server: &str) -> TestTeam {
    let mut machine = TestTeam::new();
    machine.environment.insert("INK_SERVER_URL".into(), server.into());
    machine
}

/// What `sb auth login --link` prints, given the link in this text.
#[track_caller]
pub fn paste(machine: &TestTeam, text: &str, code: i32) -> String {
    let link = text.split_whitespace().find(|word| word.contains(Link::PATH)).unwrap_or(text);
    let mut login = machine.command(&["sb", "auth", "login", "--link"]);
    let mut child = login.stdin(Stdio::piped()).spawn().unwrap();
    writeln!(child.stdin.take().unwrap(), "{link}").unwrap();
    let Output { status, stdout, stderr } = finish(child);
    let output = String::from_utf8([stdout, stderr].concat()).unwrap();
    assert_eq!(status.code(), Some(code), "{output}");
    output
}

fn status(machine: &TestTeam) -> Value {
    let output = machine.run(&["sb", "auth", "status", "--json"]);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

fn bearer(served: &Served, secret: &str) -> Visitor {
    served.stranger().with("authorization", &format!("Bearer {}", secret.trim()))
}

fn saved_token(machine: &TestTeam) -> String {
    let login: Value =
        serde_json::from_slice(&fs::read(machine.home.join("login.json")).unwrap()).unwrap();
    login["secret"].as_str().unwrap().into()
}

#[test]
fn a_code_typed_into_a_browser_logs_a_second_machine_in() {
    let host = TestTeam::new();
    let served = Served::start(&host);
    host.ok(&["sb", "workspace", "create", "Acme"]);
    let invitation = host.ok(&["sb", "workspace", "invite", "acme", "Guest@example.com"]);
    let guest = browser(&served, &link_in(&invitation))
        .with("content-type", "application/x-www-form-urlencoded");

    let machine = machine_for(&served.url);
    let opener = machine.write("browser", "#!/bin/sh\necho \"$1\" > opening && mv opening opened");
    fs::set_permissions(&opener, PermissionsExt::from_mode(0o700)).unwrap();
    let mut login =
        machine.command(&["sb", "auth", "login"]).env("BROWSER", opener).spawn().unwrap();
    let mut lines = BufReader::new(login.stdout.take().unwrap()).lines().map(Result::unwrap);
    let code = lines.nth(1).unwrap().rsplit(' ').next().unwrap().to_lowercase();
    let opened =
        in_dir(&machine.project, || fs::read_to_string(machine.project.join("opened")).ok());
    assert_eq!(opened.unwrap(), format!("{}/login\n", served.url));

    assert_has(&guest.get("/login").text, &["guest@example.com"]);
    assert_eq!(guest.send("POST", "/login", "code=0000-0000-0000").status, 404);
    assert_eq!(guest.send("POST", "/login", &format!("code={code}")).status, 200);
    assert!(finish(login).status.success());
    assert_has(&lines.collect::<String>(), &["as guest (guest@example.com)", "acme (member)"]);
    assert_eq!(guest.send("POST", "/login", &format!("code={code}")).status, 404);

    let file = fs::metadata(machine.home.join("login.json")).unwrap();
    assert_eq!(file.permissions().mode() & 0o777, 0o600);
    assert_eq!(status(&machine)["workspace"]["slug"], "acme");

    let token = bearer(&served, &saved_token(&machine));
    assert_eq!(token.get("/api/me").status, 200);
    machine.ok(&["sb", "auth", "logout"]);
    assert_eq!(token.get("/api/me").status, 401);
    assert_eq!(status(&machine), json!({"logged_in": false}));
    assert_eq!(machine.ok(&["sb", "workspace", "current"]), "personal\n");
}

#[test]
fn a_token_goes_only_to_the_server_that_issued_it() {
    let host = TestTeam::new();
    let served = Served::start(&host);
    let mut machine = TestTeam::new();
    assert_has(&paste(&machine, "nonsense", 1), &["no invitation"]);
    paste(&machine, &served.greeting, 0);
    let first = bearer(&served, &saved_token(&machine));
    paste(&machine, &machine.ok(&["sb", "auth", "link"]), 0);
    assert_eq!(first.get("/api/me").status, 401, "a replaced token lives on");
    let token = bearer(&served, &saved_token(&machine));

    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", other.local_addr().unwrap());
    machine.environment.insert("INK_SERVER_URL".into(), url.into());
    assert_has(&machine.ok(&["sb", "auth", "status"]), &["not logged in", "names another"]);
    assert_has(&machine.ok(&["sb", "workspace", "list"]), &["* personal"]);
    assert_has(&paste(&machine, "https://nbs.example.com/link/x", 1), &["the link is for"]);
    machine.ok(&["sb", "auth", "logout"]);
    assert_eq!(token.get("/api/me").status, 401);
    other.set_nonblocking(true).unwrap();
    assert!(other.accept().is_err(), "the other server was called");
}

#[test]
fn a_login_that_no_longer_works_says_so_and_can_be_left() {
    let host = TestTeam::new();
    let served = Served::start(&host);
    let (machine, user) = (TestTeam::new(), served.user(Role::Member));
    served.log_in(&machine, &user, &Default::default());
    served.revoke(&user);
    assert_has(&machine.exits(&["sb", "auth", "status"], 1), &["revoked", "sb auth login"]);
    served.process().kill();
    assert_has(
        &machine.exits(&["sb", "workspace", "list"], 1),
        &["no answer from", "sb auth logout"],
    );
    assert_has(&machine.ok(&["sb", "auth", "logout"]), &["Logged out", "could not be told"]);

    fs::write(machine.home.join("login.json"), "{").unwrap();
    assert_has(&machine.exits(&["sb", "auth", "status"], 1), &["cannot read", "sb auth logout"]);
    machine.ok(&["sb", "auth", "logout"]);
    assert_eq!(status(&machine), json!({"logged_in": false}));
}

#[test]
fn a_programs_token_keeps_to_its_workspace_and_role() {
    let host = TestTeam::new();
    let served = Served::start(&host);
    let acme = served.workspace("Acme");
    let token = |options: &[&str]| {
        let output = host.command(&["sb", "auth", "token", "a program"]).args(options).output();
        bearer(&served, &String::from_utf8(output.unwrap().stdout).unwrap())
    };
    let program = token(&["--workspace", "acme", "--role", "admin"]);
    let reach = program.get("/api/workspaces").json();
    assert_eq!(
        (&reach[0]["id"], &reach[0]["role"], &reach[1]),
        (&json!(acme), &json!("admin"), &Value::Null)
    );
    assert_eq!(program.get("/api/workspace/members").status, 200);
    assert_eq!(program.get("/api/workspace/members?workspace=personal").status, 403);
    assert_eq!(program.send("POST", "/api/me/link", "").status, 403);
    assert_has(&token(&["--expires", "1ms"]).get("/api/me").text, &["expired"]);

    let listing = host.ok(&["sb", "auth", "tokens"]);
    assert_has(&listing, &["a program", "admin in acme"]);
    let id = listing.split(' ').next().unwrap();
    assert_eq!(served.user(Role::Owner).post("/api/tokens/revoke", json!({"id": id})).status, 404);
    let link = link_in(&host.ok(&["sb", "auth", "link"]));
    host.ok(&["sb", "auth", "revoke", id]);
    assert_eq!(served.stranger().get(&link).status, 401);
    assert_eq!(program.get("/api/me").status, 401);
    host.exits(&["sb", "auth", "revoke", id], 2);
}

#[test]
#[ignore = "needs python3 and openssl"]
fn a_login_works_through_a_tls_proxy_that_is_trusted() {
    let (host, mut machine) = (TestTeam::new(), TestTeam::new());
    let certify = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost \
                   -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
    assert!(host.program("openssl").args(certify.split(' ')).output().unwrap().status.success());
    let mut proxy =
        host.program("python3").args(["-c", TLS_PROXY]).stdin(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(proxy.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let served =
        Served::with(&host, &["--listen", "0", "--origin", &format!("https://localhost:{port}")]);
    writeln!(proxy.stdin.as_ref().unwrap(), "{}", served.url.rsplit(':').next().unwrap()).unwrap();

    assert_has(&paste(&machine, &served.greeting, 1), &["certificate"]);
    machine.environment.insert("SSL_CERT_FILE".into(), host.project.join("cert.pem").into());
    paste(&machine, &served.greeting, 0);
    assert_eq!(status(&machine)["server"], format!("https://localhost:{port}"));
    Process::open(proxy.id()).kill();
    proxy.wait().unwrap();
}

#[test]
fn an_approved_code_dies_with_the_credential_that_approved_it() {
    let team = TestTeam::new();
    let served = Served::start(&team);
    let (thief, stranger) = (served.user(Role::Member), served.stranger());
    let ticket = stranger.post("/api/login/begin", serde_json::json!(null)).json();
    let form = thief.with("content-type", "application/x-www-form-urlencoded");
    assert_eq!(
        form.send("POST", "/login", &format!("code={}", ticket["code"].as_str().unwrap())).status,
        200
    );
    served.revoke(&thief);
    assert_eq!(stranger.post("/api/login/wait", ticket).status, 403);
}

#[test]
fn an_agent_at_a_terminal_gets_no_credential() {
    let mut team = TestTeam::new();
    team.environment.insert("NBS_LAUNCH".into(), "somewhere".into());
    for args in [&["serve", "link"][..], &["auth", "token", "x"]] {
        assert!(team.exits(args, 1).contains("not agents"));
    }
}
