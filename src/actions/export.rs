//! All that is configured, as records in a stable order.

use crate::domain::error::Result;
use crate::domain::ids::AppId;
use crate::domain::page::{MAX_LIMIT, PageRequest};
use crate::domain::record::{ConnectorRecord, EndpointRecord, Record, uid_of};
use crate::domain::time::Time;
use crate::store::Db;

/// A part ends with the app that takes it past this, so that no read is long.
const RECORDS_PER_PART: usize = 1000;

/// The records that follow the app `after`, and the app to go on from, unless they are the last.
pub fn part(db: &Db, after: Option<AppId>, with_secrets: bool, now: Time) -> Result<(Vec<Record>, Option<AppId>)> {
    let endpoints_of = |app_id, app_name: Option<String>| -> Result<Vec<_>> {
        let mut records = Vec::new();
        for endpoint in db.endpoints_of(app_id)? {
            let connector = db.connector_by_id(endpoint.profile.options.connector_id)?;
            let record = EndpointRecord { app: app_name.clone(), ..EndpointRecord::of(endpoint, connector, now) };
            records.push(Box::new(if with_secrets { record } else { record.without_secrets() }));
        }
        Ok(records)
    };
    let mut records = Vec::new();
    if after.is_none() {
        records.extend(db.all_event_types(true)?.into_iter().map(|entry| Record::EventType(entry.into())));
        let own = db.connectors()?.into_iter().filter(|connector| !connector.is_built_in());
        records.extend(own.map(|each| Record::Connector(ConnectorRecord::of(uid_of(&each), each.profile))));
    }
    let oldest_first =
        PageRequest { cursor: after.map(|id| id.0), descending: false, ..PageRequest::newest(MAX_LIMIT) };
    let apps = db.apps(None, &oldest_first)?;
    let mut last = after;
    for app in apps.rows {
        let endpoints = endpoints_of(app.id, Some(app.public_id()))?;
        last = Some(app.id);
        records.push(Record::App(app.into()));
        records.extend(endpoints.into_iter().map(Record::Endpoint));
        if records.len() >= RECORDS_PER_PART {
            return Ok((records, last));
        }
    }
    if apps.done {
        records.extend(endpoints_of(AppId::OPERATIONAL, None)?.into_iter().map(Record::OperationalEndpoint));
    }
    Ok((records, last.filter(|_| !apps.done)))
}
