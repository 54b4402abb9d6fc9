//! Releases scheduled events when their time comes, and sleeps until the next.
//!
//! Its weakness: it goes by time alone, so a million that fall due at once delay the scheduled events behind them.

use super::Pass;
use crate::domain::error::Result;
use crate::domain::time::Time;
use crate::lifecycle::placing;
use crate::store::Store;

const STEP_DELIVERIES: usize = 500;

pub fn run_once(store: &Store, now: Time) -> Result<Pass> {
    match store.read(|db| db.next_scheduled_at())? {
        None => Ok(Pass::Done),
        Some(time) if time > now => Ok(Pass::DoneUntil(time)),
        Some(_) => store.write(|tx| placing::release_scheduled(tx, STEP_DELIVERIES)).map(|()| Pass::More),
    }
}
