//! An endpoint's recent deliveries, with filters and search.

use maud::{Markup, html};

use super::{endpoint_url, url};
use crate::domain::delivery::{Delivery, DeliveryState};
use crate::domain::endpoint::{Endpoint, EndpointState};
use crate::domain::error::Result;
use crate::domain::ids::DeliveryId;
use crate::domain::page::{Page, PageRequest, Span};
use crate::store::{Db, DeliveryFilter, EventFilter, Log};
use crate::web::pages::Visit;
use crate::web::pages::widgets::*;

/// A filter that no index serves reads this many rows for one page, so that no page is slow.
const SEARCH_ROWS: usize = 10_000;
const FILTERS: [&str; 5] = ["q", "state", "type", "since", "until"];

struct Found {
    page: Page<Delivery>,
    /// The last row that was looked at, if the search stopped short.
    searched_to: Option<DeliveryId>,
}

fn find(visit: &Visit, db: &Db, endpoint: &Endpoint, request: &PageRequest) -> Result<Found> {
    let query = visit.query();
    if let Some(name) = query.text("q") {
        let mut rows =
            db.find_event(endpoint.app_id, name)?.map_or(Ok(Vec::new()), |event| db.deliveries_of(event.id))?;
        rows.retain(|delivery| delivery.endpoint_id == endpoint.id);
        rows.reverse();
        return Ok(Found { page: Page { rows, done: true }, searched_to: None });
    }
    let span = Span { since: query.get("since")?, until: query.get("until")? };
    let event = EventFilter { span, event_types: query.list("type"), channel: None };
    let filter = DeliveryFilter { event, states: query.get("state")?.map(|state| vec![state]) };
    let mut request = request.clone();
    if !db.is_indexed_search(endpoint.id, &filter)? {
        request.last_row = db.end_of_stretch(Log::Deliveries(endpoint.id), span, &request, SEARCH_ROWS)?;
    }
    let mut page = db.deliveries(endpoint.id, &filter, &request)?;
    let searched_to = request.last_row.filter(|_| page.done).map(DeliveryId);
    page.done &= searched_to.is_none();
    Ok(Found { page, searched_to })
}

pub fn card(visit: &Visit, db: &Db, endpoint: &Endpoint) -> Result<Markup> {
    let request = visit.query().page(true)?;
    let Found { page, searched_to } = find(visit, db, endpoint, &request)?;
    let is_filtered = FILTERS.iter().any(|name| visit.query().text(name).is_some());
    let pager = match searched_to {
        Some(id) => {
            let go_on = visit.link_with("iterator", Some(&format!("{}{id}", if request.backwards { "-" } else { "" })));
            html! {
                nav.pager {
                    span.muted { "Searched as far as " (id.created_at().for_people()) "." }
                    a.button.small href=(go_on) { "Search further" }
                }
            }
        }
        None => visit.pager(&request, &page, |delivery| delivery.id, ["Newer", "Older"]),
    };
    let can_replay = visit.can_change() && endpoint.state == EndpointState::On;
    Ok(html! {
        section.card #log {
            header { h2 { "Recent deliveries" } }
            @if is_filtered || !page.rows.is_empty() { (filters(visit, endpoint, is_filtered)) }
            div #deliveries data-live {
                @if !page.rows.is_empty() {
                    table {
                        thead { tr {
                            th { "Time (UTC)" }
                            th { "Event" }
                            th { "State" }
                            th.end { "Attempts" }
                            th { "Reply" }
                            th { span.unseen { "Actions" } }
                        } }
                        tbody { @for delivery in &page.rows { (row(visit, delivery, can_replay)) } }
                    }
                } @else if is_filtered {
                    (empty("Nothing matches", "No delivery to this endpoint fits these filters.", html! {}))
                } @else {
                    (empty(
                        "No deliveries yet",
                        "Each event for this endpoint will appear here, with what your server answered.",
                        html! {},
                    ))
                }
                (pager)
            }
        }
    })
}

fn filters(visit: &Visit, endpoint: &Endpoint, is_filtered: bool) -> Markup {
    let (field, value) = (
        |name, label| Field { name, label, help: "", error: None },
        |name| visit.query().text(name).unwrap_or_default(),
    );
    let states = DeliveryState::ALL.iter().map(|state| (state.to_string(), state_label(*state)));
    html! {
        form.filters method="get" action=(endpoint_url(endpoint, "#log")) role="search" {
            (field("q", "Event ID").input("search", value("q"), "msg_…"))
            (field("state", "State").select(value("state"), [(String::new(), "Any".into())].into_iter().chain(states)))
            (field("type", "Type").input("text", value("type"), "Any"))
            (field("since", "From (UTC)").input("datetime-local", value("since"), ""))
            (field("until", "To (UTC)").input("datetime-local", value("until"), ""))
            button { "Filter" }
            @if is_filtered { a.button href=(endpoint_url(endpoint, "#log")) { "Clear" } }
        }
    }
}

fn row(visit: &Visit, delivery: &Delivery, can_replay: bool) -> Markup {
    let (href, event) = (url(visit, format_args!("/deliveries/{}", delivery.id)), &delivery.event);
    html! {
        tr {
            td.muted { (exact_time(delivery.id.created_at())) }
            td.lead {
                a href=(href) { (event.labels.event_type) }
                @if delivery.manual { " " (badge(Tone::Plain, if event.is_test { "Test" } else { "Replay" })) }
                small { code { (event.id) } }
            }
            td { (delivery_badge(delivery.state)) }
            td.end data-label="Attempts" { (delivery.attempt_count) }
            td { (short_result(delivery)) }
            td.end {
                @if can_replay && !event.content_removed {
                    (super::deliveries::send_again_button(visit, delivery, "small"))
                }
            }
        }
    }
}
