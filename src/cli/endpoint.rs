//! `redial endpoint`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::app::without_nulls;
use super::client::{Client, app_path, endpoint_path};
use super::connection::{self, OAuthArgs, PemArgs};
use super::options::Options;
use super::output::{Columns, cell};

const COLUMNS: Columns = &[
    ("ID", "id"),
    ("UID", "uid"),
    ("STATE", "state"),
    ("URL", "url"),
    ("ONLY TYPES", "eventTypes"),
    ("ONLY CHANNELS", "channels"),
    ("FAILURES", "failureCount"),
];
const DETAILS: Columns = &[
    ("THROTTLE", "throttleRate"),
    ("TIMEOUT", "timeoutSeconds"),
    ("SCHEME", "signatureScheme"),
    ("DESCRIPTION", "description"),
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
    /// Send only these event types, such as invoice.paid,user.*
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Option<Vec<String>>,
    /// Send only events in one of these channels
    #[arg(long = "channel", value_name = "CHANNEL", value_delimiter = ',')]
    channels: Option<Vec<String>>,
    /// Set a custom header, and keep the others; repeat it for several
    #[arg(long = "header", value_name = "NAME: VALUE")]
    headers: Option<Vec<String>>,
    /// At most this many requests a second
    #[arg(long, value_name = "PER_SECOND")]
    throttle: Option<u32>,
    /// How long an attempt may take, from 1 to 60 [default: delivery.timeout]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    /// A signature scheme from the settings, to be sent beside the standard signature
    #[arg(long, value_name = "NAME")]
    scheme: Option<String>,
}

#[derive(Default, clap::Args)]
pub struct SecretArgs {
    /// The signing secret: whsec_ and base64, or a whsk_ key [default: a random one]
    #[arg(long)]
    secret: Option<String>,
    /// Any text as the secret, exactly as the customer holds it
    #[arg(long, value_name = "TEXT", conflicts_with = "secret")]
    secret_text: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Clearable {
    Uid,
    Types,
    Channels,
    Throttle,
    Timeout,
    Scheme,
}

impl Clearable {
    fn field(self) -> &'static str {
        match self {
            Clearable::Uid => "uid",
            Clearable::Types => "eventTypes",
            Clearable::Channels => "channels",
            Clearable::Throttle => "throttleRate",
            Clearable::Timeout => "timeoutSeconds",
            Clearable::Scheme => "signatureScheme",
        }
    }
}

impl Fields {
    fn into_json(self, url: Option<String>, secret: SecretArgs) -> Result<Value> {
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
            "timeoutSeconds": self.timeout,
            "signatureScheme": self.scheme,
            "secret": secret.secret,
            "secretText": secret.secret_text,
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
        secret: SecretArgs,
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
        /// Remove a custom header; repeat it for several
        #[arg(long, value_name = "NAME")]
        remove_header: Vec<String>,
        /// Go back to having none of these
        #[arg(long, value_name = "FIELD", value_delimiter = ',', ignore_case = true)]
        clear: Vec<Clearable>,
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
        #[arg(long, default_value = "24h", value_parser = crate::config::duration)]
        grace: Duration,
        #[command(flatten)]
        secret: SecretArgs,
    },
    /// Show, set or remove its OAuth 2 client credentials
    Oauth {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        args: OAuthArgs,
    },
    /// Show, set or remove its client certificate, given with its key
    Mtls {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        args: PemArgs,
    },
    /// Show, set or remove the certificates that it trusts beside the usual roots
    Ca {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        args: PemArgs,
    },
    /// Delete an endpoint
    Delete(Which),
}

pub fn run(command: Command, options: &Options) -> Result<()> {
    let client = Client::from_options(options)?;
    let show = |endpoint: Value| options.show_one(&endpoint, &[COLUMNS, DETAILS].concat());
    // A scheme's receiver holds the text.
    let show_secret = |which: &Which, secret: Value| {
        let has_scheme = client.get(&which.path(""))?["signatureScheme"].is_string();
        options.say(&secret, cell(&secret[if has_scheme { "keyText" } else { "key" }]))
    };
    match command {
        Command::List { app } => options.show_list(&client.endpoints(&app, None)?, COLUMNS, "No endpoints."),
        Command::Create { app, address, secret, fields } => {
            show(client.post(&format!("{}/endpoint", app_path(&app)), &fields.into_json(Some(address), secret)?)?)
        }
        Command::Show(which) => show(client.get(&which.path(""))?),
        Command::Update { which, address, fields, remove_header, clear } => {
            let mut patch = fields.into_json(address, SecretArgs::default())?;
            for field in clear.into_iter().map(Clearable::field) {
                ensure!(patch[field].is_null(), "{field} cannot be both set and cleared");
                patch[field] = Value::Null;
            }
            // The server merges them, because hidden values could not be read and sent back.
            let headers = patch.as_object_mut().and_then(|fields| fields.remove("headers"));
            patch["headersPatch"] = json!({ "headers": headers.unwrap_or(json!({})), "deleteHeaders": remove_header });
            show(client.patch(&which.path(""), &patch)?)
        }
        Command::Pause(which) => show(client.patch(&which.path(""), &json!({ "disabled": true }))?),
        Command::On(which) => show(client.patch(&which.path(""), &json!({ "disabled": false }))?),
        Command::Secret(which) => show_secret(&which, client.get(&which.path("/secret"))?),
        Command::Rotate { which, grace, secret } => {
            let request =
                json!({ "gracePeriodSeconds": grace.as_secs(), "key": secret.secret, "keyText": secret.secret_text });
            show_secret(&which, client.post(&which.path("/secret/rotate"), &request)?)
        }
        Command::Oauth { which, args } => connection::oauth(&client, &which.path("/oauth"), args, options),
        Command::Mtls { which, args } => connection::mtls(&client, &which.path("/mtls"), args, options),
        Command::Ca { which, args } => connection::ca(&client, &which.path("/ca"), args, options),
        Command::Delete(which) => {
            client.delete(&which.path("")).and_then(|_| options.say(&json!({ "deleted": true }), "Deleted."))
        }
        Command::Test(which) => {
            let attempt = client.post(&which.path("/test"), &json!({}))?;
            let fields = [
                ("STATUS", "responseStatusCode"),
                ("MILLISECONDS", "responseDurationMs"),
                ("STEPS", "timings"),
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
