//! Finding memories, in a time that does not grow with how common a word is.
//!
//! A memory scores the share of the query's words that it has, each weighted by its rarity, and
//! bonuses. FTS5's own `bm25` visits every match of every word. Here each question to the index
//! stops at its newest [`DEPTH`] answers. That is all of them for a rare word, and a common one is
//! also asked for beside the rare ones and beside all the others, which reaches old memories.

use std::collections::{HashMap, HashSet};

use rusqlite::{Row, ToSql};

use super::{Memory, Origin, Salience, Vector, json, read};
use crate::identity::{AgentId, Error, Result, Store, now, within};

const MAX_QUERY: usize = 2000;
/// Later words of a query count only towards its phrase.
const MAX_WORDS: usize = 32;
const DEPTH: usize = 400;
/// How many of the rarest words each common one is asked for beside.
const ANCHORS: usize = 3;
const TOPIC_KEY_BONUS: f64 = 0.2;
/// For the query as it was typed, which tells `C++` from `C#`.
const PHRASE_BONUS: f64 = 0.2;
/// The usual constant of reciprocal rank fusion.
const FUSION_OFFSET: f64 = 60.0;

/// The memories `m` that a query admits. Every search goes through it.
const ADMITTED: &str = "(m.agent = :agent OR m.agent IS NULL AND :shared)
    AND (m.expires_at IS NULL OR m.expires_at > :now)
    AND (:salience IS NULL OR m.salience = :salience)
    AND (:source IS NULL OR m.source = :source)
    AND (:topics IS NULL OR EXISTS (
        SELECT 1 FROM json_each(m.topics) WHERE value IN (SELECT value FROM json_each(:topics))))";

#[derive(Clone)]
pub struct Query {
    /// With none, the newest are found.
    pub text: String,
    /// The reader. With none, only shared memories are found.
    pub agent: Option<AgentId>,
    pub includes_shared: bool,
    pub includes_expired: bool,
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

impl Store {
    /// The best first. With the query's `meaning`, the rankings by text and by meaning are fused.
    pub fn recall(&self, query: &Query, meaning: Option<&Vector>) -> Result<Vec<Memory>> {
        query.check()?;
        let _snapshot = self.db.unchecked_transaction()?;
        let search = Search { store: self, query };
        let mut ranking = search.by_text()?;
        if let Some(meaning) = meaning {
            ranking = fuse([ranking, search.by_meaning(meaning)?]);
        }
        ranking.truncate(query.limit as usize);
        let sql = "SELECT memories.* FROM json_each(?) AS ranking
            CROSS JOIN memories ON memories.id = ranking.value ORDER BY ranking.key";
        self.select(sql, [json(&ranking)], read)
    }
}

pub(super) struct Search<'a> {
    pub store: &'a Store,
    query: &'a Query,
}

/// Of two that score alike, the greater comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Hit {
    salience: Salience,
    id: i64,
}

impl Hit {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { salience: row.get(0)?, id: row.get(1)? })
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
    fn by_text(&self) -> Result<Vec<i64>> {
        let text = self.query.text.trim();
        let parts = split(text);
        let mut words = self.look_up(&parts)?;
        if words.is_empty() {
            // The index knows no punctuation, nor where a word ends in Chinese.
            let may_be_unindexed = parts.is_empty() || !text.is_ascii();
            return if may_be_unindexed { self.containing(text) } else { Ok(Vec::new()) };
        }
        let terms: Vec<_> = words.iter().map(|word| word.term.clone()).collect();
        let complete = self.matching("memory_words", &terms.join(" AND "))?;
        let rare = words.iter().take_while(|word| !word.is_common).count();
        let anchors = terms[..rare.clamp(1, ANCHORS)].join(" OR ");
        for word in &mut words[rare.max(1)..] {
            let beside = format!("({anchors}) AND {}", word.term);
            word.hits.extend(self.matching("memory_words", &beside)?);
        }

        let total: f64 = words.iter().map(|word| word.weight).sum();
        let mut evidence = Vec::new();
        for Word { weight, mut hits, .. } in words {
            hits.extend(&complete);
            hits.sort_unstable();
            hits.dedup();
            evidence.push((weight / total, hits));
        }
        evidence.push((TOPIC_KEY_BONUS, self.matching("memory_keys", &terms.join(" OR "))?));
        evidence.push((PHRASE_BONUS, self.with_phrase(&complete, text)?));
        Ok(rank(evidence))
    }

    /// The words that some memory has, the rarest first.
    fn look_up(&self, parts: &[String]) -> Result<Vec<Word>> {
        let sql = "SELECT ifnull(max(id), 0) FROM memories";
        let newest: i64 = self.store.db.query_one(sql, [], |row| row.get(0))?;
        let (mut words, mut seen) = (Vec::new(), HashSet::new());
        for part in parts.iter().filter(|part| seen.insert(*part)).take(MAX_WORDS) {
            let term = format!("\"{part}\"");
            let hits = self.matching("memory_words", &term)?;
            let Some(oldest) = hits.last() else { continue };
            let is_common = hits.len() == DEPTH;
            let searched = if is_common { newest - oldest.id + 1 } else { newest };
            let weight = (searched as f64 / hits.len() as f64).ln_1p();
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

/// Each list gives its points to all that are in it.
fn rank(evidence: Vec<(f64, Vec<Hit>)>) -> Vec<i64> {
    let mut scores = HashMap::new();
    for (points, hits) in evidence {
        for hit in hits {
            scores.entry(hit.id).or_insert((0.0, hit)).0 += points;
        }
    }
    best_first(scores.into_values()).map(|hit| hit.id).collect()
}

/// By place alone, since a share of words and a cosine have no scale in common.
fn fuse(rankings: [Vec<i64>; 2]) -> Vec<i64> {
    let mut scores = HashMap::new();
    for (place, &id) in rankings.iter().flat_map(|ranking| ranking.iter().enumerate()) {
        scores.entry(id).or_insert((0.0, id)).0 += 1.0 / (FUSION_OFFSET + place as f64);
    }
    best_first(scores.into_values()).collect()
}

/// As many as a query may ask for.
pub(super) fn best_first<T: Ord>(
    scored: impl IntoIterator<Item = (f64, T)>,
) -> impl Iterator<Item = T> {
    let mut scored: Vec<_> = scored.into_iter().collect();
    scored.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then_with(|| b.1.cmp(&a.1)));
    scored.into_iter().take(Query::MAX_LIMIT as usize).map(|(_, item)| item)
}
