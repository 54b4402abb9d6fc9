//! The numbers in `seq` columns. They only rise, whatever the clock does and whatever has been swept.

use super::db::Db;
use crate::domain::error::Result;
use crate::domain::ids::Seq;
use crate::domain::time::Time;

/// Reserved at a time.
const BLOCK: i64 = 1 << 16;

/// A start also skips ahead to this many for each millisecond of the wall clock. So numbers rise even across a restore,
/// and a poller's iterator from before one skips nothing.
const PER_MS: i64 = 64;

#[derive(Default)]
pub struct Sequence {
    last: i64,
    /// Numbers above this need reserving.
    reserved: i64,
}

impl Sequence {
    pub fn resume(db: &Db, now: Time) -> Result<Sequence> {
        let reserved: i64 = db.value("SELECT reserved FROM sequence", [])?;
        let last = reserved.max(now.0 * PER_MS);
        Ok(Sequence { last, reserved: last })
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
