//! Stores an event with one delivery for each endpoint that subscribes.

use crate::domain::delivery::Lane;
use crate::domain::endpoint::EndpointState;
use crate::domain::error::Result;
use crate::domain::event::{Event, Labels, Payload};
use crate::domain::failure::FailureReason;
use crate::domain::filter::{Subject, Verdicts};
use crate::domain::ids::{AppId, EventId};
use crate::store::{Audience, NewDelivery, Tx};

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
        tx.note_unheard(app_id, &labels.event_type)?;
        if !tx.config.keep_unsubscribed {
            return Ok((id, false));
        }
    }
    let event = Event { id, seq: tx.next_seq(), app_id, labels, is_test: false, content_removed: false };
    tx.insert_event(&event, payload)?;
    Subject::with(&event.labels, payload, |subject| {
        for endpoint in audience.wanting(&event.labels) {
            let is_wanted = endpoint.filter.as_ref().is_none_or(|filter| verdicts.passes(filter, subject));
            let skipped_for = match endpoint.state {
                _ if !is_wanted => Some(FailureReason::Filtered.into()),
                EndpointState::On => None,
                EndpointState::Paused => Some(FailureReason::EndpointPaused.into()),
                EndpointState::Off | EndpointState::Deleted => Some(FailureReason::EndpointOff.into()),
            };
            tx.insert_delivery(NewDelivery {
                event_id: id,
                endpoint_id: endpoint.id,
                epoch: endpoint.epoch,
                lane: Lane::First,
                manual: false,
                in_order: endpoint.ordered,
                skipped_for,
            })?;
        }
        Ok((id, true))
    })
}
