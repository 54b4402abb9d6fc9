//! Wall-clock instants, and how people write them.

use std::borrow::Cow;
use std::ops::{Add, Sub};
use std::time::Duration;
use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Unix milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    pub const EPOCH: Time = Time(0);

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0) as u64)
    }

    pub fn unix_seconds(self) -> i64 {
        self.0.div_euclid(1000)
    }

    /// Whole `span`s since the Unix epoch.
    pub fn periods(self, span: Duration) -> i64 {
        self.0.div_euclid(millis(span))
    }

    /// In UTC, by a `strftime` pattern.
    pub fn format(self, pattern: &str) -> String {
        self.timestamp().strftime(pattern).to_string()
    }

    pub fn for_people(self) -> String {
        self.format("%-d %b %Y, %H:%M UTC")
    }

    fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(millis(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:.3}", self.timestamp())
    }
}

impl FromStr for Time {
    type Err = String;

    /// RFC 3339. A time without an offset, or a bare date, is UTC.
    fn from_str(text: &str) -> Result<Time, String> {
        let mut text = text.trim().to_ascii_uppercase();
        // A "+" typed into a query string arrives as a space.
        if let Some(space) = text.rfind(' ').filter(|at| *at > "2026-01-01".len()) {
            let plus = if text[space + 1..].starts_with(|c: char| c.is_ascii_digit()) { "+" } else { "" };
            text.replace_range(space..=space, plus);
        }
        let naive = || text.parse::<jiff::civil::DateTime>().and_then(|time| jiff::tz::Offset::UTC.to_timestamp(time));
        let parsed = text.parse::<jiff::Timestamp>().or_else(|_| naive());
        parsed.map(|time| Time(time.as_millisecond())).map_err(|_| "expected a time like 2026-01-31T09:30:00Z".into())
    }
}

impl Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "format": "date-time" })
    }
}

/// The largest whole unit: "3 days", "1 minute".
pub fn in_words(duration: Duration) -> String {
    let units = [(DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (Duration::from_secs(1), "second")];
    let (unit, word) = units.into_iter().find(|(unit, _)| duration >= *unit).unwrap_or(units[3]);
    counted(duration.as_secs() / unit.as_secs(), word)
}

/// "1 event", "2 events".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times_as_people_type_them() {
        for text in [
            "2026-03-01T10:00:00Z",
            "2026-03-01t10:00:00z",
            " 2026-03-01 10:00:00 ",
            "2026-03-01T10:00",
            "2026-03-01T12:00:00+02:00",
            "2026-03-01T12:00:00 02:00",
            "2026-03-01 12:00:00 0200",
            "2026-03-01 05:00:00 -05:00",
            "2026-03-01T10:00:00.000400",
        ] {
            assert_eq!(
                text.parse::<Time>().map(|time| time.to_string()).as_deref(),
                Ok("2026-03-01T10:00:00.000Z"),
                "{text}"
            );
        }
        assert_eq!("2026-03-01".parse::<Time>().unwrap().to_string(), "2026-03-01T00:00:00.000Z");
        for text in ["", "yesterday", "01/02/2026", "2026-13-01", "2026-03-01T10:00 é"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
