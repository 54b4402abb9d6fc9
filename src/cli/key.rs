//! `redial key`

use anyhow::{Result, bail};
use serde_json::json;

use super::client::{Client, encoded};
use super::options::Options;
use super::output::cell;
use crate::domain::access::Role;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a key and print it. It cannot be shown again
    Create {
        name: String,
        /// admin, or publish for a key that can only publish and read metrics
        #[arg(long, default_value = "publish")]
        role: Role,
    },
    /// List keys
    List,
    /// Revoke a key, at once
    Revoke {
        /// Its id or its name
        key: String,
    },
}

pub fn run(command: Command, options: &Options) -> Result<()> {
    let client = Client::from_options(options)?;
    match command {
        Command::Create { name, role } => {
            let key = client.post("/admin/key", &json!({ "name": name, "role": role }))?;
            options.say(&key, cell(&key["key"]))
        }
        Command::List => {
            let columns = [("ID", "id"), ("NAME", "name"), ("ROLE", "role"), ("CREATED", "createdAt")];
            options.show_list(&client.list("/admin/key")?, &columns, "No keys.")
        }
        Command::Revoke { key } => {
            client.delete(&format!("/admin/key/{}", encoded(&id_of(&client, key.trim())?)))?;
            options.say(&json!({ "revoked": true }), "Revoked.")
        }
    }
}

fn id_of(client: &Client, name: &str) -> Result<String> {
    let keys = client.list("/admin/key")?;
    let is_meant = |key: &&serde_json::Value| cell(&key["name"]).to_lowercase() == name.to_lowercase();
    match &keys.iter().filter(is_meant).map(|key| cell(&key["id"])).collect::<Vec<_>>()[..] {
        [] => Ok(name.into()),
        [only] => Ok(only.clone()),
        several => bail!("several keys have that name; give one of their ids: {}", several.join(", ")),
    }
}
