//! The control socket serves its owner, and nothing that is sent to it hurts the team.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;

use nbs_actors::home::Home;
use nbs_actors::protocol::{Control, Request, TeamRequest};
use nbs_runtime::control::{Call, CallError, IfAbsent, Protocol};
use nbs_runtime::wire::{MAX_FRAME, encode};
use rustix::process::Uid;

use crate::scripts::*;
use crate::support::{NBS, PATIENCE, TestTeam};

fn socket(team: &TestTeam) -> PathBuf {
    team.home.join("run/control.sock")
}

/// What the runtime says to these bytes before it hangs up.
fn answer(mut stream: UnixStream, bytes: &[u8]) -> String {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    // A hang-up with bytes unread is an error at this end, but the answer comes first.
    let mut answer = Vec::new();
    let _ = stream.write_all(bytes);
    let _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into_owned()
}

/// Lets anyone write to it, and to the directories of the test's own that lead to it.
fn open_the_way_to(path: &Path, team: &TestTeam) {
    let scratch = team.home.parent().unwrap();
    for path in path.ancestors().take_while(|path| path.starts_with(scratch)) {
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    }
}

fn as_another_user<T: Send>(act: impl FnOnce() -> T + Send) -> T {
    let act = || {
        rustix::thread::set_thread_uid(Uid::from_raw(65534)).unwrap();
        act()
    };
    thread::scope(|scope| scope.spawn(act).join().unwrap())
}

#[test]
fn only_the_owner_may_use_it() {
    let team = TestTeam::start(&idle(&["a"]));
    let mode = |path: &PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let private = [socket(&team), team.home.join("run"), team.dir().path().into()];
    assert_eq!(private.each_ref().map(mode), [0o600, 0o700, 0o700]);
}

#[test]
#[ignore = "needs root, to play a second user"]
fn as_root_another_user_is_refused_even_with_the_modes_wrong() {
    let team = TestTeam::start(&idle(&["a"]));
    let path = socket(&team);
    open_the_way_to(&path, &team);
    let stream = as_another_user(|| UnixStream::connect(path).unwrap());
    let kill = Request::Team(team.id(), TeamRequest::Kill);
    let request = [encode(&Control::VERSION).unwrap(), encode(&kill).unwrap()].concat();
    assert_has(&answer(stream, &request), &["another user"]);
    team.pid("a");
}

#[test]
#[ignore = "needs root, to play a second user"]
fn as_root_a_socket_of_another_user_is_sent_nothing() {
    let team = TestTeam::new();
    let path = socket(&team);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    open_the_way_to(path.parent().unwrap(), &team);
    let listener = as_another_user(|| UnixListener::bind(&path).unwrap());

    team.write("team.toml", idle(&["a"]));
    assert_has(&team.exits(&["team", "up"], 1), &["belongs to another user"]);
    assert_eq!(answer(listener.accept().unwrap().0, b""), "");
    fs::remove_file(path).unwrap();
}

#[test]
fn rubbish_and_oversized_requests_are_refused() {
    let team = TestTeam::start(&idle(&["a"]));
    let (before, runtime) = (pids(&team), team.runtime());
    let connect = || UnixStream::connect(socket(&team)).unwrap();
    let version = encode(&Control::VERSION).unwrap();
    let _silent = connect();

    let oversized = [&version[..], &(MAX_FRAME as u32 + 1).to_le_bytes()].concat();
    assert_has(&answer(connect(), &oversized), &["Refused", "over the limit"]);
    assert_has(&answer(connect(), b"GET / HTTP/1.1\r\n\r\n"), &["Refused"]);
    let mut random = fastrand::Rng::with_seed(1);
    for length in [0u32, 1, 7, 300, 100_000] {
        let body: Vec<u8> = (0..length).map(|_| random.u8(..)).collect();
        let request = [&version[..], &length.to_le_bytes(), &body].concat();
        assert_has(&answer(connect(), &request), &["Refused"]);
    }
    connect().write_all(&version[..3]).unwrap();

    assert_eq!((pids(&team), team.runtime().pid), (before, runtime.pid));
}

#[test]
fn another_version_is_told_how_to_upgrade() {
    struct Newer;
    impl Protocol for Newer {
        const VERSION: u32 = Control::VERSION + 1;
        type Request = String;
        type Response = ();
    }

    let team = TestTeam::start(&idle(&["a"]));
    let site = Home::at(&team.home).site(NBS.into());
    let Err(error) = Call::<Newer>::open(&site, &"anything".into(), IfAbsent::Fail) else {
        panic!("it was accepted");
    };
    assert!(matches!(error, CallError::OtherVersion { theirs: Control::VERSION, .. }), "{error}");
    assert_has(&error.to_string(), &["`nbs upgrade`"]);
}
