//! Finds the route for a method and a path.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use super::http::Request;
use crate::domain::error::{Error, ErrorKind, Result};

/// The decoded `{name}` parts of a path.
#[derive(Clone, Default)]
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(each, _)| each == name).map(|(_, value)| value.as_str())
    }
}

pub struct Router<Route> {
    /// One per method, so that `POST /msg/batch` does not hide an event of that name from `GET`.
    by_method: BTreeMap<&'static str, matchit::Router<Route>>,
}

impl<Route> Router<Route> {
    pub fn new(routes: impl IntoIterator<Item = (&'static str, String, Route)>) -> anyhow::Result<Self> {
        let mut by_method = BTreeMap::<_, matchit::Router<Route>>::new();
        for (method, pattern, route) in routes {
            by_method.entry(method).or_default().insert(pattern, route)?;
        }
        Ok(Router { by_method })
    }

    pub fn route(&self, method: &str, path: &str) -> Option<(&Route, Params)> {
        let found = self.by_method.get(if method == "HEAD" { "GET" } else { method })?.at(path).ok()?;
        let decode = |(name, value): (&str, &str)| (name.into(), percent_decode_str(value).decode_utf8_lossy().into());
        Some((found.value, Params(found.params.iter().map(decode).collect())))
    }

    pub fn find(&self, request: &Request) -> Result<(&Route, Params)> {
        match self.route(&request.method, &request.path) {
            Some(found) => Ok(found),
            None if self.allowed(&request.path).is_empty() => Err(Error::not_found("route")),
            None => Err(Error::new(
                ErrorKind::WrongMethod,
                "method_not_allowed",
                format!("This route takes {}.", self.allowed(&request.path)),
            )),
        }
    }

    /// The value of an `Allow` header.
    pub fn allowed(&self, path: &str) -> String {
        let methods = self.by_method.iter().filter(|(_, router)| router.at(path).is_ok()).map(|(method, _)| *method);
        methods.collect::<Vec<_>>().join(", ")
    }
}
