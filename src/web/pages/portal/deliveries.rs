//! One delivery: its payload, its attempts, and replaying it.

use maud::{Markup, html};

use super::{endpoint_url, page, url};
use crate::actions::replay;
use crate::domain::delivery::{Attempt, Delivery, DeliveryState};
use crate::domain::endpoint::{Endpoint, EndpointState};
use crate::domain::error::{Error, Result};
use crate::domain::event::Payload;
use crate::domain::failure::FailureReason;
use crate::store::Db;
use crate::web::http::Response;
use crate::web::pages::layout::Width;
use crate::web::pages::widgets::*;
use crate::web::pages::{Visit, done, refused};
use crate::web::scope::Scope;

/// Indenting can multiply a payload's size, so a larger one is shown as it is.
const MAX_INDENTED_BYTES: usize = 32 << 10;

fn find(db: &Db, scope: &Scope) -> Result<(Delivery, Endpoint)> {
    let (app_id, id) = (scope.app(db)?.id, scope.param("delivery").parse().map_err(|_| Error::not_found("delivery"))?);
    let delivery = db.delivery(app_id, id)?;
    let endpoint = db.endpoint(app_id, &delivery.endpoint_id.to_string())?;
    Ok((delivery, endpoint))
}

pub fn show(visit: &Visit) -> Result<Response> {
    render(visit, None)
}

pub fn replay(visit: &Visit) -> Result<Response> {
    let replayed = visit.write(|tx, scope| {
        let (delivery, endpoint) = find(tx, scope)?;
        replay::one(tx, &endpoint, &delivery.event, &scope.caller)
    });
    match replayed {
        Ok(id) => Ok(done(
            url(visit, format_args!("/deliveries/{id}")),
            "The event was queued again. This is its new delivery.",
        )),
        Err(error) => refused(&error, render(visit, Some(&error))),
    }
}

pub fn retry(visit: &Visit) -> Result<Response> {
    let retried = visit.write(|tx, scope| {
        let (delivery, endpoint) = find(tx, scope)?;
        replay::retry_now(tx, &endpoint, &delivery, &scope.caller).map(|()| delivery.id)
    });
    match retried {
        Ok(id) => Ok(done(url(visit, format_args!("/deliveries/{id}")), "The next attempt was brought forward.")),
        Err(error) => refused(&error, render(visit, Some(&error))),
    }
}

/// A replay beside a retry would be a second copy, so a delivery that is retrying offers its own next attempt.
pub fn send_again_button(visit: &Visit, delivery: &Delivery, class: &str) -> Markup {
    let (action, label) =
        if delivery.state == DeliveryState::Retrying { ("retry", "Retry now") } else { ("replay", "Replay") };
    post_button(&url(visit, format_args!("/deliveries/{}/{action}", delivery.id)), "", class, label)
}

fn render(visit: &Visit, error: Option<&Error>) -> Result<Response> {
    let (delivery, endpoint, attempts, payload) = visit.read(|db, scope| {
        let (delivery, endpoint) = find(db, scope)?;
        let view = |attempt| scope.caller.view_attempt(attempt, &endpoint);
        let attempts: Vec<_> = db.attempts_of(delivery.id)?.into_iter().map(view).collect();
        let payload = db.payload(delivery.event.id)?;
        Ok((delivery, endpoint, attempts, payload))
    })?;
    let (event, labels) = (&delivery.event, &delivery.event.labels);
    let can_replay = visit.can_change() && endpoint.state == EndpointState::On && !event.content_removed;
    let actions = html! { @if can_replay { (send_again_button(visit, &delivery, "primary")) } };
    let title = html! { (labels.event_type) " " (delivery_badge(delivery.state)) };
    let content = html! {
        (refusal(error))
        div.stack #standing data-live=(if delivery.due_at.is_some_and(|at| at <= visit.now) { "fast" } else { "" }) {
            (heading(Some((&endpoint_url(&endpoint, ""), &endpoint.profile.url)), title, "", actions))
            (standing(visit, &delivery))
        }
        div.columns {
            section.card #attempts data-live {
                header { h2 { "Attempts" } }
                @for each in &attempts { (attempt(each)) }
                @if attempts.is_empty() {
                    (empty(
                        "No attempts",
                        if delivery.state.is_open() { "The first is about to be made." } else { "Nothing was sent." },
                        html! {},
                    ))
                }
            }
            div.stack {
                section.card {
                    header { h2 { "Event" } }
                    div.body { dl.facts {
                        dt { "ID" } dd { (copyable(event.id)) }
                        @if let Some(uid) = &labels.uid { dt { "Sender's ID" } dd { (copyable(uid)) } }
                        dt { "Published" } dd { (exact_time(event.id.created_at())) }
                        @if delivery.manual && !event.is_test {
                            dt { "Replayed" }
                            dd { (exact_time(delivery.id.created_at())) }
                        }
                        @if let Some(channels) = &labels.channels {
                            dt { "Channels" }
                            dd { (chips(Some(channels), "")) }
                        }
                    } }
                }
                (payload_card(payload.as_ref()))
            }
        }
    };
    page(visit, &labels.event_type, "Endpoints", Width::Wide, content)
}

fn standing(visit: &Visit, delivery: &Delivery) -> Markup {
    let Some(failure) = &delivery.failure else { return html! {} };
    let (tone, title) = match (delivery.state, delivery.due_at) {
        (_, Some(due_at)) if due_at > visit.now => {
            (Tone::Warn, html! { "The next attempt is at " (exact_time(due_at)) "." })
        }
        (_, Some(_)) => (Tone::Warn, html! { "The next attempt is due now." }),
        _ if failure.reason == FailureReason::Superseded => {
            (Tone::Good, html! { "This event was delivered by a replay." })
        }
        (DeliveryState::Skipped | DeliveryState::Cancelled, _) => {
            (Tone::Plain, html! { "This event was not delivered." })
        }
        _ => (Tone::Bad, html! { "This delivery has failed, and is not tried again." }),
    };
    notice(tone, title, explanation(failure), html! {})
}

fn attempt(Attempt { exchange, .. }: &Attempt) -> Markup {
    let tone = if exchange.failure.is_some() { Tone::Bad } else { Tone::Good };
    html! {
        div.body {
            div.row {
                h3 { "Attempt " (exchange.number) }
                (badge(tone, &exchange.status_code.map_or("No reply".into(), status_line)))
                span.muted {
                    (exact_time(exchange.started_at)) " · " (number(exchange.duration.as_millis() as u64)) " ms"
                }
            }
            @if let Some(failure) = &exchange.failure {
                p { (failure.account()) }
            }
            (timings(&exchange.timings))
            @if !exchange.reply.is_empty() { pre.wrap tabindex="0" { (exchange.reply) } }
        }
    }
}

fn payload_card(payload: Option<&Payload>) -> Markup {
    html! {
        section.card {
            header { h2 { "Payload" } @if let Some(payload) = payload { (copy_button(&payload.text())) } }
            div.body {
                @match payload {
                    None => p.muted { "The content was removed." },
                    Some(payload) => pre.wrap tabindex="0" {
                        @match payload.as_json().filter(|json| json.get().len() <= MAX_INDENTED_BYTES) {
                            Some(json) => (indented(json.get())),
                            None => (payload.text()),
                        }
                    },
                }
            }
        }
    }
}

/// Changes only white space. Parsing and printing would round large numbers and drop repeated keys.
fn indented(json: &str) -> String {
    let (mut out, mut depth, mut in_string, mut escaped, mut previous) = (String::new(), 0_usize, false, false, ' ');
    for c in json.chars() {
        if in_string {
            (in_string, escaped) = (escaped || c != '"', !escaped && c == '\\');
            out.push(c);
            continue;
        }
        if c.is_whitespace() {
            continue;
        }
        let (just_opened, closes) = (matches!(previous, '{' | '['), matches!(c, '}' | ']'));
        depth = (depth + usize::from(just_opened)).saturating_sub(usize::from(closes));
        if previous == ',' || just_opened != closes {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth.min(20)));
        } else if previous == ':' {
            out.push(' ');
        }
        (in_string, previous) = (c == '"', c);
        out.push(c);
    }
    out
}

#[cfg(test)]
mod tests {
    #[test]
    fn indenting_changes_only_white_space() {
        let expected = "{\n  \"a\": [\n    1.10,\n    {}\n  ],\n  \"b, \\\"{\": 9007199254740993\n}";
        assert_eq!(super::indented(r#"{"a":[1.10, {}],"b, \"{" :9007199254740993}"#), expected);
    }
}
