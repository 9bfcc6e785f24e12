//! Embeddings. A search compares every memory's signs, a 32nd of the data, and then the whole
//! vectors of the nearest.

use std::cmp::Reverse;

use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::search::{Hit, Search};
use super::{Memory, read};
use crate::identity::{Local, Result};

const SHORTLIST: usize = 400;
/// By model, and for which member, whose backfill must pass over what they may not change.
const LACKS_VECTOR: &str =
    "NOT EXISTS (SELECT 1 FROM memory_vectors WHERE memory = memories.id AND model = ?)
    AND (? IS NULL OR NOT EXISTS (SELECT 1 FROM agents WHERE agents.id = agent AND is_hosted))";

/// Comparable only with those of the same model.
#[derive(Clone, Serialize, Deserialize)]
pub struct Vector {
    model: String,
    unit: Vec<f32>,
}

impl Vector {
    /// `None` if it has no direction.
    pub fn new(model: &str, components: &[f32]) -> Option<Self> {
        let length = components.iter().map(|it| it * it).sum::<f32>().sqrt();
        let unit = components.iter().map(|it| it / length).collect();
        length.is_normal().then(|| Self { model: model.into(), unit })
    }

    fn signs(&self) -> Vec<u8> {
        let byte = |eight: &[f32]| eight.iter().fold(0, |bits, it| bits << 1 | u8::from(*it > 0.0));
        self.unit.chunks(8).map(byte).collect()
    }

    fn bytes(&self) -> Vec<u8> {
        self.unit.iter().flat_map(|it| it.to_le_bytes()).collect()
    }

    fn cosine(&self, bytes: &[u8]) -> f32 {
        let other = bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it));
        other.zip(&self.unit).map(|(a, b)| a * b).sum()
    }
}

impl Local {
    pub fn save_vectors(&self, vectors: &[(i64, Vector)]) -> Result<()> {
        let sql = "REPLACE INTO memory_vectors SELECT id, ?, ?, ? FROM memories WHERE id = ?";
        self.write(|db| {
            for (id, vector) in vectors {
                db.execute(sql, params![vector.model, vector.signs(), vector.bytes(), id])?;
            }
            Ok(())
        })
    }

    pub fn count_without_vector(&self, model: &str) -> Result<u32> {
        let sql = format!("SELECT count(*) FROM memories WHERE {LACKS_VECTOR}");
        Ok(self.db.query_one(&sql, params![model, self.member()], |row| row.get(0))?)
    }

    pub fn without_vector(&self, model: &str, after: i64, limit: u32) -> Result<Vec<Memory>> {
        let sql =
            format!("SELECT * FROM memories WHERE {LACKS_VECTOR} AND id > ? ORDER BY id LIMIT ?");
        self.select(&sql, params![model, self.member(), after, limit], read)
    }
}

impl Search<'_> {
    /// Up to a point for each. They are spread from the farthest to the nearest, since each model
    /// has a range of cosines of its own.
    pub fn by_meaning(&self, meaning: &Vector) -> Result<Vec<(f64, Hit)>> {
        let signs = meaning.signs();
        let mut near: Vec<(u32, Hit)> = self.select(
            "SELECT m.salience, m.id, signs FROM memory_vectors INDEXED BY memory_signs
             CROSS JOIN memories AS m INDEXED BY memory_traits
                ON m.id = memory AND model = :model AND length(signs) = length(:signs)",
            "",
            &[(":model", &meaning.model), (":signs", &signs)],
            |row| {
                let pairs = row.get_ref(2)?.as_blob()?.iter().zip(&signs);
                Ok((pairs.map(|(a, b)| (a ^ b).count_ones()).sum(), Hit::read(row)?))
            },
        )?;
        near.sort_unstable_by_key(|&(distance, hit)| (distance, Reverse(hit)));
        near.truncate(SHORTLIST);
        let sql = "SELECT vector FROM memory_vectors WHERE memory = ? AND model = ?";
        let (mut vector, mut scored) = (self.store.db.prepare(sql)?, Vec::new());
        for (_, hit) in near {
            let cosine = |row: &Row| Ok(meaning.cosine(row.get_ref(0)?.as_blob()?));
            scored.push((vector.query_one(params![hit.id, meaning.model], cosine)?, hit));
        }
        let cosines = || scored.iter().map(|(cosine, _)| *cosine);
        let (farthest, nearest) = (cosines().fold(1.0, f32::min), cosines().fold(0.0, f32::max));
        let floor = if farthest < nearest { farthest } else { 0.0 };
        let points = |cosine: f32| f64::from((cosine - floor) / (nearest - floor));
        let related = scored.iter().filter(|(cosine, _)| *cosine > 0.0);
        Ok(related.map(|&(cosine, hit)| (points(cosine), hit)).collect())
    }
}
