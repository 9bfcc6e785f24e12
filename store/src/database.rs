//! A SQLite file that any number of processes may have open. A change is on disk when its call
//! returns.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, Row, Transaction, TransactionBehavior};

use crate::file::{self, Doing};

/// Touched beside a database after a change, for those who wait on the directory.
pub const BELL: &str = "bell";
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Database {
    connection: Connection,
    path: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{} was written by a later nbs\nhelp: upgrade this one", .0.display())]
    TooNew(PathBuf),
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    File(#[from] file::Error),
}

impl Database {
    /// Makes it if need be. Each migration takes the schema from the version that is its index to
    /// the next.
    pub fn open(path: PathBuf, migrations: &[&str]) -> Result<Self, OpenError> {
        if !path.exists() {
            create(&path)?;
        }
        let connection = Connection::open(&path)?;
        connection.busy_timeout(LOCK_PATIENCE)?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        // Most of our processes make one call, and would each pay for a checkpoint.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let database = Self { connection, path };
        database.migrate(migrations)?;
        database.shorten_log()?;
        Ok(database)
    }

    /// All of the change or none. It takes the write lock first, so it waits and never deadlocks.
    pub fn write<T, E: From<rusqlite::Error>>(
        &self,
        change: impl FnOnce(&Connection) -> Result<T, E>,
    ) -> Result<T, E> {
        let transaction = Transaction::new_unchecked(self, TransactionBehavior::Immediate)?;
        let result = change(&transaction)?;
        transaction.commit()?;
        Ok(result)
    }

    /// In place, which needs no room on the disk. A change stands even if nobody hears.
    pub fn ring(&self) {
        let bell = file::private().open(self.path.with_file_name(BELL));
        let _ = bell.and_then(|mut it| std::io::Write::write(&mut it, b"\n"));
    }

    pub fn select<T>(
        &self,
        sql: &str,
        parameters: impl rusqlite::Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Vec<T>> {
        self.prepare(sql)?.query_map(parameters, read)?.collect()
    }

    fn migrate(&self, migrations: &[&str]) -> Result<(), OpenError> {
        let version = || self.pragma_query_value(None, "user_version", |row| row.get(0));
        let version = || version().map(|it: u32| it as usize);
        if version()? == migrations.len() {
            return Ok(());
        }
        self.write(|db| {
            let pending = migrations.get(version()?..);
            let pending = pending.ok_or_else(|| OpenError::TooNew(self.path.clone()))?;
            pending.iter().try_for_each(|migration| db.execute_batch(migration))?;
            Ok(db.pragma_update(None, "user_version", migrations.len() as u32)?)
        })
    }

    /// A process that is alone with the database reads the whole log when it opens it.
    fn shorten_log(&self) -> rusqlite::Result<()> {
        const LONG: u64 = 512 << 10;
        if file::with_suffix(&self.path, "-wal").metadata().is_ok_and(|log| log.len() > LONG) {
            // If others are at work, or the disk is full, a later one does it.
            self.busy_timeout(Duration::ZERO)?;
            let _ = self.pragma_update(None, "wal_checkpoint", "TRUNCATE");
            self.busy_timeout(LOCK_PATIENCE)?;
        }
        Ok(())
    }
}

impl Deref for Database {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

/// Under another name, since a switch to WAL does not wait for a rival's.
fn create(path: &Path) -> Result<(), OpenError> {
    let dir = file::directory_of(path);
    file::create_dirs(dir).doing("create", dir)?;
    let new = file::with_suffix(path, format!(".{}.tmp", uuid::Uuid::new_v4()));
    // SQLite gives its other files this one's mode.
    file::private().open(&new).doing("create", path)?;
    Connection::open(&new)?.pragma_update(None, "journal_mode", "WAL")?;
    let linked = std::fs::hard_link(&new, path).and_then(|()| file::sync_directory_of(path));
    file::remove(&new)?;
    if !path.exists() {
        linked.doing("create", path)?;
    }
    Ok(())
}

/// Times are stored as milliseconds since the epoch.
pub(crate) fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub(crate) fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or_default()
}
