//! Stores an event with one delivery for each endpoint that subscribes.

use std::sync::Arc;

use super::placing;
use crate::domain::endpoint::Subscriber;
use crate::domain::error::Result;
use crate::domain::event::{Event, Labels, Payload};
use crate::domain::failure::FailureReason;
use crate::domain::filter::Subject;
use crate::domain::ids::{AppId, EndpointId, EventId};
use crate::store::{Audience, NewDelivery, Packed, Placement, Tx};

/// The slow part of storing an event, which a request does before it writes.
pub struct Prepared {
    packed: Packed,
    /// As it was when the filters were asked.
    audience: Option<Arc<Audience>>,
    filtered_out: Vec<EndpointId>,
}

impl Prepared {
    pub fn of(labels: &Labels, payload: &Payload, audience: Option<Arc<Audience>>) -> Prepared {
        let filtered_out = Subject::with(labels, payload, |subject| {
            let rejects = |to: &&Subscriber| to.filter.as_ref().is_some_and(|filter| !filter.passes(subject));
            audience.iter().flat_map(|audience| audience.wanting(labels)).filter(rejects).map(|to| to.id).collect()
        });
        Prepared { packed: Packed::of(payload), audience, filtered_out }
    }

    /// Customers write filters, so the writer never asks one. If an endpoint has changed meanwhile, the event counts
    /// as published just before that. So this is `None` if it has only just subscribed.
    fn passes(&self, to: &Subscriber, labels: &Labels) -> Option<bool> {
        if to.filter.is_none() {
            return Some(true);
        }
        self.audience.as_ref()?.wanting(labels).find(|then| then.id == to.id)?;
        Some(!self.filtered_out.contains(&to.id))
    }
}

/// The event's id, and whether it was stored.
pub fn fan_out(tx: &mut Tx, audience: &Audience, labels: Labels, prepared: &Prepared) -> Result<(EventId, bool)> {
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
    tx.insert_event(&event, &prepared.packed)?;
    for to in audience.wanting(&event.labels) {
        let placement = match prepared.passes(to, &event.labels) {
            Some(true) => placing::on_publishing(tx, &event, to)?,
            Some(false) => Placement::Skipped(FailureReason::Filtered),
            None => continue,
        };
        tx.insert_delivery(NewDelivery { event_rowid: id.rowid, to, placement, manual: false })?;
    }
    Ok((id, true))
}
