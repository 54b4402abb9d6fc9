//! `redial endpoint`

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};

use super::app::without_nulls;
use super::client::{Client, app_path, endpoint_path};
use super::options::Options;
use super::output::{Columns, cell};

const COLUMNS: Columns = &[
    ("ID", "id"),
    ("UID", "uid"),
    ("STATE", "state"),
    ("URL", "url"),
    ("ONLY TYPES", "eventTypes"),
    ("FAILURES", "failureCount"),
];

#[derive(clap::Args)]
pub struct Which {
    /// The app's id or uid
    app: String,
    /// The endpoint's id or uid
    endpoint: String,
}

impl Which {
    fn path(&self, rest: &str) -> String {
        endpoint_path(&self.app, &self.endpoint) + rest
    }
}

#[derive(clap::Args)]
pub struct Fields {
    /// Your own id for the endpoint
    #[arg(long)]
    uid: Option<String>,
    #[arg(long)]
    description: Option<String>,
    /// Event types to subscribe to, such as invoice.paid,user.* [default: all]
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Option<Vec<String>>,
    #[arg(long = "channel", value_name = "CHANNEL", value_delimiter = ',')]
    channels: Option<Vec<String>>,
    /// A custom header; repeat it for several
    #[arg(long = "header", value_name = "NAME: VALUE")]
    headers: Option<Vec<String>>,
    /// At most this many requests a second
    #[arg(long, value_name = "PER_SECOND")]
    throttle: Option<u32>,
    /// The signing secret [default: a new one]
    #[arg(long)]
    secret: Option<String>,
}

impl Fields {
    fn into_json(self, url: Option<String>) -> Result<Value> {
        let split = |line: &String| {
            line.split_once(':')
                .map(|(name, value)| (name.into(), value.into()))
                .context("write a header as NAME: VALUE")
        };
        let headers: Option<Map<String, Value>> =
            self.headers.map(|lines| lines.iter().map(split).collect()).transpose()?;
        let trimmed = |list: Option<Vec<String>>| {
            list.map(|items| items.iter().map(|item| item.trim().to_string()).collect::<Vec<_>>())
        };
        Ok(without_nulls(json!({
            "url": url,
            "uid": self.uid,
            "description": self.description,
            "eventTypes": trimmed(self.types),
            "channels": trimmed(self.channels),
            "headers": headers,
            "throttleRate": self.throttle,
            "secret": self.secret,
        })))
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List an app's endpoints
    List { app: String },
    /// Create an endpoint
    Create {
        app: String,
        #[arg(value_name = "URL")]
        address: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Show an endpoint
    Show(Which),
    /// Change an endpoint
    Update {
        #[command(flatten)]
        which: Which,
        /// A new URL
        #[arg(value_name = "URL")]
        address: Option<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Pause an endpoint, which cancels its open deliveries
    Pause(Which),
    /// Turn on an endpoint that is paused or was turned off
    On(Which),
    /// Send a test event and show its result
    Test(Which),
    /// Print the signing secret
    Secret(Which),
    /// Make a new signing secret and print it
    Rotate {
        #[command(flatten)]
        which: Which,
        /// How long the old secret signs too
        #[arg(long, default_value = "24h", value_parser = humantime::parse_duration)]
        grace: Duration,
    },
    /// Delete an endpoint
    Delete(Which),
}

pub fn run(command: Command, options: &Options) -> Result<()> {
    let client = Client::from_options(options)?;
    let show = |endpoint: Value| options.show_one(&endpoint, COLUMNS);
    let show_secret = |secret: Value| options.say(&secret, cell(&secret["key"]));
    match command {
        Command::List { app } => options.show_list(&client.endpoints(&app, None)?, COLUMNS, "No endpoints."),
        Command::Create { app, address, fields } => {
            show(client.post(&format!("{}/endpoint", app_path(&app)), &fields.into_json(Some(address))?)?)
        }
        Command::Show(which) => show(client.get(&which.path(""))?),
        Command::Update { which, address, fields } => show(client.patch(&which.path(""), &fields.into_json(address)?)?),
        Command::Pause(which) => show(client.patch(&which.path(""), &json!({ "disabled": true }))?),
        Command::On(which) => show(client.patch(&which.path(""), &json!({ "disabled": false }))?),
        Command::Secret(which) => show_secret(client.get(&which.path("/secret"))?),
        Command::Rotate { which, grace } => {
            show_secret(client.post(&which.path("/secret/rotate"), &json!({ "gracePeriodSeconds": grace.as_secs() }))?)
        }
        Command::Delete(which) => {
            client.delete(&which.path("")).and_then(|_| options.say(&json!({ "deleted": true }), "Deleted."))
        }
        Command::Test(which) => {
            let attempt = client.post(&which.path("/test"), &json!({}))?;
            let fields = [
                ("STATUS", "responseStatusCode"),
                ("MILLISECONDS", "responseDurationMs"),
                ("REPLY", "response"),
                ("DETAIL", "failureDetail"),
            ];
            options.show_one(&attempt, &fields)?;
            if !attempt["failureReason"].is_null() {
                bail!("{} {}", cell(&attempt["failureMessage"]), cell(&attempt["failureHint"]));
            }
            Ok(())
        }
    }
}
