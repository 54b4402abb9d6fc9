//! One row of a table, read as an endpoint and as news of its app.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use csv::StringRecord;
use serde_json::{Map, Value, json};

use super::csv::Column;
use super::entry::Entry;
use crate::domain::names::{clean_email, split_list};
use crate::domain::secret::{PRIVATE_PREFIX, SHARED_PREFIX};

/// How SQL clients write a missing value.
const NULLS: [&str; 2] = ["null", r"\N"];

pub struct Row<'a> {
    number: usize,
    cells: HashMap<Column, &'a str>,
}

impl<'a> Row<'a> {
    pub fn new(
        number: usize,
        record: &'a StringRecord,
        header: &StringRecord,
        columns: &[Option<Column>],
    ) -> Result<Row<'a>> {
        let mut cells = HashMap::new();
        for (index, cell) in record.iter().enumerate() {
            match columns.get(index).copied().flatten() {
                Some(column) => _ = cells.insert(column, cell),
                None => ensure!(
                    cell.trim().is_empty() || header.get(index).is_some_and(|title| !title.trim().is_empty()),
                    "row {number}, column {}: it has no heading. If a cell holds the separator, put it in quotes",
                    index + 1
                ),
            }
        }
        match columns.iter().flatten().find(|column| !cells.contains_key(column)) {
            Some(missing) => bail!("row {number}, column \"{missing}\": the row ends before it"),
            None => Ok(Row { number, cells }),
        }
    }

    fn refuse<T>(&self, column: Column, why: &str) -> Result<T> {
        bail!("row {}, column \"{column}\": {why}", self.number)
    }

    fn text(&self, column: Column) -> Option<&'a str> {
        let text = self.cells.get(&column)?.trim();
        Some(text).filter(|text| !text.is_empty() && !NULLS.iter().any(|null| null.eq_ignore_ascii_case(text)))
    }

    /// For a value in which every character counts.
    fn exact(&self, column: Column) -> Result<Option<&'a str>> {
        let text = self.text(column);
        if text.is_some_and(|text| text.contains('.') && text.parse::<f64>().is_ok()) {
            return self
                .refuse(column, "a spreadsheet seems to have turned it into a number. Format the column as text");
        }
        Ok(text)
    }

    pub fn required(&self, column: Column) -> Result<&'a str> {
        self.exact(column)?.map_or_else(|| self.refuse(column, "it is empty"), Ok)
    }

    /// Also as a JSON or PostgreSQL array.
    fn list(&self, column: Column) -> Option<Vec<String>> {
        let items = split_list(&self.text(column)?.trim_matches(['[', ']', '{', '}']).replace('|', ","));
        Some(items.iter().map(|item| item.trim_matches(['"', '\'']).into()).collect())
    }

    pub fn endpoint(&self) -> Result<Map<String, Value>> {
        let mut fields = Map::new();
        // What the table has no column for stays as it is.
        let mut set = |column, field: &str, value: Value| {
            fields.extend(self.cells.contains_key(&column).then(|| (field.to_string(), value)));
        };
        set(Column::App, "app", self.required(Column::App)?.into());
        set(Column::Url, "url", self.required(Column::Url)?.into());
        set(
            Column::Description,
            "description",
            self.text(Column::Description).unwrap_or_default().replace("\r\n", "\n").into(),
        );
        for (column, field) in [(Column::EventTypes, "eventTypes"), (Column::Channels, "channels")] {
            let list = self.list(column);
            if list.as_ref().is_some_and(Vec::is_empty) {
                return self.refuse(column, "an empty list could mean all or none. Leave the cell empty for all");
            }
            set(column, field, json!(list));
        }
        if let Some(uid) = self.exact(Column::Uid)? {
            set(Column::Uid, "uid", uid.into());
        }
        if let Some(scheme) = self.text(Column::Scheme) {
            set(
                Column::Scheme,
                "signatureScheme",
                json!(Some(scheme).filter(|name| !name.eq_ignore_ascii_case("none"))),
            );
        }
        if let Some(secret) = self.text(Column::Secret) {
            if !secret.starts_with(SHARED_PREFIX) && !secret.starts_with(PRIVATE_PREFIX) {
                let why = "without whsec_ it could be base64 or plain text. If your customers use it as it stands, \
                           name the column \"secret text\"";
                return self.refuse(Column::Secret, why);
            }
            set(Column::Secret, "secret", secret.into());
        }
        if let Some(text) = self.exact(Column::SecretText)? {
            if text != self.cells[&Column::SecretText] {
                let why = "the space around it may be part of the secret. Remove it, or import this one as JSON Lines";
                return self.refuse(Column::SecretText, why);
            }
            set(Column::SecretText, "secretText", text.into());
        }
        match self.text(Column::Disabled).map(str::to_ascii_lowercase).as_deref() {
            None => {}
            Some("true" | "t" | "yes" | "y" | "1") => set(Column::Disabled, "disabled", true.into()),
            Some("false" | "f" | "no" | "n" | "0") => set(Column::Disabled, "disabled", false.into()),
            Some(_) => return self.refuse(Column::Disabled, "expected true or false"),
        }
        Ok(fields)
    }

    /// Adds what this row says of its app to what the rows above have said.
    pub fn describe(&self, app: &mut Entry) -> Result<()> {
        if let Some(name) = self.text(Column::AppName) {
            if app.text("name").is_some_and(|first| first != name) {
                return self.refuse(Column::AppName, &format!("the app has another name above, from {} on", app.place));
            }
            app.fields.insert("name".into(), name.into());
        }
        for email in self.list(Column::Emails).unwrap_or_default() {
            let Ok(email) = clean_email("", &email) else {
                return self.refuse(Column::Emails, &format!("{email:.80} is not an email address"));
            };
            if let Value::Array(emails) = app.fields.entry("adminEmails").or_insert(json!([]))
                && !emails.iter().filter_map(Value::as_str).any(|known| known.eq_ignore_ascii_case(&email))
            {
                emails.push(email.into());
            }
        }
        Ok(())
    }
}
