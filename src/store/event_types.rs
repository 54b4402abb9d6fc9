//! The catalogue of event types.

use rusqlite::Row;

use super::columns::{Columns, Json};
use super::db::{Db, RowResult, Tx, order_and_limit};
use crate::domain::error::{Error, Result};
use crate::domain::event::EventType;
use crate::domain::page::{Page, PageRequest};

const COLUMNS: &str = "name, description, archived, deprecated, schemas, group_name, created_at_ms, updated_at_ms";

fn event_type(row: &Row) -> RowResult<EventType> {
    let c = &mut Columns::of(row);
    Ok(EventType {
        name: c.take()?,
        description: c.take()?,
        archived: c.take()?,
        deprecated: c.take()?,
        schemas: c.json()?,
        group_name: c.take()?,
        created_at: c.take()?,
        updated_at: c.take()?,
    })
}

impl Db {
    pub fn find_event_type(&self, name: &str) -> Result<Option<EventType>> {
        self.first(&format!("SELECT {COLUMNS} FROM event_type WHERE name = ?"), [name], event_type)
    }

    pub fn event_type(&self, name: &str) -> Result<EventType> {
        self.find_event_type(name)?.ok_or_else(|| Error::not_found("event type"))
    }

    pub fn event_types(&self, include_archived: bool, page: &PageRequest<String>) -> Result<Page<EventType>> {
        let (beyond, order) = (if page.scans_down() { "<" } else { ">" }, order_and_limit(page, "name"));
        let sql = format!(
            "SELECT {COLUMNS} FROM event_type WHERE (?1 OR NOT archived) AND (?2 IS NULL OR name {beyond} ?2) {order}"
        );
        Ok(page.page(self.all(&sql, (include_archived, &page.cursor), event_type)?))
    }

    /// By name.
    pub fn all_event_types(&self, include_archived: bool) -> Result<Vec<EventType>> {
        let sql = format!("SELECT {COLUMNS} FROM event_type WHERE ? OR NOT archived ORDER BY name");
        self.all(&sql, [include_archived], event_type)
    }
}

impl Tx<'_> {
    /// Inserts or updates.
    pub fn save_event_type(&self, entry: &EventType) -> Result<()> {
        self.run(
            &format!("INSERT OR REPLACE INTO event_type ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"),
            (
                &entry.name,
                &entry.description,
                entry.archived,
                entry.deprecated,
                Json(&entry.schemas),
                &entry.group_name,
                entry.created_at,
                entry.updated_at,
            ),
        )
        .map(drop)
    }

    pub fn delete_event_type(&self, name: &str) -> Result<()> {
        self.run("DELETE FROM event_type WHERE name = ?", [name]).map(drop)
    }
}
