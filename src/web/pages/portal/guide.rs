//! What a receiver needs to know: the event types, and how to verify a signature.

use maud::html;

use super::page;
use crate::domain::error::Result;
use crate::web::http::Response;
use crate::web::pages::Visit;
use crate::web::pages::layout::Width;
use crate::web::pages::widgets::{Tone, badge, copy_button, empty, heading};

/// The client suite runs these, and holds `docs/receiving.md` to them.
const EXAMPLES: [(&str, &str); 3] = [
    ("Python", include_str!("examples/verify.py")),
    ("Node", include_str!("examples/verify.mjs")),
    ("Go", include_str!("examples/verify.go")),
];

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
        section.card { div.body {
            p { "Requests follow the Standard Webhooks specification. Each carries these headers:" }
            dl.facts {
                dt { code { "webhook-id" } } dd { "The event's ID, the same on every retry and replay." }
                dt { code { "webhook-timestamp" } } dd { "When this attempt was made, in Unix seconds." }
                dt { code { "webhook-signature" } }
                dd {
                    code { "v1," }
                    " and the base64 HMAC-SHA256 of " code { "id.timestamp.body" }
                    ". During a rotation there are several, separated by spaces."
                }
            }
            p { "Verify the body's raw bytes, before parsing them. The secret is on the endpoint's page." }
        } }
        @for (language, code) in EXAMPLES {
            section.card { header { h2 { (language) } (copy_button(code)) } div.body { pre tabindex="0" { (code) } } }
        }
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
