//! The numbers in `seq` columns. They only rise, whatever the clock does and whatever has been swept.

use super::db::Db;
use crate::domain::error::Result;
use crate::domain::ids::Seq;

/// A restart skips at most this many.
const BLOCK: i64 = 1 << 16;

#[derive(Default)]
pub struct Sequence {
    last: i64,
    /// What the database is known to hold.
    reserved: i64,
}

impl Sequence {
    pub fn resume(db: &Db) -> Result<Sequence> {
        let reserved = db.value("SELECT reserved FROM sequence", [])?;
        Ok(Sequence { last: reserved, reserved })
    }

    pub fn next(&mut self) -> Seq {
        self.last += 1;
        Seq(self.last)
    }

    /// Ends the transaction with `commit`, after reserving the numbers that it has used.
    pub fn commit_with(&mut self, db: &Db, commit: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.last <= self.reserved {
            return commit();
        }
        db.run("UPDATE sequence SET reserved = ?", [self.last + BLOCK])?;
        commit()?;
        self.reserved = self.last + BLOCK;
        Ok(())
    }
}
