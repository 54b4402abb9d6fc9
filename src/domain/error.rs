//! The one catalogue of refusals and faults.

use std::fmt;
use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    /// The HTTP status that answers it.
    pub status: u16,
    pub code: &'static str,
    pub detail: String,
    /// Where in the request the fault lies, for a 422.
    pub location: Vec<String>,
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(status: u16, code: &'static str, detail: impl Into<String>) -> Error {
        Error { status, code, detail: detail.into(), location: Vec::new(), retry_after: None }
    }

    /// A bad value at a dotted place such as `body.url`.
    pub fn invalid(place: &str, detail: impl Into<String>) -> Error {
        Error { location: place.split('.').map(String::from).collect(), ..Error::new(422, "value_error", detail) }
    }

    pub fn unsupported(place: &str, feature: &str) -> Error {
        Error::invalid(place, format!("Redial does not support {feature}."))
    }

    pub fn unauthenticated(detail: &str) -> Error {
        Error::new(401, "authentication_failed", detail)
    }

    pub fn forbidden(detail: &str) -> Error {
        Error::new(403, "forbidden", detail)
    }

    pub fn api_access_off() -> Error {
        Error::new(403, "api_access_off", "API access is off for this app. Try again once it is switched back on.")
    }

    pub fn not_found(what: &str) -> Error {
        Error::new(404, "not_found", format!("No such {what}."))
    }

    pub fn conflict(detail: impl Into<String>) -> Error {
        Error::new(409, "conflict", detail)
    }

    pub fn too_large(what: &str, limit_bytes: usize) -> Error {
        Error::new(413, "payload_too_large", format!("{what} is over the limit of {limit_bytes} bytes."))
    }

    pub fn rate_limited(why: &str, wait: Duration) -> Error {
        let wait = Duration::from_secs(wait.as_millis().div_ceil(1000).max(1) as u64);
        let detail = format!("{why} Try again in {}.", humantime::format_duration(wait));
        Error { retry_after: Some(wait), ..Error::new(429, "rate_limited", detail) }
    }

    /// Nothing was done, and the same request may work shortly.
    pub fn unavailable(code: &'static str, detail: impl Into<String>) -> Error {
        Error { retry_after: Some(Duration::from_secs(1)), ..Error::new(503, code, detail) }
    }

    pub fn disk_full(detail: impl Into<String>) -> Error {
        Error { retry_after: Some(Duration::from_secs(30)), ..Error::new(503, "disk_full", detail) }
    }

    pub fn internal(detail: impl fmt::Display) -> Error {
        Error::new(500, "internal_error", detail.to_string())
    }

    pub fn is_disk_full(&self) -> bool {
        self.code == "disk_full"
    }

    /// Moves the fault into a nested object: `body.name` becomes `body.application.name`.
    pub fn within(mut self, parents: &[&str]) -> Error {
        if !self.location.is_empty() {
            self.location.splice(1..1, parents.iter().map(|name| name.to_string()));
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Error {}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Error {
        Error::internal(error)
    }
}
