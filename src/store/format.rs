//! Which format a database file has.

use anyhow::{Result, bail, ensure};

use super::db::Db;

/// The format that this version writes.
pub const FORMAT: usize = 2;
/// "RDIL"
pub(super) const APPLICATION_ID: i32 = 0x5244_494c;

/// 0 for an empty file.
pub(super) fn check_format(db: &Db) -> Result<usize> {
    if db.value::<i64>("SELECT count(*) FROM sqlite_schema", [])? == 0 {
        return Ok(0);
    }
    ensure!(db.value::<i32>("PRAGMA application_id", [])? == APPLICATION_ID, "it is not a Redial database");
    let format: usize = db.value("PRAGMA user_version", [])?;
    if format > FORMAT {
        bail!(
            "it has format {format}, and this version of Redial knows formats up to {FORMAT}; install a \
             newer Redial, or restore the snapshot that was taken before the upgrade"
        );
    }
    Ok(format)
}
