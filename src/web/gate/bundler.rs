//! Gives each of its links, as it comes free, all the publishes that are waiting. So none waits for company.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::link::Link;
use crate::domain::error::{Error, Result};
use crate::web::bundle;

type Waiting = (Request<Bytes>, oneshot::Sender<Response<Bytes>>);

pub struct Bundler(mpsc::UnboundedSender<Waiting>);

impl Bundler {
    pub fn start(links: Vec<Link>) -> Bundler {
        let (arrivals, waiting) = mpsc::unbounded_channel();
        let waiting = Arc::new(Mutex::new(waiting));
        for link in links {
            tokio::spawn(carry(link, waiting.clone()));
        }
        Bundler(arrivals)
    }

    /// The desk's waiting room bounds how many call this at once.
    pub async fn exchange(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let (answer, answered) = oneshot::channel();
        self.0.send((request, answer)).ok();
        answered.await.map_err(|_| Error::internal("a publish got no answer from its handler"))
    }
}

async fn carry(mut link: Link, waiting: Arc<Mutex<mpsc::UnboundedReceiver<Waiting>>>) -> Result<()> {
    let mut taken = Vec::new();
    while waiting.lock().await.recv_many(&mut taken, usize::MAX).await > 0 {
        let mut body = Vec::new();
        taken.iter().for_each(|(request, _)| bundle::put_request(&mut body, request));
        let head = Request::builder().method(bundle::METHOD).header(http::header::CONTENT_LENGTH, body.len());
        let reply = link.exchange(head.body(body.into()).map_err(Error::internal)?).await?;
        let mut answers = if reply.status().is_success() { reply.into_body() } else { Bytes::new() };
        for (_, answer) in taken.drain(..) {
            bundle::take_response(&mut answers).map(|response| answer.send(response));
        }
    }
    Ok(())
}
