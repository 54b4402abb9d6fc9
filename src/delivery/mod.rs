//! Sending.
//!
//! ```text
//! commit, poll ─► dispatcher ─► work queue ─► workers (sender) ─► work queue ─► recorder ─► commit
//!                     ▲                                                            │
//!                     └──────────────────────── claim released ◄───────────────────┘
//! ```
//!
//! A delivery is claimed in memory from when the dispatcher reads it until its result has committed.

mod connection;
mod dispatcher;
pub mod dns;
mod job;
mod pool;
mod recorder;
pub mod scheduler;
mod sender;
mod work_queue;
mod worker;

pub use self::dispatcher::Dispatcher;
pub use self::recorder::Recorder;
pub use self::sender::{Sender, crypto_provider};
pub use self::work_queue::{PoolStats, WorkQueue};
