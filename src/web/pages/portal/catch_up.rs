//! Catching up: choose a range, see the count, start, and follow the progress.

use maud::{Markup, html};

use super::{endpoint_url, page};
use crate::actions::replay;
use crate::domain::endpoint::{Endpoint, EndpointState};
use crate::domain::error::{Error, Result};
use crate::domain::ids::TaskId;
use crate::domain::task::{Selection, Task, TaskKind, TaskStatus};
use crate::domain::time::in_words;
use crate::store::Db;
use crate::web::http::Response;
use crate::web::pages::layout::Width;
use crate::web::pages::widgets::*;
use crate::web::pages::{Visit, redirect, refused};
use crate::web::query::Query;

/// Past these the page says "more than", so that it stays quick.
const MAX_COUNTED_EVENTS: usize = 5000;
const MAX_COUNTED_WAITING: usize = 200_000;

fn selection(fields: &Query) -> Result<Selection> {
    Ok(Selection { since: fields.get("since")?, until: fields.get("until")?, ..Selection::default() })
}

pub fn show(visit: &Visit) -> Result<Response> {
    render(visit, visit.query(), None)
}

pub fn start(visit: &Visit) -> Result<Response> {
    let started = selection(&visit.form).and_then(|selection| {
        visit.write(|tx, scope| {
            let endpoint = scope.endpoint(tx)?;
            replay::in_bulk(tx, &endpoint, TaskKind::CatchUp, selection, &scope.caller).map(|task| (task, endpoint))
        })
    });
    match started {
        Ok((task, endpoint)) => Ok(redirect(endpoint_url(&endpoint, &format!("/catch-up?task={}", task.id)))),
        Err(error) => refused(&error, render(visit, &visit.form, Some(&error))),
    }
}

fn render(visit: &Visit, range: &Query, error: Option<&Error>) -> Result<Response> {
    replay::check_bulk(&visit.engine.config, &Selection::default(), &visit.scope.caller)?;
    let content = visit.read(|db, scope| {
        let (endpoint, followed) = (scope.endpoint(db)?, visit.query().get::<TaskId>("task")?);
        let task = db
            .latest_task(endpoint.app_id, Some(endpoint.id))?
            .filter(|task| task.status == TaskStatus::Running || Some(task.id) == followed);
        Ok(html! {
            (heading(Some((&endpoint_url(&endpoint, ""), "Endpoint")), "Catch up", &endpoint.profile.url, html! {}))
            (refusal(error))
            @match task {
                Some(task) => (progress(db, &endpoint, &task)?),
                None => (offer(visit, db, &endpoint, range)?),
            }
        })
    })?;
    page(visit, "Catch up", "Endpoints", Width::Narrow, content)
}

fn offer(visit: &Visit, db: &Db, endpoint: &Endpoint, range: &Query) -> Result<Markup> {
    let (config, action) = (&visit.engine.config, endpoint_url(endpoint, "/catch-up"));
    let checked = selection(range)
        .and_then(|selection| replay::check_bulk(config, &selection, &visit.scope.caller).map(|()| selection));
    let counted = checked.as_ref().ok().map(|selection| {
        replay::count_missed(db, endpoint, selection, replay::oldest_replayable(config, visit.now), MAX_COUNTED_EVENTS)
    });
    let (field, value) = (
        |name, label| Field { name, label, help: "", error: checked.as_ref().err() },
        |name| range.text(name).unwrap_or_default(),
    );
    Ok(html! {
        form.card method="get" action=(action) {
            div.body {
                p {
                    "Sends again every event that failed, expired, or came while the endpoint was off. Events that \
                     were delivered are not repeated, and new events go first."
                }
                div.pair {
                    (field("since", "From (UTC)").input("datetime-local", value("since"), ""))
                    (field("until", "To (UTC)").input("datetime-local", value("until"), ""))
                }
            }
            footer {
                span.muted { "Leave both empty for all of the last " (in_words(config.expiry.retention)) "." }
                button { "Count again" }
            }
        }
        @if let Some((count, next_rowid)) = counted.transpose()? {
            @let is_all = next_rowid.is_none();
            form.card method="post" action=(action) {
                input type="hidden" name="since" value=(value("since"));
                input type="hidden" name="until" value=(value("until"));
                @if count == 0 && is_all {
                    (empty(
                        "Nothing was missed",
                        "Every event in this range was delivered or is on its way.",
                        html! { a.button href=(endpoint_url(endpoint, "")) { "Back to the endpoint" } },
                    ))
                } @else {
                    div.body {
                        p.big #missed {
                            @if !is_all { "At least " }
                            (number(count))
                            @if count == 1 { " missed event" } @else { " missed events" }
                        }
                    }
                    footer {
                        @if endpoint.state == EndpointState::On {
                            div.row {
                                button.primary { "Send them now" }
                                a.button href=(endpoint_url(endpoint, "")) { "Not now" }
                            }
                        } @else {
                            span.muted { "The endpoint must be on first." }
                            button.primary formaction=(endpoint_url(endpoint, "/switch")) name="to" value="on" {
                                "Turn on"
                            }
                        }
                    }
                }
            }
        }
    })
}

fn progress(db: &Db, endpoint: &Endpoint, task: &Task) -> Result<Markup> {
    let waiting = db.count_bulk_queued(endpoint, MAX_COUNTED_WAITING)?;
    let is_known = waiting < MAX_COUNTED_WAITING as u64;
    let finished = task.done_count.saturating_sub(waiting);
    let is_under_way = task.status == TaskStatus::Running || waiting > 0;
    let was_stopped = task.status == TaskStatus::Failed || task.epoch != endpoint.epoch;
    let title = match task.status {
        _ if was_stopped => "Stopped, because the endpoint was paused or turned off",
        TaskStatus::Running => "Finding missed events…",
        _ if is_under_way => "Sending…",
        _ => "Finished",
    };
    Ok(html! {
        section.card #progress data-live=(if is_under_way { "fast" } else { "" }) {
            div.body {
                h2 role="status" { (title) }
                @if !was_stopped {
                    @let total = task.done_count.max(1);
                    @let done = if waiting == 0 { total } else { finished };
                    progress aria-label="Progress" max=(total)
                        value=[(is_known && task.status != TaskStatus::Running).then_some(done)] {}
                }
                p {
                    "Queued again: " (number(task.done_count)) ". Waiting or being retried: "
                    @if !is_known { "more than " }
                    (number(waiting)) ". "
                    @if is_under_way { "You can leave this page." } @else { "The log shows how each one went." }
                }
            }
            footer {
                a.button href=(endpoint_url(endpoint, "#log")) { "View deliveries" }
                @if is_under_way {
                    a href=(endpoint_url(endpoint, &format!("/catch-up?task={}", task.id))) { "Refresh" }
                }
            }
        }
    })
}
