//! Reading what a command is given: files, pairs, times, and flags that may be left out.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::clock::{Clock, SystemClock};
use crate::domain::time::Time;

pub fn read_text(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Names with their values. `None` if a pair lacks the separator.
pub fn object_of(pairs: &[String], separator: char) -> Option<Map<String, Value>> {
    pairs.iter().map(|pair| pair.split_once(separator).map(|(name, value)| (name.into(), value.into()))).collect()
}

/// A time, or how long ago it was.
pub fn time_or_age(text: &str) -> Result<Time, String> {
    time_or("an age", text, |age| SystemClock.now() - age)
}

/// A time, or how far ahead it lies.
pub fn time_or_span(text: &str) -> Result<Time, String> {
    time_or("a span", text, |span| SystemClock.now() + span)
}

fn time_or(other: &str, text: &str, from_now: fn(Duration) -> Time) -> Result<Time, String> {
    let relative = crate::config::duration(text.trim()).map(from_now);
    relative.or_else(|as_other| {
        text.parse().map_err(|as_time: String| format!("as a time, {as_time}; as {other}, {as_other}"))
    })
}

/// A PATCH of only the flags that were given.
pub fn without_nulls(mut patch: Value) -> Value {
    if let Some(fields) = patch.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    patch
}
