//! The writer's own thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::command::{CallersToWake, Command};
use super::shared::{Bulk, Shared};
use crate::clock::Clock;
use crate::config::Config;
use crate::domain::error::{Error, Result};
use crate::domain::ids::RowidMint;
use crate::store::db::{Db, Tx};
use crate::store::effects::Effects;
use crate::store::sequence::Sequence;
use crate::store::space::Space;
use crate::store::wal::Wal;

/// An idle server must still get expunged content out of its WAL, once the reader that was in the way has gone.
const SCRUB_RETRY: Duration = Duration::from_secs(1);

/// A commit of bulky commands takes no further one once it has run for this long.
const BULKY_SLICE: Duration = Duration::from_millis(8);

pub struct WriterThread {
    pub shared: Arc<Shared>,
    pub db: Db,
    pub config: Arc<Config>,
    pub clock: Arc<dyn Clock>,
    pub on_commit: Box<dyn Fn(&Effects) + Send>,
    pub rowids: RowidMint,
    pub sequence: Sequence,
    pub wal: Wal,
    pub space: Space,
}

impl WriterThread {
    pub fn run(mut self) {
        let mut was_failing = false;
        let mut turn = Bulk::Ordinary;
        while let Some(mut batch) = self.next_batch(&mut turn) {
            let outcome = self.commit(&mut batch, turn);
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

    /// Sets `turn`, which was the last batch's, to this one's.
    fn next_batch(&mut self, turn: &mut Bulk) -> Option<Vec<Box<dyn Command>>> {
        let mut queue = self.shared.queue.lock();
        queue.busy_since = None;
        while queue.ordinary.is_empty() && queue.bulky.is_empty() {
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
        let is_bulkys_turn = *turn == Bulk::Ordinary || queue.ordinary.is_empty();
        let bulky = queue.bulky.pop_front_if(|_| is_bulkys_turn);
        *turn = if bulky.is_some() { Bulk::Bulky } else { Bulk::Ordinary };
        Some(bulky.map_or_else(|| std::mem::take(&mut queue.ordinary), |command| vec![command]))
    }

    fn commit(&mut self, batch: &mut Vec<Box<dyn Command>>, turn: Bulk) -> Result<Effects> {
        let began = Instant::now();
        let db = &self.db;
        db.run("BEGIN IMMEDIATE", [])?;
        let room_bytes = self.space.room_bytes(db)?;
        let mut effects = Effects::default();
        for index in 0.. {
            if turn == Bulk::Bulky && index == batch.len() && began.elapsed() < BULKY_SLICE {
                batch.extend(self.shared.queue.lock().bulky.pop_front());
            }
            let Some(command) = batch.get_mut(index) else { break };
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
        queue.ordinary.clear();
        queue.bulky.clear();
    }
}
