//! An endpoint's filter: JSON that an event's `{type, channels, tags, data}` must match.

mod parse;

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::error::{Error, Result};
use super::event::{Labels, Payload};
use super::json::{Node, Scalar, Shape};

/// Cheap to clone. It keeps its text as it was typed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Filter(Arc<(Box<RawValue>, Condition)>);

/// One object of a filter. All of its parts must hold.
#[derive(Debug, Default)]
struct Condition {
    /// These hold together, for the value or for one of its items.
    tests: Vec<Test>,
    /// These are about the value as a whole. So `$neq` on an array means that no item is equal.
    logic: Vec<Logic>,
}

#[derive(Debug)]
enum Test {
    Field(String, Condition),
    OneOf { scalars: HashSet<Scalar>, others: Vec<Literal> },
    Compares(fn(Ordering) -> bool, Scalar),
    StartsWith(String),
    EndsWith(String),
}

#[derive(Debug)]
enum Logic {
    Exists(bool),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Condition),
}

#[derive(Debug)]
enum Literal {
    Scalar(Scalar),
    Array(Vec<Literal>),
    Object(Vec<(String, Literal)>),
}

/// An event as filters see it. It is put together and parsed at most once, however many filters look at it.
pub struct Subject<'a> {
    text: &'a SubjectText<'a>,
    root: OnceCell<Option<Node<'a>>>,
}

struct SubjectText<'a> {
    labels: &'a Labels,
    payload: &'a Payload,
    json: OnceCell<Option<Box<RawValue>>>,
}

#[derive(Serialize)]
struct SubjectFields<'a> {
    r#type: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    channels: &'a Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: &'a Option<Vec<String>>,
    /// A raw payload that is not JSON has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a RawValue>,
}

impl Subject<'_> {
    pub fn with<T>(labels: &Labels, payload: &Payload, judge: impl FnOnce(&Subject) -> T) -> T {
        let text = SubjectText { labels, payload, json: OnceCell::new() };
        judge(&Subject { text: &text, root: OnceCell::new() })
    }
}

impl<'a> Subject<'a> {
    fn root(&self) -> Option<&Node<'a>> {
        let SubjectText { labels, payload, json } = self.text;
        let fields = || SubjectFields {
            r#type: &labels.event_type,
            channels: &labels.channels,
            tags: &labels.tags,
            data: payload.as_json(),
        };
        self.root.get_or_init(|| json.get_or_init(|| to_raw_value(&fields()).ok()).as_deref().map(Node::new)).as_ref()
    }
}

impl Filter {
    /// An error's field is the place of the fault, beginning with `filter`.
    pub fn parse(text: &str) -> Result<Filter> {
        parse::filter(text.trim()).map(|parsed| Filter(parsed.into())).map_err(|error| error.within(&["filter"]))
    }

    pub fn as_json(&self) -> &RawValue {
        &self.0.0
    }

    pub fn passes(&self, subject: &Subject) -> bool {
        self.0.1.holds(subject.root())
    }

    pub fn matches(&self, labels: &Labels, payload: &Payload) -> bool {
        Subject::with(labels, payload, |subject| self.passes(subject))
    }
}

impl PartialEq for Filter {
    fn eq(&self, other: &Filter) -> bool {
        self.as_json().get() == other.as_json().get()
    }
}

impl TryFrom<String> for Filter {
    type Error = Error;

    fn try_from(text: String) -> Result<Filter> {
        Filter::parse(&text)
    }
}

impl From<Filter> for String {
    fn from(filter: Filter) -> String {
        filter.as_json().get().into()
    }
}

impl Condition {
    /// `value` is `None` for a field that the event lacks.
    fn holds(&self, value: Option<&Node>) -> bool {
        let logic_holds = |logic: &Logic| match logic {
            Logic::Exists(wanted) => value.is_some() == *wanted,
            Logic::All(conditions) => conditions.iter().all(|each| each.holds(value)),
            Logic::Any(conditions) => conditions.iter().any(|each| each.holds(value)),
            Logic::Not(condition) => !condition.holds(value),
        };
        (self.tests.is_empty() || self.tests_hold(value, true)) && self.logic.iter().all(logic_holds)
    }

    /// Arrays within arrays are not looked into, so the work is bounded by the filter's depth.
    fn tests_hold(&self, value: Option<&Node>, may_try_items: bool) -> bool {
        match value.map(Node::shape) {
            Some(Shape::Array(items)) if may_try_items => {
                let is_about_items = self.tests.iter().any(|test| matches!(test, Test::Field(..)));
                (!is_about_items && self.tests_hold(value, false))
                    || items.iter().any(|item| self.tests_hold(Some(item), false))
            }
            _ => self.tests.iter().all(|test| test.holds(value)),
        }
    }
}

impl Test {
    fn holds(&self, value: Option<&Node>) -> bool {
        match (self, value.map(Node::shape)) {
            (Test::Field(name, condition), _) => condition.holds(value.and_then(|value| value.field(name))),
            (Test::OneOf { scalars, .. }, Some(Shape::Scalar(scalar))) => scalars.contains(scalar),
            (Test::OneOf { others, .. }, Some(shape)) => others.iter().any(|literal| literal.equals(shape)),
            (Test::Compares(accepts, bound), Some(Shape::Scalar(scalar))) => scalar.compare(bound).is_some_and(accepts),
            (Test::StartsWith(start), Some(Shape::Scalar(Scalar::Text(text)))) => text.starts_with(start),
            (Test::EndsWith(end), Some(Shape::Scalar(Scalar::Text(text)))) => text.ends_with(end),
            _ => false,
        }
    }
}

impl Literal {
    fn equals(&self, shape: &Shape) -> bool {
        match (self, shape) {
            (Literal::Scalar(wanted), Shape::Scalar(found)) => wanted == found,
            (Literal::Array(wanted), Shape::Array(found)) => {
                wanted.len() == found.len() && wanted.iter().zip(found).all(|(one, other)| one.equals(other.shape()))
            }
            (Literal::Object(wanted), Shape::Object(found)) => {
                wanted.len() == found.len()
                    && wanted.iter().all(|(name, one)| found.get(name).is_some_and(|other| one.equals(other.shape())))
            }
            _ => false,
        }
    }
}
