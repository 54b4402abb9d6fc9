//! Stores an event with one delivery for each endpoint that subscribes.

use super::placing;
use crate::domain::error::Result;
use crate::domain::event::{Event, Labels, Payload};
use crate::domain::failure::FailureReason;
use crate::domain::filter::{Subject, Verdicts};
use crate::domain::ids::{AppId, EventId};
use crate::store::{Audience, NewDelivery, Packed, Placement, Tx};

/// The slow part of storing an event, which a request does before it writes.
pub struct Prepared {
    packed: Packed,
    verdicts: Verdicts,
}

impl Prepared {
    /// Without an `audience`, as after a start or a change, filters are left to the writer.
    pub fn of(labels: &Labels, payload: &Payload, audience: Option<&Audience>) -> Prepared {
        let subscribers = audience.into_iter().flat_map(|audience| audience.wanting(labels));
        let filters = subscribers.filter_map(|endpoint| endpoint.filter.as_ref());
        Prepared { packed: Packed::of(payload), verdicts: Verdicts::of(filters, labels, payload) }
    }
}

/// The event's id, and whether it was stored.
pub fn fan_out(
    tx: &mut Tx,
    audience: &Audience,
    labels: Labels,
    payload: &Payload,
    Prepared { packed, verdicts }: &Prepared,
) -> Result<(EventId, bool)> {
    let id = tx.mint_event_id();
    let app_id = audience.app_id;
    if audience.wanting(&labels).next().is_none() {
        if app_id == AppId::OPERATIONAL {
            return Ok((id, false));
        }
        tx.note_unheard(app_id, &labels)?;
        if !tx.config.keep_unsubscribed {
            return Ok((id, false));
        }
    }
    let labels = Labels { deliver_at: labels.scheduled_for(tx.now), ..labels };
    let event = Event { id, seq: tx.next_seq(), app_id, labels, is_test: false, content_removed: false };
    tx.insert_event(&event, packed)?;
    Subject::with(&event.labels, payload, |subject| {
        for to in audience.wanting(&event.labels) {
            let placement = match &to.filter {
                Some(filter) if !verdicts.passes(filter, subject) => Placement::Skipped(FailureReason::Filtered),
                _ => placing::on_publishing(tx, &event, to)?,
            };
            tx.insert_delivery(NewDelivery { event_rowid: id.rowid, to, placement, manual: false })?;
        }
        Ok((id, true))
    })
}
