//! Stores an event with one delivery for each endpoint that subscribes.

use super::placing;
use crate::domain::error::Result;
use crate::domain::event::{Event, Labels, Payload};
use crate::domain::failure::FailureReason;
use crate::domain::filter::{Subject, Verdicts};
use crate::domain::ids::{AppId, EventId};
use crate::store::{Audience, NewDelivery, Placement, Tx};

/// The event's id, and whether it was stored.
pub fn fan_out(
    tx: &mut Tx,
    audience: &Audience,
    labels: Labels,
    payload: &Payload,
    verdicts: &Verdicts,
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
    tx.insert_event(&event, payload)?;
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
