//! tiny_http, on a private Unix socket that only the gate has ever connected to.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use anyhow::{Context, anyhow};
use parking_lot::{Condvar, Mutex, MutexGuard};
use tiny_http::{Header, Server};

use super::Site;
use super::http::{Request, Response};
use crate::domain::error::Error;

/// tiny_http serves the threads that wait on it in rotation, and each that has worked keeps memory in the allocator's
/// cache. So only this many wait there. The rest are spares, for when all those are busy.
const MAX_RECEIVING_THREADS: usize = 8;

pub struct Listener {
    server: Server,
    site: Arc<Site>,
    receiving_threads: Mutex<usize>,
    spare_needed: Condvar,
}

impl Listener {
    /// The listener, and `count` lasting connections to it. Each needs one thread in `serve`.
    ///
    /// tiny_http can leave a connection unserved for good if several arrive at once, and dies if it cannot accept or
    /// start a thread. So all are opened now, each only after the last has been served, and never another.
    pub fn open(site: Arc<Site>, count: usize) -> anyhow::Result<(Arc<Listener>, Vec<UnixStream>)> {
        // Removed on return, and with it the only way in.
        let dir = tempfile::Builder::new()
            .prefix("redial-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir();
        let dir = dir.context("cannot create a directory for the internal socket; set TMPDIR to a writable place")?;
        let path = dir.path().join("s");
        let server = Server::http_unix(&path)
            .map_err(|error| anyhow!("cannot listen on {}: {error}; set TMPDIR to a short path", path.display()))?;
        let connect = |_| -> io::Result<UnixStream> {
            let mut link = UnixStream::connect(&path)?;
            link.write_all(b"GET / HTTP/1.1\r\n\r\n")?;
            let mut writer = server.recv()?.into_writer();
            writer.write_all(b"!").and_then(|()| writer.flush())?;
            link.read_exact(&mut [0])?;
            Ok(link)
        };
        let links =
            (0..count).map(connect).collect::<io::Result<_>>().context("cannot open the internal connections")?;
        let listener = Listener { server, site, receiving_threads: Mutex::new(0), spare_needed: Condvar::new() };
        Ok((Arc::new(listener), links))
    }

    /// Handles requests until `release_one` picks this thread.
    pub fn serve(&self) {
        while let Ok(mut incoming) = self.next_request() {
            let handle = || {
                read(&mut incoming)
                    .map_or_else(|error| Error::internal(error).into(), |request| self.site.respond(request))
            };
            let response =
                catch_unwind(AssertUnwindSafe(handle)).unwrap_or_else(|_| Error::internal("a handler panicked").into());
            if let Err(error) = incoming.respond(convert(response)) {
                tracing::debug!(%error, "the gate did not take a response");
            }
        }
    }

    fn next_request(&self) -> io::Result<tiny_http::Request> {
        let mut receiving = self.receiving_threads.lock();
        self.spare_needed.wait_while(&mut receiving, |receiving| *receiving >= MAX_RECEIVING_THREADS);
        *receiving += 1;
        let incoming = MutexGuard::unlocked(&mut receiving, || self.server.recv());
        *receiving -= 1;
        if *receiving == 0 {
            self.spare_needed.notify_one();
        }
        incoming
    }

    pub fn release_one(&self) {
        self.server.unblock();
    }
}

fn read(incoming: &mut tiny_http::Request) -> io::Result<Request> {
    let mut body = Vec::with_capacity(incoming.body_length().unwrap_or(0));
    incoming.as_reader().read_to_end(&mut body)?;

    let header = |header: &Header| (header.field.as_str().as_str().to_ascii_lowercase(), header.value.to_string());
    Ok(Request::new(incoming.method().as_str(), incoming.url(), incoming.headers().iter().map(header).collect(), body))
}

fn convert(response: Response) -> tiny_http::Response<io::Cursor<Vec<u8>>> {
    // tiny_http would pass a line break on, and so let a value add a header.
    let safe = response.headers.into_iter().filter(|(_, value)| !value.contains(char::is_control));
    let headers = safe.filter_map(|(name, value)| Header::from_bytes(name, value).ok()).collect();
    let length = response.body.len();
    tiny_http::Response::new(response.status.into(), headers, io::Cursor::new(response.body), Some(length), None)
        .with_chunked_threshold(usize::MAX)
}
