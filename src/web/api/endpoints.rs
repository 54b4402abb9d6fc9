//! Endpoints, the customers' and the operational ones alike.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::body::{Patch, apply, present};
use super::call::Call;
use super::endpoint_secrets::{HeadersPatch, given_secret};
use super::list;
use super::two_names::Origin;
use crate::actions::apps::uid_from_path;
use crate::actions::endpoints::{self, Draft};
use crate::config::Config;
use crate::domain::access::Caller;
use crate::domain::endpoint::{Endpoint, EndpointState};
use crate::domain::error::{Error, Result};
use crate::domain::filter::Filter;
use crate::domain::headers::CustomHeaders;
use crate::domain::ids::EndpointId;
use crate::domain::names::Metadata;

use crate::domain::time::Time;
use crate::web::http::Response;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndpointIn {
    url: String,
    description: Option<String>,
    uid: Option<String>,
    /// True pauses it. False turns it on, also after it was turned off.
    disabled: Option<bool>,
    /// Null subscribes to all. `invoice.*` matches by prefix.
    event_types: Option<Vec<String>>,
    /// The older name of eventTypes.
    filter_types: Option<Vec<String>>,
    channels: Option<Vec<String>>,
    /// Requests a second.
    throttle_rate: Option<u32>,
    /// The older name of throttleRate.
    rate_limit: Option<u32>,
    metadata: Option<Metadata>,
    /// An address that is told when the endpoint fails or is turned off.
    created_by: Option<String>,
    /// Replaces `delivery.timeout`: 1 to 60. A portal token cannot change it.
    #[serde(default, deserialize_with = "present")]
    timeout_seconds: Patch<u32>,
    /// Matched against `{type, channels, tags, data}`. An event that does not match is logged as filtered.
    #[serde(default, deserialize_with = "present")]
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    filter: Patch<Box<RawValue>>,
    /// Events first arrive in the order in which they were accepted. One that fails holds back the later ones.
    #[serde(default, deserialize_with = "present")]
    ordered: Patch<bool>,
    /// A scheme from the settings, whose signature is sent beside the standard one.
    #[serde(default, deserialize_with = "present")]
    signature_scheme: Patch<String>,
    /// `whsec_` and base64, or a `whsk_` key.
    secret: Option<String>,
    /// In place of `secret`: any text of 1 to 1,024 bytes. A portal token cannot set it.
    secret_text: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    #[schemars(skip)]
    updated_at: Option<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EndpointPatch {
    #[serde(deserialize_with = "present")]
    url: Patch<String>,
    #[serde(deserialize_with = "present")]
    description: Patch<String>,
    #[serde(deserialize_with = "present")]
    uid: Patch<String>,
    disabled: Option<bool>,
    #[serde(deserialize_with = "present")]
    event_types: Patch<Vec<String>>,
    #[serde(deserialize_with = "present")]
    filter_types: Patch<Vec<String>>,
    #[serde(deserialize_with = "present")]
    channels: Patch<Vec<String>>,
    #[serde(deserialize_with = "present")]
    throttle_rate: Patch<u32>,
    #[serde(deserialize_with = "present")]
    rate_limit: Patch<u32>,
    #[serde(deserialize_with = "present")]
    metadata: Patch<Metadata>,
    #[serde(deserialize_with = "present")]
    created_by: Patch<String>,
    #[serde(deserialize_with = "present")]
    timeout_seconds: Patch<u32>,
    /// Matched against `{type, channels, tags, data}`. An event that does not match is logged as filtered.
    #[serde(default, deserialize_with = "present")]
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    filter: Patch<Box<RawValue>>,
    /// Events first arrive in the order in which they were accepted. One that fails holds back the later ones.
    #[serde(default, deserialize_with = "present")]
    ordered: Patch<bool>,
    #[serde(deserialize_with = "present")]
    signature_scheme: Patch<String>,
    /// Rotates to this secret, with the usual grace.
    secret: Option<String>,
    secret_text: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    /// Changes some headers and keeps the rest, after `headers` has replaced them if it is given too.
    headers_patch: Option<HeadersPatch>,
    #[schemars(skip)]
    updated_at: Option<Value>,
}

/// A whole endpoint is a patch that clears what it leaves out, but for the secret, the headers and our own fields.
impl From<EndpointIn> for EndpointPatch {
    fn from(body: EndpointIn) -> EndpointPatch {
        EndpointPatch {
            url: Some(Some(body.url)),
            description: Some(body.description),
            uid: Some(body.uid),
            disabled: body.disabled,
            event_types: Some(body.event_types),
            filter_types: Some(body.filter_types),
            channels: Some(body.channels),
            throttle_rate: Some(body.throttle_rate),
            rate_limit: Some(body.rate_limit),
            metadata: Some(body.metadata),
            created_by: body.created_by.map(Some),
            timeout_seconds: body.timeout_seconds,
            filter: body.filter,
            ordered: body.ordered,
            signature_scheme: body.signature_scheme,
            secret: body.secret,
            secret_text: body.secret_text,
            headers: body.headers,
            headers_patch: None,
            updated_at: body.updated_at,
        }
    }
}

impl EndpointPatch {
    /// Checks the URL, which may take a DNS look-up, before the write begins.
    fn with_checked_url(mut self, call: &Call) -> Result<EndpointPatch> {
        let (app_id, current) = call.read(|db, scope| {
            let app_id = scope.app(db)?.id;
            Ok((app_id, db.find_endpoint(app_id, scope.param("endpoint"))?.map(|endpoint| endpoint.profile.url)))
        })?;
        if let Some(url) = &mut self.url {
            *url = Some(endpoints::check_url(
                call.engine,
                app_id,
                url.as_deref().unwrap_or_default(),
                current.as_deref(),
            )?);
        }
        Ok(self)
    }

    /// Without an `endpoint`, the draft of a new one.
    fn applied_to(self, endpoint: Option<&Endpoint>, caller: &Caller, config: &Config) -> Result<Draft> {
        let mut draft = endpoint.map_or_else(|| Draft::new(caller), Draft::of);
        let origin =
            endpoint.map_or(Origin::Composed, |endpoint| Origin::of(self.updated_at.as_ref(), endpoint.updated_at));
        if self.created_by.as_ref().is_some_and(|email| *email != draft.profile.options.created_by)
            && !caller.is_operator()
        {
            return Err(Error::forbidden("A portal token cannot set createdBy."));
        }
        if self.timeout_seconds.is_some_and(|seconds| seconds != draft.profile.options.timeout_s)
            && !caller.is_operator()
        {
            return Err(Error::forbidden("A portal token cannot set timeoutSeconds."));
        }
        draft.secret = given_secret(("secret", self.secret), ("secretText", self.secret_text), caller)?;
        draft.has_chosen_scheme = self.signature_scheme.is_some();
        let profile = &mut draft.profile;
        apply(&mut profile.options.scheme, self.signature_scheme.map(|name| name.map(|name| name.trim().into())));
        apply(&mut profile.options.timeout_s, self.timeout_seconds);
        if let Some(json) = self.filter {
            profile.options.filter = json.map(|json| Filter::parse(json.get())).transpose()?;
        }
        apply(&mut profile.options.ordered, self.ordered.map(Option::unwrap_or_default));
        apply(&mut profile.url, self.url.flatten());
        apply(&mut profile.options.description, self.description.map(Option::unwrap_or_default));
        apply(&mut profile.uid, self.uid);
        origin.apply(
            &mut profile.subscription.event_types,
            ("eventTypes", self.event_types),
            ("filterTypes", self.filter_types),
        )?;
        apply(&mut profile.subscription.channels, self.channels);
        origin.apply(
            &mut profile.options.throttle_per_s,
            ("throttleRate", self.throttle_rate),
            ("rateLimit", self.rate_limit),
        )?;
        apply(&mut profile.options.metadata, self.metadata.map(Option::unwrap_or_default));
        apply(&mut profile.options.created_by, self.created_by);
        apply(
            &mut draft.credentials.headers,
            self.headers.map(|headers| CustomHeaders::checked(headers, &config.headers)).transpose()?,
        );
        if let Some(patch) = self.headers_patch {
            draft.credentials.headers = patch.applied_to(draft.credentials.headers, &config.headers)?;
        }
        Ok(Draft { paused: self.disabled, ..draft })
    }
}

/// All of an endpoint but its `state`, a name that a delivery's progress uses too.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EndpointFields {
    id: String,
    uid: Option<String>,
    url: String,
    description: String,
    /// Paused or turned off.
    disabled: bool,
    event_types: Option<Vec<String>>,
    filter_types: Option<Vec<String>>,
    channels: Option<Vec<String>>,
    throttle_rate: Option<u32>,
    rate_limit: Option<u32>,
    metadata: Metadata,
    created_by: Option<String>,
    /// Null stands for `delivery.timeout`.
    timeout_seconds: Option<u32>,
    #[schemars(with = "Option<serde_json::Map<String, Value>>")]
    filter: Option<Box<RawValue>>,
    ordered: bool,
    signature_scheme: Option<String>,
    /// Always 1.
    version: u8,
    /// Failed attempts in a row.
    failure_count: u32,
    failing_since: Option<Time>,
    created_at: Time,
    updated_at: Time,
}

impl From<Endpoint> for EndpointFields {
    fn from(endpoint: Endpoint) -> EndpointFields {
        let public_id = endpoint.public_id();
        let Endpoint { id, state, profile, streak, updated_at, .. } = endpoint;
        EndpointFields {
            id: public_id,
            uid: profile.uid,
            url: profile.url,
            description: profile.options.description,
            disabled: state != EndpointState::On,
            event_types: profile.subscription.event_types.clone(),
            filter_types: profile.subscription.event_types,
            channels: profile.subscription.channels,
            throttle_rate: profile.options.throttle_per_s,
            rate_limit: profile.options.throttle_per_s,
            metadata: profile.options.metadata,
            created_by: profile.options.created_by,
            timeout_seconds: profile.options.timeout_s,
            ordered: profile.options.ordered,
            filter: profile.options.filter.map(|filter| filter.as_json().to_owned()),
            signature_scheme: profile.options.scheme,
            version: 1,
            failure_count: streak.count,
            failing_since: streak.since,
            created_at: id.created_at(),
            updated_at,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct EndpointOut {
    #[serde(flatten)]
    fields: EndpointFields,
    state: EndpointState,
    /// Names the types that an operational endpoint subscribes to and Redial never sends.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
}

impl From<Endpoint> for EndpointOut {
    fn from(endpoint: Endpoint) -> EndpointOut {
        EndpointOut { state: endpoint.state, warning: endpoint.subscription_warning(), fields: endpoint.into() }
    }
}

fn reply(status: u16, endpoint: Endpoint) -> Result<Response> {
    Response::json(status, &EndpointOut::from(endpoint))
}

pub fn list(call: &Call) -> Result<Response> {
    let page = call.query().page(true)?;
    let endpoints = call.read(|db, scope| db.endpoints(scope.app(db)?.id, &page))?;
    list::respond(endpoints, |endpoint| endpoint.id, |endpoint| Ok(EndpointOut::from(endpoint)))
}

pub fn get(call: &Call) -> Result<Response> {
    reply(200, call.read(|db, scope| scope.endpoint(db))?)
}

pub fn create(call: &Call) -> Result<Response> {
    let body = EndpointPatch::from(call.body::<EndpointIn>()?).with_checked_url(call)?;
    call.commit(|tx, scope| {
        let draft = body.applied_to(None, &scope.caller, tx.config)?;
        reply(201, endpoints::create(tx, scope.app(tx)?.id, draft, &scope.actor())?)
    })
}

pub fn put(call: &Call) -> Result<Response> {
    let body = EndpointPatch::from(call.body::<EndpointIn>()?).with_checked_url(call)?;
    call.commit(|tx, scope| {
        let (app_id, name) = (scope.app(tx)?.id, scope.param("endpoint"));
        let Some(endpoint) = tx.find_endpoint(app_id, name)? else {
            let mut draft = body.applied_to(None, &scope.caller, tx.config)?;
            draft.profile.uid = Some(uid_from_path(name, draft.profile.uid, EndpointId::PREFIX, "endpoint")?);
            return reply(201, endpoints::create(tx, app_id, draft, &scope.actor())?);
        };
        let mut draft = body.applied_to(Some(&endpoint), &scope.caller, tx.config)?;
        // The same PUT made twice must find the endpoint again.
        draft.profile.uid = draft.profile.uid.or(endpoint.profile.uid.clone().filter(|uid| uid == name));
        // Leaving `disabled` out ends a pause, but not a turn-off.
        draft.paused = draft.paused.or((endpoint.state == EndpointState::Paused).then_some(false));
        reply(200, endpoints::update(tx, endpoint, draft, &scope.actor())?)
    })
}

pub fn patch(call: &Call) -> Result<Response> {
    if call.body::<Value>().is_ok_and(|body| body == json!({ "disabled": true })) {
        return call.commit(|tx, scope| {
            let mut endpoint = scope.endpoint(tx)?;
            endpoints::set_paused(tx, &mut endpoint, true, &scope.actor())?;
            reply(200, endpoint)
        });
    }
    let body = call.body::<EndpointPatch>()?.with_checked_url(call)?;
    call.commit(|tx, scope| {
        let endpoint = scope.endpoint(tx)?;
        let draft = body.applied_to(Some(&endpoint), &scope.caller, tx.config)?;
        reply(200, endpoints::update(tx, endpoint, draft, &scope.actor())?)
    })
}

pub fn delete(call: &Call) -> Result<Response> {
    call.commit(|tx, scope| endpoints::delete(tx, scope.endpoint(tx)?, &scope.actor()).map(|()| Response::empty(204)))
}
