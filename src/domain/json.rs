//! JSON that is taken apart only as far as it is looked at, and whose numbers keep all their digits.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::Deserializer;
use serde::de::{IgnoredAny, MapAccess, Visitor};

use serde_json::value::RawValue;

/// Each part is parsed once, when it is first asked for.
pub struct Node<'a> {
    raw: &'a RawValue,
    shape: OnceCell<Shape<'a>>,
}

pub enum Shape<'a> {
    Scalar(Scalar),
    Array(Vec<Node<'a>>),
    Object(BTreeMap<String, Node<'a>>),
    /// It holds half a surrogate pair, which is JSON but no text.
    Unreadable,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Null,
    Bool(bool),
    Number(Decimal),
    Text(String),
}

impl<'a> Node<'a> {
    pub fn new(raw: &'a RawValue) -> Node<'a> {
        Node { raw, shape: OnceCell::new() }
    }

    pub fn shape(&self) -> &Shape<'a> {
        self.shape.get_or_init(|| Node::take_apart(self.raw.get()).unwrap_or(Shape::Unreadable))
    }

    fn take_apart(text: &'a str) -> serde_json::Result<Shape<'a>> {
        Ok(match text.bytes().next() {
            Some(b'{') => {
                let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
                Shape::Object(fields.into_iter().map(|(name, raw)| (name, Node::new(raw))).collect())
            }
            Some(b'[') => Shape::Array(serde_json::from_str::<Vec<_>>(text)?.into_iter().map(Node::new).collect()),
            Some(b'"') => Shape::Scalar(Scalar::Text(serde_json::from_str(text)?)),
            Some(b't' | b'f') => Shape::Scalar(Scalar::Bool(text == "true")),
            Some(b'n') => Shape::Scalar(Scalar::Null),
            _ => Shape::Scalar(Scalar::Number(Decimal::of_json(text))),
        })
    }

    /// A name that this object has twice. `shape` keeps only the last.
    pub fn repeated_name(&self) -> Option<String> {
        serde_json::Deserializer::from_str(self.raw.get()).deserialize_map(RepeatedName).ok().flatten()
    }

    pub fn field(&self, name: &str) -> Option<&Node<'a>> {
        match self.shape() {
            Shape::Object(fields) => fields.get(name),
            _ => None,
        }
    }
}

struct RepeatedName;

impl<'de> Visitor<'de> for RepeatedName {
    type Value = Option<String>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Option<String>, A::Error> {
        let mut seen = HashSet::new();
        let mut repeated = None;
        while let Some((name, IgnoredAny)) = map.next_entry()? {
            repeated = repeated.or(seen.replace(name));
        }
        Ok(repeated)
    }
}

impl Scalar {
    /// Only numbers and texts have an order, each among themselves.
    pub fn compare(&self, other: &Scalar) -> Option<Ordering> {
        match (self, other) {
            (Scalar::Number(left), Scalar::Number(right)) => Some(left.compare(right)),
            (Scalar::Text(left), Scalar::Text(right)) => Some(left.cmp(right)),
            _ => None,
        }
    }
}

/// A number as `0.digits × 10^exponent`, so that 100, 100.0 and 1e2 are one, and no two integers are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Decimal {
    /// Against zero.
    sign: Ordering,
    exponent: i64,
    /// With no zero at either end.
    digits: String,
}

impl Decimal {
    fn of_json(text: &str) -> Decimal {
        let (mantissa, power) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.trim_start_matches('-');
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let all_digits = [whole, fraction].concat();
        let significant = all_digits.trim_start_matches('0');
        if significant.is_empty() {
            return Decimal { sign: Ordering::Equal, exponent: 0, digits: String::new() };
        }
        let power: i64 = power.parse().unwrap_or(if power.starts_with('-') { i64::MIN } else { i64::MAX });
        Decimal {
            sign: if mantissa.starts_with('-') { Ordering::Less } else { Ordering::Greater },
            exponent: power.saturating_add(significant.len() as i64 - fraction.len() as i64),
            digits: significant.trim_end_matches('0').into(),
        }
    }

    fn compare(&self, other: &Decimal) -> Ordering {
        let by_size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign == Ordering::Less { by_size.reverse() } else { by_size })
    }
}
