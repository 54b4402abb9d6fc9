//! The rules, free of I/O. Whatever depends on the time takes `now`.

/// An enum with one fixed word per variant, the same in JSON, SQL and queries.
macro_rules! word_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { $($(#[$doc])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                let found = Self::ALL.iter().find(|each| each.as_str().eq_ignore_ascii_case(text.trim()));
                found.copied().ok_or_else(|| format!("expected one of: {}", [$($word),+].join(", ")))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }
    };
}
pub(crate) use word_enum;

pub mod access;
pub mod activity;
pub mod address;
pub mod app;
pub mod delivery;
pub mod endpoint;
pub mod error;
pub mod event;
pub mod failure;
pub mod headers;
pub mod holds;
pub mod ids;
pub mod names;
pub mod notice;
pub mod outage;
pub mod page;
pub mod receipt;
pub mod retry;
pub mod signature;
pub mod streak;
pub mod task;
pub mod time;
