//! The connections from the gate to the listener, and whose turn it is to use one.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use strum::VariantArray;
use tokio::net::UnixStream;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::desk::Desk;
use super::waiting_room::WaitingRoom;
use crate::domain::error::{Error, Result};

struct DeskLinks {
    /// A stack: the link used last has the warmest thread.
    idle: Mutex<Vec<SendRequest<Full<Bytes>>>>,
    shared_room: WaitingRoom,
    /// An app's requests wait here first. So the shared room holds only a few of any app, however many it sends.
    app_rooms: Mutex<HashMap<String, Arc<WaitingRoom>>>,
}

pub struct Links {
    /// In the order of `Desk`.
    desks: Vec<DeskLinks>,
    pub broken: Notify,
}

fn overloaded() -> Error {
    Error::unavailable("overloaded", "Too many requests are waiting. Nothing was done; try again shortly.")
}

impl Links {
    pub async fn new(mut streams: Vec<std::os::unix::net::UnixStream>) -> anyhow::Result<Links> {
        let mut desks = Vec::new();
        for count in Desk::VARIANTS.iter().map(|desk| desk.size().in_all) {
            let mut idle = Vec::new();
            for stream in streams.drain(..count) {
                stream.set_nonblocking(true)?;
                let (link, connection) = Builder::new().handshake(TokioIo::new(UnixStream::from_std(stream)?)).await?;
                tokio::spawn(connection);
                idle.push(link);
            }
            desks.push(DeskLinks {
                idle: idle.into(),
                shared_room: WaitingRoom::new(count),
                app_rooms: Mutex::default(),
            });
        }
        Ok(Links { desks, broken: Notify::new() })
    }

    /// Not to be cancelled.
    pub async fn exchange(
        &self,
        desk: Desk,
        app: Option<String>,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Full<Bytes>>> {
        let deadline = Instant::now() + desk.patience();
        let Some(app) = app else { return self.exchange_in_turn(desk, deadline, request).await };
        let rooms = &self.desks[desk as usize].app_rooms;
        let room =
            rooms.lock().entry(app.clone()).or_insert_with(|| WaitingRoom::new(desk.size().per_app).into()).clone();
        let response = match room.turn(desk.patience()).await {
            Some(_turn) => self.exchange_in_turn(desk, deadline, request).await,
            None => Err(overloaded()),
        };
        drop(room);
        let mut rooms = rooms.lock();
        if rooms.get(&app).is_some_and(|room| Arc::strong_count(room) == 1) {
            rooms.remove(&app);
        }
        response
    }

    async fn exchange_in_turn(
        &self,
        desk: Desk,
        deadline: Instant,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Full<Bytes>>> {
        let links = &self.desks[desk as usize];
        // Not less than this: a wait that ends in vain at once would teach the room that it can serve nobody.
        let patience = deadline.duration_since(Instant::now()).max(desk.patience() / 2);
        let _turn = links.shared_room.turn(patience).await.ok_or_else(overloaded)?;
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
