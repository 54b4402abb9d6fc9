//! The connections from the gate to the listener, and whose turn it is to use one.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use strum::VariantArray;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::bundler::Bundler;
use super::desk::Desk;
use super::link::Link;
use super::waiting_room::WaitingRoom;
use crate::domain::error::{Error, Result};

enum Carrier {
    /// The idle links, as a stack: the one used last has the warmest thread.
    Singly(Mutex<Vec<Link>>),
    InBundles(Bundler),
}

struct DeskLinks {
    carrier: Carrier,
    shared_room: WaitingRoom,
    /// An app's requests wait here first. So the shared room holds only a few of any app, however many it sends.
    app_rooms: Mutex<HashMap<String, Arc<WaitingRoom>>>,
}

pub struct Links {
    /// In the order of `Desk`.
    desks: Vec<DeskLinks>,
    pub broken: Arc<Notify>,
}

fn overloaded() -> Error {
    Error::unavailable("overloaded", "Too many requests are waiting. Nothing was done; try again shortly.")
}

impl Links {
    pub async fn new(mut streams: Vec<std::os::unix::net::UnixStream>) -> anyhow::Result<Links> {
        let mut desks = Vec::new();
        let broken = Arc::<Notify>::default();
        for desk in Desk::VARIANTS {
            let mut links = Vec::new();
            for stream in streams.drain(..desk.link_count()) {
                links.push(Link::over(stream, broken.clone()).await?);
            }
            desks.push(DeskLinks {
                carrier: if *desk == Desk::Publish {
                    Carrier::InBundles(Bundler::start(links))
                } else {
                    Carrier::Singly(links.into())
                },
                shared_room: WaitingRoom::new(desk.size().in_all),
                app_rooms: Mutex::default(),
            });
        }
        Ok(Links { desks, broken })
    }

    /// Not to be cancelled.
    pub async fn exchange(&self, desk: Desk, app: Option<String>, request: Request<Bytes>) -> Result<Response<Bytes>> {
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
        request: Request<Bytes>,
    ) -> Result<Response<Bytes>> {
        let links = &self.desks[desk as usize];
        // Not less than this: a wait that ends in vain at once would teach the room that it can serve nobody.
        let patience = deadline.duration_since(Instant::now()).max(desk.patience() / 2);
        let _turn = links.shared_room.turn(patience).await.ok_or_else(overloaded)?;
        let idle = match &links.carrier {
            Carrier::InBundles(bundler) => return bundler.exchange(request).await,
            Carrier::Singly(idle) => idle,
        };
        let mut link = idle.lock().pop().ok_or_else(overloaded)?;
        let response = link.exchange(request).await?;
        idle.lock().push(link);
        Ok(response)
    }
}
