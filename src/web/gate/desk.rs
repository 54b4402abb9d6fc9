//! A desk serves one kind of request, with its own connections to the listener and so its own handler threads. A slow
//! test event or a hammered portal can fill only its own desk, and one app only its part of that.
//!
//! Its weakness: several apps together can fill a desk, and an app that is named both by id and by uid counts twice.

use std::time::Duration;

use strum::VariantArray;

use crate::config::Config;
use crate::domain::access::{POLLER_TOKEN_PREFIX, PORTAL_TOKEN_PREFIX};
use crate::web::class::Class;
use crate::web::http::bearer_token;

const MAX_BATCH_BYTES: usize = 8 << 20;
const MAX_OPERATOR_BYTES: usize = 1 << 20;
const MAX_CUSTOMER_BYTES: usize = 512 << 10;
/// A larger one takes long enough to check and compress that no other should wait for it.
const MAX_BUNDLED_BYTES: usize = 32 << 10;
/// So that some can gather while others are being committed.
const BUNDLE_LINKS: usize = 6;
/// For an event's other fields.
const BESIDE_PAYLOAD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Desk {
    /// Its requests share a few connections, in bundles.
    Publish,
    LargePublish,
    Batch,
    Health,
    Operator,
    OperatorSearch,
    OperatorLookUp,
    Backup,
    Portal,
    /// Apart from the portal, because a filter in the API may read a long history.
    CustomerApi,
    CustomerLookUp,
    Test,
}

/// How many requests a desk serves at once.
pub struct Size {
    pub in_all: usize,
    pub per_app: usize,
}

pub fn link_count() -> usize {
    Desk::VARIANTS.iter().map(|desk| desk.link_count()).sum()
}

impl Desk {
    pub fn of(head: &http::request::Parts, class: Class) -> Desk {
        let token = head.headers.get(http::header::AUTHORIZATION).and_then(|value| bearer_token(value.to_str().ok()?));
        let is_portal = head.uri.path().starts_with("/portal");
        let has_prefix = |prefix| token.is_some_and(|token| token.starts_with(prefix));
        let is_customer = is_portal || has_prefix(PORTAL_TOKEN_PREFIX) || has_prefix(POLLER_TOKEN_PREFIX);
        match class {
            Class::Health => Desk::Health,
            Class::Test => Desk::Test,
            Class::LookUp if is_customer => Desk::CustomerLookUp,
            _ if is_portal => Desk::Portal,
            _ if is_customer => Desk::CustomerApi,
            Class::Publish => Desk::Publish,
            Class::Batch => Desk::Batch,
            Class::LookUp => Desk::OperatorLookUp,
            Class::Search => Desk::OperatorSearch,
            Class::Backup => Desk::Backup,
            Class::Quick => Desk::Operator,
        }
    }

    pub fn for_body_of(self, bytes: usize) -> Desk {
        if self == Desk::Publish && bytes > MAX_BUNDLED_BYTES { Desk::LargePublish } else { self }
    }

    pub fn link_count(self) -> usize {
        if self == Desk::Publish { BUNDLE_LINKS } else { self.size().in_all }
    }

    pub fn size(self) -> Size {
        match self {
            // A publish is over so soon that it is enough for another app's to be the next in.
            Desk::Publish => Size { in_all: 64, per_app: 64 },
            Desk::LargePublish => Size { in_all: 12, per_app: 10 },
            Desk::Test => Size { in_all: 32, per_app: 8 },
            Desk::Batch => Size { in_all: 6, per_app: 4 },
            Desk::OperatorLookUp => Size { in_all: 8, per_app: 4 },
            Desk::CustomerLookUp => Size { in_all: 8, per_app: 2 },
            Desk::Operator => Size { in_all: 4, per_app: 3 },
            Desk::OperatorSearch | Desk::Portal | Desk::CustomerApi => Size { in_all: 3, per_app: 2 },
            Desk::Health => Size { in_all: 2, per_app: 2 },
            Desk::Backup => Size { in_all: 1, per_app: 1 },
        }
    }

    /// After waiting this long, a request gets a 503.
    pub fn patience(self) -> Duration {
        Duration::from_secs(if self == Desk::Publish { 1 } else { 10 })
    }

    pub fn max_body_bytes(self, config: &Config) -> usize {
        match self {
            // A raw payload grows by its escaping.
            Desk::Publish | Desk::LargePublish => 2 * config.limits.payload_bytes + BESIDE_PAYLOAD_BYTES,
            Desk::Batch => MAX_BATCH_BYTES,
            Desk::Operator | Desk::OperatorSearch | Desk::OperatorLookUp | Desk::Backup => MAX_OPERATOR_BYTES,
            Desk::Portal | Desk::CustomerApi | Desk::CustomerLookUp | Desk::Test => MAX_CUSTOMER_BYTES,
            Desk::Health => 0,
        }
    }
}
