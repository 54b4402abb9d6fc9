//! Changing the catalogue of event types.

use crate::domain::audit::AuditType;
use crate::domain::error::{Error, Result};
use crate::domain::event::EventType;
use crate::store::{Db, Tx};

pub fn save(tx: &mut Tx, mut entry: EventType) -> Result<EventType> {
    entry.check()?;
    entry.updated_at = tx.now;
    tx.save_event_type(&entry)?;
    tx.audit(AuditType::EventTypeSaved, &format!("{}{}", entry.name, if entry.archived { ", archived" } else { "" }))?;
    Ok(entry)
}

pub fn delete(tx: &mut Tx, name: &str) -> Result<()> {
    tx.delete_event_type(name)?;
    tx.audit(AuditType::EventTypeDeleted, name)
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

/// Saves them all, and with `archives_others` archives the rest. Returns the names of both.
pub fn import(tx: &mut Tx, entries: Vec<EventType>, archives_others: bool) -> Result<Vec<String>> {
    let changes = changes_of_import(tx, entries, archives_others)?;
    changes.into_iter().map(|entry| Ok(save(tx, entry)?.name)).collect()
}

pub fn changes_of_import(db: &Db, mut entries: Vec<EventType>, archives_others: bool) -> Result<Vec<EventType>> {
    for stored in db.all_event_types(true)? {
        match entries.iter_mut().find(|entry| entry.name == stored.name) {
            Some(entry) => entry.created_at = stored.created_at,
            None if archives_others && !stored.archived => entries.push(EventType { archived: true, ..stored }),
            None => {}
        }
    }
    Ok(entries)
}
