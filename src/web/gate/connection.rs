//! One client connection: its deadlines, and how it ends.

use std::convert::Infallible;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::HeaderValue;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Gate, intake};

const MAX_HEAD_BYTES: usize = 32 << 10;
const READ_BUFFER_BYTES: usize = 40 << 10;
const HEAD_LIMIT: Duration = Duration::from_secs(10);
/// Longer than clients and proxies keep a connection, so that it is they who close it.
const IDLE_LIMIT: Duration = Duration::from_secs(620);
/// On shutdown, a request that is already on its way has this long to arrive.
const DRAIN_GRACE: Duration = Duration::from_millis(500);
/// Closing with unread input resets the connection, and the client would never see its refusal.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Phase {
    Idle { since: Instant },
    Head { since: Instant },
    Request,
}

pub(super) async fn serve(mut stream: TcpStream, gate: Arc<Gate>, _place: OwnedSemaphorePermit) {
    stream.set_nodelay(true).ok();
    let phase = Mutex::new(Phase::Head { since: Instant::now() });
    let service = service_fn(|request| async {
        *phase.lock() = Phase::Request;
        let mut response = intake::answer(&gate, request).await;
        if gate.wants_connections_back() {
            response.headers_mut().insert(http::header::CONNECTION, HeaderValue::from_static("close"));
        }
        *phase.lock() = Phase::Idle { since: Instant::now() };
        Ok::<_, Infallible>(response)
    });
    let mut builder = http1::Builder::new();
    builder
        .max_header_size(MAX_HEAD_BYTES)
        .max_buf_size(READ_BUFFER_BYTES)
        .header_read_timeout(None)
        .half_close(true)
        .writev(false);
    let socket = TokioIo::new(Watched { stream: &mut stream, phase: &phase });
    tokio::select! {
        biased;
        _ = builder.serve_connection(socket, service) => {}
        () = overdue(&gate, &phase) => return,
    }
    stream.shutdown().await.ok();
    timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await.ok();
}

/// Resolves when the connection has waited too long for a request.
async fn overdue(gate: &Gate, phase: &Mutex<Phase>) {
    let mut draining = gate.draining.subscribe();
    let mut drain_ends = None;
    loop {
        let now = Instant::now();
        let deadline = match *phase.lock() {
            Phase::Idle { since } => {
                Some(drain_ends.map_or(since + IDLE_LIMIT, |ends: Instant| ends.max(since + DRAIN_GRACE)))
            }
            Phase::Head { since } => Some(drain_ends.map_or(since + HEAD_LIMIT, |ends| ends.max(since + DRAIN_GRACE))),
            Phase::Request => None,
        };
        if deadline.is_some_and(|deadline| deadline <= now) {
            return;
        }
        // The phase changes unannounced, so look again now and then.
        let next_look = now + if drain_ends.is_some() { DRAIN_GRACE } else { HEAD_LIMIT };
        tokio::select! {
            () = sleep_until(deadline.map_or(next_look, |deadline| deadline.min(next_look))) => {}
            _ = pin!(draining.wait_for(|draining| *draining)), if drain_ends.is_none() => {
                drain_ends = Some(Instant::now() + DRAIN_GRACE);
            }
        }
    }
}

/// Notes when a new request begins to arrive.
struct Watched<'a> {
    stream: &'a mut TcpStream,
    phase: &'a Mutex<Phase>,
}

impl AsyncRead for Watched<'_> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let result = std::task::ready!(Pin::new(&mut self.stream).poll_read(context, buffer));
        let mut phase = self.phase.lock();
        if let Phase::Idle { .. } = *phase {
            *phase = Phase::Head { since: Instant::now() };
        }
        Poll::Ready(result)
    }
}

impl AsyncWrite for Watched<'_> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
