//! The commands of `redial endpoint` for transformations and order, and `redial connector`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::client::{Client, encoded};
use super::input::{object_of, read_text, without_nulls};
use super::options::Options;
use super::output::{Columns, cell, print};
use crate::domain::names::one_line;

const CONNECTOR_COLUMNS: Columns =
    &[("ID", "id"), ("UID", "uid"), ("NAME", "name"), ("KIND", "kind"), ("BUILT IN", "builtIn")];

fn print_code(code: &Value) -> Result<()> {
    code.as_str().unwrap_or_default().lines().try_for_each(|line| print(one_line(line)))
}

#[derive(clap::Args)]
pub struct TransformArgs {
    /// JavaScript that defines function handler(webhook). It is enabled at once
    file: Option<PathBuf>,
    /// A variable for webhook.env; repeat it for several. They replace those that it has
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Option<Vec<String>>,
    /// Remove the code and its variables
    #[arg(long, conflicts_with_all = ["file", "variables"])]
    remove: bool,
}

pub fn transform(client: &Client, path: &str, args: TransformArgs, options: &Options) -> Result<()> {
    let variables =
        args.variables.map(|pairs| object_of(&pairs, '=').context("write a variable as NAME=VALUE")).transpose()?;
    let code = args.file.as_deref().map(read_text).transpose()?;
    let patch = if args.remove {
        json!({ "code": null, "enabled": false, "variables": null })
    } else {
        without_nulls(json!({ "enabled": code.as_ref().map(|_| true), "code": code, "variables": variables }))
    };
    if patch != json!({}) {
        return client.patch(path, &patch).and_then(|_| options.say(&json!({ "saved": true }), "Saved."));
    }
    let stored = client.get(path)?;
    if options.json || stored["code"].is_null() {
        return options.say(&stored, "It has no transformation.");
    }
    print(format!("// enabled: {}", cell(&stored["enabled"]))).and_then(|()| print_code(&stored["code"]))
}

pub fn blocking(client: &Client, path: &str, options: &Options) -> Result<()> {
    let columns = [
        ("DELIVERY", "deliveryId"),
        ("EVENT", "id"),
        ("TYPE", "eventType"),
        ("ATTEMPTS", "attemptCount"),
        ("REASON", "failureReason"),
        ("NEXT ATTEMPT", "nextAttempt"),
    ];
    options.show_list(&client.list(path)?, &columns, "Nothing is holding the others back.")
}

#[derive(clap::Subcommand)]
pub enum ConnectorCommand {
    /// List the connectors that customers can pick
    List,
    /// Print a connector's code
    Show { connector: String },
    /// Add a connector, or replace the code of one
    Add {
        uid: String,
        /// JavaScript that defines function handler(webhook)
        file: PathBuf,
        /// What customers see [default: the uid]
        #[arg(long)]
        name: Option<String>,
        #[arg(long)]
        description: Option<String>,
        /// Tells the customer where to get the URL
        #[arg(long)]
        instructions: Option<String>,
    },
    /// Delete a connector that no endpoint uses
    Delete { connector: String },
}

pub fn connector(command: ConnectorCommand, options: &Options) -> Result<()> {
    let client = Client::from_options(options)?;
    let path = |name: &str| format!("/connector/{}", encoded(name));
    match command {
        ConnectorCommand::List => options.show_list(&client.list("/connector")?, CONNECTOR_COLUMNS, "No connectors."),
        ConnectorCommand::Show { connector } => {
            let stored = client.get(&path(&connector))?;
            if options.json { print(stored) } else { print_code(&stored["transformation"]) }
        }
        ConnectorCommand::Add { uid, file, name, description, instructions } => {
            let code = read_text(&file)?;
            let body = json!({ "name": name, "description": description, "instructions": instructions, "transformation": code });
            let exists = client.list("/connector")?.iter().any(|connector| connector["uid"] == uid.trim());
            let save = if exists { Client::patch } else { Client::put };
            let saved = save(&client, &path(&uid), &without_nulls(body))?;
            options.show_one(&saved, CONNECTOR_COLUMNS)
        }
        ConnectorCommand::Delete { connector } => {
            client.delete(&path(&connector)).and_then(|_| options.say(&json!({ "deleted": true }), "Deleted."))
        }
    }
}
