//! The operator's own routes, and health.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::list;
use crate::actions::{Engine, access, status};
use crate::config::VERSION;
use crate::domain::access::{ApiKey, Role};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::ids::KeyId;
use crate::domain::notice::Alert;
use crate::domain::page::Page;
use crate::domain::tally::Tally;
use crate::domain::time::Time;
use crate::web::http::Response;

#[derive(Serialize, JsonSchema)]
pub struct HealthOut {
    status: &'static str,
    /// Some endpoints wait because others have taken the workers. Events are still stored and sent.
    saturated: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusOut {
    version: &'static str,
    /// Why the health check fails, if it does.
    problem: Option<String>,
    on_hold_since: Option<Time>,
    /// Open deliveries.
    backlog: u64,
    oldest_due_seconds: u64,
    events_last_day: u64,
    attempts_last_day: u64,
    failed_attempts_last_day: u64,
    failing_endpoints: u64,
    turned_off_endpoints: u64,
    workers: usize,
    in_flight: usize,
    /// Endpoints that wait because others have taken the workers.
    held_up_endpoints: usize,
    database_bytes: u64,
    free_bytes: u64,
    /// Erased content is still in the write-ahead log, which a backup or a replicator keeps from being emptied.
    erased_content_in_log: bool,
    mail_configured: bool,
    mail_waiting: u64,
    mail_error: Option<String>,
    /// The latest recipients whom the mail server refused for good, each with its reason.
    mail_given_up: Vec<String>,
    last_backup_at: Option<Time>,
    alerts: Vec<AlertOut>,
}

#[derive(Serialize, JsonSchema)]
struct AlertOut {
    kind: Alert,
    message: String,
}

#[derive(Serialize, JsonSchema)]
pub struct BackupOut {
    path: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct KeyIn {
    name: String,
    role: Role,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyOut {
    id: KeyId,
    name: String,
    role: Role,
    created_at: Time,
    /// Only when it is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

impl From<ApiKey> for KeyOut {
    fn from(ApiKey { id, name, role, .. }: ApiKey) -> KeyOut {
        KeyOut { id, name, role, created_at: id.created_at(), key: None }
    }
}

pub fn health(engine: &Engine) -> Result<Response> {
    status::health(engine)?;
    Response::json(200, &HealthOut { status: "ok", saturated: engine.work.pool_stats().is_saturated })
}

pub fn ping(engine: &Engine) -> Result<Response> {
    Ok(Response::empty(204).with("redial-run", &engine.run_id))
}

pub fn status(call: &Call) -> Result<Response> {
    let status = status::status(call.engine)?;
    let day = Tally::sum(&status.hourly);
    let view = StatusOut {
        version: VERSION,
        problem: status::health(call.engine).err().map(|error| error.detail),
        on_hold_since: status.on_hold_since,
        backlog: status.backlog,
        oldest_due_seconds: status.oldest_due_age().as_secs(),
        events_last_day: day.events,
        attempts_last_day: day.attempts(),
        failed_attempts_last_day: day.failed,
        failing_endpoints: status.failing_endpoints,
        turned_off_endpoints: status.turned_off_endpoints,
        workers: status.pool.workers,
        in_flight: status.pool.in_flight,
        held_up_endpoints: status.pool.held_up,
        database_bytes: status.disk.database_bytes,
        free_bytes: status.disk.free_bytes,
        erased_content_in_log: call.engine.store.log_holds_erased_content(),
        mail_configured: call.engine.config.mail.smtp_url.is_some(),
        mail_waiting: status.mail.waiting,
        mail_error: status.mail.last_error,
        mail_given_up: status.mail.given_up,
        last_backup_at: status.last_backup_at,
        alerts: status.alerts.into_iter().map(|(kind, message)| AlertOut { kind, message }).collect(),
    };
    Response::json(200, &view)
}

pub fn hold(call: &Call) -> Result<Response> {
    status::set_hold(call.engine, true, &call.scope.actor()).map(|()| Response::empty(204))
}

pub fn resume(call: &Call) -> Result<Response> {
    status::set_hold(call.engine, false, &call.scope.actor()).map(|()| Response::empty(204))
}

pub fn backup(call: &Call) -> Result<Response> {
    let Engine { backups, store, config, clock, work, .. } = call.engine;
    let path = backups.take(store, config, clock.now(), &|| !work.is_stopping());
    let path = path
        .map_err(|error| Error::new(ErrorKind::Conflict, "backup_failed", format!("The backup failed: {error:#}.")))?;
    Response::json(201, &BackupOut { path: path.display().to_string() })
}

pub fn list_keys(call: &Call) -> Result<Response> {
    list::respond(
        Page { rows: call.read(|db, _| db.api_keys())?, done: true },
        |key| key.id,
        |key| Ok(KeyOut::from(key)),
    )
}

pub fn create_key(call: &Call) -> Result<Response> {
    let body: KeyIn = call.body()?;
    let response = call.commit(move |tx, _| {
        let (key, token) = access::create_key(tx, &body.name, body.role)?;
        Response::json(201, &KeyOut { key: Some(token), ..key.into() })
    })?;
    call.engine.keys.reload(&call.engine.store).map(|()| response)
}

pub fn revoke_key(call: &Call) -> Result<Response> {
    let response = call.commit(|tx, scope| access::revoke_key(tx, scope.param("key")).map(|()| Response::empty(204)));
    // Also after a 404, which may be the repeat of a request whose reload failed.
    call.engine.keys.reload(&call.engine.store).and(response)
}
