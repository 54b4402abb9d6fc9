//! Reads a filter, and names the place of whatever is wrong with it.

use std::cmp::Ordering;
use std::collections::HashSet;

use serde_json::value::RawValue;

use super::{Condition, Literal, Logic, Test};
use crate::domain::error::{Error, Result};
use crate::domain::json::{Node, Scalar, Shape};

const MAX_BYTES: usize = 4096;
const MAX_LEVELS: usize = 10;
const EVENT_FIELDS: [&str; 4] = ["type", "channels", "tags", "data"];
const OPERATORS: &str = "$eq $neq $gt $gte $lt $lte $in $nin $startsWith $endsWith $exist $and $or $not";

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::invalid("", why))
}

pub fn filter(text: &str) -> Result<(Box<RawValue>, Condition)> {
    if text.len() > MAX_BYTES {
        return refuse(format!("A filter has at most {MAX_BYTES} bytes."));
    }
    let raw: Box<RawValue> = serde_json::from_str(text).or_else(|error| {
        let hint =
            if text.contains(['“', '”', '\'']) { " Put names and texts in straight double quotes." } else { "" };
        refuse(format!("The filter is not JSON: {error}.{hint}"))
    })?;
    let root = Node::new(&raw);
    if !matches!(root.shape(), Shape::Object(_)) {
        return refuse(r#"A filter is a JSON object, like {"data": {"amount": {"$gte": 100}}}."#);
    }
    if is_deeper_than(MAX_LEVELS, &root) {
        return refuse(format!("A filter is nested at most {MAX_LEVELS} levels deep."));
    }
    let parsed = condition(&root, true).map_err(|error| match error.field.join(".") {
        place if place.is_empty() => error,
        place => Error { detail: format!("At {place:.200}: {error}"), ..error },
    })?;
    Ok((raw, parsed))
}

fn is_deeper_than(levels: usize, node: &Node) -> bool {
    match node.shape() {
        Shape::Array(items) => levels == 0 || items.iter().any(|item| is_deeper_than(levels - 1, item)),
        Shape::Object(fields) => levels == 0 || fields.values().any(|field| is_deeper_than(levels - 1, field)),
        _ => false,
    }
}

/// `is_root` if it is about the event as a whole.
fn condition(node: &Node, is_root: bool) -> Result<Condition> {
    let Shape::Object(fields) = node.shape() else {
        if is_root {
            return refuse("Give an object here, with type, channels, tags or data.");
        }
        return Ok(only(one_of(vec![literal(node)?])));
    };
    if let Some(name) = node.repeated_name() {
        let why = "It is given twice. Put both conditions in one object, or join them with $and.";
        return Err(Error::invalid("", why).within(&[&name]));
    }
    let mut parsed = Condition::default();
    for (name, operand) in fields {
        add_part(&mut parsed, name, operand, is_root).map_err(|error| error.within(&[name]))?;
    }
    Ok(parsed)
}

fn one_of(literals: Vec<Literal>) -> Test {
    let mut scalars = HashSet::new();
    let mut others = Vec::new();
    for literal in literals {
        match literal {
            Literal::Scalar(scalar) => _ = scalars.insert(scalar),
            other => others.push(other),
        }
    }
    Test::OneOf { scalars, others }
}

fn only(test: Test) -> Condition {
    Condition { tests: vec![test], logic: Vec::new() }
}

fn add_part(to: &mut Condition, name: &str, operand: &Node, is_root: bool) -> Result<()> {
    let conditions = || match items(operand, |item| condition(item, is_root))? {
        none if none.is_empty() => refuse("Give at least one condition."),
        some => Ok(some),
    };
    let Condition { tests, logic } = to;
    match name {
        "$and" => logic.push(Logic::All(conditions()?)),
        "$or" => logic.push(Logic::Any(conditions()?)),
        "$not" => logic.push(Logic::Not(condition(operand, is_root)?)),
        _ if is_root && !EVENT_FIELDS.contains(&name) => {
            return refuse(if name.starts_with('$') {
                "Only $and, $or and $not can stand here, beside type, channels, tags and data."
            } else {
                r#"An event has type, channels, tags and data. Put the payload's fields inside {"data": {...}}."#
            });
        }
        "$eq" => tests.push(one_of(vec![literal(operand)?])),
        "$in" => tests.push(one_of(items(operand, literal)?)),
        "$neq" => logic.push(Logic::Not(only(one_of(vec![literal(operand)?])))),
        "$nin" => logic.push(Logic::Not(only(one_of(items(operand, literal)?)))),
        "$gt" => tests.push(Test::Compares(Ordering::is_gt, bound(operand)?)),
        "$gte" => tests.push(Test::Compares(Ordering::is_ge, bound(operand)?)),
        "$lt" => tests.push(Test::Compares(Ordering::is_lt, bound(operand)?)),
        "$lte" => tests.push(Test::Compares(Ordering::is_le, bound(operand)?)),
        "$startsWith" => tests.push(Test::StartsWith(text(operand)?)),
        "$endsWith" => tests.push(Test::EndsWith(text(operand)?)),
        "$exist" => match operand.shape() {
            Shape::Scalar(Scalar::Bool(wanted)) => logic.push(Logic::Exists(*wanted)),
            _ => return refuse("Give true or false."),
        },
        _ if name.starts_with('$') => return refuse(format!("There is no such operator. There are {OPERATORS}.")),
        _ => tests.push(Test::Field(name.into(), condition(operand, false)?)),
    }
    Ok(())
}

fn items<T>(node: &Node, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
    let Shape::Array(items) = node.shape() else { return refuse("Give a list, in square brackets.") };
    let read_at = |(index, item): (usize, _)| read(item).map_err(|error| error.within(&[&index.to_string()]));
    items.iter().enumerate().map(read_at).collect()
}

fn literal(node: &Node) -> Result<Literal> {
    match node.shape() {
        Shape::Scalar(scalar) => Ok(Literal::Scalar(scalar.clone())),
        Shape::Array(_) => items(node, literal).map(Literal::Array),
        Shape::Object(fields) if fields.keys().any(|name| name.starts_with('$')) => {
            refuse("An operator cannot stand inside a value. Use $or or $and.")
        }
        Shape::Object(fields) => {
            let read = |(name, field): (&String, _)| Ok((name.clone(), literal(field)?));
            fields.iter().map(read).collect::<Result<_>>().map(Literal::Object)
        }
        Shape::Unreadable => refuse("It holds a \\u escape that stands for no character."),
    }
}

fn bound(node: &Node) -> Result<Scalar> {
    match node.shape() {
        Shape::Scalar(scalar @ (Scalar::Number(_) | Scalar::Text(_))) => Ok(scalar.clone()),
        _ => refuse("Give a number or a text."),
    }
}

fn text(node: &Node) -> Result<String> {
    match node.shape() {
        Shape::Scalar(Scalar::Text(text)) => Ok(text.clone()),
        _ => refuse("Give a text, in double quotes."),
    }
}
