//! Why deliveries are not going out or not being recorded, for the health check and the watchdog.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Whoever is in trouble says so again at each try, and tries more often than this.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Trouble {
    pub cause: String,
    pub since: Instant,
    last_seen: Instant,
    pub restart_may_help: bool,
}

#[derive(Default)]
pub struct LatestTrouble(Mutex<Option<Trouble>>);

impl LatestTrouble {
    pub(super) fn report(&self, cause: String, restart_may_help: bool) {
        let mut latest = self.0.lock();
        let now = Instant::now();
        let since = latest.as_ref().filter(|known| known.is_current()).map(|known| known.since);
        if since.is_none() {
            tracing::error!(cause, "deliveries are held up");
        }
        *latest = Some(Trouble { cause, since: since.unwrap_or(now), last_seen: now, restart_may_help });
    }

    pub(super) fn clear(&self) {
        *self.0.lock() = None;
    }

    pub fn current(&self) -> Option<Trouble> {
        self.0.lock().clone().filter(Trouble::is_current)
    }
}

impl Trouble {
    fn is_current(&self) -> bool {
        self.last_seen.elapsed() < FORGOTTEN_AFTER
    }
}
