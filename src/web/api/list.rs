//! A page of any list, and the filters that several lists share.

use schemars::JsonSchema;
use serde::Serialize;

use super::search::Found;
use crate::domain::error::Result;
use crate::domain::page::{Page, Span};
use crate::store::EventFilter;
use crate::web::http::Response;
use crate::web::query::Query;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "List{T}")]
pub struct List<T> {
    data: Vec<T>,
    /// Nothing follows in the direction of travel.
    done: bool,
    /// Pass it as `iterator` for the next page.
    iterator: Option<String>,
    /// Pass it as `iterator` for the page before.
    prev_iterator: Option<String>,
}

pub fn respond<Row, Cursor: ToString, T: Serialize>(
    page: Page<Row>,
    cursor: impl Fn(&Row) -> Cursor,
    view: impl FnMut(Row) -> Result<T>,
) -> Result<Response> {
    respond_found(Found { page, backwards: false, searched_to: None }, cursor, view)
}

/// A search that ran out of time may have few rows or none. Its iterator goes on from where it stopped.
pub fn respond_found<Row, Cursor: ToString, T: Serialize>(
    Found { page, backwards, searched_to }: Found<Row>,
    cursor: impl Fn(&Row) -> Cursor,
    view: impl FnMut(Row) -> Result<T>,
) -> Result<Response> {
    let mut first = page.rows.first().map(|row| cursor(row).to_string());
    let mut last = page.rows.last().map(|row| cursor(row).to_string());
    if let Some(bookmark) = searched_to {
        *(if backwards { &mut first } else { &mut last }) = Some(bookmark.to_string());
    }
    let data = page.rows.into_iter().map(view).collect::<Result<_>>()?;
    let prev_iterator = first.map(|first| format!("-{first}"));
    Response::json(200, &List { data, done: page.done, iterator: last, prev_iterator })
}

pub fn event_filter(query: &Query) -> Result<EventFilter> {
    let span = Span { since: query.get("after")?, until: query.get("before")? };

    Ok(EventFilter {
        span,
        event_types: query.list("event_types"),
        channel: label(query, "channel"),
        tag: label(query, "tag"),
    })
}

/// A channel or a tag. Neither holds a space, so one stands for a "+" that was typed into the query string.
pub fn label(query: &Query, name: &str) -> Option<String> {
    query.text(name).map(|text| text.replace(' ', "+"))
}
