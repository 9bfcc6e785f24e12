//! Our tools, as a client of `nbs mcp` has them. No policy applies here: callers see to that.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, bail, ensure};
use nbs_actors::spec::wording::did_you_mean;
use nbs_actors::stream::text_of;
use serde_json::{Value, json};

use super::gate::GATE;
use crate::sb::launch::Exports;

const PROTOCOL: &str = "2025-06-18";

pub struct Tools {
    /// They tell the server whom it serves.
    pub exports: Exports,
    names: OnceLock<Vec<String>>,
}

impl Tools {
    pub fn new(exports: Exports) -> Self {
        Self { exports, names: OnceLock::new() }
    }

    pub fn names(&self) -> anyhow::Result<&[String]> {
        if let Some(names) = self.names.get() {
            return Ok(names);
        }
        let listed = self.request("tools/list", json!({}))?;
        let tools = listed["tools"].as_array().into_iter().flatten();
        Ok(self.names.get_or_init(|| tools.map(|tool| text_of(&tool["name"])).collect()))
    }

    /// A rule for a misspelt name would do nothing.
    pub fn known<'a>(&self, tool: &'a str) -> anyhow::Result<&'a str> {
        let names = self.names()?;
        if names.iter().any(|name| name == tool) {
            return Ok(tool);
        }
        let help = did_you_mean(tool, names.iter().map(String::as_str));
        let help = help.unwrap_or_else(|| format!("choose from {}", names.join(", ")));
        bail!("there is no tool {tool:?}\nhelp: {help}")
    }

    pub fn call(&self, tool: &str, arguments: &Value) -> anyhow::Result<String> {
        let result = self.request("tools/call", json!({"name": tool, "arguments": arguments}))?;
        let text = text_of(&result["content"]).trim_end().to_owned();
        ensure!(result["isError"] != true, text);
        Ok(text)
    }

    /// Each has a server to itself, which takes a few milliseconds.
    fn request(&self, method: &str, params: Value) -> anyhow::Result<Value> {
        let mut command = Command::new(env::current_exe()?);
        command.arg0("nbs-mcp").env(GATE, "").envs(self.exports.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut server = command.spawn().context("cannot start `nbs mcp`")?;
        let client = json!({"name": "sb chat", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": client});
        let lines = [
            json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
        ];
        let reply =
            server.stdin.as_mut().zip(server.stdout.as_mut()).and_then(|(input, output)| {
                input.write_all(lines.map(|line| format!("{line}\n")).concat().as_bytes()).ok()?;
                let replies = BufReader::new(output).lines().map_while(Result::ok);
                replies
                    .flat_map(|line| serde_json::from_str::<Value>(&line))
                    .find(|it| it["id"] == 1)
            });
        let complaint = server.wait_with_output()?.stderr;
        let mut reply = reply.with_context(|| {
            format!("`nbs mcp` gave no answer: {}", String::from_utf8_lossy(&complaint).trim())
        })?;
        ensure!(reply["error"].is_null(), text_of(&reply["error"]["message"]));
        Ok(reply["result"].take())
    }
}
