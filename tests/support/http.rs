//! HTTP/1.1 by hand, so that a test decides every byte.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use super::PATIENCE;

/// A request or a response.
#[derive(Clone, Debug)]
pub struct Message {
    /// The first line and the headers.
    pub head: String,
    pub body: Vec<u8>,
}

impl Message {
    pub fn read(reader: &mut impl BufRead) -> io::Result<Message> {
        let mut message = Message::read_head(reader)?;
        message.read_body(reader).map(|()| message)
    }

    pub fn read_head(reader: &mut impl BufRead) -> io::Result<Message> {
        let mut head = String::with_capacity(512);
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(Message { head, body: Vec::new() })
    }

    pub fn read_body(&mut self, reader: &mut impl BufRead) -> io::Result<()> {
        self.body = vec![0; self.header("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut self.body)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(':'))
            .find(|(each, _)| each.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim())
    }

    /// Of a request.
    pub fn path(&self) -> &str {
        self.head.split(' ').nth(1).unwrap()
    }

    /// Of a response.
    pub fn status(&self) -> u16 {
        self.path().parse().unwrap()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("not JSON: {}{}", self.head, self.text()))
    }

    /// The body, or null if there is none.
    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status(), status, "{}", self.text());
        if self.body.is_empty() { Value::Null } else { self.json() }
    }

    #[track_caller]
    pub fn expect_error(&self, status: u16, code: &str) {
        assert_eq!(self.expect(status)["code"], code);
    }

    /// Returns the message.
    #[track_caller]
    pub fn expect_invalid(&self, place: &str) -> String {
        let fault = self.expect(422)["detail"][0].take();
        assert_eq!(fault["loc"], Value::from(place.split('.').collect::<Vec<_>>()), "{fault}");
        fault["msg"].as_str().unwrap().into()
    }
}

pub struct Connection(pub BufReader<TcpStream>);

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Connection> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Connection(BufReader::new(stream)))
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    pub fn read(&mut self) -> io::Result<Message> {
        Message::read(&mut self.0)
    }

    /// `target` is a method and a path; `headers` are whole lines.
    pub fn request(&mut self, target: &str, headers: &str, body: &str) -> io::Result<Message> {
        self.write(format!(
            "{target} HTTP/1.1\r\nHost: redial.test\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        ))?;
        if target.starts_with("HEAD") { Message::read_head(&mut self.0) } else { self.read() }
    }
}
