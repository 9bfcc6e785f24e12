//! Finding memories, in a time that does not grow with how common a word is.
//!
//! A memory scores the share of the query's words that it has, each weighted by its rarity, and
//! bonuses. FTS5's own `bm25` visits every match of every word. Here each question to the index
//! stops at its newest [`DEPTH`] answers. That is all of them for a rare word, and a common one is
//! also asked for beside the rare ones and beside all the others, which reaches old memories.

use std::collections::{HashMap, HashSet};

use rusqlite::{Row, ToSql};
use serde::{Deserialize, Serialize};

use super::{Memory, Origin, Salience, Vector, json, read};
use crate::identity::{AgentId, Error, Local, Result, now, within};

const MAX_QUERY: usize = 2000;
/// Later words of a query count only towards its phrase.
const MAX_WORDS: usize = 32;
const DEPTH: usize = 400;
/// How many of the rarest words each common one is asked for beside.
const ANCHORS: usize = 3;
const TOPIC_KEY_BONUS: f64 = 0.2;
/// For the query as it was typed, which tells `C++` from `C#`.
const PHRASE_BONUS: f64 = 0.2;

/// The memories `m` that a query admits. Every search goes through it.
const ADMITTED: &str = "(m.agent = :agent OR m.agent IS NULL AND :shared)
    AND (m.expires_at IS NULL OR m.expires_at > :now)
    AND (NOT :trusted OR NOT m.is_from_member)
    AND (:salience IS NULL OR m.salience = :salience)
    AND (:source IS NULL OR m.source = :source)
    AND (:topics IS NULL OR EXISTS (
        SELECT 1 FROM json_each(m.topics) WHERE value IN (SELECT value FROM json_each(:topics))))";

#[derive(Clone, Serialize, Deserialize)]
pub struct Query {
    /// With none, the newest are found.
    pub text: String,
    /// The reader. With none, only shared memories are found.
    pub agent: Option<AgentId>,
    pub includes_shared: bool,
    pub includes_expired: bool,
    /// Leaves out what those with the role `member` have shared.
    #[serde(default)]
    pub is_trusted_only: bool,
    pub salience: Option<Salience>,
    pub source: Option<Origin>,
    /// Any of them.
    pub topics: Vec<String>,
    pub limit: u32,
}

impl Query {
    pub const USUAL_LIMIT: u32 = 20;
    pub const MAX_LIMIT: u32 = 100;

    /// For the newest that it can see.
    pub fn by(agent: Option<&AgentId>) -> Self {
        Self {
            text: String::new(),
            agent: agent.cloned(),
            includes_shared: true,
            includes_expired: false,
            is_trusted_only: false,
            salience: None,
            source: None,
            topics: Vec::new(),
            limit: Self::USUAL_LIMIT,
        }
    }

    pub fn check(&self) -> Result<()> {
        if !(1..=Self::MAX_LIMIT).contains(&self.limit) {
            return Err(Error::Invalid(format!(
                "the limit is {}\nhelp: choose one from 1 to {}",
                self.limit,
                Self::MAX_LIMIT
            )));
        }
        within("the query", &self.text, MAX_QUERY)
    }
}

impl Local {
    pub fn recall(&self, query: &Query, meaning: Option<&Vector>) -> Result<Vec<Memory>> {
        query.check()?;
        let _snapshot = self.db.unchecked_transaction()?;
        let search = Search { store: self, query };
        let text = query.text.trim();
        let (parts, mut scores) = (split(text), Scores::default());
        search.by_words(&parts, &mut scores)?;
        // The index knows no punctuation, nor where a word ends in Chinese.
        let may_be_unindexed = scores.0.is_empty() && (parts.is_empty() || !text.is_ascii());
        let exact = if may_be_unindexed { search.containing(text)? } else { Vec::new() };
        for (points, hit) in meaning.map_or(Ok(Vec::new()), |it| search.by_meaning(it))? {
            scores.award(points, [hit]);
        }
        let others = scores.best_first().filter(|id| !exact.contains(id));
        let ranking = exact.iter().copied().chain(others);
        let ranking: Vec<_> = ranking.take(query.limit as usize).collect();
        let sql = "SELECT memories.* FROM json_each(?) AS ranking
            CROSS JOIN memories ON memories.id = ranking.value ORDER BY ranking.key";
        self.select(sql, [json(&ranking)], read)
    }
}

pub(super) struct Search<'a> {
    pub store: &'a Local,
    query: &'a Query,
}

/// Of two that score alike, the greater comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hit {
    salience: Salience,
    pub id: i64,
}

impl Hit {
    /// From the first two columns.
    pub fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { salience: row.get(0)?, id: row.get(1)? })
    }
}

#[derive(Default)]
struct Scores(HashMap<i64, (f64, Hit)>);

impl Scores {
    fn award(&mut self, points: f64, hits: impl IntoIterator<Item = Hit>) {
        for hit in hits {
            self.0.entry(hit.id).or_insert((0.0, hit)).0 += points;
        }
    }

    fn best_first(self) -> impl Iterator<Item = i64> {
        let mut scored: Vec<_> = self.0.into_values().collect();
        scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        scored.into_iter().map(|(_, hit)| hit.id)
    }
}

struct Word {
    /// As FTS5 takes it.
    term: String,
    weight: f64,
    is_common: bool,
    hits: Vec<Hit>,
}

impl Search<'_> {
    fn by_words(&self, parts: &[String], scores: &mut Scores) -> Result<()> {
        let mut words = self.look_up(parts)?;
        let total: f64 = words.iter().map(|word| word.weight).sum();
        words.retain(|word| !word.hits.is_empty());
        if words.is_empty() {
            return Ok(());
        }
        let terms: Vec<_> = words.iter().map(|word| word.term.clone()).collect();
        let complete = self.matching("memory_words", &terms.join(" AND "))?;
        let rare = words.iter().take_while(|word| !word.is_common).count();
        let anchors = terms[..rare.clamp(1, ANCHORS)].join(" OR ");
        for word in &mut words[rare.max(1)..] {
            let beside = format!("({anchors}) AND {}", word.term);
            word.hits.extend(self.matching("memory_words", &beside)?);
        }

        for Word { weight, mut hits, .. } in words {
            hits.extend(&complete);
            hits.sort_unstable();
            hits.dedup();
            scores.award(weight / total, hits);
        }
        scores.award(TOPIC_KEY_BONUS, self.matching("memory_keys", &terms.join(" OR "))?);
        scores.award(PHRASE_BONUS, self.with_phrase(&complete, self.query.text.trim())?);
        Ok(())
    }

    /// The rarest first.
    fn look_up(&self, parts: &[String]) -> Result<Vec<Word>> {
        let sql = "SELECT ifnull(max(id), 0) FROM memories";
        let newest: i64 = self.store.db.query_one(sql, [], |row| row.get(0))?;
        let (mut words, mut seen) = (Vec::new(), HashSet::new());
        for part in parts.iter().filter(|part| seen.insert(*part)).take(MAX_WORDS) {
            let term = format!("\"{part}\"");
            let hits = self.matching("memory_words", &term)?;
            let is_common = hits.len() == DEPTH;
            let searched = if is_common { newest - hits[DEPTH - 1].id + 1 } else { newest };
            let weight = (searched as f64 / hits.len().max(1) as f64).ln_1p();
            words.push(Word { term, weight, is_common, hits });
        }
        words.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        Ok(words)
    }

    /// The newest matches of an FTS5 expression.
    fn matching(&self, index: &str, terms: &str) -> Result<Vec<Hit>> {
        let from = format!(
            "SELECT m.salience, m.id FROM {index}(:terms) AS found
             CROSS JOIN memories AS m INDEXED BY memory_traits ON m.id = found.rowid"
        );
        let order = format!("ORDER BY found.rowid DESC LIMIT {DEPTH}");
        self.select(&from, &order, &[(":terms", &terms)], Hit::read)
    }

    /// Not asked of the index: common words may be in most memories, and side by side in none.
    fn with_phrase(&self, among: &[Hit], phrase: &str) -> Result<Vec<Hit>> {
        let ids: Vec<_> = among.iter().map(|hit| hit.id).collect();
        let sql = "SELECT salience, memories.id FROM json_each(?)
            CROSS JOIN memories ON memories.id = value
            WHERE instr(lower(concat_ws(char(10), content, summary)), lower(?))";
        self.store.select(sql, [&json(&ids), phrase], Hit::read)
    }

    fn containing(&self, text: &str) -> Result<Vec<i64>> {
        // In this form the planner sees that it can use an index.
        let salience = self.query.salience.map_or("", |_| "AND salience = :salience");
        self.select(
            &format!(
                "SELECT id FROM (SELECT * FROM memories WHERE instr(content, :text) {salience}) AS m"
            ),
            "ORDER BY created_at DESC, id DESC LIMIT :limit",
            &[(":text", &text), (":limit", &self.query.limit)],
            |row| row.get(0),
        )
    }

    /// Puts the query's conditions between the two parts of a statement.
    pub fn select<T>(
        &self,
        from: &str,
        order: &str,
        own: &[(&str, &dyn ToSql)],
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let query = self.query;
        let now = if query.includes_expired { i64::MIN } else { now() };
        let topics = (!query.topics.is_empty()).then(|| json(&query.topics));
        let conditions: &[(&str, &dyn ToSql)] = &[
            (":agent", &query.agent),
            (":shared", &query.includes_shared),
            (":now", &now),
            (":trusted", &query.is_trusted_only),
            (":salience", &query.salience),
            (":source", &query.source),
            (":topics", &topics),
        ];
        let sql = format!("{from} WHERE {ADMITTED} {order}");
        self.store.select(&sql, &*[conditions, own].concat(), read)
    }
}

/// No part has a quotation mark, so between two of them FTS5 takes none of it for syntax.
fn split(text: &str) -> Vec<String> {
    let is_gap = |it: char| it.is_whitespace() || it.is_ascii() && !it.is_ascii_alphanumeric();
    text.split(is_gap).filter(|part| !part.is_empty()).map(str::to_lowercase).collect()
}
