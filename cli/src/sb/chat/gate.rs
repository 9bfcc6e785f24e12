//! Where what a turn starts asks the REPL for leave: our MCP server before each call, and the
//! guard of the CLI's own edit tools. A request and its answer are a line of JSON each.

use std::borrow::Cow;
use std::env;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use nbs_actors::stream;
use nbs_actors::studio::backend_named;
use nbs_runtime::linux::{connect, listen};
use rmcp::model::{
    CallToolResult, ClientNotification, ClientRequest, IntoContents, ProtocolVersion, ServerResult,
};
use rmcp::service::{NotificationContext, RequestContext, ServiceRole};
use rmcp::{ErrorData, RoleServer, Service};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Names the directory of the socket. It is empty for the calls that the REPL itself makes.
pub const GATE: &str = "NBS_CHAT_GATE";
const SOCKET: &str = "gate.sock";
const MAX_REQUEST: u64 = 8 << 20;
/// A request is written whole, straight after connecting.
const PATIENCE: Duration = Duration::from_secs(2);
/// With this, a hook stops the tool in all three CLIs.
const BLOCK: u8 = 2;

#[derive(Serialize, Deserialize)]
pub enum Request {
    Call { tool: String, input: Value },
    Edit(Vec<PathBuf>),
}

/// A refusal is worded for the model.
pub type Leave = Result<(), String>;

/// Readable when someone asks.
pub struct Gate(UnixListener);

/// One who waits for an answer. Dropping it refuses.
pub struct Asker(UnixStream);

/// An MCP server that, within a turn of `sb chat`, runs only the calls that the REPL allows.
pub struct Gated<S>(pub S);

impl Gate {
    pub fn open(dir: &Path) -> io::Result<Self> {
        let listener = listen(dir, SOCKET)?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    /// It does not wait for one.
    pub fn next_request(&self) -> Option<(Request, Asker)> {
        self.0.incoming().map_while(Result::ok).find_map(|stream| {
            stream.set_read_timeout(Some(PATIENCE)).ok()?;
            Some((receive(&stream).ok()?, Asker(stream)))
        })
    }
}

impl AsFd for Gate {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Asker {
    pub fn answer(self, leave: &Leave) {
        // It may have been ended meanwhile.
        let _ = send(&self.0, leave);
    }
}

impl<S: Service<RoleServer>> Service<RoleServer> for Gated<S> {
    async fn handle_request(
        &self,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Result<ServerResult, ErrorData> {
        if let ClientRequest::CallToolRequest(call) = &request
            && let Err(why) = ask(&Request::Call {
                tool: call.params.name.to_string(),
                input: call.params.arguments.clone().unwrap_or_default().into(),
            })
        {
            return Ok(ServerResult::CallToolResult(CallToolResult::error(why.into_contents())));
        }
        self.0.handle_request(request, context).await
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.0.handle_notification(notification, context).await
    }

    fn get_info(&self) -> <RoleServer as ServiceRole>::Info {
        self.0.get_info()
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        self.0.supported_protocol_versions()
    }
}

/// The hook before each of the CLI's own tools. A call that it cannot make out is stopped.
pub fn guard_edits(backend: &str) -> ExitCode {
    let files =
        || stream::edits(&backend_named(backend)?, io::read_to_string(io::stdin())?.as_bytes());
    let leave = match files() {
        Ok(files) if files.is_empty() => Ok(()),
        Ok(files) => ask(&Request::Edit(files)),
        Err(error) => Err(format!("cannot tell which files this changes: {error:#}")),
    };
    let Err(why) = leave else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "{why}");
    BLOCK.into()
}

pub fn is_in_chat() -> bool {
    env::var_os(GATE).is_some()
}

/// Outside a turn there is nobody to ask. Within one, no answer is a refusal.
fn ask(request: &Request) -> Leave {
    let Some(dir) = env::var_os(GATE).filter(|dir| !dir.is_empty()) else { return Ok(()) };
    let exchange = || {
        let stream = connect(Path::new(&dir), SOCKET)?.context("its turn is over")?;
        send(&stream, request)?;
        receive(&stream)
    };
    exchange().unwrap_or_else(|error| Err(format!("`sb chat` gave no leave for this: {error:#}")))
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(stream: &UnixStream) -> anyhow::Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(MAX_REQUEST)).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
