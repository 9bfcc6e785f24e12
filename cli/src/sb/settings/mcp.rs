//! Our MCP server in the project settings of all three CLIs.

use serde_json::json;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, value};

use super::json::{refusal, set};
use super::{GEMINI, Site, program};

pub const CLAUDE_SERVERS: &str = ".mcp.json";
const CODEX: &str = ".codex/config.toml";
pub const SERVER: &str = "nbs";
/// Codex gives a server only the variables that its entry names.
const VARIABLES: [&str; 7] = [
    "NBS_HOME",
    "NBS_WORKSPACE",
    "NBS_STORE",
    "AGENT_ID",
    "INK_SESSION_ID",
    "INK_STUDIO_ID",
    "SSL_CERT_FILE",
];

/// Returns the files that will have it. What else the user has put in our entry stays.
pub fn install(site: &mut Site) -> anyhow::Result<Vec<&'static str>> {
    let (program, mut files) = (program()?, Vec::new());
    for file in [CLAUDE_SERVERS, GEMINI] {
        let settings = site.json(file)?;
        let server = settings.object(&["mcpServers", SERVER])?;
        set(&server, "command", json!(program));
        set(&server, "args", json!(["mcp"]));
        files.extend(site.plan_json(file, &settings)?.then_some(file));
    }
    let (path, text) = (site.dir.join(CODEX), site.read(CODEX)?.unwrap_or_default());
    let mut config: DocumentMut = text.parse().map_err(|error| refusal(&path, error))?;
    let server = table(config.as_table_mut(), "mcp_servers").and_then(|it| table(it, SERVER));
    let server = server.ok_or_else(|| refusal(&path, "`mcp_servers.nbs` is not a table"))?;
    if server.get("command").and_then(Item::as_str) != Some(&program) {
        server.insert("command", value(program));
        server.insert("args", value(Array::from_iter(["mcp"])));
        server.entry("env_vars").or_insert(value(Array::from_iter(VARIABLES)));
        if !site.plan(CODEX, Some(config.to_string()))? {
            return Ok(files);
        }
    }
    files.push(CODEX);
    Ok(files)
}

/// Made if need be.
fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key)?.as_table_like_mut()
}
