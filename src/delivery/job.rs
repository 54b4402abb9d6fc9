//! A claimed delivery, with all that sending it takes.

use std::sync::Arc;
use std::time::Instant;

use super::exchange::Connections;
use super::scheduler::{LargePayload, Schedulable};
use crate::domain::app::App;
use crate::domain::delivery::Lane;
use crate::domain::endpoint::Endpoint;
use crate::domain::holds::Holds;
use crate::domain::ids::Seq;
use crate::store::Claim;

/// A payload up to this size is read ahead, and takes nothing from the budget of large ones.
pub const SMALL_PAYLOAD_BYTES: usize = 16 << 10;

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

impl Schedulable for Job {
    fn due_since(&self) -> Instant {
        self.claim.due_since
    }

    fn seq(&self) -> Seq {
        self.claim.seq
    }

    fn keeps_order_in(&self, lane: Lane) -> bool {
        self.target.endpoint.keeps_order_in(lane)
    }

    fn large_payload(&self) -> Option<LargePayload> {
        let bytes = self.claim.payload_bytes;
        (bytes > SMALL_PAYLOAD_BYTES).then_some(LargePayload { event_rowid: self.claim.event_id.rowid, bytes })
    }
}
