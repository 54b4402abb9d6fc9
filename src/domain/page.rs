//! Keyset paging in both directions.

use super::error::{Error, Result};
use super::ids::{first_rowid_at, last_rowid_at};
use super::time::Time;

pub const DEFAULT_LIMIT: usize = 50;
pub const MAX_LIMIT: usize = 250;

#[derive(Clone, Debug)]
pub struct PageRequest<Key = i64> {
    pub limit: usize,
    /// The row to go on from, which is itself left out.
    pub cursor: Option<Key>,
    /// The row at which to stop looking, which is itself included.
    pub last_row: Option<Key>,
    /// Towards the start of the list.
    pub backwards: bool,
    /// The list's own order.
    pub descending: bool,
}

#[derive(Debug)]
pub struct Page<Row> {
    pub rows: Vec<Row>,
    /// Nothing follows in the direction of travel.
    pub done: bool,
}

impl<Key> PageRequest<Key> {
    pub fn newest(limit: usize) -> Self {
        PageRequest { limit, cursor: None, last_row: None, backwards: false, descending: true }
    }

    pub fn scans_down(&self) -> bool {
        self.descending != self.backwards
    }

    /// One more than the limit, to learn whether more follow.
    pub fn fetch_count(&self) -> usize {
        self.limit + 1
    }

    /// Takes rows in the order of the scan.
    pub fn page<Row>(&self, mut rows: Vec<Row>) -> Page<Row> {
        let done = rows.len() <= self.limit;
        rows.truncate(self.limit);
        if self.backwards {
            rows.reverse();
        }
        Page { rows, done }
    }
}

impl PageRequest {
    /// The lowest and highest rowid to scan.
    pub fn rowids(&self, span: Span) -> (i64, i64) {
        let (low, high) = match (span.rowids(), self.last_row) {
            ((_, high), Some(last)) if self.scans_down() => (last, high),
            ((low, _), Some(last)) => (low, last),
            (all, None) => all,
        };
        match self.cursor {
            Some(cursor) if self.scans_down() => (low, high.min(cursor.saturating_sub(1))),
            Some(cursor) => (low.max(cursor.saturating_add(1)), high),
            None => (low, high),
        }
    }
}

/// A range of times, both ends included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl Span {
    pub const ALL: Span = Span { since: None, until: None };

    pub fn check(self) -> Result<()> {
        if self.until.is_some_and(|until| self.since > Some(until)) {
            return Err(Error::invalid("until", "The end of the range lies before its start."));
        }
        Ok(())
    }

    pub fn rowids(self) -> (i64, i64) {
        (self.since.map_or(0, first_rowid_at), self.until.map_or(i64::MAX, last_rowid_at))
    }
}
