//! A table with a row for each endpoint, as spreadsheets and SQL clients write it.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord};
use serde_json::Map;

use super::entry::Entry;
use super::row::Row;
use crate::domain::ids::AppId;
use crate::domain::record::Kind;
use crate::domain::word_enum;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// A title may stand above the header.
const MAX_ROWS_ABOVE_HEADER: usize = 10;
/// Passing over a column with one of these in its title could send events to those who should not get them.
const TELLING_WORDS: [&str; 17] = [
    "event", "type", "topic", "subscri", "channel", "filter", "secret", "key", "token", "sign", "header", "activ",
    "abled", "paused", "stat", "delet", "archiv",
];
const MAX_TYPO_EDITS: usize = 2;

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

fn may_matter(title: &str) -> bool {
    let title = title.to_lowercase();
    let is_typo_of =
        |column: &Column| title.len() > 4 && strsim::levenshtein(column.as_str(), &title) <= MAX_TYPO_EDITS;
    TELLING_WORDS.iter().any(|word| title.contains(word)) || Column::ALL.iter().any(is_typo_of)
}

/// For a file that has a space after each separator, also before a quote.
fn without_padding(text: &str, delimiter: u8) -> String {
    let padded = format!("{} ", char::from(delimiter));
    let parts = text.split('"').enumerate();
    let parts =
        parts.map(|(index, part)| if index % 2 == 0 { part.replace(&padded, &padded[..1]) } else { part.into() });
    parts.collect::<Vec<_>>().join("\"")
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
        if column.is_none() && may_matter(title) {
            let known: Vec<_> = Column::ALL.iter().map(|column| column.as_str()).collect();
            bail!(
                "row {number}, column {title:.60?}: it looks as if it matters, but is not known. Remove it, or name it one of: {}",
                known.join(", ")
            );
        }
        ensure!(column.is_none() || !columns.contains(&column), "row {number} has the column {title:?} twice");
        if column.is_none() && !title.is_empty() {
            eprintln!("Passing over the column {title:.60?}.");
        }
        columns.push(column);
    }
    Ok(columns)
}

pub fn entries(text: &str) -> Result<Vec<Entry>> {
    let (delimiter, header_number, header) = find_header(text)?;
    let is_padded = header.iter().skip(1).all(|title| title.starts_with(' '));
    let text = &if is_padded { without_padding(text, delimiter) } else { text.into() };
    let columns = columns(header_number, &header)?;
    let mut entries = Vec::new();
    let mut index_by_app = HashMap::new();
    for record in records(text, delimiter) {
        let (number, record) = record?;
        if number <= header_number || record == header || record.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        let row = Row::new(number, &record, &header, &columns)?;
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
