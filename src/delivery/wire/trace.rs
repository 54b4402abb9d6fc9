//! What one request shares with its connection: the deadline going in, and what was noticed coming out. ureq and
//! rustls pass nothing of ours along, but a request never leaves its thread, so this lives there.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::fault::{ClientCertificate, Fault};

/// A step that was not needed has no duration.
#[derive(Default)]
pub struct Trace {
    deadline: Option<Instant>,
    /// Header names that go out as they are here.
    pub typed_names: Vec<String>,
    pub dns: Option<Duration>,
    pub connect: Option<Duration>,
    pub tls: Option<Duration>,
    pub wait: Option<Duration>,
    pub(super) certificate: ClientCertificate,
    /// Why the reply's head is of no use beyond its status line.
    pub head_flaw: Option<Fault>,
}

thread_local! {
    static CURRENT: RefCell<Trace> = RefCell::default();
}

/// Runs `request`, none of whose waits outlasts the deadline, and adds to `trace` what it took.
pub fn record<T>(trace: &mut Trace, deadline: Instant, request: impl FnOnce() -> T) -> T {
    CURRENT.set(Trace { deadline: Some(deadline), ..std::mem::take(trace) });
    let result = request();
    *trace = CURRENT.take();
    result
}

pub(super) fn deadline() -> Instant {
    CURRENT.with_borrow(|trace| trace.deadline).unwrap_or_else(Instant::now)
}

pub(super) fn with<T>(access: impl FnOnce(&mut Trace) -> T) -> T {
    CURRENT.with_borrow_mut(access)
}

pub(super) fn timed<T>(total: fn(&mut Trace) -> &mut Option<Duration>, step: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = step();
    with(|trace| *total(trace).get_or_insert_default() += started.elapsed());
    result
}
