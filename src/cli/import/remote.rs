//! Reads an installation through a Svix-compatible API. It sends nothing but GETs.

use std::collections::HashSet;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value, json};

use super::entry::{Entry, Group};
use crate::cli::client::{Client, Refusal, app_path, encoded};
use crate::cli::output::cell;
use crate::domain::page::MAX_LIMIT;
use crate::domain::record::{Kind, withheld};
use crate::domain::secret::{PUBLIC_PREFIX, Secret};

const OPERATIONAL_PATH: &str = "/operational-webhook/endpoint";
/// Each endpoint takes five requests, which one at a time would be an hour for 10,000.
const APPS_AT_ONCE: usize = 8;
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const TRIES_WHEN_FAILING: u32 = 5;
const TRIES_WHEN_LIMITED: u32 = 50;

/// Takes what has been read, and notes on what of it cannot be carried.
pub type Sink<'a> = &'a mut dyn FnMut(&[Group], Vec<String>) -> Result<()>;

/// Endpoints that `arrived_at` has are passed over.
pub fn copy(source: &Client, arrived_at: Option<&Client>, sink: Sink) -> Result<()> {
    let reader = Reader { source, arrived_at };
    let apps = reader.list("/app", "order=ascending")?.context("the source has no /api/v1/app; check --from")?;

    let types = reader.list("/event-type", "include_archived=true&with_content=true")?.unwrap_or_default();
    let has_flags = |entry: &&Value| entry["featureFlag"].is_string() || entry["featureFlags"].get(0).is_some();
    let flagged = types.iter().filter(has_flags).map(|entry| {
        format!("event type {}: Redial has no feature flags, so every customer sees it.", cell(&entry["name"]))
    });
    sink(&[Group { app: None, members: types.iter().map(event_type).collect() }], flagged.collect())?;

    for some in apps.chunks(APPS_AT_ONCE) {
        let groups = thread::scope(|scope| {
            let readers: Vec<_> = some.iter().map(|app| scope.spawn(|| reader.app(app))).collect();
            let joined = readers.into_iter().map(|each| each.join().map_err(|_| anyhow!("a reader panicked"))?);
            joined.collect::<Result<Vec<_>>>()
        })?;
        sink(&groups, Vec::new())?;
    }
    sink(&[Group { app: None, members: reader.endpoints(OPERATIONAL_PATH, None)? }], Vec::new())
}

/// Those of the fields that the source has filled in.
fn pick(from: &Value, fields: &[&str]) -> Map<String, Value> {
    fields.iter().filter(|name| !from[name].is_null()).map(|name| (name.to_string(), from[name].clone())).collect()
}

/// The value under a field's present name, or its older one. Null clears.
fn either(from: &Value, name: &str, older: &str) -> Value {
    [&from[name], &from[older]].into_iter().find(|value| !value.is_null() && **value != 0).cloned().unwrap_or_default()
}

fn event_type(from: &Value) -> Entry {
    let fields = pick(from, &["name", "description", "archived", "deprecated", "groupName", "schemas"]);
    Entry { kind: Kind::EventType, fields, place: format!("event type {}", cell(&from["name"])) }
}

struct Reader<'a> {
    source: &'a Client,
    arrived_at: Option<&'a Client>,
}

impl Reader<'_> {
    /// `None` if the source has no such thing, or no such feature.
    fn get(&self, path: &str) -> Result<Option<Value>> {
        let mut backoff = FIRST_WAIT;
        let mut tries = 0;
        loop {
            tries += 1;
            let error = match self.source.get(path) {
                Ok(answer) => return Ok(Some(answer).filter(|answer| !answer.is_null())),
                Err(error) => error,
            };
            let refusal = error.downcast_ref::<Refusal>();
            match refusal.map(|refusal| refusal.status) {
                Some(404 | 405 | 501) => return Ok(None),
                Some(429) if tries < TRIES_WHEN_LIMITED => {}
                None | Some(500..) if tries < TRIES_WHEN_FAILING => {}
                Some(401) => bail!("the source refused --from-token"),
                Some(status) => return Err(error.context(format!("the source answered {status} to GET {path}"))),
                None => bail!("cannot read from the source: {}", error.root_cause()),
            }
            thread::sleep(refusal.and_then(|refusal| refusal.retry_after).unwrap_or(backoff).min(LONGEST_WAIT));
            backoff = (2 * backoff).min(LONGEST_WAIT);
        }
    }

    /// For a feature that a plan may not include, and that is then forbidden.
    fn get_if_offered(&self, path: &str) -> Result<Option<Value>> {
        let is_forbidden =
            |error: &anyhow::Error| error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status == 403);
        self.get(path).or_else(|error| if is_forbidden(&error) { Ok(None) } else { Err(error) })
    }

    fn list(&self, path: &str, query: &str) -> Result<Option<Vec<Value>>> {
        let mut rows = Vec::new();
        let mut iterators = HashSet::new();
        let mut from = String::new();
        loop {
            let Some(mut page) = self.get(&format!("{path}?limit={MAX_LIMIT}&{query}{from}"))? else {
                ensure!(from.is_empty(), "the source lost its place in {path}");
                return Ok(None);
            };
            rows.append(page["data"].as_array_mut().with_context(|| format!("the source's {path} is not a list"))?);
            if page["done"] != false {
                return Ok(Some(rows));
            }
            let iterator = page["iterator"].as_str().filter(|iterator| iterators.insert(iterator.to_string()));
            from =
                format!("&iterator={}", encoded(iterator.with_context(|| format!("the source's {path} never ends"))?));
        }
    }

    fn app(&self, from: &Value) -> Result<Group> {
        let id = from["id"].as_str().context("the source lists an app without an id")?;
        let mut fields = pick(from, &["id", "uid", "name", "metadata", "adminEmails", "apiAccess"]);
        fields.insert("throttleRate".into(), either(from, "throttleRate", "rateLimit"));
        let app = Entry { kind: Kind::App, fields, place: format!("app {id}") };
        Ok(Group { app: Some(app), members: self.endpoints(&format!("{}/endpoint", app_path(id)), Some(id))? })
    }

    fn endpoints(&self, path: &str, app_id: Option<&str>) -> Result<Vec<Entry>> {
        // Whatever cannot be listed here is simply read again.
        let arrived = self.arrived_at.and_then(|client| client.list(path).ok()).unwrap_or_default();
        let listed = self.list(path, "order=ascending")?.unwrap_or_default();
        let to_read = listed.iter().filter(|from| !arrived.iter().any(|here| here["id"] == from["id"]));
        to_read.map(|from| self.endpoint(path, app_id, from)).collect()
    }

    fn endpoint(&self, list_path: &str, app_id: Option<&str>, from: &Value) -> Result<Entry> {
        let id = from["id"].as_str().context("the source lists an endpoint without an id")?;
        let path = |part: &str| format!("{list_path}/{}/{part}", encoded(id));
        let svix_fields = ["id", "uid", "url", "description", "disabled", "metadata"];
        let mut fields =
            pick(from, &[&svix_fields[..], &["createdBy", "timeoutSeconds", "kind", "filter", "ordered"]].concat());
        fields.extend(app_id.map(|app_id| ("app".into(), app_id.into())));
        fields.extend(from.get("signatureScheme").map(|scheme| ("signatureScheme".into(), scheme.clone())));
        fields.insert("eventTypes".into(), either(from, "eventTypes", "filterTypes"));
        fields.insert("channels".into(), from["channels"].clone());
        fields.insert("throttleRate".into(), either(from, "throttleRate", "rateLimit"));

        let mut lacking = Vec::new();
        match self.get(&path("secret"))?.as_ref().and_then(secret_field) {
            Some((name, value)) => _ = fields.insert(name.into(), value),
            None => lacking.push(withheld::SECRET.into()),
        }
        let headers = self.get(&path("headers"))?.unwrap_or_default();
        fields.extend(pick(&headers, &["headers"]));
        lacking.extend(headers["sensitive"].as_array().into_iter().flatten().map(|name| withheld::header(&cell(name))));
        for (part, words) in [("oauth", withheld::OAUTH), ("mtls", withheld::IDENTITY)] {
            lacking.extend(self.get_if_offered(&path(part))?.map(|_| words.into()));
        }
        if let Some(transformation) = self.get_if_offered(&path("transformation"))? {
            let code = transformation["code"].as_str().filter(|code| !code.trim().is_empty());
            fields.insert("code".into(), code.into());
            fields.insert("codeEnabled".into(), (code.is_some() && transformation["enabled"] == true).into());
            fields.extend(pick(&transformation, &["variables"]));
        }
        lacking.extend(from["connectorId"].as_str().map(|_| withheld::CONNECTOR.into()));
        fields.insert("withheld".into(), lacking.into());
        Ok(match app_id {
            Some(app_id) => Entry { kind: Kind::Endpoint, fields, place: format!("endpoint {id} of {app_id}") },
            None => Entry { kind: Kind::OperationalEndpoint, fields, place: format!("operational endpoint {id}") },
        })
    }
}

/// A source gives only the public half of a key pair. Another Redial gives a secret's text too.
fn secret_field(answer: &Value) -> Option<(&'static str, Value)> {
    let key = answer["key"].as_str().filter(|key| !key.starts_with(PUBLIC_PREFIX))?;
    Some(match answer["keyText"].as_str() {
        Some(text) if text.parse::<Secret>().is_ok_and(|secret| secret.reveal() == key) => {
            ("keys", json!({ "current": text }))
        }
        Some(text) => ("secretText", text.into()),
        None => ("secret", key.into()),
    })
}
