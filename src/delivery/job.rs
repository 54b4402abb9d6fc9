//! A claimed delivery, with all that sending it takes.

use std::sync::Arc;

use super::exchange::Connections;
use crate::domain::app::App;
use crate::domain::endpoint::Endpoint;
use crate::domain::holds::Holds;
use crate::store::Claim;

/// An endpoint as it was when last read. Any commit that outdates it withdraws the jobs that hold it.
pub struct Target {
    pub endpoint: Endpoint,
    pub app: App,
    pub holds: Holds,
    pub connections: Connections,
}

pub struct Job {
    pub claim: Claim,
    pub target: Arc<Target>,
}

impl Job {
    /// Roughly what it takes in memory.
    pub fn size_bytes(&self) -> usize {
        256 + self.claim.payload.as_ref().map_or(0, |payload| payload.body.len())
    }
}
