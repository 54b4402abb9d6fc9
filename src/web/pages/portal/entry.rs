//! Getting into the portal, and what those without a link see.

use maud::html;

use crate::actions::{Engine, access};
use crate::domain::error::Result;
use crate::domain::ids::EndpointId;
use crate::web::http::{Request, Response};
use crate::web::pages::layout::Frame;
use crate::web::pages::{redirect, session};
use crate::web::router::Params;

/// Moves the token from the address into a cookie.
pub fn enter(engine: &Engine, request: &Request, params: &Params) -> Result<Response> {
    let token = request.query.text("token").unwrap_or_default();
    let grant =
        access::portal_grant(engine, token)?.filter(|grant| params.get("app") == Some(&grant.app_id.to_string()));
    let Some(grant) = grant else { return Ok(how_to_get_in(engine, "This link has expired")) };
    let endpoint = request.query.get::<EndpointId>("endpoint")?.map_or(String::new(), |id| format!("/endpoints/{id}"));
    let cookie =
        session::portal_cookie(&engine.config, grant.app_id, token, grant.expires_at.since(engine.clock.now()));
    Ok(redirect(format!("/portal/{}{endpoint}", grant.app_id)).with("set-cookie", cookie))
}

/// Where a link in a mail leads, since it grants nothing by itself.
pub fn signed_out(engine: &Engine, request: &Request, _: &Params) -> Result<Response> {
    match &engine.config.portal.home_url {
        // In a frame, the operator's page would open inside itself.
        Some(home) if request.method != "POST" && request.header("sec-fetch-dest") != Some("iframe") => {
            Ok(redirect(home))
        }
        _ => Ok(how_to_get_in(engine, "Open this page from your account")),
    }
}

fn how_to_get_in(engine: &Engine, title: &str) -> Response {
    let portal = &engine.config.portal;
    let content = html! {
        div.card { div.empty {
            h1 { (title) }
            p {
                "Sign in to the service that sends you these webhooks, and open its webhook settings. That gives you \
                 a fresh link to this portal."
            }
            @if let Some(home) = &portal.home_url {
                a.button.primary href=(home.as_str()) target="_top" { "Go to " (portal.name) }
            }
        } }
    };
    Frame::door(title, &portal.name).render(401, content)
}
