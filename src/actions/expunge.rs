//! Removing content on request.

use super::replay::start_task;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::ids::{AppId, AttemptId};
use crate::domain::task::{Selection, Task, TaskKind};
use crate::lifecycle::expiry;
use crate::store::Tx;

pub fn payload(tx: &mut Tx, event: &Event) -> Result<()> {
    tx.scrub_wal();
    expiry::expunge(tx, event).map(drop)
}

pub fn reply(tx: &mut Tx, attempt_id: AttemptId) -> Result<()> {
    tx.scrub_wal();
    tx.erase_reply(attempt_id)
}

/// Every payload and reply that the app has now.
pub fn everything(tx: &mut Tx, app_id: AppId) -> Result<Task> {
    start_task(tx, app_id, None, TaskKind::Expunge, Selection::default())
}
