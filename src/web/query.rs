//! A query string or a posted form.

use std::fmt::Display;
use std::str::FromStr;

use crate::domain::error::{Error, Result};
use crate::domain::ids::rowid_in;
use crate::domain::names::split_list;
use crate::domain::page::{DEFAULT_LIMIT, MAX_LIMIT, PageRequest};

#[derive(Clone, Default)]
pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn parse(encoded: &[u8]) -> Query {
        Query(url::form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(each, _)| each == name).map(|(_, value)| value.trim())
    }

    /// `None` if it is missing or blank.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    pub fn parse_with<T, E: Display>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<Option<T>> {
        self.text(name).map(parse).transpose().map_err(|why| Error::invalid(name, format!("{name}: {why}")).in_query())
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.parse_with(name, str::parse)
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err("expected true or false"),
        };
        Ok(self.parse_with(name, parse)?.unwrap_or(default))
    }

    /// Comma-joined or repeated. `None` if there is nothing in it.
    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        Some(self.all(name).flat_map(split_list).collect::<Vec<_>>()).filter(|items| !items.is_empty())
    }

    /// A page of rows whose iterator is an id.
    pub fn page(&self, descending: bool) -> Result<PageRequest> {
        self.page_by(descending, |text| match text.strip_prefix('-') {
            Some(id) => rowid_in(id).map(|rowid| (rowid, true)),
            None => rowid_in(text).map(|rowid| (rowid, false)),
        })
    }

    /// `cursor` reads an iterator: the row, and whether to go backwards from it.
    pub fn page_by<Key>(
        &self,
        descending: bool,
        cursor: impl FnOnce(&str) -> Option<(Key, bool)>,
    ) -> Result<PageRequest<Key>> {
        let in_range = |text: &str| text.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit));
        let limit =
            self.parse_with("limit", |text| in_range(text).ok_or(format!("expected a number from 1 to {MAX_LIMIT}")))?;
        let order = self.parse_with("order", |text| match text.to_ascii_lowercase().as_str() {
            "ascending" => Ok(false),
            "descending" => Ok(true),
            _ => Err("expected ascending or descending"),
        })?;
        let (cursor, backwards) = self
            .parse_with("iterator", |text| cursor(text).ok_or("expected an iterator from an earlier page"))?
            .unzip();
        Ok(PageRequest {
            limit: limit.unwrap_or(DEFAULT_LIMIT),
            cursor,
            last_row: None,
            backwards: backwards.unwrap_or(false),
            descending: order.unwrap_or(descending),
        })
    }

    pub fn without(&self, names: &[&str]) -> Query {
        Query(self.0.iter().filter(|(name, _)| !names.contains(&name.as_str())).cloned().collect())
    }

    /// This query with one value replaced, or left out if `None`, ready for a link.
    pub fn encode_with(&self, name: &str, value: Option<&str>) -> String {
        let kept = self.0.iter().filter(|(each, value)| each != name && !value.is_empty());
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept)
            .extend_pairs(value.map(|value| (name, value)))
            .finish()
    }
}
