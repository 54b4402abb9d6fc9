//! A socket, with or without TLS. No wait on it outlasts the request's deadline, however the peer drips or drains.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustls::ClientConnection;

use super::trace;

/// Returns when one of them is ready, when `until` has come, or for no reason.
pub fn poll_until(sockets: &mut [PollFd], until: Instant) -> io::Result<()> {
    let left = Timespec::try_from(until.saturating_duration_since(Instant::now())).map_err(io::Error::other)?;
    match poll(sockets, Some(&left)) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub struct Stream {
    /// Never blocks.
    pub socket: TcpStream,
    tls: Option<Box<ClientConnection>>,
}

impl Stream {
    pub fn plain(socket: TcpStream) -> Stream {
        Stream { socket, tls: None }
    }

    pub fn is_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub fn start_tls(&mut self, mut tls: Box<ClientConnection>) -> io::Result<()> {
        while tls.is_handshaking() {
            match tls.complete_io(&mut self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.await_ready(if tls.wants_write() { PollFlags::OUT } else { PollFlags::IN })?;
                }
                result => drop(result?),
            }
        }
        self.tls = Some(tls);
        Ok(())
    }

    pub fn await_ready(&self, events: PollFlags) -> io::Result<()> {
        let deadline = trace::deadline();
        if Instant::now() >= deadline {
            return Err(ErrorKind::TimedOut.into());
        }
        poll_until(&mut [PollFd::new(&self.socket, events)], deadline)
    }

    /// Whether TLS has taken in bytes, or the end, that have not been read.
    pub fn holds_input(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| !tls.wants_read())
    }

    /// Whether the peer has neither sent anything nor closed.
    pub fn is_quiet(&self) -> bool {
        !self.holds_input() && self.socket.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Does not wait. It writes nothing that matters either, so a peer that has stopped reading can still be heard.
    pub fn try_read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.socket.read(buffer) };
        let mut tls_error = None;
        if tls.wants_read() {
            let received = tls.read_tls(&mut self.socket);
            tls_error = tls.process_new_packets().err();
            if tls_error.is_none() {
                received?;
            }
            // Such as the refusal to renegotiate, without which the peer would wait for ever.
            if tls.wants_write() {
                tls.write_tls(&mut self.socket).ok();
            }
        }
        match (tls.reader().read(buffer), tls_error) {
            // What came before an alert still counts.
            (Ok(amount), _) => Ok(amount),
            (Err(_), Some(tls_error)) => Err(io::Error::other(tls_error)),
            // Many servers close without saying so in TLS. HTTP's own framing tells whether anything is missing.
            (Err(error), None) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
            (Err(error), None) => Err(error),
        }
    }

    /// Does not wait. What it has taken is cut from `rest`, also when it fails with `WouldBlock`.
    pub fn try_write_all(&mut self, rest: &mut &[u8]) -> io::Result<()> {
        loop {
            let amount = match &mut self.tls {
                Some(tls) if tls.wants_write() => tls.write_tls(&mut self.socket).map(|_| 0)?,
                _ if rest.is_empty() => return Ok(()),
                Some(tls) => tls.writer().write(rest)?,
                None => self.socket.write(rest)?,
            };
            *rest = &rest[amount..];
        }
    }

    pub fn write_all(&mut self, mut rest: &[u8]) -> io::Result<()> {
        loop {
            match self.try_write_all(&mut rest) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.await_ready(PollFlags::OUT)?,
                result => return result,
            }
        }
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if !self.holds_input() {
                self.await_ready(PollFlags::IN)?;
            }
            match self.try_read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
    }
}
