//! A request and a response as handlers see them, whole and in memory.

use serde::Serialize;
use serde_json::json;

use super::query::Query;
use crate::domain::error::{Error, Result};

pub struct Request {
    pub method: String,
    /// Without a trailing slash, still percent-encoded.
    pub path: String,
    pub query: Query,
    /// Names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(each, _)| each == name).map(|(_, value)| value.as_str())
    }

    pub fn cookie(&self, name: &str) -> Option<String> {
        let lines = self.headers.iter().filter(|(each, _)| each == "cookie");
        let mut cookies = lines.flat_map(|(_, line)| cookie::Cookie::split_parse(line)).flatten();
        cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().into())
    }
}

/// The token of an `Authorization` header.
pub fn bearer_token(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Response {
        Response { status, headers: vec![("content-type", content_type.into())], body: body.into() }
    }

    pub fn empty(status: u16) -> Response {
        Response { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn json(status: u16, value: &impl Serialize) -> Result<Response> {
        Ok(Response::new(status, "application/json", serde_json::to_vec(value)?))
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Response {
        self.headers.push((name, value.to_string()));
        self
    }
}

impl From<Error> for Response {
    fn from(error: Error) -> Response {
        let body = match error.status {
            422 => json!({ "detail": [{ "loc": error.location, "msg": error.detail, "type": error.code }] }),
            _ => json!({ "code": error.code, "detail": public_detail(&error) }),
        };
        let response = Response::new(error.status, "application/json", body.to_string());
        match error.retry_after {
            Some(wait) => response.with("retry-after", wait.as_secs()),
            None if error.status == 401 => response.with("www-authenticate", "Bearer"),
            None => response,
        }
    }
}

/// A bug's details go to the log, not to the caller.
pub fn public_detail(error: &Error) -> &str {
    if error.status != 500 {
        return &error.detail;
    }
    tracing::error!(error = error.detail, "a request failed");
    "Something went wrong on our side. The server's log has the details."
}
