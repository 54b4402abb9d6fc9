//! Reads a long history a stretch at a time, each in a snapshot of its own. One long snapshot would keep the
//! write-ahead log from being reset, and let it grow without bound.

use std::time::{Duration, Instant};

use super::call::Call;
use crate::domain::error::{Error, Result};
use crate::domain::ids::Bookmark;
use crate::domain::page::{Page, PageRequest, Span};
use crate::store::{Db, Log};

/// A few milliseconds' worth.
pub const STRETCH_ROWS: usize = 2000;
/// Callers share a few threads, so none may keep one for long.
const LIMIT: Duration = Duration::from_secs(5);
/// A count cannot be paged on, so the operator's gets longer.
const OPERATOR_COUNT_LIMIT: Duration = Duration::from_secs(60);

pub struct Found<Row> {
    pub page: Page<Row>,
    pub backwards: bool,
    /// How far it looked, if time ran out before the page was full.
    pub searched_to: Option<Bookmark>,
}

/// Fills a page from `fetch`. Without a `log`, that is known to read few rows and is called once.
pub fn page<Row>(
    call: &Call,
    log: Option<(Log, Span)>,
    mut request: PageRequest,
    fetch: impl Fn(&Db, &PageRequest) -> Result<Page<Row>>,
) -> Result<Found<Row>> {
    let deadline = Instant::now() + LIMIT;
    let backwards = request.backwards;
    let mut rows = Vec::new();
    loop {
        let stretch = call.read(|db, _| {
            if let Some((log, span)) = log {
                request.last_row = db.end_of_stretch(log, span, &request, STRETCH_ROWS)?;
            }
            fetch(db, &request)
        })?;
        request.limit -= stretch.rows.len();
        let at = if backwards { 0 } else { rows.len() };
        rows.splice(at..at, stretch.rows);
        request.cursor = request.last_row.take().filter(|_| stretch.done);
        if request.cursor.is_none() || Instant::now() > deadline {
            let done = stretch.done && request.cursor.is_none();
            return Ok(Found { page: Page { rows, done }, backwards, searched_to: request.cursor.map(Bookmark) });
        }
    }
}

/// Calls `step` with the rowid to go on from, at first 0, until it returns none.
pub fn walk(call: &Call, mut step: impl FnMut(&Db, i64) -> Result<Option<i64>>) -> Result<()> {
    let deadline = Instant::now() + if call.scope.caller.is_operator() { OPERATOR_COUNT_LIMIT } else { LIMIT };
    let mut next_rowid = Some(0);
    while let Some(rowid) = next_rowid {
        if Instant::now() > deadline {
            return Err(Error::too_much_history());
        }
        next_rowid = call.read(|db, _| step(db, rowid))?;
    }
    Ok(())
}
