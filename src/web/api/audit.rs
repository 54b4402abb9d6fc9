//! The audit log.

use schemars::JsonSchema;
use serde::Serialize;

use super::call::Call;
use super::list;
use crate::domain::audit::{AuditEntry, AuditFilter};
use crate::domain::error::Result;
use crate::domain::ids::AuditId;
use crate::domain::page::Span;
use crate::domain::time::Time;
use crate::web::http::Response;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditOut {
    id: AuditId,
    /// Such as `app.deleted` or `key.created`.
    r#type: String,
    actor: String,
    app_id: Option<String>,
    endpoint_id: Option<String>,
    detail: String,
    timestamp: Time,
}

impl From<AuditEntry> for AuditOut {
    fn from(AuditEntry { id, kind, actor, app_id, endpoint_id, detail }: AuditEntry) -> AuditOut {
        AuditOut { id, r#type: kind, actor, app_id, endpoint_id, detail, timestamp: id.created_at() }
    }
}

pub fn list(call: &Call) -> Result<Response> {
    let query = call.query();
    let filter = AuditFilter {
        types: query.list("type"),
        actor: query.text("actor").map(String::from),
        app: query.text("app").map(String::from),
        span: Span { since: query.get("after")?, until: query.get("before")? },
    };
    let page = query.page(true)?;
    list::respond(call.read(|db, _| db.audit_log(&filter, &page))?, |entry| entry.id, |entry| Ok(AuditOut::from(entry)))
}
