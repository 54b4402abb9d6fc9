//! Attempts over time as stacked bars, drawn from hourly tallies.

use maud::{Markup, html};

use super::Visit;
use super::widgets::{number, success_rate};
use crate::domain::error::Result;
use crate::domain::ids::EndpointId;
use crate::domain::tally::Tally;
use crate::domain::time::{HOUR, Time};
use crate::store::Db;

/// Name in the address, label, hours in all, hours to a bar.
const RANGES: [(&str, &str, usize, usize); 3] =
    [("24h", "24 hours", 24, 1), ("7d", "7 days", 168, 6), ("30d", "30 days", 720, 24)];
const TOP_PX: f64 = 18.0;
const BASE_PX: f64 = 148.0;

/// Of one endpoint, or of all. With `shows_events`, published events instead of attempts.
pub fn card(
    visit: &Visit,
    db: &Db,
    title: &str,
    endpoint_id: Option<EndpointId>,
    shows_events: bool,
) -> Result<Markup> {
    let (range, label, hours, hours_per_bar) =
        RANGES.into_iter().find(|(name, ..)| visit.query().text("range") == Some(name)).unwrap_or(RANGES[0]);
    let hourly = db.hourly(endpoint_id, visit.now, hours)?;
    let first_hour = Time::EPOCH + HOUR * (visit.now.periods(HOUR) as u32).saturating_sub(hours as u32 - 1);
    let bar = |(index, hours): (usize, &[Tally])| {
        let sum = Tally::sum(hours);
        let (ok, failed) = if shows_events { (sum.events, 0) } else { (sum.succeeded, sum.failed) };
        Bar { start: first_hour + HOUR * (index * hours_per_bar) as u32, ok, failed }
    };
    let (bars, total): (Vec<_>, _) = (hourly.chunks(hours_per_bar).enumerate().map(bar).collect(), Tally::sum(&hourly));
    Ok(html! {
        section.card id={ "chart-" (shows_events) } data-live {
            header {
                h2 { (title) }
                nav.tabs aria-label={ "Range of " (title) } {
                    @for (name, ..) in RANGES {
                        a href=(visit.link_with("range", Some(name))) aria-current=[(name == range).then_some("true")] {
                            (name)
                        }
                    }
                }
            }
            div.body {
                p.legend {
                    @if shows_events {
                        span.ok { b { (number(total.events)) } " stored" }
                    } @else {
                        span.ok { b { (number(total.succeeded)) } " delivered" }
                        span.failed { b { (number(total.failed)) } " failed attempts" }
                        @if total.attempts() > 0 { span { b { (success_rate(&hourly)) } " success" } }
                    }
                }
                (draw(
                    &bars,
                    &format!("{title} in the last {label}"),
                    if hours_per_bar == 1 { "%H:%M" } else { "%-d %b" },
                    shows_events,
                ))
            }
        }
    })
}

struct Bar {
    start: Time,
    ok: u64,
    failed: u64,
}

/// Widths are in per cent and heights in pixels, so the bars stretch and the text does not.
fn draw(bars: &[Bar], description: &str, time_pattern: &str, shows_events: bool) -> Markup {
    let tallest = bars.iter().map(|bar| bar.ok + bar.failed).max().unwrap_or(0);
    let top = round_up(tallest);
    let height =
        |count: u64| if count == 0 { 0.0 } else { (count as f64 / top as f64 * (BASE_PX - TOP_PX)).max(2.0).round() };
    let slot = 100.0 / bars.len() as f64;
    let across = |slots: f64| format!("{:.2}%", slots * slot);
    html! {
        svg.chart role="img" aria-label=(description) {
            @for y in [TOP_PX, (TOP_PX + BASE_PX) / 2.0, BASE_PX] { line x1="0" x2="100%" y1=(y + 0.5) y2=(y + 0.5) {} }
            @if tallest == 0 {
                text x="50%" y="72" text-anchor="middle" { "Nothing in this time" }
            } @else {
                text x="0" y=(TOP_PX - 6.0) { (number(top)) }
            }
            @for (index, bar) in bars.iter().enumerate() {
                @let (x, width) = (across(index as f64 + 0.14), across(0.72));
                @let (ok, failed) = (height(bar.ok), height(bar.failed));
                g {
                    title {
                        (bar.start.for_people()) ": " (number(bar.ok))
                        @if shows_events { " events" } @else { " delivered, " (number(bar.failed)) " failed" }
                    }
                    rect.slot x=(across(index as f64)) width=(across(1.0)) y=(TOP_PX + 1.0)
                        height=(BASE_PX - TOP_PX - 1.0) {}
                    rect.ok x=(x) width=(width) y=(BASE_PX - ok) height=(ok) rx="1.5" {}
                    rect.failed x=(x) width=(width) y=(BASE_PX - ok - failed) height=(failed) rx="1.5" {}
                }
                @if index % bars.len().div_ceil(4) == 0 {
                    text x=(x) y=(BASE_PX + 17.0) { (bar.start.format(time_pattern)) }
                }
            }
            text x="100%" y=(BASE_PX + 17.0) text-anchor="end" { "UTC" }
        }
    }
}

/// To a round figure not far above.
fn round_up(count: u64) -> u64 {
    count.max(1).next_multiple_of(10_u64.pow(count.max(1).ilog10()).div_ceil(2))
}
