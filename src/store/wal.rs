//! Keeps the write-ahead log short. SQLite's own checkpoints never reset it while readers keep coming.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::time::Duration;

use super::db::{BUSY_TIMEOUT, Db};
use crate::domain::error::Result;

/// 24 MiB: long enough that a hot page is copied back once for many commits.
const CHECKPOINT_PAGES: i32 = 6000;
/// Publishing waits while a checkpoint waits for readers.
const READER_PATIENCE: Duration = Duration::from_millis(20);

pub(super) struct Wal {
    pages: Arc<AtomicI32>,
    checkpoint_at_pages: i32,
    needs_scrub: bool,
}

impl Wal {
    pub fn watch(db: &mut Db) -> Result<Wal> {
        let pages = Arc::new(AtomicI32::new(0));
        let seen = pages.clone();
        // Setting this hook turns automatic checkpoints off.
        db.0.wal_hook(Some(move |_: &mut _, count| {
            seen.store(count, Relaxed);
            Ok(())
        }))?;
        Ok(Wal { pages, checkpoint_at_pages: CHECKPOINT_PAGES, needs_scrub: false })
    }

    pub fn tend(&mut self, db: &Db) {
        if self.pages.load(Relaxed) >= self.checkpoint_at_pages {
            self.restart(db);
        }
    }

    /// Empties the file, now or else at the next checkpoint that no reader blocks.
    pub fn scrub(&mut self, db: &Db) {
        self.needs_scrub = true;
        self.restart(db);
    }

    pub fn restart(&mut self, db: &Db) {
        let sql = if self.needs_scrub { "PRAGMA wal_checkpoint(TRUNCATE)" } else { "PRAGMA wal_checkpoint(RESTART)" };
        db.0.busy_timeout(READER_PATIENCE).ok();
        let blocked = db.value(sql, []).unwrap_or_else(|error| {
            tracing::warn!(%error, "a checkpoint failed");
            true
        });
        db.0.busy_timeout(BUSY_TIMEOUT).ok();
        if blocked {
            // A backup holds its snapshot for long. Do not wait for it at every commit.
            self.checkpoint_at_pages = self.pages.load(Relaxed).saturating_add(CHECKPOINT_PAGES / 2);
        } else {
            self.pages.store(0, Relaxed);
            (self.checkpoint_at_pages, self.needs_scrub) = (CHECKPOINT_PAGES, false);
        }
    }
}
