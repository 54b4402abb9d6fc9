//! Redial, a self-hosted webhook sender.
//!
//! Imports point down this list:
//!
//! - `cli`: a file per command
//! - `server`: wires up, watches over and stops the rest; `data_dir` locks the directory
//! - `web`: the gate, the listener, the API and the pages
//! - `actions`: the operations that API and pages share
//! - `delivery`: scheduler, dispatcher, workers, sender, recorder
//! - `chores`: sweeping, expiry, mail, bulk replay, backups
//! - `lifecycle`: changes of state, with all that must commit alongside
//! - `store`: all SQL
//! - `config`, `clock`, `metrics`
//! - `domain`: the rules, with no I/O
//!
//! rusqlite stays in `store`, ureq in `delivery` and the command line's client, tiny_http in `web::listener`.
//!
//! The product is the binary. This library exists for its tests and benchmarks and is not a stable interface.
#![doc(hidden)]

mod actions;
pub mod chores;
pub mod cli;
pub mod clock;
pub mod config;
mod data_dir;
pub mod delivery;
pub mod domain;
mod lifecycle;
mod metrics;
pub mod server;
pub mod store;
pub mod web;
