//! Removing content on request.

use super::replay::start_task;
use crate::domain::audit::AuditType;
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::ids::{AppId, AttemptId};
use crate::domain::task::{Selection, Task, TaskKind};
use crate::lifecycle::expiry;
use crate::store::Tx;

pub fn payload(tx: &mut Tx, event: &Event) -> Result<()> {
    tx.scrub_wal();
    tx.audit_in(event.app_id, None, AuditType::ContentErased, &format!("the payload of {}", event.id))?;
    expiry::expunge(tx, event).map(drop)
}

pub fn reply(tx: &mut Tx, app_id: AppId, attempt_id: AttemptId) -> Result<()> {
    tx.audit_in(app_id, None, AuditType::ContentErased, &format!("the reply of {attempt_id}"))?;
    tx.scrub_wal();
    tx.erase_reply(attempt_id)
}

/// Every payload and reply that the app has now.
pub fn everything(tx: &mut Tx, app_id: AppId) -> Result<Task> {
    tx.audit_in(app_id, None, AuditType::ContentErased, "all payloads and replies")?;
    start_task(tx, app_id, None, TaskKind::Expunge, Selection::default())
}
