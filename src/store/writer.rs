//! The one thread that writes. It takes every waiting command, runs each under a savepoint, commits once, and only
//! then answers, so that one sync serves them all.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::db::{Db, Tx};
use super::effects::Effects;
use super::sequence::Sequence;
use super::space::Space;
use super::wal::Wal;
use crate::clock::Clock;
use crate::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::ids::RowidMint;

/// An idle server must still get expunged content out of its WAL, once the reader that was in the way has gone.
const SCRUB_RETRY: Duration = Duration::from_secs(1);

trait Command: Send {
    /// Whether to keep what it wrote.
    fn run(&mut self, tx: &mut Tx) -> bool;
    fn answer(self: Box<Self>, commit: Result<()>, others: CallersToWake);
}

/// Commands that are answered when this is dropped. Waking a thread is slow enough to matter, so the writer wakes
/// one caller and leaves the rest to it.
struct CallersToWake(Vec<Box<dyn Command>>, Result<()>);

impl Drop for CallersToWake {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|command| command.answer(self.1.clone(), CallersToWake(Vec::new(), Ok(()))));
    }
}

struct Call<F, T> {
    command: Option<F>,
    result: Option<Result<T>>,
    caller: mpsc::SyncSender<(Result<T>, CallersToWake)>,
}

impl<F: FnOnce(&mut Tx) -> Result<T> + Send, T: Send> Command for Call<F, T> {
    fn run(&mut self, tx: &mut Tx) -> bool {
        self.result = self.command.take().and_then(|command| catch_unwind(AssertUnwindSafe(|| command(tx))).ok());
        matches!(self.result, Some(Ok(_)))
    }

    fn answer(self: Box<Self>, commit: Result<()>, others: CallersToWake) {
        // Even a refusal waits for the commit, as it may rest on what an earlier command of the batch wrote.
        let result = self.result.unwrap_or_else(|| Err(Error::internal("a write panicked")));
        self.caller.send((commit.and(result), others)).ok();
    }
}

#[derive(Default)]
struct Queue {
    commands: Vec<Box<dyn Command>>,
    busy_since: Option<Instant>,
    closed: bool,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    arrived: Condvar,
    commit_count: AtomicU64,
    events_stored: AtomicU64,
    backlog: AtomicI64,
}

pub(super) struct Writer(Arc<Shared>);

impl Writer {
    pub fn new(
        mut db: Db,
        config: Arc<Config>,
        clock: Arc<dyn Clock>,
        on_commit: Box<dyn Fn(&Effects) + Send>,
    ) -> anyhow::Result<(Writer, impl FnOnce() + Send)> {
        let shared = Arc::new(Shared { backlog: db.count_open()?.into(), ..Shared::default() });
        let thread = WriterThread {
            sequence: Sequence::resume(&db)?,
            rowids: RowidMint::after(db.newest_rowid()?),
            wal: Wal::watch(&mut db, &config.data_dir.join(super::DATABASE_FILE))?,
            space: Space::new(&config),
            shared: shared.clone(),
            db,
            config,
            clock,
            on_commit,
        };
        Ok((Writer(shared), move || thread.run()))
    }

    /// With `patience`, the command may still run after this has given up on it.
    pub fn write<T: Send + 'static>(
        &self,
        command: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
        patience: Option<Duration>,
    ) -> Result<T> {
        let stopped = || Error::unavailable("shutting_down", "Redial is shutting down.");
        let (caller, answer) = mpsc::sync_channel(1);
        let call = Box::new(Call { command: Some(command), result: None, caller });
        {
            let mut queue = self.0.queue.lock();
            if queue.closed {
                return Err(stopped());
            }
            queue.commands.push(call);
        }
        self.0.arrived.notify_one();
        let (result, _others) = match patience {
            None => answer.recv().map_err(|_| stopped())?,
            Some(patience) => answer.recv_timeout(patience).map_err(|_| {
                Error::unavailable(
                    "database_unavailable",
                    "The database cannot be written: the writer does not answer.",
                )
            })?,
        };
        result
    }

    pub fn busy_for(&self) -> Duration {
        self.0.queue.lock().busy_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn commit_count(&self) -> u64 {
        self.0.commit_count.load(Relaxed)
    }

    pub fn events_stored(&self) -> u64 {
        self.0.events_stored.load(Relaxed)
    }

    pub fn backlog(&self) -> u64 {
        self.0.backlog.load(Relaxed).max(0) as u64
    }

    pub fn close(&self) {
        self.0.queue.lock().closed = true;
        self.0.arrived.notify_one();
    }
}

struct WriterThread {
    shared: Arc<Shared>,
    db: Db,
    config: Arc<Config>,
    clock: Arc<dyn Clock>,
    on_commit: Box<dyn Fn(&Effects) + Send>,
    rowids: RowidMint,
    sequence: Sequence,
    wal: Wal,
    space: Space,
}

impl WriterThread {
    fn run(mut self) {
        let mut was_failing = false;
        while let Some(mut batch) = self.next_batch() {
            let outcome = self.commit(&mut batch);
            match &outcome {
                Ok(effects) => {
                    self.shared.backlog.fetch_add(effects.backlog_change, Relaxed);
                    self.shared.commit_count.fetch_add(1, Relaxed);
                    self.shared.events_stored.fetch_add(effects.events_stored, Relaxed);
                    (self.on_commit)(effects);
                    if effects.scrub_wal {
                        self.wal.scrub(&self.db);
                    }
                }
                Err(error) => self.recover(error, was_failing),
            }
            was_failing = outcome.is_err();
            let outcome = outcome.map(drop);
            batch.remove(0).answer(outcome.clone(), CallersToWake(batch, outcome));
            self.wal.tend(&self.db);
        }
    }

    fn next_batch(&mut self) -> Option<Vec<Box<dyn Command>>> {
        let mut queue = self.shared.queue.lock();
        queue.busy_since = None;
        while queue.commands.is_empty() {
            if queue.closed {
                return None;
            }
            if !self.wal.needs_scrub() {
                self.shared.arrived.wait(&mut queue);
            } else if self.shared.arrived.wait_for(&mut queue, SCRUB_RETRY).timed_out() {
                MutexGuard::unlocked(&mut queue, || self.wal.scrub(&self.db));
            }
        }
        queue.busy_since = Some(Instant::now());
        Some(std::mem::take(&mut queue.commands))
    }

    fn commit(&mut self, batch: &mut [Box<dyn Command>]) -> Result<Effects> {
        let db = &self.db;
        db.run("BEGIN IMMEDIATE", [])?;
        let room_bytes = self.space.room_bytes(db)?;
        let mut effects = Effects::default();
        for command in batch {
            db.run("SAVEPOINT command", [])?;
            let now = self.clock.now();
            let mut tx = Tx {
                db,
                now,
                config: &self.config,
                effects: Effects::default(),
                rowids: &mut self.rowids,
                sequence: &mut self.sequence,
                room_bytes,
            };
            let keep = command.run(&mut tx);
            // SQLite answers a full or failing disk by rolling the whole transaction back.
            if db.0.is_autocommit() {
                return Err(self.space.explain_rollback());
            }
            if keep {
                effects.absorb(tx.effects);
            } else {
                db.run("ROLLBACK TO command", [])?;
            }
            db.run("RELEASE command", [])?;
        }
        db.add_tallies(&effects.tallies)?;
        self.sequence.commit_with(db, || db.run("COMMIT", []).map(drop))?;
        Ok(effects)
    }

    fn recover(&mut self, error: &Error, already_reported: bool) {
        if !already_reported {
            tracing::error!(%error, "a commit failed; nothing of it was acknowledged");
        }
        if !self.db.0.is_autocommit() {
            self.db.run("ROLLBACK", []).ok();
        }
        if error.is_disk_full() {
            self.space.release_reserve();
            self.wal.restart(&self.db);
        }
    }
}

/// Also when the thread dies, so that no caller waits for ever.
impl Drop for WriterThread {
    fn drop(&mut self) {
        let mut queue = self.shared.queue.lock();
        queue.closed = true;
        queue.commands.clear();
    }
}
