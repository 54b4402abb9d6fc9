//! The cookies that keep people signed in, and the check that a form came from one of our own pages.

use std::time::Duration;

use cookie::{Cookie, SameSite};

use crate::actions::{Engine, access};
use crate::config::Config;
use crate::domain::access::Caller;
use crate::domain::error::{Error, Result};
use crate::domain::ids::AppId;
use crate::web::http::Request;
use crate::web::router::Params;

const PORTAL_COOKIE: &str = "redial_portal";
pub const CONSOLE_COOKIE: &str = "redial_console";

fn cookie(name: &'static str, token: &str, path: String, life: Duration) -> cookie::CookieBuilder<'static> {
    let max_age = cookie::time::Duration::seconds(life.as_secs() as i64);
    Cookie::build((name, token.to_string())).path(path).http_only(true).same_site(SameSite::Lax).max_age(max_age)
}

/// Bound to one app's path, so that two portals in one browser cannot get mixed up.
pub fn portal_cookie(config: &Config, app_id: AppId, token: &str, life: Duration) -> String {
    let is_https = config.link_base().starts_with("https:");
    let cookie = cookie(PORTAL_COOKIE, token, format!("/portal/{app_id}"), life).secure(is_https);
    // Inside another site's frame a browser keeps only this kind, and only over https.
    if is_https && !config.portal.frame_origins.is_empty() {
        cookie.same_site(SameSite::None).partitioned(true)
    } else {
        cookie
    }
    .to_string()
}

/// The console is often reached through a tunnel rather than at `public_url`, so the request says whether it is https.
pub fn console_cookie(request: &Request, token: &str, life: Duration) -> String {
    let is_https = request.header("origin").is_some_and(|origin| origin.starts_with("https:"));
    cookie(CONSOLE_COOKIE, token, "/console".into(), life).secure(is_https).to_string()
}

pub fn customer(engine: &Engine, request: &Request, params: &Params) -> Result<Option<Caller>> {
    let grant = access::portal_grant(engine, &request.cookie(PORTAL_COOKIE).unwrap_or_default())?;
    Ok(grant.filter(|grant| params.get("app") == Some(&grant.app_id.to_string())).map(Caller::Customer))
}

pub fn operator(engine: &Engine, request: &Request) -> Result<Option<Caller>> {
    Ok(access::console_key(engine, &request.cookie(CONSOLE_COOKIE).unwrap_or_default())?.map(Caller::Operator))
}

pub fn require_same_origin(config: &Config, request: &Request) -> Result<()> {
    let is_own = match (request.header("sec-fetch-site"), request.header("origin")) {
        (Some(site), _) => site == "same-origin",
        // Browsers send that header only over https and to localhost.
        (None, Some(origin)) => {
            config.link_base().strip_suffix(config.base_path()) == Some(origin)
                || origin.split_once("://").is_some_and(|(_, host)| Some(host) == request.header("host"))
        }
        (None, None) => false,
    };
    if is_own { Ok(()) } else { Err(Error::forbidden("This form was sent from another site, so nothing was changed.")) }
}
