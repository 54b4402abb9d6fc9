//! Finds a field that is spelt nearly right. Unknown fields are ignored, because SDKs add some with every version.
//! Ignoring `event_types`, though, subscribes an endpoint to everything, and ignoring `read_only` gives a link full
//! rights.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use super::route::SchemaOf;
use crate::domain::error::{Error, Result};

/// `null_has_meaning` is for a PATCH. Elsewhere a null says no more than leaving the field out.
pub fn check(body: &[u8], schema_of: SchemaOf, null_has_meaning: bool) -> Result<()> {
    // What is not JSON is the handler's to refuse.
    let Ok(body) = serde_json::from_slice(body) else { return Ok(()) };
    let mut generator = SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    check_object(&body, schema_of(&mut generator).as_value(), null_has_meaning)
}

fn check_object(object: &Map<String, Value>, schema: &Value, null_has_meaning: bool) -> Result<()> {
    let Some(known) = schema["properties"].as_object() else { return Ok(()) };
    for (name, value) in object {
        if let Some(schema) = known.get(name) {
            let check_nested = |nested| check_object(nested, schema, null_has_meaning);
            value.as_object().map_or(Ok(()), check_nested).map_err(|error| error.within(&[name]))?;
        } else if (null_has_meaning || !value.is_null())
            && let Some(meant) = known.keys().find(|each| stem(each) == stem(name) && !object.contains_key(*each))
        {
            return Err(Error::invalid(name, format!("There is no such field. Spell it {meant}.")));
        }
    }
    Ok(())
}

/// Without letter case, separators and the plural.
fn stem(name: &str) -> String {
    name.replace(['_', '-', ' '], "").to_ascii_lowercase().trim_end_matches('s').into()
}
