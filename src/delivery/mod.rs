//! Sending.
//!
//! ```text
//! commit, poll ─► dispatcher ─► board (scheduler) ─► workers (sender) ─► board ─► recorder ─► commit
//!                     ▲                                                              │
//!                     └──────────────────────── claim released ◄─────────────────────┘
//! ```
//!
//! A delivery is claimed in memory from when the dispatcher reads it until its result has committed.

mod board;
mod connection;
mod dispatcher;
pub mod dns;
mod job;
mod pool;
mod recorder;
pub mod scheduler;
mod sender;

pub use self::board::{Board, PoolStats};
pub use self::dispatcher::Dispatcher;
pub use self::recorder::Recorder;
pub use self::sender::{Sender, crypto_provider};
