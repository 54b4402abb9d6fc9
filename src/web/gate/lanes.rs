//! Each kind of request has its own connections to the listener, and so its own handler threads. A slow test event or
//! a hammered portal can fill only its own lane, never publishing's.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::UnixStream;
use tokio::sync::Notify;

use super::line::Line;
use crate::config::Config;
use crate::domain::access::PORTAL_TOKEN_PREFIX;
use crate::domain::error::{Error, Result};
use crate::web::http::bearer_token;

const MAX_BATCH_BYTES: usize = 8 << 20;
/// Past these, the answer is a 503.
const MAX_PUBLISH_WAIT: Duration = Duration::from_secs(1);
const MAX_OTHER_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Publish,
    Batch,
    Health,
    Operator,
    /// May wait for DNS, a test event or a backup.
    OperatorSlow,
    Portal,
    /// Apart from the portal, because a filter in the API may read a long history.
    CustomerApi,
    CustomerSlow,
}

/// In the order of `Lane`.
const LINKS: [usize; 8] = [40, 4, 2, 4, 8, 2, 2, 12];

pub fn link_count() -> usize {
    LINKS.iter().sum()
}

impl Lane {
    pub fn of(head: &http::request::Parts) -> Lane {
        let path = head.uri.path().trim_end_matches('/');
        let token = head.headers.get(http::header::AUTHORIZATION).and_then(|value| bearer_token(value.to_str().ok()?));
        let is_customer =
            path.starts_with("/portal") || token.is_some_and(|token| token.starts_with(PORTAL_TOKEN_PREFIX));
        let is_change = !matches!(head.method, Method::GET | Method::HEAD);
        let may_be_slow = is_change && (path.contains("/endpoint") || path.ends_with("/backup"));
        let is_publish = head.method == Method::POST
            && path.strip_prefix("/api/v1/app/").is_some_and(|rest| rest.split('/').skip(1).eq(["msg"]));
        match path {
            "/api/v1/health" | "/api/v1/health/ping" => Lane::Health,
            _ if is_customer && may_be_slow => Lane::CustomerSlow,
            _ if path.starts_with("/portal") => Lane::Portal,
            _ if is_customer => Lane::CustomerApi,
            "/api/v1/msg/batch" => Lane::Batch,
            _ if is_publish => Lane::Publish,
            _ if may_be_slow => Lane::OperatorSlow,
            _ => Lane::Operator,
        }
    }

    pub fn max_body_bytes(self, config: &Config) -> usize {
        match self {
            // A raw payload grows by its escaping.
            Lane::Publish => 2 * config.limits.payload_bytes + (64 << 10),
            Lane::Batch => MAX_BATCH_BYTES,
            Lane::Operator | Lane::OperatorSlow => 1 << 20,
            Lane::Portal | Lane::CustomerApi | Lane::CustomerSlow => 512 << 10,
            Lane::Health => 0,
        }
    }
}

struct Links {
    /// A stack: the link used last has the warmest thread.
    idle: Mutex<Vec<SendRequest<Full<Bytes>>>>,
    line: Line,
}

pub struct Lanes {
    lanes: Vec<Links>,
    pub broken: Notify,
}

impl Lanes {
    pub async fn new(mut streams: Vec<std::os::unix::net::UnixStream>) -> anyhow::Result<Lanes> {
        let mut lanes = Vec::new();
        for count in LINKS {
            let mut idle = Vec::new();
            for stream in streams.drain(..count) {
                stream.set_nonblocking(true)?;
                let (link, connection) = Builder::new().handshake(TokioIo::new(UnixStream::from_std(stream)?)).await?;
                tokio::spawn(connection);
                idle.push(link);
            }
            lanes.push(Links { idle: Mutex::new(idle), line: Line::new(count) });
        }
        Ok(Lanes { lanes, broken: Notify::new() })
    }

    pub async fn exchange(&self, lane: Lane, request: Request<Full<Bytes>>) -> Result<Response<Full<Bytes>>> {
        let overloaded =
            || Error::unavailable("overloaded", "Too many requests are waiting. Nothing was done; try again shortly.");
        let links = &self.lanes[lane as usize];
        let patience = if matches!(lane, Lane::Publish | Lane::Batch) { MAX_PUBLISH_WAIT } else { MAX_OTHER_WAIT };
        let _turn = links.line.turn(patience).await.ok_or_else(overloaded)?;
        let mut link = links.idle.lock().pop().ok_or_else(overloaded)?;
        let exchange = async {
            link.ready().await?;
            let (mut head, body) = link.send_request(request).await?.into_parts();
            head.headers.remove(http::header::SERVER);
            Ok::<_, hyper::Error>(Response::from_parts(head, Full::new(body.collect().await?.to_bytes())))
        };
        let response = exchange.await.map_err(|error| {
            self.broken.notify_one();
            Error::internal(format!("an internal connection broke: {error}"))
        })?;
        links.idle.lock().push(link);
        Ok(response)
    }
}
