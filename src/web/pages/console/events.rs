//! Finding an event: where it went, and why it did not go elsewhere.

use maud::{Markup, html};

use super::{app_link, page, portal_button};
use crate::domain::endpoint::{Endpoint, EndpointState};
use crate::domain::error::Result;
use crate::domain::event::Event;
use crate::domain::time::DAY;
use crate::store::Db;
use crate::web::http::Response;
use crate::web::pages::Visit;
use crate::web::pages::layout::Width;
use crate::web::pages::widgets::*;

const MAX_MATCHES: usize = 20;
const MAX_UNHEARD_TYPES: usize = 50;

pub fn search(visit: &Visit) -> Result<Response> {
    let name = visit.query().text("q");
    let content = visit.read(|db, _| {
        let events = name.map_or(Ok(Vec::new()), |name| db.search_events(name, MAX_MATCHES))?;
        Ok(html! {
            (heading(None, "Events", "Find an event, and see where it went.", html! {}))
            section.card {
                form.filters method="get" action="/console/events" role="search" {
                    (Field { name: "q", label: "The event's ID, or your own eventId", help: "", error: None }
                        .input("search", name.unwrap_or_default(), "msg_…"))
                    button.primary { "Find" }
                }
                @if name.is_some() && events.is_empty() {
                    (empty(
                        "No such event",
                        "It may be older than retention.keep. An event to which no endpoint subscribed is not stored; \
                         see below.",
                        html! {},
                    ))
                }
            }
            @for event in &events { (event_card(visit, db, event)?) }
            (unheard(visit, db)?)
        })
    })?;
    page(visit, "Events", "Events", Width::Wide, content)
}

fn why_not(endpoint: &Endpoint, event: &Event) -> &'static str {
    let (subscription, labels) = (&endpoint.profile.subscription, &event.labels);
    if event.is_test {
        "It was a test of another endpoint."
    } else if endpoint.id.0 > event.id.rowid {
        "The endpoint was added later."
    } else if !subscription.wants_type(&labels.event_type) {
        "It does not subscribe to this type."
    } else if !subscription.wants(&labels.event_type, labels.channels.as_deref()) {
        "It listens to other channels."
    } else {
        "It did not subscribe to this at the time."
    }
}

fn event_card(visit: &Visit, db: &Db, event: &Event) -> Result<Markup> {
    // Its app has been deleted, and the sweeper is on its way.
    let Ok(app) = db.app(event.app_id) else { return Ok(html! {}) };
    let deliveries = db.deliveries_of(event.id)?;
    let mut passed_over = db.endpoints_of(app.id)?;
    passed_over.retain(|endpoint| !deliveries.iter().any(|delivery| delivery.endpoint_id == endpoint.id));
    Ok(html! {
        section.card {
            header {
                div {
                    h2 { (event.labels.event_type) }
                    small { code { (event.id) } @if let Some(uid) = &event.labels.uid { " · " code { (uid) } } }
                }
                span.muted { (app_link(&app)) " · " (exact_time(event.id.created_at())) }
            }
            table {
                thead {
                    tr {
                        th { "Endpoint" }
                        th { "State" }
                        th.end { "Attempts" }
                        th { "Why" }
                        th { span.unseen { "Actions" } }
                    }
                }
                tbody {
                    @for delivery in &deliveries { @if let Some(endpoint) = db.any_endpoint(delivery.endpoint_id)? { tr {
                        td.lead {
                            (endpoint.profile.url)
                            @if delivery.manual && !event.is_test { " " (badge(Tone::Plain, "Replay")) }
                        }
                        td { (delivery_badge(delivery.state)) }
                        td.end data-label="Attempts" { (delivery.attempt_count) }
                        td {
                            (short_result(delivery))
                            @if let Some(due_at) = delivery.due_at {
                                small {
                                    @if app.profile.api_access {
                                        "Due " (relative_time(due_at, visit.now))
                                    } @else {
                                        "Held: API access is off."
                                    }
                                }
                            }
                        }
                        td.end {
                            @if endpoint.state != EndpointState::Deleted {
                                (portal_button(app.id, &endpoint.id.to_string(), "small"))
                            }
                        }
                    } } }
                    @for endpoint in &passed_over { tr {
                        td.lead { (endpoint.profile.url) }
                        td { (badge(Tone::Plain, "Not sent")) }
                        td {}
                        td { (why_not(endpoint, event)) }
                        td.end { (portal_button(app.id, &endpoint.id.to_string(), "small")) }
                    } }
                }
            }
            @if deliveries.is_empty() && passed_over.is_empty() {
                (empty("Sent nowhere", "The app has no endpoints.", html! {}))
            }
        }
    })
}

fn unheard(visit: &Visit, db: &Db) -> Result<Markup> {
    let types = db.unheard_types(visit.now - DAY * 7, MAX_UNHEARD_TYPES)?;
    Ok(html! {
        section.card #unheard data-live {
            header { h2 { "Lately published with no subscriber" } }
            @if types.is_empty() {
                (empty("None", "Every event of the last 7 days had an endpoint to go to.", html! {}))
            } @else {
                table {
                    thead { tr { th { "Type" } th.end { "Events" } th { "App" } th { "Last seen" } } }
                    tbody { @for each in &types { tr {
                        td.lead { code { (each.name) } }
                        td.end data-label="Events" { (number(each.count)) }
                        td { @if let Ok(app) = db.app(each.app_id) { (app_link(&app)) } }
                        td.muted { (relative_time(each.last_at, visit.now)) }
                    } } }
                }
            }
        }
    })
}
