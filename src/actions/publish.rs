//! Accepting events, one or a batch.

use std::sync::Arc;
use std::time::Instant;

use super::{Engine, apps};
use crate::domain::access::Caller;
use crate::domain::app::AppProfile;
use crate::domain::error::{Error, Result};
use crate::domain::event::{Labels, Payload};
use crate::domain::ids::EventId;
use crate::domain::receipt::IdempotencyKey;
use crate::lifecycle::fanout::fan_out;
use crate::store::{Db, Tx};

/// A checked event on its way in.
pub struct Incoming {
    /// Id or uid.
    pub app: String,
    /// Creates the app if it is missing.
    pub application: Option<AppProfile>,
    pub labels: Labels,
    pub payload: Payload,
}

/// Receipts store these by position. Only ever append.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Stored,
    NoSubscriber,
    Duplicate,
    UnknownApp,
    AccessOff,
}

const FATES: [Fate; 5] = [Fate::Stored, Fate::NoSubscriber, Fate::Duplicate, Fate::UnknownApp, Fate::AccessOff];
/// Rowid, nonce and fate. The payload is not stored a second time.
const RECEIPT_BYTES: usize = 17;
/// A small batch of repeats could otherwise ask for a thousand large payloads back.
const MAX_LOADED_BYTES: usize = 8 << 20;

pub struct Accepted {
    pub id: EventId,
    pub fate: Fate,
    pub labels: Labels,
    /// `None` if it was left out, `Some(None)` if it has been expunged since.
    pub content: Option<Option<Payload>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// An unknown app, access that is off, and a repeated eventId are errors.
    Single,
    Batch,
}

/// Returns once the events and their deliveries are synced to disk.
pub fn publish(
    engine: &Engine,
    caller: &Caller,
    events: Vec<Incoming>,
    mode: Mode,
    key: Option<IdempotencyKey>,
) -> Result<Vec<Accepted>> {
    let (started, events) = (Instant::now(), Arc::new(events));
    let to_store = events.clone();
    let (receipt, is_repeat) = engine.store.write(move |tx| {
        let mut is_repeat = true;
        let receipt = tx.once(key.as_ref(), |tx| {
            is_repeat = false;
            store_all(tx, &to_store, mode)
        })?;
        Ok((receipt, is_repeat))
    })?;
    engine.metrics.publish_duration.observe(started.elapsed().as_secs_f64());
    if !is_repeat {
        engine.metrics.events_accepted.inc_by(events.len() as u64);
    }

    let (entries, _) = receipt.as_chunks::<RECEIPT_BYTES>();
    if entries.len() != events.len() {
        return Err(Error::conflict("This idempotency key was used for a different batch."));
    }
    let mut loaded_bytes = 0;
    let answer = |(entry, event): (&[u8; RECEIPT_BYTES], &Incoming)| {
        let number_at = |start: usize| i64::from_le_bytes(std::array::from_fn(|offset| entry[start + offset]));
        let (id, fate) = (EventId { rowid: number_at(0), nonce: number_at(8) }, FATES[usize::from(entry[16])]);
        let first = if fate == Fate::Duplicate || (fate == Fate::Stored && is_repeat) {
            let load = |db: &Db| match (loaded_bytes < MAX_LOADED_BYTES).then(|| db.payload(id)).transpose()? {
                Some(Some(stored)) => Ok(caller.view_repeated_payload(stored, &event.payload).map(Some)),
                left_out_or_expunged => Ok::<_, Error>(left_out_or_expunged),
            };
            engine
                .store
                .read(|db| db.event_by_rowid(id.rowid)?.map(|first| Ok((first.labels, load(db)?))).transpose())?
        } else {
            None
        };
        let (labels, content) = first.unwrap_or_else(|| (event.labels.clone(), Some(Some(event.payload.clone()))));
        loaded_bytes += content.iter().flatten().map(|payload| payload.body.len()).sum::<usize>();
        Ok(Accepted { id, fate, labels, content })
    };
    entries.iter().zip(events.iter()).map(answer).collect()
}

fn store_all(tx: &mut Tx, events: &[Incoming], mode: Mode) -> Result<Vec<u8>> {
    tx.require_room()?;
    let mut receipt = Vec::with_capacity(events.len() * RECEIPT_BYTES);
    for (index, event) in events.iter().enumerate() {
        let (id, fate) = match mode {
            Mode::Batch => store(tx, event).map_err(|error| error.within(&["events", &index.to_string()]))?,
            Mode::Single => match store(tx, event)? {
                (_, Fate::UnknownApp) => return Err(Error::not_found("app")),
                (_, Fate::AccessOff) => return Err(Error::api_access_off()),
                (id, Fate::Duplicate) => {
                    return Err(Error::conflict(format!("This eventId was already published, as {id}.")));
                }
                accepted => accepted,
            },
        };
        receipt.extend(id.rowid.to_le_bytes().into_iter().chain(id.nonce.to_le_bytes()).chain([fate as u8]));
    }
    Ok(receipt)
}

fn store(tx: &mut Tx, event: &Incoming) -> Result<(EventId, Fate)> {
    let Some(app) = apps::find_or_create(tx, &event.app, event.application.as_ref())? else {
        return Ok((tx.mint_event_id(), Fate::UnknownApp));
    };
    if !app.profile.api_access {
        return Ok((tx.mint_event_id(), Fate::AccessOff));
    }
    if let Some(uid) = &event.labels.uid
        && let Some(first) = tx.event_by_uid(app.id, uid)?
    {
        return Ok((first.id, Fate::Duplicate));
    }
    let (id, stored) = fan_out(tx, app.id, event.labels.clone(), &event.payload)?;
    Ok((id, if stored { Fate::Stored } else { Fate::NoSubscriber }))
}
