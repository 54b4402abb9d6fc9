//! What a receiver needs to know: the event types, and how to verify a signature.

use maud::html;

use super::page;
use crate::domain::error::Result;
use crate::web::http::Response;
use crate::web::pages::Visit;
use crate::web::pages::layout::Width;
use crate::web::pages::widgets::{Tone, badge, empty, heading};

pub fn event_types(visit: &Visit) -> Result<Response> {
    let catalogue = visit.read(|db, _| db.all_event_types(false))?;
    let content = html! {
        (heading(None, "Event types", "The events that an endpoint can subscribe to.", html! {}))
        section.card {
            @for entry in &catalogue {
                div.body {
                    div {
                        div.row {
                            h2 { (entry.name) }
                            @if let Some(group) = &entry.group_name { (badge(Tone::Plain, group)) }
                            @if entry.deprecated { (badge(Tone::Warn, "Deprecated")) }
                        }
                        p.muted { (entry.description) }
                    }
                    @if let Some(example) = entry.example(0) {
                        details open[catalogue.len() <= 5] {
                            summary { "Example" }
                            pre tabindex="0" { (format!("{example:#}")) }
                        }
                    }
                }
            }
            @if catalogue.is_empty() {
                (empty(
                    "No event types are listed",
                    "An endpoint can still take all events, or the types that you type in.",
                    html! {},
                ))
            }
        }
    };
    page(visit, "Event types", "Event types", Width::Narrow, content)
}

pub fn verify(visit: &Visit) -> Result<Response> {
    let timeout = humantime::format_duration(visit.engine.config.delivery.timeout).to_string();
    let content = html! {
        (heading(
            None,
            "Verify signatures",
            "Anyone can post to your URL. The signature shows that a request is genuine.",
            html! {},
        ))
        (super::signatures::guides(visit)?)
        section.card {
            header { h2 { "A good receiver" } }
            div.body { ul {
                li { "Answers with a 2xx status within " (timeout) ", and does the work afterwards." }
                li { "Skips IDs that it has seen. An event can arrive twice." }
                li { "Expects any order. It compares a timestamp in the payload, or fetches the record." }
                li { "Trusts the signature, not the sender's address." }
            } }
        }
    };
    page(visit, "Verify signatures", "Signatures", Width::Narrow, content)
}
