//! The connections under ureq. They are ours for three reasons: the address guard must judge the very addresses that
//! are dialled, ureq's own timeout does not hold against a slow reader, and a kept-alive connection that the peer had
//! closed must be told from a real failure.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver as UreqResolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};
use url::Url;

use super::buffers::{LeanBuffers, OUTPUT_BYTES};
use super::dns::{LookUpError, Resolver, is_our_shortage};
use crate::config::Config;
use crate::domain::ids::AppId;

/// An address that does not answer in this time gives way to the name's next one.
const PER_ADDRESS: Duration = Duration::from_secs(2);

/// Why a request did not get as far as a reply. Travels through ureq inside `Error::Other`.
#[derive(Debug)]
pub enum Fault {
    HostNotFound,
    Blocked,
    ConnectTimedOut,
    Unreachable(io::Error),
    Tls(io::Error),
    /// A kept-alive connection broke before a byte of the reply came.
    Stale,
    Ours(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for ureq::Error {
    fn from(fault: Fault) -> ureq::Error {
        ureq::Error::Other(Box::new(fault))
    }
}

/// What all connections share.
pub struct Network {
    pub config: Arc<Config>,
    pub resolver: Resolver,
    pub tls: Arc<ClientConfig>,
    pub open_count: AtomicUsize,
    /// Past this, a connection is closed after use.
    pub max_kept: usize,
}

/// ureq resolves before every request, even on a kept connection. `Dialer` does it instead, once per connection.
#[derive(Debug)]
pub struct ResolveWhenDialling;

impl UreqResolver for ResolveWhenDialling {
    fn resolve(
        &self,
        _: &http::Uri,
        _: &ureq::config::Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

pub struct Dialer {
    pub network: Arc<Network>,
    pub app_id: AppId,
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Dialer")
    }
}

impl Connector for Dialer {
    type Out = Connection;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Connection>, ureq::Error> {
        let (network, deadline) = (&self.network, deadline_of(details.timeout));
        let url = Url::parse(&details.uri.to_string()).map_err(|error| ureq::Error::BadUri(error.to_string()))?;
        let addresses = network.resolver.addresses(&url, deadline).map_err(|error| match error {
            LookUpError::NotFound => Fault::HostNotFound,
            LookUpError::TimedOut => Fault::ConnectTimedOut,
            LookUpError::Ours(cause) => Fault::Ours(cause),
        })?;
        network.config.network.policy(self.app_id).check_addresses(&url, &addresses).map_err(|_| Fault::Blocked)?;
        let mut socket =
            Socket { stream: dial(&addresses, url.port_or_known_default().unwrap_or(443), deadline)?, deadline };
        socket.stream.set_nodelay(true)?;
        socket.stream.set_nonblocking(true)?;
        let stream = if details.needs_tls() {
            let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_string();
            let name = ServerName::try_from(host).map_err(|error| Fault::Tls(io::Error::other(error)))?;
            let mut tls = ClientConnection::new(network.tls.clone(), name)
                .map_err(|error| Fault::Tls(io::Error::other(error)))?;
            while tls.is_handshaking() {
                tls.complete_io(&mut socket).map_err(Fault::Tls)?;
            }
            Stream::Tls(Box::new(StreamOwned::new(tls, socket)))
        } else {
            Stream::Plain(socket)
        };
        network.open_count.fetch_add(1, Relaxed);
        Ok(Some(Connection {
            stream,
            buffers: LeanBuffers::default(),
            unsent: Vec::new(),
            was_kept: false,
            reply_began: false,
            network: network.clone(),
        }))
    }
}

fn deadline_of(timeout: NextTimeout) -> Instant {
    Instant::now() + *timeout.after
}

fn dial(addresses: &[IpAddr], port: u16, deadline: Instant) -> Result<TcpStream, Fault> {
    let mut fault = Fault::ConnectTimedOut;
    for (index, address) in addresses.iter().enumerate() {
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(Fault::ConnectTimedOut);
        }
        let patience = if index + 1 == addresses.len() { left } else { PER_ADDRESS.min(left) };
        fault = match TcpStream::connect_timeout(&SocketAddr::new(*address, port), patience) {
            Ok(stream) => return Ok(stream),
            Err(error) if is_our_shortage(&error) => return Err(Fault::Ours(error.to_string())),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => Fault::ConnectTimedOut,
            // That this machine lacks IPv6 must not hide what the IPv4 address said.
            Err(error) if index > 0 && error.kind() != io::ErrorKind::ConnectionRefused => fault,
            Err(error) => Fault::Unreachable(error),
        };
    }
    Err(fault)
}

/// No call on it outlasts the deadline, however the peer drips or drains.
struct Socket {
    stream: TcpStream,
    deadline: Instant,
}

impl Socket {
    fn await_ready(&self, event: PollFlags) -> io::Result<()> {
        let left = self.deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        match poll(&mut [PollFd::new(&self.stream, event)], Some(&Timespec::try_from(left).map_err(io::Error::other)?))
        {
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.await_ready(PollFlags::IN)?;
            match self.stream.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.stream.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.await_ready(PollFlags::OUT)?,
                result => return result,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum Stream {
    Plain(Socket),
    Tls(Box<StreamOwned<ClientConnection, Socket>>),
}

trait ReadWrite: Read + Write {}
impl<T: Read + Write> ReadWrite for T {}

impl Stream {
    fn socket(&mut self) -> &mut Socket {
        match self {
            Stream::Plain(socket) => socket,
            Stream::Tls(tls) => &mut tls.sock,
        }
    }

    fn until(&mut self, timeout: NextTimeout) -> &mut dyn ReadWrite {
        self.socket().deadline = deadline_of(timeout);
        match self {
            Stream::Plain(socket) => socket,
            Stream::Tls(tls) => tls.as_mut(),
        }
    }
}

pub struct Connection {
    stream: Stream,
    buffers: LeanBuffers,
    /// Gathers a request's head and body into one write.
    unsent: Vec<u8>,
    was_kept: bool,
    reply_began: bool,
    network: Arc<Network>,
}

impl Connection {
    fn send_unsent(&mut self, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let (unsent, stream) = (std::mem::take(&mut self.unsent), self.stream.until(timeout));
        match stream.write_all(&unsent).and_then(|()| stream.flush()) {
            // A receiver may answer, say with 413, and close without reading the rest. Its reply decides.
            Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => Ok(()),
            result => result.map_err(|error| self.explain(error)),
        }
    }

    fn explain(&self, error: io::Error) -> ureq::Error {
        let is_stale = self.was_kept && !self.reply_began && error.kind() != io::ErrorKind::TimedOut;
        if is_stale { Fault::Stale.into() } else { ureq::Error::Io(error) }
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.unsent.extend_from_slice(&self.buffers.output()[..amount]);
        if self.unsent.len() >= 4 * OUTPUT_BYTES { self.send_unsent(timeout) } else { Ok(()) }
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        let started = Instant::now();
        self.buffers.release_output();
        if !self.unsent.is_empty() {
            self.send_unsent(timeout)?;
        }
        let timeout = NextTimeout { after: timeout.after.saturating_sub(started.elapsed()).into(), ..timeout };
        let amount =
            self.stream.until(timeout).read(self.buffers.input_append_buf()).map_err(|error| self.explain(error))?;
        if amount == 0 && !self.reply_began {
            return Err(self.explain(io::ErrorKind::UnexpectedEof.into()));
        }
        self.reply_began = true;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    /// ureq asks when it pools a connection and when it takes one out.
    fn is_open(&mut self) -> bool {
        let is_being_pooled = std::mem::take(&mut self.reply_began);
        self.was_kept = true;
        if is_being_pooled {
            return self.network.open_count.load(Relaxed) <= self.network.max_kept;
        }
        self.stream.socket().stream.peek(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    fn is_tls(&self) -> bool {
        matches!(self.stream, Stream::Tls(_))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.network.open_count.fetch_sub(1, Relaxed);
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Connection")
    }
}
