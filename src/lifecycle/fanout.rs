//! Stores an event with one delivery for each endpoint that subscribes.

use crate::domain::delivery::Lane;
use crate::domain::endpoint::EndpointState;
use crate::domain::error::Result;
use crate::domain::event::{Event, Labels, Payload};
use crate::domain::failure::FailureReason;
use crate::domain::ids::{AppId, EventId};
use crate::store::{Audience, NewDelivery, Tx};

/// The event's id, and whether it was stored.
pub fn fan_out(tx: &mut Tx, audience: &Audience, labels: Labels, payload: &Payload) -> Result<(EventId, bool)> {
    let id = tx.mint_event_id();
    let app_id = audience.app_id;
    let mut subscribers: Vec<_> = audience.subscribers.iter().collect();
    subscribers.retain(|endpoint| endpoint.subscription.wants(&labels.event_type, labels.channels.as_deref()));
    if subscribers.is_empty() {
        if app_id == AppId::OPERATIONAL {
            return Ok((id, false));
        }
        tx.note_unheard(app_id, &labels.event_type)?;
        if !tx.config.keep_unsubscribed {
            return Ok((id, false));
        }
    }
    let seq = tx.next_seq();
    tx.insert_event(&Event { id, seq, app_id, labels, is_test: false, content_removed: false }, payload)?;
    for endpoint in subscribers {
        let skipped_for = match endpoint.state {
            EndpointState::On => None,
            EndpointState::Paused => Some(FailureReason::EndpointPaused.into()),
            EndpointState::Off | EndpointState::Deleted => Some(FailureReason::EndpointOff.into()),
        };
        let (endpoint_id, epoch) = (endpoint.id, endpoint.epoch);
        tx.insert_delivery(NewDelivery {
            event_id: id,
            endpoint_id,
            epoch,
            lane: Lane::First,
            manual: false,
            skipped_for,
        })?;
    }
    Ok((id, true))
}
