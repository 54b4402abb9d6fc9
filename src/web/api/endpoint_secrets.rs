//! An endpoint's credentials: its signing secret and its custom headers.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use crate::actions::endpoints::{self, Draft};
use crate::domain::error::Result;
use crate::domain::headers::{CustomHeaders, HeaderRules};
use crate::domain::signature::{DEFAULT_GRACE, Secret};
use crate::web::http::Response;

#[derive(Serialize, JsonSchema)]
pub struct SecretOut {
    key: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RotateIn {
    /// Generated if left out.
    #[schemars(with = "Option<String>")]
    key: Option<Secret>,
    /// How long the old key signs too: at most 7 days, 24 hours if left out.
    grace_period_seconds: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct HeadersOut {
    headers: BTreeMap<String, String>,
    /// Names of headers whose values are never read back.
    sensitive: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct HeadersIn {
    headers: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeadersPatch {
    /// A null value deletes.
    #[serde(default)]
    headers: BTreeMap<String, Option<String>>,
    delete_headers: Option<Vec<String>>,
}

impl HeadersPatch {
    pub(super) fn applied_to(self, mut headers: CustomHeaders, rules: &HeaderRules) -> Result<CustomHeaders> {
        for name in self.delete_headers.iter().flatten().chain(self.headers.keys()) {
            headers.remove(name);
        }
        for (name, value) in self.headers.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            headers.set(name, value, rules)?;
        }
        Ok(headers)
    }
}

pub fn get_secret(call: &Call) -> Result<Response> {
    Response::json(
        200,
        &SecretOut { key: call.read(|db, scope| scope.endpoint(db))?.credentials.secrets.current.reveal() },
    )
}

pub fn rotate(call: &Call) -> Result<Response> {
    let body: RotateIn = call.body()?;
    let grace = body.grace_period_seconds.map_or(DEFAULT_GRACE, |seconds| Duration::from_secs(seconds.into()));
    call.commit(move |tx, scope| {
        let mut endpoint = scope.endpoint(tx)?;
        endpoints::rotate_secret(tx, &mut endpoint, body.key.unwrap_or_else(Secret::generate), grace, &scope.actor())?;
        Response::json(200, &SecretOut { key: endpoint.credentials.secrets.current.reveal() })
    })
}

pub fn get_headers(call: &Call) -> Result<Response> {
    let endpoint = call.read(|db, scope| scope.endpoint(db))?;
    let mut answer = HeadersOut { headers: BTreeMap::new(), sensitive: Vec::new() };
    for (name, value) in call.scope.caller.view_headers(&endpoint) {
        match value {
            Some(value) => _ = answer.headers.insert(name.into(), value.into()),
            None => answer.sensitive.push(name.into()),
        }
    }
    Response::json(200, &answer)
}

pub fn put_headers(call: &Call) -> Result<Response> {
    let body: HeadersIn = call.body()?;
    change_headers(call, |_, rules| CustomHeaders::checked(body.headers, rules))
}

pub fn patch_headers(call: &Call) -> Result<Response> {
    let body: HeadersPatch = call.body()?;
    change_headers(call, move |headers, rules| body.applied_to(headers, rules))
}

fn change_headers(
    call: &Call,
    change: impl FnOnce(CustomHeaders, &HeaderRules) -> Result<CustomHeaders> + Send + 'static,
) -> Result<Response> {
    call.commit(|tx, scope| {
        let endpoint = scope.endpoint(tx)?;
        let mut draft = Draft::of(&endpoint);
        draft.credentials.headers = change(draft.credentials.headers, &tx.config.headers)?;
        endpoints::update(tx, endpoint, draft, &scope.actor()).map(|_| Response::empty(204))
    })
}
