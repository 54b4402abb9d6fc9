//! A desk serves one kind of request, with its own connections to the listener and so its own handler threads. A slow
//! test event or a hammered portal can fill only its own desk, never publishing's.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use strum::VariantArray;
use tokio::net::UnixStream;
use tokio::sync::Notify;

use super::waiting_room::WaitingRoom;
use crate::config::Config;
use crate::domain::access::PORTAL_TOKEN_PREFIX;
use crate::domain::error::{Error, Result};
use crate::web::Site;
use crate::web::class::Class;
use crate::web::http::bearer_token;

const MAX_BATCH_BYTES: usize = 8 << 20;
/// Past these, the answer is a 503.
const MAX_PUBLISH_WAIT: Duration = Duration::from_secs(1);
const MAX_OTHER_WAIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Desk {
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

pub fn link_count() -> usize {
    Desk::VARIANTS.iter().map(|desk| desk.link_count()).sum()
}

impl Desk {
    pub fn of(head: &http::request::Parts, site: &Site) -> Desk {
        let path = head.uri.path().trim_end_matches('/');
        let token = head.headers.get(http::header::AUTHORIZATION).and_then(|value| bearer_token(value.to_str().ok()?));
        let is_portal = path.starts_with("/portal");
        let is_customer = is_portal || token.is_some_and(|token| token.starts_with(PORTAL_TOKEN_PREFIX));
        match site.class_of(head.method.as_str(), path) {
            Class::Health => Desk::Health,
            Class::LookUp | Class::Test if is_customer => Desk::CustomerSlow,
            _ if is_portal => Desk::Portal,
            _ if is_customer => Desk::CustomerApi,
            Class::Publish => Desk::Publish,
            Class::Batch => Desk::Batch,
            Class::LookUp | Class::Test | Class::Backup => Desk::OperatorSlow,
            Class::Quick | Class::Search => Desk::Operator,
        }
    }

    /// How many requests it serves at once.
    fn link_count(self) -> usize {
        match self {
            Desk::Publish => 40,
            Desk::CustomerSlow => 12,
            Desk::OperatorSlow => 8,
            Desk::Batch | Desk::Operator => 4,
            Desk::Health | Desk::Portal | Desk::CustomerApi => 2,
        }
    }

    pub fn max_body_bytes(self, config: &Config) -> usize {
        match self {
            // A raw payload grows by its escaping.
            Desk::Publish => 2 * config.limits.payload_bytes + (64 << 10),
            Desk::Batch => MAX_BATCH_BYTES,
            Desk::Operator | Desk::OperatorSlow => 1 << 20,
            Desk::Portal | Desk::CustomerApi | Desk::CustomerSlow => 512 << 10,
            Desk::Health => 0,
        }
    }
}

struct Links {
    /// A stack: the link used last has the warmest thread.
    idle: Mutex<Vec<SendRequest<Full<Bytes>>>>,
    waiting: WaitingRoom,
}

pub struct Desks {
    desks: Vec<Links>,
    pub broken: Notify,
}

impl Desks {
    pub async fn new(mut streams: Vec<std::os::unix::net::UnixStream>) -> anyhow::Result<Desks> {
        let mut desks = Vec::new();
        for count in Desk::VARIANTS.iter().map(|desk| desk.link_count()) {
            let mut idle = Vec::new();
            for stream in streams.drain(..count) {
                stream.set_nonblocking(true)?;
                let (link, connection) = Builder::new().handshake(TokioIo::new(UnixStream::from_std(stream)?)).await?;
                tokio::spawn(connection);
                idle.push(link);
            }
            desks.push(Links { idle: Mutex::new(idle), waiting: WaitingRoom::new(count) });
        }
        Ok(Desks { desks, broken: Notify::new() })
    }

    pub async fn exchange(&self, desk: Desk, request: Request<Full<Bytes>>) -> Result<Response<Full<Bytes>>> {
        let overloaded =
            || Error::unavailable("overloaded", "Too many requests are waiting. Nothing was done; try again shortly.");
        let links = &self.desks[desk as usize];
        let patience = if matches!(desk, Desk::Publish | Desk::Batch) { MAX_PUBLISH_WAIT } else { MAX_OTHER_WAIT };
        let _turn = links.waiting.turn(patience).await.ok_or_else(overloaded)?;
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
