//! What a new endpoint is for: the customer's own server, a connector, or polling.

use maud::{Markup, html};

use super::url;
use crate::domain::connector::Connector;
use crate::domain::endpoint::Endpoint;
use crate::domain::error::Result;
use crate::store::Db;
use crate::web::pages::Visit;
use crate::web::pages::widgets::{Tone, badge};

const POLLER: &str = "poller";

pub enum Destination {
    Server,
    Connector(Box<Connector>),
    Poller,
}

impl Destination {
    /// As the address names it.
    pub fn chosen(visit: &Visit, db: &Db) -> Result<Destination> {
        Ok(match visit.query().text("to") {
            None => Destination::Server,
            Some(POLLER) => Destination::Poller,
            Some(name) => Destination::Connector(db.connector(name)?.into()),
        })
    }

    pub fn of(db: &Db, endpoint: &Endpoint) -> Result<Destination> {
        Ok(match db.connector_by_id(endpoint.profile.options.connector_id)? {
            Some(connector) => Destination::Connector(connector.into()),
            None if endpoint.is_poller() => Destination::Poller,
            None => Destination::Server,
        })
    }

    pub fn is_poller(&self) -> bool {
        matches!(self, Destination::Poller)
    }

    pub fn connector(&self) -> Option<&Connector> {
        if let Destination::Connector(connector) = self { Some(connector) } else { None }
    }

    /// Only then do a signature, custom headers and OAuth mean anything.
    pub fn checks_requests(&self) -> bool {
        !self.is_poller() && !self.connector().is_some_and(Connector::is_chat)
    }

    pub fn label(&self) -> &str {
        match self {
            Destination::Server => "Your server",
            Destination::Connector(connector) => &connector.profile.name,
            Destination::Poller => "Poller",
        }
    }

    /// Goes after the endpoint's URL.
    pub fn mark(&self) -> Markup {
        html! { @if !matches!(self, Destination::Server) { " " (badge(Tone::Plain, self.label())) } }
    }

    /// The form for a new endpoint of this kind.
    pub fn form_url(&self, visit: &Visit) -> String {
        let query = match self {
            Destination::Server => String::new(),
            Destination::Connector(connector) => format!("?to={}", connector.id),
            Destination::Poller => format!("?to={POLLER}"),
        };
        url(visit, format_args!("/endpoints/new{query}"))
    }

    pub fn picker(&self, visit: &Visit, connectors: Vec<Connector>) -> Markup {
        let connectors = connectors.into_iter().map(|connector| Destination::Connector(connector.into()));
        let chosen = self.form_url(visit);
        html! {
            nav.tabs.picker aria-label="Where events go" {
                @for each in [Destination::Server].into_iter().chain(connectors).chain([Destination::Poller]) {
                    @let href = each.form_url(visit);
                    a href=(href) aria-current=[(href == chosen).then_some("true")] { (each.label()) }
                }
            }
        }
    }

    pub fn introduction(&self) -> Markup {
        html! {
            @if let Some(connector) = self.connector() {
                p.lines { (connector.profile.description) " " (connector.profile.instructions) }
            } @else if self.is_poller() {
                p { "A poller is sent nothing. You fetch its events when you like, so it works behind a firewall." }
            }
        }
    }
}
