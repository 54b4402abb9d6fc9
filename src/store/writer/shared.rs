//! What the writer shares with those who write.

use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::command::Command;

#[derive(Default)]
pub struct Queue {
    pub commands: Vec<Box<dyn Command>>,
    pub busy_since: Option<Instant>,
    pub closed: bool,
}

#[derive(Default)]
pub struct Shared {
    pub queue: Mutex<Queue>,
    pub arrived: Condvar,
    pub commit_count: AtomicU64,
    pub events_stored: AtomicU64,
    pub backlog: AtomicI64,
}
