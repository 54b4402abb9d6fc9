//! One connection, as ureq sees it. It respells each request's head, hands ureq a tidy head for each reply, and is
//! kept only while there is no doubt where the next reply begins.

use std::fmt;
use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::process::{Resource, getrlimit};
use ureq::unversioned::transport::{Buffers, NextTimeout, Transport};

use super::buffers::LeanBuffers;
use super::fault::{Fault, Step};
use super::reply_head::HeadReader;
use super::stream::Stream;
use super::{request_head, trace};

const MAX_KEPT_CONNECTIONS: usize = 1024;
const MAX_UNSENT_BYTES: usize = 32 << 10;

/// The limits on keeping connections, over all endpoints.
pub struct Keeping {
    open_count: AtomicUsize,
    /// Past this, a connection is closed after use.
    max_count: usize,
    max_age: Duration,
}

impl Keeping {
    pub(super) fn new(max_age: Duration) -> Keeping {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Keeping { open_count: 0.into(), max_count: MAX_KEPT_CONNECTIONS.min((descriptors / 4) as usize), max_age }
    }

    pub fn is_nearly_full(&self) -> bool {
        self.open_count.load(Relaxed) > self.max_count * 3 / 4
    }
}

/// One request and its reply.
#[derive(Default)]
struct Turn {
    /// Gathers the request's head and body into one write.
    unsent: Vec<u8>,
    is_respelt: bool,
    /// The rest of the request is thrown away, because the peer does not take it.
    stopped_sending: bool,
    reply_head: HeadReader,
    /// Why no more of the reply's head will come.
    fault: Option<Fault>,
    is_head_handed_over: bool,
}

impl Turn {
    fn awaits_head(&self) -> bool {
        !self.reply_head.is_complete() && self.fault.is_none()
    }
}

pub struct Connection {
    stream: Stream,
    buffers: LeanBuffers,
    turn: Turn,
    was_kept: bool,
    opened_at: Instant,
    typed_names: Arc<[String]>,
    keeping: Arc<Keeping>,
}

impl Connection {
    pub(super) fn new(stream: Stream, typed_names: Arc<[String]>, keeping: Arc<Keeping>) -> Connection {
        keeping.open_count.fetch_add(1, Relaxed);
        Connection {
            stream,
            buffers: LeanBuffers::default(),
            turn: Turn::default(),
            was_kept: false,
            opened_at: Instant::now(),
            typed_names,
            keeping,
        }
    }

    /// Cannot fail: a receiver may answer, say with 413, and not take the rest. So what is read afterwards decides.
    fn send_unsent(&mut self) {
        let unsent = std::mem::take(&mut self.turn.unsent);
        let mut rest = &unsent[..];
        while !self.turn.stopped_sending {
            let goes_on = match self.stream.try_write_all(&mut rest) {
                Ok(()) => return,
                Err(error) => error.kind() == ErrorKind::WouldBlock && self.listen_until_writable(),
            };
            self.turn.stopped_sending = !goes_on;
        }
    }

    /// Whether to go on sending. A receiver that says 2xx early may still be reading.
    fn listen_until_writable(&mut self) -> bool {
        let events = if self.turn.awaits_head() { PollFlags::OUT | PollFlags::IN } else { PollFlags::OUT };
        if self.stream.await_ready(events).is_err() {
            return false;
        }
        while self.turn.awaits_head() {
            match self.stream.try_read(self.buffers.input_append_buf()) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                received => self.take_into_head(received),
            }
        }
        self.turn.reply_head.status().map_or(self.turn.fault.is_none(), |status| status < 300)
    }

    fn take_into_head(&mut self, received: io::Result<usize>) {
        let head = &mut self.turn.reply_head;
        let step = match head.status() {
            Some(_) => Step::Read,
            None if self.turn.stopped_sending => Step::Send,
            None => Step::Wait,
        };
        let certificate = trace::with(|trace| trace.certificate);
        let used = match received {
            Ok(0) => Err(Fault::Closed(step, certificate)),
            Ok(amount) => {
                self.buffers.input_appended(amount);
                head.feed(self.buffers.input())
            }
            Err(error) => Err(Fault::of_io(&error, step, certificate)),
        };
        self.buffers.skip_input(*used.as_ref().unwrap_or(&self.buffers.input().len()));
        self.turn.fault = used.err();
    }

    fn hand_over_head(&mut self) -> Result<(), Fault> {
        while self.turn.awaits_head() {
            let received = self.stream.read(self.buffers.input_append_buf());
            self.take_into_head(received);
        }
        let fault = self.turn.fault.take();
        let Some(tidy) = self.turn.reply_head.tidied(self.buffers.input().len()) else {
            let fault = fault.unwrap_or(Fault::NotHttp);
            // On a kept connection, what is not HTTP may be the late end of the reply before.
            return Err(if self.was_kept && !fault.is_timeout() { Fault::Stale } else { fault });
        };
        trace::with(|trace| trace.head_flaw = fault.or(tidy.lacks_framing.then_some(Fault::BadFraming)));
        self.buffers.prepend_input(&tidy.bytes);
        self.turn.is_head_handed_over = true;
        Ok(())
    }

    /// Whether anything came.
    fn receive(&mut self) -> Result<bool, Fault> {
        self.buffers.release_output();
        if !self.turn.is_head_handed_over {
            self.send_unsent();
            return self.hand_over_head().map(|()| true);
        }
        let amount = match self.stream.read(self.buffers.input_append_buf()) {
            // To a body without a length, a reset is as good an end as any.
            Err(error) if error.kind() == ErrorKind::ConnectionReset => 0,
            received => received.map_err(|error| Fault::of_io(&error, Step::Read, Default::default()))?,
        };
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }
}

/// ureq is given no timeout. The deadline is the trace's.
impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        let turn = &mut self.turn;
        turn.unsent.extend_from_slice(&self.buffers.output()[..amount]);
        // ureq passes no part of the body together with the head.
        if !turn.is_respelt && turn.unsent.ends_with(b"\r\n\r\n") {
            trace::with(|trace| {
                request_head::respell(&mut turn.unsent, trace.typed_names.iter().chain(&*self.typed_names))
            });
            turn.is_respelt = true;
        }
        if turn.is_respelt && turn.unsent.len() >= MAX_UNSENT_BYTES {
            trace::timed(|trace| &mut trace.wait, || self.send_unsent());
        }
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        Ok(trace::timed(|trace| &mut trace.wait, || self.receive())?)
    }

    /// ureq asks when it pools a connection and when it takes one out.
    fn is_open(&mut self) -> bool {
        let turn = std::mem::take(&mut self.turn);
        self.was_kept = true;
        if self.opened_at.elapsed() >= self.keeping.max_age {
            return false;
        }
        if !turn.is_head_handed_over {
            return self.stream.is_quiet();
        }
        let has_surplus = !self.buffers.input().is_empty() || self.stream.holds_input();
        !has_surplus && !turn.stopped_sending && self.keeping.open_count.load(Relaxed) <= self.keeping.max_count
    }

    fn is_tls(&self) -> bool {
        self.stream.is_tls()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.keeping.open_count.fetch_sub(1, Relaxed);
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Connection")
    }
}
