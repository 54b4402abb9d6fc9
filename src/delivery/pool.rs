//! The worker threads. The pool keeps `workers` of them, grows only while they are blocked, and shrinks again.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, MutexGuard};

use super::sender::Sender;
use super::work_queue::{State, WorkQueue};
use crate::lifecycle::results::Finished;

/// A request that has run this long is waiting for the network, not for the processor.
const BLOCKED_AFTER: Duration = Duration::from_millis(20);
const SPARE_IDLE_LIMIT: Duration = Duration::from_secs(10);
const STACK_BYTES: usize = 512 << 10;

/// Where one worker sleeps.
pub(super) struct Seat {
    thread: thread::ThreadId,
    wake: Condvar,
}

pub(super) struct Pool {
    min_size: usize,
    max_size: usize,
    size: usize,
    /// A stack, so that spare workers stay idle long enough to end.
    idle: Vec<Arc<Seat>>,
    /// Workers are woken one at a time, each waking the next if work is left.
    is_waking: bool,
    busy_since: HashMap<thread::ThreadId, Instant>,
    last_job_ended: Instant,
}

impl Pool {
    /// How often the dispatcher reconsiders the size while jobs wait for a worker.
    pub const GROWTH_CHECK: Duration = Duration::from_millis(3);

    pub fn new(min_size: usize, max_size: usize) -> Pool {
        Pool {
            min_size,
            max_size,
            size: 0,
            idle: Vec::new(),
            is_waking: false,
            busy_since: HashMap::new(),
            last_job_ended: Instant::now(),
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn begin_job(&mut self, seat: &Seat, now: Instant) {
        self.busy_since.insert(seat.thread, now);
    }

    pub fn end_job(&mut self, seat: &Seat) {
        self.busy_since.remove(&seat.thread);
        self.last_job_ended = Instant::now();
    }

    pub fn leave(&mut self) {
        self.size -= 1;
    }

    /// Whether a worker is on its way.
    pub fn wake_one(&mut self) -> bool {
        if !self.is_waking
            && let Some(seat) = self.idle.pop()
        {
            self.is_waking = true;
            seat.wake.notify_one();
        }
        self.is_waking
    }

    pub fn wake_all(&mut self) {
        for seat in self.idle.drain(..) {
            seat.wake.notify_one();
        }
    }

    /// False if this worker is no longer needed.
    pub fn wait_for_work(state: &mut MutexGuard<State>, seat: &Arc<Seat>) -> bool {
        state.pool.idle.push(seat.clone());
        if state.pool.size > state.pool.min_size {
            seat.wake.wait_for(state, SPARE_IDLE_LIMIT);
        } else {
            seat.wake.wait(state);
        }
        let pool = &mut state.pool;
        match pool.idle.iter().position(|idle| Arc::ptr_eq(idle, seat)) {
            Some(index) => {
                pool.idle.remove(index);
                pool.size <= pool.min_size
            }
            None => {
                pool.is_waking = false;
                true
            }
        }
    }

    /// How many workers to add, which count as part of the pool from now on. `waiting_jobs` could start at once.
    pub fn grow(&mut self, waiting_jobs: usize, now: Instant) -> usize {
        let running_for = |span| self.busy_since.values().filter(|since| now.duration_since(**since) >= span).count();
        let wanted = if waiting_jobs == 0 {
            self.min_size
        } else if now.duration_since(self.last_job_ended) >= Pool::GROWTH_CHECK
            && running_for(Pool::GROWTH_CHECK / 2) == self.size
        {
            // Nothing moves at all. Doubling gets past hundreds of hanging endpoints in a few steps.
            self.size + waiting_jobs.min(self.size)
        } else {
            (self.min_size + running_for(BLOCKED_AFTER)).min(self.size + waiting_jobs)
        };
        let count = wanted.clamp(self.min_size, self.max_size).saturating_sub(self.size);
        self.size += count;
        count
    }
}

/// Starts workers that `grow` has counted. Without threads to be had, the pool carries on as it is.
pub(super) fn spawn_workers(count: usize, work: &Arc<WorkQueue>, sender: &Arc<Sender>) {
    for spawned in 0..count {
        let (its_work, its_sender) = (work.clone(), sender.clone());
        let builder = thread::Builder::new().name("worker".into()).stack_size(STACK_BYTES);
        if let Err(error) = builder.spawn(move || run_worker(&its_work, &its_sender)) {
            work.state.lock().pool.size -= count - spawned;
            work.report_trouble(format!("no thread can be started: {error}"), true);
            return;
        }
    }
}

fn run_worker(work: &WorkQueue, sender: &Sender) {
    let seat = Arc::new(Seat { thread: thread::current().id(), wake: Condvar::new() });
    let mut done = None;
    while let Some((lane, job)) = work.next_job(&seat, done.take()) {
        // A reply that trips up a library must cost one attempt, not the worker and its claim.
        let (outcome, pace) =
            catch_unwind(AssertUnwindSafe(|| sender.send(&job, lane))).unwrap_or_else(|_| sender.after_panic(&job));
        done = Some((Finished { id: job.claim.id, endpoint_id: job.target.endpoint.id, lane, outcome }, pace));
    }
}
