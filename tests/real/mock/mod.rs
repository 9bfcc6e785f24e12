//! A model server that a test scripts, and that remembers what it was asked.

// A vocabulary for scripts, which no test has to use in full.
#![allow(dead_code, unused_imports)]

mod anthropic;
mod google;
mod http;
mod openai;
mod script;

use std::fmt::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::{Condvar, Mutex};
use serde_json::Value;

pub use self::script::{Gate, Reply, Request, Role, Turn};

/// The usage reported for each scripted reply.
pub const INPUT_TOKENS: u64 = 100;
pub const OUTPUT_TOKENS: u64 = 10;

/// Each test has a network of its own, so this is free, and a CLI's settings can name it.
const ADDRESS: &str = "127.0.0.1:4545";

const DEADLINE: Duration = Duration::from_secs(60);

const DIALECTS: &[&dyn Dialect] = &[&anthropic::Anthropic, &google::Google, &openai::OpenAi];

/// Serves on a loopback port until the test's process ends.
pub struct Mock {
    address: SocketAddr,
    server: Arc<Server>,
}

impl Mock {
    /// `script` answers each step of an agent's conversation, on a thread per request. It never
    /// sees side requests, such as for a title or a summary, and those are not recorded.
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Result<Self> {
        let listener = TcpListener::bind(ADDRESS)?;
        let server = Arc::new(Server {
            script: Box::new(script),
            requests: Mutex::default(),
            arrival: Condvar::new(),
        });
        let mock = Self { address: listener.local_addr()?, server: server.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || {
                    // Tests kill CLIs in mid-request, so this is no failure.
                    if let Err(error) = server.serve(stream) {
                        eprintln!("mock: dropped a request: {error:#}");
                    }
                });
            }
        });
        Ok(mock)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.server.requests.lock().clone()
    }

    /// The first request, past or future, that is `wanted`. On timeout the error lists those seen.
    pub fn wait_for(&self, wanted: impl Fn(&Request) -> bool) -> Result<Request> {
        let deadline = Instant::now() + DEADLINE;
        let mut requests = self.server.requests.lock();
        loop {
            if let Some(request) = requests.iter().find(|request| wanted(request)) {
                return Ok(request.clone());
            }
            if self.server.arrival.wait_until(&mut requests, deadline).timed_out() {
                let mut seen = String::new();
                for (index, request) in requests.iter().enumerate() {
                    write!(seen, "\n{index}: {request}")?;
                }
                bail!("no such request in {DEADLINE:?}; the mock saw {}:{seen}", requests.len());
            }
        }
    }
}

/// One vendor's wire format. A stream is [`Self::opening`], then text or a tool call.
trait Dialect: Sync {
    fn serves(&self, path: &str) -> bool;
    /// The status and body for a request that is no step of a conversation, and not streamed.
    fn preliminary(&self, _path: &str, _body: &[u8]) -> Option<(u16, Value)> {
        None
    }
    fn parse(&self, body: Value) -> Request;
    /// Whether the CLI asks for its own purposes, and not for the agent's next step.
    fn is_side_request(&self, request: &Request) -> bool;
    fn shell_tool(&self) -> &'static str;
    fn shell_input(&self, command: &str) -> Value;
    fn asking_input(&self, command: &str) -> Value {
        self.shell_input(command)
    }
    fn write_call(&self, path: &std::path::Path, text: &str) -> String;
    /// The headers and body of the 429.
    fn usage_limit(&self, until: jiff::Timestamp) -> (Vec<(String, String)>, Value);
    fn opening(&self, request: &Request) -> String;
    fn text(&self, text: &str) -> String;
    fn tool_call(&self, name: &str, input: &Value) -> String;
    fn error(&self, status: u16) -> Value;
}

struct Server {
    script: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    arrival: Condvar,
}

impl Server {
    fn serve(&self, stream: TcpStream) -> Result<()> {
        let mut connection = http::Connection::new(stream)?;
        let (path, body) = connection.read_request()?;
        if let Some((status, body)) = DIALECTS.iter().find_map(|it| it.preliminary(&path, &body)) {
            return connection.respond(status, &[], &body);
        }
        let Some(&dialect) = DIALECTS.iter().find(|dialect| dialect.serves(&path)) else {
            return connection.respond(404, &[], &Value::Null);
        };
        let request = dialect.parse(serde_json::from_slice(&body)?);
        let reply = if dialect.is_side_request(&request) {
            Reply::text("Mock")
        } else {
            // First, so that a test that has seen the request cannot change its reply.
            let reply = (self.script)(&request);
            self.requests.lock().push(request.clone());
            self.arrival.notify_all();
            reply
        };

        let (gate, rest) = match reply {
            Reply::Error { status, headers } => {
                return connection.respond(status, &headers, &dialect.error(status));
            }
            Reply::UsageLimit { until } => {
                let (headers, body) = dialect.usage_limit(until);
                return connection.respond(429, &headers, &body);
            }
            Reply::Ask(command) => {
                (None, dialect.tool_call(dialect.shell_tool(), &dialect.asking_input(&command)))
            }
            Reply::Write { path, text } => (None, dialect.write_call(&path, &text)),
            Reply::Text(text) => (None, dialect.text(&text)),
            Reply::Hang { until, text } => (Some(until), dialect.text(&text)),
            Reply::Tool { name, input } => (None, dialect.tool_call(&name, &input)),
            Reply::Shell(command) => {
                (None, dialect.tool_call(dialect.shell_tool(), &dialect.shell_input(&command)))
            }
        };
        connection.start_stream()?;
        connection.send(&dialect.opening(&request))?;
        if let Some(gate) = gate {
            gate.wait();
        }
        connection.send(&rest)
    }
}
