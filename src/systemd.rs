//! What Redial tells systemd. Without systemd, all of it does nothing.

use std::time::Duration;

use sd_notify::NotifyState;

pub fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// Keeps a start that is making progress from being timed out for at least `span`.
pub fn extend_start(span: Duration) {
    notify(NotifyState::ExtendTimeoutUsec(span.as_micros().try_into().unwrap_or(u32::MAX)));
}
