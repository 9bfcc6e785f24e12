//! A workspace's shared documents. They are read on request, unlike an identity's, and are called
//! papers here to tell the two apart.

use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{AgentId, Error, Local, Result, Sender, now, time, within};

const MAX_NAME: usize = 100;
const MAX_TEXT: usize = 256 << 10;
const MAX_PAPERS: u32 = 1000;
const LABEL: &str = "name, author, updated_at, octet_length(text)";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PaperLabel {
    pub name: String,
    /// Who saved it last.
    pub author: AgentId,
    pub updated_at: Timestamp,
    pub bytes: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Paper {
    #[serde(flatten)]
    pub label: PaperLabel,
    pub text: String,
}

impl Local {
    pub(super) fn papers(&self) -> Result<Vec<PaperLabel>> {
        self.select(&format!("SELECT {LABEL} FROM papers ORDER BY name"), [], label)
    }

    pub(super) fn paper(&self, name: &str) -> Result<Paper> {
        let sql = format!("SELECT {LABEL}, text FROM papers WHERE name = ?");
        let read = |row: &Row| Ok(Paper { label: label(row)?, text: row.get("text")? });
        self.select(&sql, [name], read)?.pop().ok_or_else(|| no_paper(name))
    }

    pub(super) fn save_paper(&self, name: &str, text: &str, author: &Sender) -> Result<()> {
        within("the name", name, MAX_NAME)?;
        within("the document", text, MAX_TEXT)?;
        let is_sound = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "._-/:".contains(c));
        if !is_sound {
            return Err(Error::Invalid(format!(
                "{name:?} cannot name a document\nhelp: use letters, digits and `._-/:`, starting with a letter or digit"
            )));
        }
        if text.trim().is_empty() {
            return Err(Error::Invalid("the document is empty\nhelp: give it some text".into()));
        }
        self.write(|db| {
            let others = "SELECT count(*) FROM papers WHERE name <> ?";
            if db.query_one(others, [name], |row| row.get::<_, u32>(0))? >= MAX_PAPERS {
                return Err(Error::Invalid(format!(
                    "a workspace may have {MAX_PAPERS} documents\nhelp: remove some"
                )));
            }
            let values =
                params![name, self.member().unwrap_or(self.signature(author)), now(), text];
            Ok(db.execute("REPLACE INTO papers VALUES (?, ?, ?, ?)", values).map(drop)?)
        })
    }

    pub(super) fn remove_paper(&self, name: &str) -> Result<()> {
        self.write(|db| match db.execute("DELETE FROM papers WHERE name = ?", [name])? {
            0 => Err(no_paper(name)),
            _ => Ok(()),
        })
    }
}

fn label(row: &Row) -> rusqlite::Result<PaperLabel> {
    Ok(PaperLabel {
        name: row.get(0)?,
        author: row.get(1)?,
        updated_at: time(row.get(2)?),
        bytes: row.get(3)?,
    })
}

fn no_paper(name: &str) -> Error {
    Error::NotFound(format!("there is no document {name:?}\nhelp: `sb document list` shows them"))
}
