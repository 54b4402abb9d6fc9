//! Creating and changing endpoints.

use std::time::{Duration, Instant};

use super::Engine;
use crate::delivery::dns::LookUpError;
use crate::domain::access::Caller;
use crate::domain::activity::ActivityType;
use crate::domain::endpoint::{Endpoint, EndpointProfile, EndpointState};
use crate::domain::error::{Error, ErrorKind, Result};
use crate::domain::headers::CustomHeaders;
use crate::domain::ids::{AppId, EndpointId};
use crate::domain::names;
use crate::domain::signature::{DEFAULT_GRACE, Secret, Secrets};
use crate::domain::streak::Streak;
use crate::lifecycle::endpoints;
use crate::store::Tx;

const LOOK_UP_LIMIT: Duration = Duration::from_secs(5);

/// The URL as it is stored. May wait for DNS, so it runs before the write. An unchanged URL is not checked again:
/// an endpoint whose name has stopped resolving can still be edited.
pub fn check_url(engine: &Engine, app_id: AppId, text: &str, current: Option<&str>) -> Result<String> {
    if current == Some(text.trim()) {
        return Ok(text.trim().into());
    }
    let refuse = |why: String| Error::invalid("url", why);
    let policy = engine.config.network.policy(app_id);
    let url = policy.check_url(text).map_err(refuse)?;
    if engine.config.network.resolve_on_save {
        let host = url.host_str().unwrap_or_default();
        let addresses =
            engine.resolver.addresses(&url, Instant::now() + LOOK_UP_LIMIT).map_err(|error| match error {
                LookUpError::NotFound => {
                    refuse(format!("The host name {host} could not be found. Check its spelling."))
                }
                LookUpError::TimedOut => {
                    refuse(format!("The host name {host} could not be looked up in time. Check its DNS."))
                }
                LookUpError::Ours(_) => Error::unavailable("overloaded", "Host names cannot be looked up just now."),
            })?;
        policy.check_addresses(&url, &addresses).map_err(refuse)?;
    }
    Ok(url.into())
}

/// What a request wants an endpoint to be. Its URL has passed `check_url`.
#[derive(Clone, Default)]
pub struct Draft {
    pub profile: EndpointProfile,
    pub created_by: Option<String>,
    pub headers: CustomHeaders,
    /// `None` keeps the present one, or generates one.
    pub secret: Option<Secret>,
    /// `None` keeps the present state.
    pub paused: Option<bool>,
}

impl Draft {
    /// What a customer creates is put down to the address in their link.
    pub fn new(caller: &Caller) -> Draft {
        let created_by = match caller {
            Caller::Customer(grant) => grant.user_email.clone(),
            Caller::Operator(_) => None,
        };
        Draft { created_by, ..Draft::default() }
    }

    pub fn of(endpoint: &Endpoint) -> Draft {
        let (profile, created_by, headers) =
            (endpoint.profile.clone(), endpoint.created_by.clone(), endpoint.headers.clone());
        Draft { profile, created_by, headers, secret: None, paused: None }
    }

    fn checked(mut self) -> Result<Draft> {
        self.profile.check()?;
        self.created_by = self.created_by.map(|email| names::clean_email("createdBy", &email)).transpose()?;
        Ok(self)
    }
}

pub fn create(tx: &mut Tx, app_id: AppId, draft: Draft, actor: &str) -> Result<Endpoint> {
    let (draft, limit) = (draft.checked()?, tx.config.limits.endpoints_per_app);
    if tx.subscribers(app_id)?.len() >= limit {
        return Err(Error::new(
            ErrorKind::Conflict,
            "endpoint_limit",
            format!("An app can have at most {limit} endpoints. Delete one first."),
        ));
    }
    let mut endpoint = Endpoint {
        id: EndpointId(tx.mint_rowid()),
        app_id,
        state: if draft.paused == Some(true) { EndpointState::Paused } else { EndpointState::On },
        epoch: 0,
        profile: draft.profile,
        created_by: draft.created_by,
        secrets: Secrets::new(draft.secret.unwrap_or_else(Secret::generate)),
        headers: draft.headers,
        streak: Streak::default(),
        healthy_at: None,
        updated_at: tx.now,
    };
    endpoints::record(tx, &mut endpoint, ActivityType::EndpointCreated, actor)?;
    Ok(endpoint)
}

pub fn update(tx: &mut Tx, mut endpoint: Endpoint, draft: Draft, actor: &str) -> Result<Endpoint> {
    let draft = draft.checked()?;
    if (&draft.profile, &draft.created_by, &draft.headers)
        != (&endpoint.profile, &endpoint.created_by, &endpoint.headers)
    {
        if draft.profile.url != endpoint.profile.url {
            (endpoint.streak, endpoint.healthy_at) = (Streak::default(), None);
        }
        (endpoint.profile, endpoint.created_by, endpoint.headers) = (draft.profile, draft.created_by, draft.headers);
        endpoints::record(tx, &mut endpoint, ActivityType::EndpointUpdated, actor)?;
    }
    if let Some(secret) = draft.secret.filter(|secret| *secret != endpoint.secrets.current) {
        rotate_secret(tx, &mut endpoint, secret, DEFAULT_GRACE, actor)?;
    }
    match draft.paused {
        Some(true) => endpoints::pause(tx, &mut endpoint, actor)?,
        Some(false) => endpoints::turn_on(tx, &mut endpoint, actor)?,
        None => {}
    }
    Ok(endpoint)
}

pub fn rotate_secret(tx: &mut Tx, endpoint: &mut Endpoint, next: Secret, grace: Duration, actor: &str) -> Result<()> {
    endpoint.secrets.rotate(next, grace, tx.now)?;
    endpoints::record(tx, endpoint, ActivityType::SecretRotated, actor)
}
