//! One connection from the gate to the listener.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tokio::sync::Notify;

use crate::domain::error::{Error, Result};

pub struct Link {
    sender: SendRequest<Full<Bytes>>,
    broken: Arc<Notify>,
}

impl Link {
    /// `broken` is notified if it ever fails.
    pub async fn over(stream: std::os::unix::net::UnixStream, broken: Arc<Notify>) -> anyhow::Result<Link> {
        stream.set_nonblocking(true)?;
        let (sender, connection) = Builder::new().handshake(TokioIo::new(UnixStream::from_std(stream)?)).await?;
        tokio::spawn(connection);
        Ok(Link { sender, broken })
    }

    pub async fn exchange(&mut self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let exchange = async {
            self.sender.ready().await?;
            let (mut head, body) = self.sender.send_request(request.map(Full::new)).await?.into_parts();
            head.headers.remove(http::header::SERVER);
            Ok::<_, hyper::Error>(Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        exchange.await.map_err(|error| {
            self.broken.notify_one();
            Error::internal(format!("an internal connection broke: {error}"))
        })
    }
}
