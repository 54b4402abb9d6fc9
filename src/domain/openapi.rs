//! Reads event types from an OpenAPI document's `webhooks` or `x-webhooks`. A `$ref` is followed only inside it.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::error::{Error, Result};
use super::event::EventType;
use super::names;
use super::time::Time;

const MAX_TYPES: usize = 2000;
/// Once references are written out, over all schemas. A few that refer to each other could otherwise fill the memory.
const MAX_BYTES: usize = 16 << 20;
/// What a value counts as, beside its text.
const BYTES_PER_VALUE: usize = 32;
const MAX_LEVELS: usize = 64;
/// What stands under these is data, in which `$ref` is just a name.
const DATA_KEYWORDS: [&str; 5] = ["example", "examples", "default", "const", "enum"];

struct Reader<'a> {
    document: &'a Value,
    spent_bytes: usize,
    /// The references that are being written out.
    open: Vec<&'a str>,
}

fn refuse<T>(why: String) -> Result<T> {
    Err(Error::invalid("", why))
}

/// JSON or YAML.
pub fn parse(text: &str) -> Result<Value> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options)
        .or_else(|error| refuse(format!("This is neither JSON nor YAML: {:.300}", error.to_string())))
}

pub fn event_types(document: &Value, now: Time) -> Result<Vec<EventType>> {
    let webhooks: Vec<_> =
        ["webhooks", "x-webhooks"].iter().filter_map(|key| document[key].as_object()).flatten().collect();
    if !(1..=MAX_TYPES).contains(&webhooks.len()) {
        return refuse(format!("The document needs 1 to {MAX_TYPES} entries under webhooks or x-webhooks."));
    }
    let mut reader = Reader { document, spent_bytes: 0, open: Vec::new() };
    let read = |(key, item): (&String, _)| {
        let at_key = |error: Error| Error::invalid("", format!("The webhook {key:.100}: {error}"));
        reader.event_type(key, item, now).map_err(at_key)
    };
    webhooks.into_iter().map(read).collect()
}

impl<'a> Reader<'a> {
    fn event_type(&mut self, key: &str, item: &'a Value, now: Time) -> Result<EventType> {
        let item = self.followed(item)?;
        let Some(operation) = ["post", "put", "patch"].iter().find_map(|method| item.get(method)) else {
            return refuse("It has no post operation.".into());
        };
        // A key may be a mere title.
        let name = operation["operationId"].as_str().filter(|_| names::check_name("", key).is_err()).unwrap_or(key);
        let body = self.followed(&operation["requestBody"])?;
        let mut contents = body["content"].as_object().into_iter().flatten();
        let content = contents.find(|(media_type, _)| media_type.contains("json")).map(|(_, content)| content);
        let schemas = content.map(|content| self.schema_with_examples(content)).transpose()?;
        let texts = [&operation["description"], &operation["summary"], &item["description"], &body["description"]];
        let entry = EventType {
            description: texts.into_iter().find_map(Value::as_str).unwrap_or_default().trim().into(),
            deprecated: operation["deprecated"] == true,
            group_name: operation["x-svix-group-name"].as_str().map(String::from),
            schemas: schemas.map(|schema| serde_json::from_str(&json!({ "1": schema }).to_string())).transpose()?,
            ..EventType::blank(name, now)
        };
        entry.check().map(|()| entry)
    }

    fn schema_with_examples(&mut self, content: &'a Value) -> Result<Map<String, Value>> {
        let Value::Object(mut schema) = self.written_out(&content["schema"], 0, false)? else { return Ok(Map::new()) };
        let mut examples = Vec::new();
        for named in content["examples"].as_object().into_iter().flat_map(Map::values) {
            examples.extend(self.followed(named)?.get("value"));
        }
        examples.extend(content.get("example"));
        let mut examples =
            examples.into_iter().map(|each| self.written_out(each, 0, true)).collect::<Result<Vec<_>>>()?;
        examples.extend(schema.remove("example"));
        if !examples.is_empty() {
            examples.extend(schema.get("examples").and_then(Value::as_array).into_iter().flatten().cloned());
            schema.insert("examples".into(), examples.into());
        }
        Ok(schema)
    }

    fn target(&self, reference: &str) -> Result<&'a Value> {
        let Some(pointer) = reference.strip_prefix('#') else {
            return refuse(format!("{reference:.200} lies outside the document. Bundle it into one file first."));
        };
        let found = self.document.pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        found.map_or_else(|| refuse(format!("{reference:.200} leads nowhere.")), Ok)
    }

    fn followed(&self, mut value: &'a Value) -> Result<&'a Value> {
        for _ in 0..MAX_LEVELS {
            let Some(reference) = value["$ref"].as_str() else { return Ok(value) };
            value = self.target(reference)?;
        }
        refuse("Its references go round in a circle.".into())
    }

    /// Where a schema comes back to itself, it allows anything.
    fn written_out(&mut self, value: &'a Value, level: usize, is_data: bool) -> Result<Value> {
        self.spent_bytes += BYTES_PER_VALUE + value.as_str().map_or(0, str::len);
        if self.spent_bytes > MAX_BYTES || level > MAX_LEVELS {
            return refuse(format!(
                "With references written out, the schemas exceed {} MiB or {MAX_LEVELS} levels.",
                MAX_BYTES >> 20
            ));
        }
        let fields = match value {
            Value::Object(fields) => fields,
            Value::Array(items) => {
                return items.iter().map(|item| self.written_out(item, level + 1, is_data)).collect();
            }
            scalar => return Ok(scalar.clone()),
        };
        let reference = value["$ref"].as_str().filter(|_| !is_data);
        let mut copy = Map::new();
        if let Some(reference) = reference.filter(|reference| !self.open.contains(reference)) {
            self.open.push(reference);
            if let Value::Object(target) = self.written_out(self.target(reference)?, level + 1, false)? {
                copy = target;
            }
            self.open.pop();
        }
        for (name, field) in fields.iter().filter(|(name, _)| reference.is_none() || *name != "$ref") {
            self.spent_bytes += name.len();
            // A property may be named like a keyword, and then holds a reference inside the document.
            let is_reference = field["$ref"].as_str().is_some_and(|reference| reference.starts_with('#'));
            let holds_data = is_data || (DATA_KEYWORDS.contains(&name.as_str()) && !is_reference);
            copy.insert(name.clone(), self.written_out(field, level + 1, holds_data)?);
        }
        Ok(copy.into())
    }
}
