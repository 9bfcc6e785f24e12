//! `manifest`: the goal, and the documents that are registered.

use super::settings::{Key, Settings};
use super::{Error, Result};

pub const MAX_DOCUMENTS: usize = 64;
pub(super) const GOAL: Key = &["goal", "terminal_goal"];

pub struct Manifest(pub(super) Settings);

pub struct Document<'a> {
    pub name: &'a str,
    pub path: &'a str,
    /// The key that holds the path.
    key: &'a str,
}

impl Manifest {
    pub fn goal(&self) -> &str {
        self.0.get(GOAL).unwrap_or_default()
    }

    /// Each is `doc.<i>.name` and `doc.<i>.path`, or in an early hub `doc.<name>`.
    pub fn documents(&self) -> impl Iterator<Item = Document<'_>> {
        self.0.pairs().filter_map(|(key, path)| {
            let rest = key.strip_prefix("doc.")?;
            let name = match rest.split_once('.').filter(|(index, _)| index.parse::<u32>().is_ok())
            {
                Some((index, "path")) => self.0.get(&[&format!("doc.{index}.name")])?,
                Some((_, "name")) => return None,
                _ => rest,
            };
            Some(Document { name, path, key })
        })
    }

    pub fn document(&self, name: &str) -> Option<Document<'_>> {
        self.documents().find(|document| document.name == name)
    }

    /// A name that is registered already gets the new path.
    pub(super) fn register(&mut self, name: &str, path: &str) -> Result<()> {
        let key = match self.document(name) {
            Some(known) => known.key.to_owned(),
            None => {
                let index = (0..MAX_DOCUMENTS)
                    .find(|index| self.0.get(&[&format!("doc.{index}.name")]).is_none())
                    .ok_or(Error::Full)?;
                self.0.add(&format!("doc.{index}.name"), name);
                format!("doc.{index}.path")
            }
        };
        self.0.set(&[&key], path);
        Ok(self.0.save()?)
    }
}
