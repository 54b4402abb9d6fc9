//! Keeps the write-ahead log short. SQLite's own checkpoints never reset it while readers keep coming, and they run
//! inside a commit. Here a helper copies the bulk while writing goes on, and the writer stops only for the rest.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use super::db::{BUSY_TIMEOUT, Db};

/// 20 MiB: long enough that a hot page is copied back once for many commits.
const CHECKPOINT_PAGES: i32 = 5000;
/// Publishing waits while a checkpoint waits for readers.
const READER_PATIENCE: Duration = Duration::from_millis(20);

pub struct Wal {
    pages: Arc<AtomicI32>,
    checkpoint_at_pages: i32,
    needs_scrub: bool,
    copy_requests: Option<mpsc::Sender<()>>,
    copies_done: mpsc::Receiver<()>,
    is_copying: bool,
    helper: Option<thread::JoinHandle<()>>,
    /// Closing any descriptor of the file drops all of this process's locks on it, so this must outlive the writer's.
    _database_file: Arc<File>,
}

impl Wal {
    pub fn watch(db: &mut Db, path: &Path) -> anyhow::Result<Wal> {
        let pages = Arc::new(AtomicI32::new(0));
        let seen = pages.clone();
        // Setting this hook turns automatic checkpoints off.
        db.0.wal_hook(Some(move |_: &mut _, count| {
            seen.store(count, Relaxed);
            Ok(())
        }))?;
        let ((copy_requests, requests), (done, copies_done)) = (mpsc::channel(), mpsc::channel());
        let (its_db, file) = (Db::open_reader(path)?, Arc::new(File::open(path)?));
        let its_file = file.clone();
        let helper = thread::Builder::new().name("checkpoint".into()).spawn(move || {
            for () in requests {
                // Only a head start: whatever fails here, the writer's own checkpoint does again, or reports. The
                // kernel reports a failed write to each descriptor, so this sync hides nothing from SQLite's.
                its_db.value::<i64>("PRAGMA wal_checkpoint(PASSIVE)", []).ok();
                its_file.sync_data().ok();
                done.send(()).ok();
            }
        })?;
        Ok(Wal {
            pages,
            checkpoint_at_pages: CHECKPOINT_PAGES,
            needs_scrub: false,
            copy_requests: Some(copy_requests),
            copies_done,
            is_copying: false,
            helper: Some(helper),
            _database_file: file,
        })
    }

    /// After each commit.
    pub fn tend(&mut self, db: &Db) {
        let pages = self.pages.load(Relaxed);
        if self.is_copying {
            self.is_copying = self.copies_done.try_recv().is_err();
            // If the disk cannot keep up, writing must wait for it.
            if !self.is_copying || pages >= self.checkpoint_at_pages.saturating_add(CHECKPOINT_PAGES) {
                self.restart(db);
            }
        } else if pages >= self.checkpoint_at_pages {
            self.is_copying = self.copy_requests.as_ref().is_some_and(|requests| requests.send(()).is_ok());
        }
    }

    /// Empties the file, unless a reader is in the way; then it must be called again.
    pub fn scrub(&mut self, db: &Db) {
        self.needs_scrub = true;
        self.restart(db);
    }

    pub fn restart(&mut self, db: &Db) {
        if std::mem::take(&mut self.is_copying) {
            self.copies_done.recv().ok();
        }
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

    pub fn needs_scrub(&self) -> bool {
        self.needs_scrub
    }
}

impl Drop for Wal {
    fn drop(&mut self) {
        self.copy_requests = None;
        self.helper.take().map(thread::JoinHandle::join);
    }
}
