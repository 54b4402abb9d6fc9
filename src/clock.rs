//! The wall clock, behind an interface so that tests can pass days in milliseconds.
//!
//! Due times, ages and retention go by it. Network deadlines and throttles use `Instant`, which nothing fakes.

use std::time::SystemTime;

use crate::domain::time::Time;

pub trait Clock: Send + Sync {
    fn now(&self) -> Time;

    /// Registers a call for when the time is set. A clock that cannot tell is noticed within seconds anyway.
    fn on_jump(&self, _wake: Box<dyn Fn() + Send + Sync>) {}
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Time {
        SystemTime::now().into()
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Time {
        Time::EPOCH + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}
