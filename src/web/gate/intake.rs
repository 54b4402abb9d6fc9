//! One request: read whole within its limits, cleaned, and passed on.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use percent_encoding::{CONTROLS, percent_encode};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::Gate;
use super::desk::Desk;
use crate::domain::error::{Error, ErrorKind, Result};
use crate::web::base_path;

/// Outside the shared budget, so that stalled large uploads cannot shut out ordinary events.
pub const FREE_BODY_BYTES: usize = 16 << 10;
const BODY_SILENCE_LIMIT: Duration = Duration::from_secs(10);
const BODY_LIMIT: Duration = Duration::from_secs(60);
/// Clients that retry at once would otherwise keep the gate too busy with refusals to accept anything.
const SHED_DELAY: Duration = Duration::from_millis(100);
/// The only headers that handlers read.
const PASSED_HEADERS: [&str; 8] =
    ["user-agent", "authorization", "idempotency-key", "cookie", "origin", "sec-fetch-site", "sec-fetch-dest", "host"];

pub(super) async fn answer(gate: &Arc<Gate>, request: Request<Incoming>) -> Response<Full<Bytes>> {
    let (mut head, body) = request.into_parts();
    if let Some(stripped) = base_path::strip(gate.site.engine.config.base_path(), &head.uri) {
        head.uri = stripped;
    }
    let demand = gate.site.demand(head.method.as_str(), head.uri.path().trim_end_matches('/'));
    let desk = Desk::of(&head, demand.class);
    let (body, budget) = match read_body(gate, body, desk.max_body_bytes(&gate.site.engine.config)).await {
        Ok(read) => read,
        Err(error) => {
            let mut response = refusal(error);
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            return response;
        }
    };
    let desk = desk.for_body_of(body.len());
    let app = if desk == Desk::Batch { first_app_in(&body) } else { demand.app };
    let Ok(request) = clean_copy(head, body) else {
        return refusal(Error::new(ErrorKind::Malformed, "bad_request", "The request's target is not a path."));
    };
    // In a task of its own, so that a client who hangs up cannot leave a link in mid-exchange.
    let its_gate = gate.clone();
    let exchange = tokio::spawn(async move {
        let _budget = budget;
        its_gate.links.exchange(desk, app, request).await
    });
    match exchange.await.map_err(Error::internal).flatten() {
        Ok(response) => response.map(Full::new),
        Err(error) => {
            gate.site.engine.metrics.requests_shed.inc();
            tokio::time::sleep(SHED_DELAY).await;
            refusal(error)
        }
    }
}

/// A batch waits under the name of its first event's app. A wrong guess costs only its place, so this does not parse.
fn first_app_in(batch: &[u8]) -> Option<String> {
    let start = &batch[..batch.len().min(FREE_BODY_BYTES)];
    let mut between_quotes = start.split(|byte| *byte == b'"').skip_while(|text| *text != b"app");
    between_quotes.nth(2).map(|name| String::from_utf8_lossy(name).into())
}

async fn read_body(
    gate: &Gate,
    mut body: Incoming,
    limit_bytes: usize,
) -> Result<(Bytes, Option<OwnedSemaphorePermit>)> {
    let too_large = || Error::too_large("The request's body", limit_bytes);
    if body.size_hint().lower() > limit_bytes as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut budget) = (Vec::new(), None::<OwnedSemaphorePermit>);
    let deadline = Instant::now() + BODY_LIMIT;
    while !body.is_end_stream() {
        let frame = timeout_at(deadline.min(Instant::now() + BODY_SILENCE_LIMIT), body.frame()).await;
        let Some(frame) = frame.map_err(|_| {
            Error::new(ErrorKind::TooSlow, "request_timeout", "The request's body did not arrive in time.")
        })?
        else {
            break;
        };
        let frame = frame.map_err(|_| {
            Error::new(ErrorKind::Malformed, "bad_request", "The request's body was cut short or badly framed.")
        })?;
        let Some(data) = frame.data_ref() else { continue };
        let length = bytes.len() + data.len();
        if length > limit_bytes {
            return Err(too_large());
        }
        // Charged as it arrives: a declared length costs a stalled client nothing, and us nothing either.
        let owed = length.saturating_sub(FREE_BODY_BYTES) - budget.as_ref().map_or(0, |paid| paid.num_permits());
        if owed > 0 {
            let paid = gate.body_budget.clone().try_acquire_many_owned(owed as u32);
            let paid = paid.map_err(|_| Error::unavailable("overloaded", "Too many large requests are under way."))?;
            match &mut budget {
                Some(budget) => budget.merge(paid),
                None => budget = Some(paid),
            }
        }
        bytes.extend_from_slice(data);
    }
    Ok((bytes.into(), budget))
}

/// tiny_http drops a connection at the first byte that is not ASCII, so those are percent-encoded.
fn clean_copy(head: http::request::Parts, body: Bytes) -> Result<Request<Bytes>, http::Error> {
    let ascii = |bytes: &[u8]| percent_encode(bytes, CONTROLS).to_string();
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    // Any other method could mean something to the inner connection, as CONNECT does.
    let method =
        Some(head.method.as_str()).filter(|name| ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"].contains(name));
    let mut copy = Request::builder()
        .method(method.unwrap_or("OPTIONS"))
        .uri(ascii(target.as_bytes()))
        .header(CONTENT_LENGTH, body.len());
    for (name, value) in head.headers.iter().filter(|(name, _)| PASSED_HEADERS.contains(&name.as_str())) {
        copy = copy.header(name, ascii(value.as_bytes()));
    }
    copy.body(body)
}

fn refusal(error: Error) -> Response<Full<Bytes>> {
    let refusal = crate::web::http::Response::from(error);
    let builder = refusal
        .headers
        .iter()
        .fold(Response::builder().status(refusal.status), |builder, (name, value)| builder.header(*name, value));
    builder.body(Full::new(refusal.body.into())).expect("our own status and headers are valid")
}
