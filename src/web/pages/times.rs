//! Times as pages show them and as people type them. A time is rendered in UTC and says so; the script rewrites those
//! marked `data-local` in the reader's zone, and UTC stays in the tooltip.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use maud::{Markup, html};

use crate::domain::error::{Error, Result};
use crate::domain::page::Span;
use crate::domain::time::{DAY, MINUTE, Time, in_words};
use crate::web::query::Query;

const UTC: &str = "UTC";
const MAX_RELATIVE_DAYS: u32 = 14;
const MILLISECOND: Duration = Duration::from_millis(1);

fn element(time: Time, precision: Option<&str>, text: String) -> Markup {
    html! {
        time datetime=(time.to_string()) title=(time.format("%-d %b %Y, %H:%M:%S UTC")) data-local=[precision] { (text) }
    }
}

pub fn exact_time(time: Time) -> Markup {
    element(time, Some("second"), time.format("%-d %b, %H:%M:%S UTC"))
}

/// For a sentence.
pub fn moment(time: Time) -> Markup {
    element(time, Some("minute"), time.for_people())
}

pub fn date(time: Time) -> Markup {
    element(time, Some("day"), time.format("%-d %b %Y"))
}

pub fn relative_time(time: Time, now: Time) -> Markup {
    let text = match now.since(time) {
        _ if time > now => format!("in {}", in_words(time.since(now))),
        age if age < MINUTE => "just now".into(),
        age if age < DAY * MAX_RELATIVE_DAYS => format!("{} ago", in_words(age)),
        _ => return date(time),
    };
    element(time, None, text)
}

/// The fields that `typed_span` reads. The script adds the reader's own zone to the choice.
pub fn range_fields(typed: &Query) -> Markup {
    let zone = typed.text("zone").unwrap_or(UTC);
    let is_empty = typed.text("since").is_none() && typed.text("until").is_none();
    html! {
        @for (name, label) in [("since", "From"), ("until", "To")] {
            div.field {
                label for=(name) { (label) }
                input id=(name) name=(name) type="datetime-local" value=[typed.text(name)];
            }
        }
        div.field {
            label for="zone" { "Time zone" }
            select #zone name="zone" data-zone=(if is_empty { "open" } else { "chosen" }) {
                option { (zone) }
                @if zone != UTC { option { (UTC) } }
            }
        }
    }
}

/// Each end takes in the whole of the day, minute or second that it names.
pub fn typed_span(typed: &Query) -> Result<Span> {
    let read = |name, is_end| {
        let Some(text) = typed.text(name) else { return Ok(None) };
        let zone = typed.text("zone").unwrap_or(UTC);
        let zone = TimeZone::get(zone).map_err(|_| Error::invalid("zone", "This time zone is not known. Use UTC."))?;
        let unreadable = || Error::invalid(name, "Give a time like 2026-01-31 09:30.");
        instant(text, &zone, is_end).map(Some).ok_or_else(unreadable)
    };
    let span = Span { since: read("since", false)?, until: read("until", true)? };
    span.check().map(|()| span)
}

fn instant(text: &str, zone: &TimeZone, is_end: bool) -> Option<Time> {
    if let Ok(exact) = text.parse::<Timestamp>() {
        return Some(Time(exact.as_millisecond()));
    }
    let start: DateTime = text.parse().ok()?;
    let length = match text.matches(':').count() {
        0 => DAY,
        1 => MINUTE,
        _ => Duration::from_secs(1),
    };
    // An hour that the clocks pass twice is taken in both times.
    let timestamp = if is_end {
        zone.to_ambiguous_timestamp(start.checked_add(length - MILLISECOND).ok()?).later()
    } else {
        zone.to_ambiguous_timestamp(start).compatible()
    };
    Some(Time(timestamp.ok()?.as_millisecond()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_is_read_in_its_zone_and_takes_in_its_last_unit() {
        for (typed, since, until) in [
            ("since=2026-03-01T14:05&until=2026-03-01T14:05", "2026-03-01T14:05:00.000Z", "2026-03-01T14:05:59.999Z"),
            // The clocks go forward on this day, and back on the next one below.
            (
                "since=2026-03-29&until=2026-03-29&zone=Europe/Berlin",
                "2026-03-28T23:00:00.000Z",
                "2026-03-29T21:59:59.999Z",
            ),
            (
                "since=2026-10-25+02:30&until=2026-10-25+02:30&zone=europe/berlin",
                "2026-10-25T00:30:00.000Z",
                "2026-10-25T01:30:59.999Z",
            ),
        ] {
            let span = typed_span(&Query::parse(typed.as_bytes())).unwrap();
            assert_eq!([span.since, span.until].map(|end| end.unwrap().to_string()), [since, until]);
        }
        for typed in ["since=yesterday", "since=2026-03-01&zone=Mars/Olympus", "since=2026-03-02&until=2026-03-01"] {
            assert!(typed_span(&Query::parse(typed.as_bytes())).is_err(), "{typed}");
        }
    }
}
