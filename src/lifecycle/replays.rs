//! Replays. One mechanism is behind all those in bulk: walk events in steps, pick some, queue those again.

use super::placing;
use crate::domain::delivery::{DeliveryState, Lane};
use crate::domain::endpoint::Endpoint;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::failure::FailureReason;
use crate::domain::ids::{DeliveryId, EndpointId};
use crate::domain::task::{Selection, TaskKind};
use crate::store::{Db, NewDelivery, Tx};

/// A step ends early once a filter has had to read this much.
const STEP_PAYLOAD_BYTES: usize = 1 << 20;

pub struct Step {
    pub picked: Vec<Event>,
    /// `None` at the end.
    pub next_rowid: Option<i64>,
}

/// Looks at up to `limit` events with rowids in the given range.
pub fn pick(
    db: &Db,
    endpoint: &Endpoint,
    kind: TaskKind,
    selection: &Selection,
    rowids: (i64, i64),
    limit: usize,
) -> Result<Step> {
    let events = match kind {
        TaskKind::CatchUp => {
            let rowids = db.missed_event_rowids(endpoint.id, rowids, limit)?;
            rowids.into_iter().filter_map(|rowid| db.event_by_rowid(rowid).transpose()).collect::<Result<_>>()?
        }
        _ => db.events_between(endpoint.app_id, rowids, limit)?,
    };
    let next_rowid = events.last().filter(|_| events.len() == limit).map(|last| last.id.rowid + 1);
    let mut picked = Vec::new();
    let mut read_bytes = 0;
    for event in events {
        if read_bytes >= STEP_PAYLOAD_BYTES {
            return Ok(Step { picked, next_rowid: Some(event.id.rowid) });
        }
        let history = db.history(event.id, endpoint.id)?;
        if !selection.picks(kind, &event, &history, &endpoint.profile.subscription) {
            continue;
        }
        // Any other event has passed the filter that the endpoint had at the time.
        if let Some(filter) = endpoint.profile.options.filter.as_ref().filter(|_| history.is_empty()) {
            let Some(payload) = db.payload(event.id)? else { continue };
            read_bytes += payload.body.len();
            if !filter.matches(&event.labels, &payload) {
                continue;
            }
        }
        picked.push(event);
    }
    Ok(Step { picked, next_rowid })
}

/// A new delivery, with the full retry schedule.
pub fn queue_again(tx: &mut Tx, endpoint: &Endpoint, event: &Event, lane: Lane) -> Result<DeliveryId> {
    let to = &endpoint.as_subscriber();
    let placement = placing::on_request(tx, event, to, lane);
    tx.insert_delivery(NewDelivery { event_rowid: event.id.rowid, to, placement, manual: true })
}

/// Cancels the older deliveries that a successful replay has made needless. Later replays were asked for, and stay.
pub fn supersede_older(tx: &mut Tx, endpoint_id: EndpointId, replay_id: DeliveryId) -> Result<()> {
    for id in tx.queued_before(replay_id)? {
        tx.close_delivery(id, DeliveryState::Cancelled, &FailureReason::Superseded.into())?;
        tx.effects.changed.push(endpoint_id);
    }
    Ok(())
}
