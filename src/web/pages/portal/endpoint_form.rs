//! Adding and editing an endpoint.

use maud::{Markup, html};

use super::{endpoint_url, page, url};
use crate::actions::endpoints::{self, Draft};
use crate::domain::access::Caller;
use crate::domain::endpoint::Endpoint;
use crate::domain::error::{Error, Result};
use crate::domain::event::EventType;
use crate::domain::headers::{CustomHeaders, HeaderRules};
use crate::domain::names::split_list;
use crate::web::http::Response;
use crate::web::pages::edits::Edit;
use crate::web::pages::layout::Width;
use crate::web::pages::widgets::{Field, form_refusal, heading};
use crate::web::pages::{Visit, done, refused};
use crate::web::query::Query;

/// Stands for a value that is never read back. Sent in again, it keeps that value.
pub const HIDDEN_VALUE: &str = "••••••••";

pub fn new(visit: &Visit) -> Result<Response> {
    render(visit, None, None)
}

pub fn edit(visit: &Visit) -> Result<Response> {
    render(visit, Some(&visit.read(|db, scope| scope.endpoint(db))?), None)
}

pub fn create(visit: &Visit) -> Result<Response> {
    let (app_id, form) = (visit.read(|db, scope| scope.app(db))?.id, visit.form.clone());
    let created =
        endpoints::check_url(visit.engine, app_id, form.text("url").unwrap_or_default(), None).and_then(|url| {
            visit.write(move |tx, scope| {
                let draft = fill_in(Draft::new(&scope.caller), url, &form, &tx.config.headers)?;
                endpoints::create(tx, scope.app(tx)?.id, draft, &scope.actor())
            })
        });
    match created {
        Ok(endpoint) => {
            Ok(done(endpoint_url(&endpoint, ""), "The endpoint was added. Send it a test event to see that it works."))
        }
        Err(error) => refused(&error, render(visit, None, Some(&error))),
    }
}

pub fn update(visit: &Visit) -> Result<Response> {
    let (before, form) = (visit.read(|db, scope| scope.endpoint(db))?, visit.form.clone());
    let url = endpoints::check_url(
        visit.engine,
        before.app_id,
        form.text("url").unwrap_or_default(),
        Some(&before.profile.url),
    );
    let updated = url.and_then(|url| {
        visit.write(move |tx, scope| {
            let endpoint = scope.endpoint(tx)?;
            stored(Some(&endpoint), &tx.all_event_types(false)?, &scope.caller).check(&form)?;
            let draft = fill_in(Draft::of(&endpoint), url, &form, &tx.config.headers)?;
            endpoints::update(tx, endpoint, draft, &scope.actor())
        })
    });
    match updated {
        Ok(endpoint) => Ok(done(endpoint_url(&endpoint, ""), "Your changes were saved.")),
        Err(error) => refused(&error, render(visit, Some(&visit.read(|db, scope| scope.endpoint(db))?), Some(&error))),
    }
}

fn fill_in(mut draft: Draft, url: String, form: &Query, rules: &HeaderRules) -> Result<Draft> {
    let mut event_types: Vec<_> = form.all("picked").chain(form.text("eventTypes")).flat_map(split_list).collect();
    event_types.sort();
    event_types.dedup();
    let not_a_rate = |_| Error::invalid("throttleRate", "Give a whole number of requests a second, or leave it empty.");
    let profile = &mut draft.profile;
    profile.url = url;
    profile.options.description = form.text("description").unwrap_or_default().into();
    profile.subscription.event_types = Some(event_types).filter(|types| !types.is_empty());
    profile.subscription.channels = form.list("channels");
    profile.options.throttle_per_s = form.get("throttleRate").map_err(not_a_rate)?;
    draft.credentials.headers =
        parse_headers(form.text("headers").unwrap_or_default(), &draft.credentials.headers, rules)?;
    Ok(draft)
}

fn parse_headers(text: &str, stored: &CustomHeaders, rules: &HeaderRules) -> Result<CustomHeaders> {
    let parse_line = |(index, line): (usize, &str)| {
        let refuse = |why: &str| Error::invalid("headers", format!("Line {} {why}", index + 1));
        let (name, value) = line.split_once(':').ok_or_else(|| refuse("needs a colon, as in Name: value."))?;
        if value.trim() != HIDDEN_VALUE {
            return Ok((name.into(), value.into()));
        }
        // Only under the same name, or renaming it would show the value.
        let kept = stored.iter().find(|(stored_name, _)| stored_name.eq_ignore_ascii_case(name.trim()));
        kept.map(|(_, value)| (name.into(), value.into()))
            .ok_or_else(|| refuse("has a new name, so type its value again."))
    };
    let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    CustomHeaders::checked(lines.map(parse_line).collect::<Result<Vec<_>>>()?, rules)
}

fn stored(endpoint: Option<&Endpoint>, catalogue: &[EventType], caller: &Caller) -> Edit {
    let profile = endpoint.map(|endpoint| endpoint.profile.clone()).unwrap_or_default();
    let mut subscribed = profile.subscription.event_types.unwrap_or_default();
    subscribed.sort();
    let (listed, unlisted): (Vec<_>, Vec<_>) =
        subscribed.into_iter().partition(|name| catalogue.iter().any(|entry| entry.name == *name));
    let header_lines: String = endpoint
        .into_iter()
        .flat_map(|endpoint| caller.view_headers(endpoint))
        .map(|(name, value)| format!("{name}: {}\n", value.unwrap_or(HIDDEN_VALUE)))
        .collect();
    let throttle = profile.options.throttle_per_s.map_or(String::new(), |per_s| per_s.to_string());
    Edit::default()
        .field("url", "URL", profile.url)
        .field("description", "Description", profile.options.description)
        .field("picked", "Event types", listed.join("\n"))
        .field("eventTypes", "Other event types", unlisted.join(", "))
        .field("headers", "Custom headers", header_lines)
        .field("channels", "Channels", profile.subscription.channels.unwrap_or_default().join(", "))
        .field("throttleRate", "Requests a second", throttle)
}

fn render(visit: &Visit, endpoint: Option<&Endpoint>, error: Option<&Error>) -> Result<Response> {
    let catalogue = visit.read(|db, _| db.all_event_types(false))?;
    let edit = stored(endpoint, &catalogue, &visit.scope.caller);
    let value = |name| edit.value(&visit.form, name);
    let picked: Vec<_> = value("picked").lines().map(String::from).collect();
    let channels = value("channels");
    let throttle = value("throttleRate");
    let field = |name, label, help| Field { name, label, help, error };
    let (title, back) = match endpoint {
        Some(endpoint) => ("Edit endpoint", endpoint_url(endpoint, "")),
        None => ("Add endpoint", url(visit, "")),
    };
    let types_label = if catalogue.is_empty() { "Event types" } else { "Other event types" };
    let content = html! {
        (heading(Some((&back, if endpoint.is_some() { "Endpoint" } else { "Endpoints" })), title, "", html! {}))
        (form_refusal(error))
        form.card method="post" action=(visit.request.path) novalidate {
            div.body {
                @if endpoint.is_some() { (edit.basis(&visit.form)) }
                (field("url", "URL", "Events are sent here as POST requests.")
                    .input("url", &value("url"), "https://example.com/webhooks"))
                (field("description", "Description", "")
                    .input("text", &value("description"), "Optional"))
                (catalogue_choices(&catalogue, &picked))
                (field(
                    "eventTypes",
                    types_label,
                    "Separated by commas. invoice.* matches all that begin so. With none at all, every event is sent.",
                )
                    .input("text", &value("eventTypes"), ""))
                (field(
                    "headers",
                    "Custom headers",
                    "One to a line. Values of Authorization, Cookie and names with token, key or secret are hidden \
                     once saved.",
                )
                    .textarea(&value("headers"), 3, "Authorization: Bearer …"))
                details open[!channels.is_empty() || !throttle.is_empty()] {
                    summary { "Channels and rate limit" }
                    div.pair {
                        (field("channels", "Channels", "Only events in one of these are sent.")
                            .input("text", &channels, "All"))
                        (field("throttleRate", "Requests a second", "The rest wait their turn.")
                            .input("text", &throttle, "No limit"))
                    }
                }
            }
            footer {
                div.row {
                    button.primary { @if endpoint.is_some() { "Save changes" } @else { "Add endpoint" } }
                    a.button href=(back) { "Cancel" }
                }
                @if let Some(endpoint) = endpoint {
                    a.problem href=(endpoint_url(endpoint, "/delete")) { "Delete endpoint" }
                }
            }
        }
    };
    page(visit, title, "Endpoints", Width::Narrow, content)
}

fn catalogue_choices(catalogue: &[EventType], picked: &[String]) -> Markup {
    html! {
        @if !catalogue.is_empty() {
            fieldset.field {
                legend { "Event types" }
                div.choices {
                    @for entry in catalogue {
                        label.choice {
                            input type="checkbox" name="picked" value=(entry.name)
                                checked[picked.contains(&entry.name)];
                            span {
                                code { (entry.name) }
                                small.clip { @if entry.deprecated { "Deprecated. " } (entry.description) }
                            }
                        }
                    }
                }
            }
        }
    }
}
