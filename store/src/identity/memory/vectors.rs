//! Embeddings. A search compares every memory's signs, a 32nd of the data, and then the whole
//! vectors of the nearest.

use rusqlite::params;

use super::search::{Search, best_first};
use super::{Memory, json, read};
use crate::identity::{Result, Store};

const SHORTLIST: usize = 400;
const LACKS_VECTOR: &str =
    "NOT EXISTS (SELECT 1 FROM memory_vectors WHERE memory = memories.id AND model = ?)";

/// Comparable only with those of the same model.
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

impl Store {
    /// A memory that was forgotten in the meantime gets none.
    pub fn save_vectors(&self, vectors: impl IntoIterator<Item = (i64, Vector)>) -> Result<()> {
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
        Ok(self.db.query_one(&sql, [model], |row| row.get(0))?)
    }

    pub fn without_vector(&self, model: &str, after: i64, limit: u32) -> Result<Vec<Memory>> {
        let sql =
            format!("SELECT * FROM memories WHERE {LACKS_VECTOR} AND id > ? ORDER BY id LIMIT ?");
        self.select(&sql, params![model, after, limit], read)
    }
}

impl Search<'_> {
    pub fn by_meaning(&self, meaning: &Vector) -> Result<Vec<i64>> {
        let signs = meaning.signs();
        let mut near: Vec<(u32, i64)> = self.select(
            "SELECT signs, m.id FROM memory_vectors INDEXED BY memory_signs
             CROSS JOIN memories AS m INDEXED BY memory_traits
                ON m.id = memory AND model = :model AND length(signs) = length(:signs)",
            "",
            &[(":model", &meaning.model), (":signs", &signs)],
            |row| {
                let pairs = row.get_ref(0)?.as_blob()?.iter().zip(&signs);
                Ok((pairs.map(|(a, b)| (a ^ b).count_ones()).sum(), row.get(1)?))
            },
        )?;
        near.sort_unstable();
        let shortlist: Vec<_> = near.iter().take(SHORTLIST).map(|(_, id)| id).collect();
        let sql = "SELECT vector, memory FROM json_each(?)
            CROSS JOIN memory_vectors ON memory = value AND model = ?";
        let scored = self.store.select(sql, params![json(&shortlist), meaning.model], |row| {
            Ok((f64::from(meaning.cosine(row.get_ref(0)?.as_blob()?)), row.get(1)?))
        })?;
        Ok(best_first(scored.into_iter().filter(|(cosine, _)| *cosine > 0.0)).collect())
    }
}
