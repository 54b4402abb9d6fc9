//! Adds a delivery: to the queue, to the schedule, to a poller's feed, or only to the log.

use super::columns::Json;
use super::db::Tx;
use super::effects::Chore;
use crate::domain::delivery::{DeliveryState, Lane};
use crate::domain::endpoint::Subscriber;
use crate::domain::error::Result;
use crate::domain::failure::{Failure, FailureReason};
use crate::domain::ids::DeliveryId;
use crate::domain::time::Time;

/// No closure reaches these two.
pub(super) const TEST_EPOCH: i64 = -1;
pub(super) const SCHEDULED_EPOCH: i64 = -2;
/// Beside the dispatcher's lanes.
const SCHEDULED_LANE: i64 = 5;
const FEED_LANE: i64 = 6;

pub enum Placement {
    Queue(Lane),
    Schedule(Time),
    Feed,
    Skipped(FailureReason),
}

pub struct NewDelivery<'a> {
    pub event_rowid: i64,
    pub to: &'a Subscriber,
    pub placement: Placement,
    /// A replay or a test.
    pub manual: bool,
}

impl Tx<'_> {
    pub fn insert_delivery(
        &mut self,
        NewDelivery { event_rowid, to, placement, manual }: NewDelivery,
    ) -> Result<DeliveryId> {
        let id = DeliveryId(self.mint_rowid());
        let seq = self.next_seq();
        let (epoch, lane, due_at, state, failure) = match placement {
            Placement::Queue(lane) => {
                let keeps_order = to.ordered && lane.can_keep_order();
                let due_at = if keeps_order { self.end_of_lane((to.id, to.epoch), lane, id)? } else { self.now };
                self.effects.due.push((to.id, lane, due_at));
                let epoch = if lane == Lane::Test { TEST_EPOCH } else { to.epoch };
                (epoch, lane as i64, Some(due_at), DeliveryState::Queued, None)
            }
            Placement::Schedule(time) => {
                self.effects.chores.push(Chore::Schedule);
                (SCHEDULED_EPOCH, SCHEDULED_LANE, Some(time), DeliveryState::Queued, None)
            }
            Placement::Feed => (to.epoch, FEED_LANE, None, DeliveryState::Delivered, None),
            Placement::Skipped(reason) => (to.epoch, Lane::First as i64, None, DeliveryState::Skipped, Some(reason)),
        };
        if manual {
            let sql = "UPDATE delivery INDEXED BY delivery_by_event SET replayed = 1
                       WHERE event_id = ? AND endpoint_id = ? AND NOT replayed";
            self.run(sql, (event_rowid, to.id))?;
        }
        let is_never_missed = failure == Some(FailureReason::Filtered);
        let failure = Json(failure.map(Failure::from));
        self.run(
            "INSERT INTO delivery (id, seq, event_id, endpoint_id, epoch, lane, due_at_ms, state, manual, failure, replayed)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (id, seq, event_rowid, to.id, epoch, lane, due_at, state, manual, failure, is_never_missed),
        )?;
        self.effects.backlog_change += i64::from(due_at.is_some());
        Ok(id)
    }
}
