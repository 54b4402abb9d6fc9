//! A table with a row for each endpoint, as spreadsheets and SQL clients write it.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord};
use serde_json::{Map, Value, json};

use super::entry::Entry;
use crate::domain::ids::AppId;
use crate::domain::names::split_list;
use crate::domain::record::Kind;
use crate::domain::word_enum;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// A title may stand above the header.
const MAX_ROWS_ABOVE_HEADER: usize = 10;
/// How SQL clients write a missing value.
const NULLS: [&str; 2] = ["null", r"\N"];

word_enum!(Column {
    App = "app",
    AppName = "app name",
    Url = "url",
    Secret = "secret",
    SecretText = "secret text",
    Scheme = "scheme",
    EventTypes = "event types",
    Channels = "channels",
    Description = "description",
    Emails = "emails",
    Uid = "uid",
    Disabled = "disabled",
});

impl Column {
    /// `Event Types`, `event_types` and `eventType` are one column.
    fn titled(title: &str) -> Option<Column> {
        let stem = |text: &str| {
            text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "").trim_end_matches('s').to_string()
        };
        Column::ALL.iter().copied().find(|column| stem(column.as_str()) == stem(title))
    }
}

pub fn column_of_field(kind: Kind, field: &str) -> String {
    let column = match (kind, field) {
        (Kind::App, "id" | "uid") => Some(Column::App),
        (Kind::App, "name") => Some(Column::AppName),
        (_, "adminEmails") => Some(Column::Emails),
        (_, "signatureScheme") => Some(Column::Scheme),
        _ => Column::titled(field),
    };
    format!("column \"{}\"", column.map_or(field, |column| column.as_str()))
}

/// Each with its number as a spreadsheet shows it, in which an empty line counts and a line break in a cell does not.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Result<(usize, StringRecord)>> {
    let mut reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let mut number = 0;
    let mut content_end = 0;
    std::iter::from_fn(move || {
        let mut record = StringRecord::new();
        match reader.read_record(&mut record) {
            Ok(true) => {}
            ended => return ended.err().map(|error| Err(error.into())),
        }
        let raw = text.get(content_end..reader.position().byte() as usize)?.trim_end_matches(['\r', '\n']);
        let content = raw.trim_start_matches(['\r', '\n']);
        number += raw[..raw.len() - content.len()].replace("\r\n", "\n").len() + usize::from(number == 0);
        content_end += raw.len();
        // The reader lets such a quote take in the rows below it.
        if content.contains(['\r', '\n']) && content.matches('"').count() % 2 == 1 {
            return Some(Err(anyhow!("row {number} opens a quote that it does not close")));
        }
        Some(Ok((number, record)))
    })
}

/// The delimiter, and the header's row number and cells.
fn find_header(text: &str) -> Result<(u8, usize, StringRecord)> {
    let names = |header: &StringRecord, column| header.iter().any(|title| Column::titled(title) == Some(column));
    let with = |delimiter| {
        let mut first = records(text, delimiter).map_while(Result::ok).take(MAX_ROWS_ABOVE_HEADER + 1);
        let (number, header) = first.find(|(_, header)| names(header, Column::App) && names(header, Column::Url))?;
        Some((delimiter, number, header))
    };
    DELIMITERS.into_iter().find_map(with).context("it needs a header row with at least the columns \"app\" and \"url\"")
}

fn columns(number: usize, header: &StringRecord) -> Result<Vec<Option<Column>>> {
    let mut columns = Vec::new();
    for title in header.iter().map(str::trim) {
        let column = Column::titled(title);
        // A misspelt "event types" that was passed over would subscribe everyone to everything.
        if column.is_none() && !title.is_empty() {
            let known: Vec<_> = Column::ALL.iter().map(|column| column.as_str()).collect();
            bail!(
                "row {number}, column {title:.60?}: there is no such column. Remove it, or name it one of: {}",
                known.join(", ")
            );
        }
        ensure!(column.is_none() || !columns.contains(&column), "row {number} has the column {title:?} twice");
        columns.push(column);
    }
    Ok(columns)
}

struct Row<'a> {
    number: usize,
    cells: HashMap<Column, &'a str>,
}

impl<'a> Row<'a> {
    fn new(number: usize, record: &'a StringRecord, columns: &[Option<Column>]) -> Result<Row<'a>> {
        let mut cells = HashMap::new();
        for (index, cell) in record.iter().enumerate() {
            match columns.get(index).copied().flatten() {
                Some(column) => _ = cells.insert(column, cell),
                None => ensure!(
                    cell.trim().is_empty(),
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

    fn required(&self, column: Column) -> Result<&'a str> {
        self.exact(column)?.map_or_else(|| self.refuse(column, "it is empty"), Ok)
    }

    /// Also as a JSON or PostgreSQL array.
    fn list(&self, column: Column) -> Option<Vec<String>> {
        let items = split_list(&self.text(column)?.trim_matches(['[', ']', '{', '}']).replace('|', ","));
        Some(items.iter().map(|item| item.trim_matches(['"', '\'']).into()).collect())
    }

    fn endpoint(&self) -> Result<Map<String, Value>> {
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
            if !secret.starts_with("whsec_") && !secret.starts_with("whsk_") {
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
    fn describe(&self, app: &mut Entry) -> Result<()> {
        if let Some(name) = self.text(Column::AppName) {
            if app.text("name").is_some_and(|first| first != name) {
                return self.refuse(Column::AppName, &format!("the app has another name above, from {} on", app.place));
            }
            app.fields.insert("name".into(), name.into());
        }
        for email in self.list(Column::Emails).unwrap_or_default() {
            let Ok(email) = crate::domain::names::clean_email("", &email) else {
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

pub fn entries(text: &str) -> Result<Vec<Entry>> {
    let (delimiter, header_number, header) = find_header(text)?;
    let columns = columns(header_number, &header)?;
    let mut entries = Vec::new();
    let mut index_by_app = HashMap::new();
    for record in records(text, delimiter) {
        let (number, record) = record?;
        if number <= header_number || record == header || record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        let row = Row::new(number, &record, &columns)?;
        let place = format!("row {number}");
        let name = row.required(Column::App)?;
        let index = *index_by_app.entry(name.to_string()).or_insert_with(|| {
            let field = if name.starts_with(AppId::PREFIX) { "id" } else { "uid" };
            let fields = Map::from_iter([(field.into(), name.into())]);
            entries.push(Entry { kind: Kind::App, fields, place: place.clone() });
            entries.len() - 1
        });
        row.describe(&mut entries[index])?;
        entries.push(Entry { kind: Kind::Endpoint, fields: row.endpoint()?, place });
    }
    Ok(entries)
}
