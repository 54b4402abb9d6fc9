//! Changing the catalogue of event types.

use crate::domain::error::{Error, Result};
use crate::domain::event::EventType;
use crate::store::Tx;

pub fn save(tx: &mut Tx, mut entry: EventType) -> Result<EventType> {
    entry.check()?;
    entry.updated_at = tx.now;
    tx.save_event_type(&entry)?;
    Ok(entry)
}

/// An archived type of that name is revived.
pub fn create(tx: &mut Tx, mut entry: EventType) -> Result<EventType> {
    match tx.find_event_type(&entry.name)? {
        Some(existing) if !existing.archived => return Err(Error::conflict("An event type of this name exists.")),
        Some(archived) => entry.created_at = archived.created_at,
        None => {}
    }
    save(tx, entry)
}
