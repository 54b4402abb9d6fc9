//! Opens the database at the current format: creates it, upgrades it after a snapshot, or refuses it untouched.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::OpenFlags;

use super::backup;
use super::db::Db;
use super::format::{APPLICATION_ID, check_format};

const SCHEMA: &str = include_str!("../../schema.sql");
/// Item n upgrades format n + 1 to n + 2. With each, `schema.sql` changes to match.
const MIGRATIONS: &[&str] = &[];

pub(super) fn open_current(path: &Path) -> Result<Db> {
    open_with(path, MIGRATIONS).with_context(|| format!("cannot open the database {}", path.display()))
}

fn open_with(path: &Path, migrations: &[&str]) -> Result<Db> {
    let newest = 1 + migrations.len();
    let db = Db::open(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    // A refused file is not even checkpointed.
    let no_checkpoint = rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
    db.0.set_db_config(no_checkpoint, true)?;
    let format = check_format(&db, newest)?;
    db.0.set_db_config(no_checkpoint, false)?;
    let mode: String = db.value("PRAGMA journal_mode = WAL", [])?;
    ensure!(mode == "wal", "its filesystem does not support SQLite's write-ahead log; use a local disk");
    db.0.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
         PRAGMA foreign_keys = ON; PRAGMA cache_size = -8192; PRAGMA journal_size_limit = 67108864",
    )?;
    let steps = match format {
        0 => SCHEMA.to_string(),
        _ if format == newest => return Ok(db),
        _ => {
            let snapshot = path.with_file_name(format!("before-format-{newest}.db"));
            backup::copy_verified(path, &snapshot, &mut |_| true)
                .context("cannot take the snapshot that precedes an upgrade")?;
            tracing::info!(from = format, to = newest, snapshot = %snapshot.display(), "upgrading the database");
            migrations[format - 1..].join(";\n")
        }
    };
    db.0.execute_batch(&format!(
        "BEGIN IMMEDIATE; {steps}; PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {newest}; COMMIT"
    ))?;
    Ok(db)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::FORMAT;

    fn format_of(path: &Path) -> usize {
        check_format(&Db::open_reader(path).unwrap(), usize::MAX).unwrap()
    }

    #[test]
    fn an_upgrade_is_atomic_and_follows_a_snapshot() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("redial.db");
        drop(open_current(&path).unwrap());

        let broken = [MIGRATIONS, &["ALTER TABLE app ADD COLUMN plan TEXT; SELECT nonsense"]].concat();
        assert!(open_with(&path, &broken).is_err());
        assert_eq!(format_of(&path), FORMAT);

        let sound = [MIGRATIONS, &["ALTER TABLE app ADD COLUMN plan TEXT"]].concat();
        assert_eq!(open_with(&path, &sound).unwrap().value::<i64>("SELECT count(plan) FROM app", []).unwrap(), 0);
        assert_eq!(format_of(&path), FORMAT + 1);
        assert_eq!(format_of(&dir.path().join(format!("before-format-{}.db", FORMAT + 1))), FORMAT);
    }
}
