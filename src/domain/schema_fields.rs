//! The fields that a JSON Schema describes, as a flat list for people.
//!
//! Its weakness: alternatives (`oneOf`, `anyOf`) are listed together, and only a `$ref` inside the schema is followed.

use serde_json::Value;

pub const MAX_FIELDS: usize = 300;
const MAX_DEPTH: usize = 12;
/// References can make a small schema branch without end.
const MAX_STEPS: usize = 5000;

#[derive(Debug, PartialEq)]
pub struct SchemaField {
    /// Such as `lines[].amount`.
    pub path: String,
    pub kind: String,
    pub is_required: bool,
    pub description: String,
    /// The only values that it takes, as JSON.
    pub choices: Vec<String>,
}

/// `prefix` is the path of the described value, empty for a whole body.
pub fn fields_of(schema: &Value, prefix: &str) -> Vec<SchemaField> {
    let mut walk = Walk { root: schema, fields: Vec::new(), enclosing: Vec::new(), steps: 0 };
    walk.descend(schema, prefix, true);
    walk.fields
}

struct Walk<'a> {
    root: &'a Value,
    fields: Vec<SchemaField>,
    /// A schema that contains itself is listed once.
    enclosing: Vec<&'a Value>,
    steps: usize,
}

fn items<'a>(schema: &'a Value, keyword: &str) -> &'a [Value] {
    schema[keyword].as_array().map_or(&[], Vec::as_slice)
}

impl<'a> Walk<'a> {
    fn target(&self, schema: &'a Value) -> Option<&'a Value> {
        self.root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
    }

    fn descend(&mut self, schema: &'a Value, path: &str, always_applies: bool) {
        self.steps += 1;
        let is_cycle = self.enclosing.iter().any(|outer| std::ptr::eq(*outer, schema));
        if is_cycle || self.enclosing.len() > MAX_DEPTH || self.steps > MAX_STEPS {
            return;
        }
        self.enclosing.push(schema);
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            if self.fields.len() >= MAX_FIELDS {
                break;
            }
            if self.fields.iter().all(|field| field.path != path) {
                let is_required = always_applies && items(schema, "required").iter().any(|each| each == name);
                self.fields.push(self.describe(property, path.clone(), is_required));
            }
            self.descend(property, &path, true);
        }
        if let Some(item) = schema.get("items") {
            self.descend(item, &format!("{path}[]"), true);
        }
        for part in self.target(schema).into_iter().chain(items(schema, "allOf")) {
            self.descend(part, path, always_applies);
        }
        for alternative in alternatives(schema) {
            self.descend(alternative, path, false);
        }
        self.enclosing.pop();
    }

    fn describe(&self, property: &'a Value, path: String, is_required: bool) -> SchemaField {
        let resolved = self.target(property).unwrap_or(property);
        let description = property["description"].as_str().or(resolved["description"].as_str());
        let mut kinds: Vec<&str> = Vec::new();
        for variant in alternatives(resolved).map(|each| self.target(each).unwrap_or(each)).chain([resolved]) {
            kinds.extend(items(variant, "type").iter().chain([&variant["type"]]).filter_map(Value::as_str));
        }
        kinds.dedup();
        let format = resolved["format"].as_str().map_or(String::new(), |format| format!(" ({format})"));
        SchemaField {
            path,
            kind: kinds.join(" or ") + &format,
            is_required,
            description: description.unwrap_or_default().into(),
            choices: items(resolved, "enum").iter().chain(resolved.get("const")).map(Value::to_string).collect(),
        }
    }
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    items(schema, "oneOf").iter().chain(items(schema, "anyOf"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn follows_references_arrays_and_alternatives_and_ends_on_a_cycle() {
        let line = json!({ "type": "object", "required": ["sku"], "properties": {
            "sku": { "type": ["string", "null"], "format": "uuid" }, "parent": { "$ref": "#/$defs/line" } } });
        let schema = json!({
            "properties": { "lines": { "type": "array", "items": { "$ref": "#/$defs/line" } } },
            "oneOf": [{ "required": ["card"], "properties": { "card": { "$ref": "elsewhere.json" } } }],
            "$defs": { "line": line },
        });
        let fields = super::fields_of(&schema, "data");
        let listed: Vec<_> = fields.iter().map(|field| (&*field.path, &*field.kind, field.is_required)).collect();
        let expected = [
            ("data.lines", "array", false),
            ("data.lines[].sku", "string or null (uuid)", true),
            ("data.lines[].parent", "object", false),
            ("data.card", "", false),
        ];
        assert_eq!(listed, expected);
    }
}
