//! What an endpoint's requests prove themselves with.

use serde::{Deserialize, Serialize};

use super::headers::CustomHeaders;
use super::signature::{Secret, Secrets};

/// Stored as one document in one column, so that it can be sealed whole. A new field that has a default
/// needs no migration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]

pub struct Credentials {
    pub secrets: Secrets,
    pub headers: CustomHeaders,
}

/// A new secret, and nothing else.
impl Default for Credentials {
    fn default() -> Credentials {
        Credentials { secrets: Secrets::new(Secret::generate()), headers: CustomHeaders::default() }
    }
}
