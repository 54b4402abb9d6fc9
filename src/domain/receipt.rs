//! Idempotency keys, and the receipts that let a repeated request get its first answer.

use std::time::Duration;

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use sha2::{Digest, Sha256};

use super::error::{Error, Result};
use super::time::{HOUR, Time};

pub const LIFETIME: Duration = Duration::from_secs(12 * HOUR.as_secs());

/// Stands for one token, key and path. An answer can hold a new token, so receipts are encrypted under a secret that
/// only a repeat of the request brings back.
#[derive(Clone)]
pub struct IdempotencyKey {
    pub digest: [u8; 16],
    secret: [u8; 32],
}

impl IdempotencyKey {
    pub fn new(token: &str, key: &str, path: &str) -> IdempotencyKey {
        let secret: [u8; 32] = Sha256::digest([token, key, path].join("\n")).into();
        let hash = Sha256::digest(secret);
        IdempotencyKey { digest: std::array::from_fn(|index| hash[index]), secret }
    }

    /// A key is sealed at most once in a `LIFETIME`, so the time is a sound nonce.
    fn cipher(&self, at: Time) -> Result<(LessSafeKey, Nonce)> {
        let mut nonce = [0; 12];
        nonce[..8].copy_from_slice(&at.0.to_le_bytes());
        let key = UnboundKey::new(&CHACHA20_POLY1305, &self.secret).map_err(Error::internal)?;
        Ok((LessSafeKey::new(key), Nonce::assume_unique_for_key(nonce)))
    }

    pub fn seal(&self, receipt: &[u8], at: Time) -> Result<Vec<u8>> {
        let (key, nonce) = self.cipher(at)?;
        let mut sealed = receipt.to_vec();
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut sealed).map_err(Error::internal)?;
        Ok(sealed)
    }

    pub fn open(&self, mut sealed: Vec<u8>, at: Time) -> Result<Vec<u8>> {
        let (key, nonce) = self.cipher(at)?;
        Ok(key.open_in_place(nonce, Aad::empty(), &mut sealed).map_err(Error::internal)?.to_vec())
    }
}
