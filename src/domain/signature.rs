//! Endpoint secrets, their rotation, and Standard Webhooks signatures.

use std::time::Duration;
use std::{fmt, str::FromStr};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use super::error::{Error, Result};
use super::time::{DAY, Time};

const PREFIX: &str = "whsec_";
pub const DEFAULT_GRACE: Duration = DAY;
const MAX_GRACE: Duration = Duration::from_secs(7 * DAY.as_secs());
/// Each old key lengthens the signature header.
const MAX_KEYS_IN_GRACE: usize = 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Secret(Vec<u8>);

impl Secret {
    pub fn generate() -> Secret {
        Secret(rand::random::<[u8; 32]>().into())
    }

    pub fn reveal(&self) -> String {
        format!("{PREFIX}{}", self.in_base64())
    }

    pub fn in_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.0)
    }

    fn mac(&self, id: &str, timestamp_s: i64, body: &[u8]) -> Hmac<Sha256> {
        let mac = Hmac::<Sha256>::new_from_slice(&self.0).expect("HMAC takes a key of any length");
        mac.chain_update(format!("{id}.{timestamp_s}.")).chain_update(body)
    }

    pub fn sign(&self, id: &str, timestamp_s: i64, body: &[u8]) -> String {
        format!("v1,{}", BASE64_STANDARD.encode(self.mac(id, timestamp_s, body).finalize().into_bytes()))
    }

    pub fn verifies(&self, id: &str, timestamp_s: i64, body: &[u8], signatures: &str) -> bool {
        let mut tags = signatures.split(' ').filter_map(|each| BASE64_STANDARD.decode(each.strip_prefix("v1,")?).ok());
        tags.any(|tag| self.mac(id, timestamp_s, body).verify_slice(&tag).is_ok())
    }
}

impl FromStr for Secret {
    type Err = String;

    fn from_str(text: &str) -> Result<Secret, String> {
        let text = text.trim();
        let bytes = BASE64_STANDARD_NO_PAD.decode(text.strip_prefix(PREFIX).unwrap_or(text).trim_end_matches('=')).ok();
        let secret = bytes.filter(|bytes| (24..=75).contains(&bytes.len())).map(Secret);
        secret.ok_or_else(|| "A secret is whsec_ followed by the base64 of 24 to 75 bytes.".into())
    }
}

impl TryFrom<String> for Secret {
    type Error = String;

    fn try_from(text: String) -> Result<Secret, String> {
        text.parse()
    }
}

impl From<Secret> for String {
    fn from(secret: Secret) -> String {
        secret.reveal()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Secrets {
    pub current: Secret,
    /// Old keys, each with the end of its grace.
    retired: Vec<(Secret, Time)>,
}

impl Secrets {
    pub fn new(current: Secret) -> Secrets {
        Secrets { current, retired: Vec::new() }
    }

    pub fn rotate(&mut self, next: Secret, grace: Duration, now: Time) -> Result<()> {
        if grace > MAX_GRACE {
            return Err(Error::invalid("gracePeriodSeconds", "Give at most 604800 seconds (7 days)."));
        }
        let old = std::mem::replace(&mut self.current, next);
        self.retired.push((old, now + grace));
        self.retired.retain(|(key, until)| *until > now && *key != self.current);
        if self.retired.len() > MAX_KEYS_IN_GRACE {
            let first_end = self.retired.iter().map(|(_, until)| *until).min().unwrap_or(now);
            let why = format!("{MAX_KEYS_IN_GRACE} old secrets are still in their grace period.");
            return Err(Error::rate_limited(&why, first_end.since(now)));
        }
        Ok(())
    }

    /// The current one and the old ones.
    pub fn all(&self) -> impl Iterator<Item = &Secret> {
        std::iter::once(&self.current).chain(self.retired.iter().map(|(secret, _)| secret))
    }

    /// When the last old key stops signing.
    pub fn grace_ends(&self, now: Time) -> Option<Time> {
        self.retired.iter().map(|(_, until)| *until).filter(|until| *until > now).max()
    }

    /// The value of `webhook-signature`.
    pub fn sign(&self, id: &str, now: Time, body: &[u8]) -> String {
        let in_grace = self.retired.iter().rev().filter(|(_, until)| *until > now).map(|(key, _)| key);
        let keys = std::iter::once(&self.current).chain(in_grace);
        keys.map(|key| key.sign(id, now.unix_seconds(), body)).collect::<Vec<_>>().join(" ")
    }
}
