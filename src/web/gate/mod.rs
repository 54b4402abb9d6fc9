//! Owns the public socket, because tiny_http must not face clients. It reads each request whole, under limits and
//! deadlines, and hands a clean copy to the listener. `docs/architecture.md` says why.

mod bundler;
mod connection;
mod desk;
mod intake;
mod link;
mod links;
mod waiting_room;

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore, watch};

pub use self::desk::link_count;
use self::links::Links;
use super::Site;

const MAX_CONNECTIONS: u64 = 4096;
/// All request bodies in memory, beyond the first `intake::FREE_BODY_BYTES` of each.
const BODY_BUDGET_BYTES: usize = 64 << 20;
const AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(50);
const LISTEN_BACKLOG: i32 = 4096;

struct Gate {
    site: Arc<Site>,
    links: Links,
    body_budget: Arc<Semaphore>,
    free_connections: Arc<Semaphore>,
    max_connections: usize,
    draining: watch::Sender<bool>,
}

impl Gate {
    /// Connections are retired by a reply that says so. Closing one silently could lose a request on its way.
    fn wants_connections_back(&self) -> bool {
        *self.draining.borrow() || self.free_connections.available_permits() < self.max_connections / 8
    }
}

/// Serves until `stop` is notified and the requests under way are answered.
pub fn run(socket: std::net::TcpListener, links: Vec<UnixStream>, site: Arc<Site>, stop: &Notify) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    runtime.block_on(async {
        socket.set_nonblocking(true)?;
        rustix::net::listen(&socket, LISTEN_BACKLOG)?;
        let socket = TcpListener::from_std(socket)?;
        // Clients must leave descriptors for deliveries.
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_connections = MAX_CONNECTIONS.min(descriptors / 4) as usize;
        let drain_limit = site.engine.config.delivery.timeout + Duration::from_secs(5);
        let gate = Arc::new(Gate {
            site,
            links: Links::new(links).await?,
            body_budget: Arc::new(Semaphore::new(BODY_BUDGET_BYTES)),
            free_connections: Arc::new(Semaphore::new(max_connections)),
            max_connections,
            draining: watch::Sender::new(false),
        });
        tokio::select! {
            result = accept(socket, &gate) => result?,
            () = gate.links.broken.notified() => anyhow::bail!("an internal connection broke"),
            () = stop.notified() => {}
        }
        gate.draining.send_replace(true);
        tokio::time::timeout(drain_limit, gate.free_connections.acquire_many(max_connections as u32)).await.ok();
        Ok(())
    })
}

async fn accept(socket: TcpListener, gate: &Arc<Gate>) -> Result<()> {
    let mut was_failing = false;
    loop {
        let place = gate.free_connections.clone().acquire_owned().await?;
        let accepted = socket.accept().await;
        let is_failing = accepted.is_err();
        match accepted {
            Ok((stream, _)) => drop(tokio::spawn(connection::serve(stream, gate.clone(), place))),
            Err(error) => {
                if !was_failing {
                    tracing::warn!(%error, "cannot accept connections for now");
                }
                tokio::time::sleep(AFTER_ACCEPT_ERROR).await;
            }
        }
        was_failing = is_failing;
    }
}
