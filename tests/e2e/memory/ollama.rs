//! A stand-in for Ollama, with its statuses and bodies as of version 0.24.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};

/// A text's vector says which of these it touches on.
const MEANINGS: &[&[&str]] = &[&["dog", "puppy"], &["car", "automobile"], &["tea", "drink"]];

pub struct Ollama {
    address: SocketAddr,
    pub state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub models: Vec<String>,
    pub embedded: Vec<String>,
    /// It hangs up on every call, and keeps its port from any other test.
    pub is_down: bool,
    pub refuses: Option<&'static str>,
}

impl Ollama {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ollama = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::downgrade(&ollama.state);
        thread::spawn(move || {
            while let (Ok((stream, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                state.lock().serve(&stream);
            }
        });
        ollama
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Ollama {
    fn drop(&mut self) {
        // The listener wakes to find its state gone.
        self.state = Arc::default();
        let _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn serve(&mut self, mut stream: &TcpStream) {
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
        let Some(length) = length.filter(|_| !self.is_down) else { return };
        let request: Value = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
        let model = request["model"].as_str().unwrap();
        let (status, lines) = match &*head[0] {
            "POST /api/pull HTTP/1.1" => self.pull(model),
            "POST /api/embed HTTP/1.1" => self.embed(model, &request["input"]),
            other => panic!("{other}"),
        };
        let body: String = lines.iter().map(|line| format!("{line}\n")).collect();
        write!(stream, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .unwrap();
    }

    /// A failure comes in the stream, after the status.
    fn pull(&mut self, model: &str) -> (&str, Vec<Value>) {
        let mut lines = vec![json!({"status": "pulling manifest"})];
        if model == "unknown" {
            lines.push(json!({"error": "pull model manifest: file does not exist"}));
        } else {
            self.models.push(model.into());
            lines.push(json!({"status": "pulling 81", "digest": "sha256:81", "total": 9}));
            lines.push(json!({"status": "success"}));
        }
        ("200 OK", lines)
    }

    fn embed(&mut self, model: &str, input: &Value) -> (&str, Vec<Value>) {
        let texts: Vec<String> = serde_json::from_value(input.clone()).unwrap();
        if !self.models.iter().any(|it| it == model) {
            let error = format!("model {model:?} not found, try pulling it first");
            return ("404 Not Found", vec![json!({"error": error})]);
        }
        if texts.iter().any(|text| Some(&**text) == self.refuses) {
            return ("400 Bad Request", vec![json!({"error": "the input is too long"})]);
        }
        let vectors: Vec<_> = texts.iter().map(|text| vector(text)).collect();
        self.embedded.extend(texts);
        ("200 OK", vec![json!({"model": model, "embeddings": vectors})])
    }
}

fn vector(text: &str) -> Vec<f32> {
    let touches = |words: &&[&str]| text.split(' ').any(|word| words.contains(&word));
    let mut parts: Vec<_> = MEANINGS.iter().map(touches).collect();
    parts.push(!parts.contains(&true));
    parts.into_iter().map(f32::from).collect()
}
