//! Several publishes as one request from the gate to the listener, and their answers as one reply. Waking three threads
//! for each would cost more than storing it.

use bytes::{Buf, BufMut, Bytes};

use super::http::{Request, Response};

/// The gate passes on no client's request with this method.
pub const METHOD: &str = "BUNDLE";

type Headers = Vec<(String, String)>;

/// Each is its target or its status, its headers, and its body.
fn put_message<'a>(
    bundle: &mut Vec<u8>,
    start: &[u8],
    headers: impl Iterator<Item = (&'a str, &'a [u8])>,
    body: &[u8],
) {
    let mut put = |part: &[u8]| {
        bundle.put_u32(part.len() as u32);
        bundle.put_slice(part);
    };
    put(start);
    for (name, value) in headers {
        put(name.as_bytes());
        put(value);
    }
    put(b"");
    put(body);
}

fn take_message(bundle: &mut Bytes) -> Option<(String, Headers, Bytes)> {
    let mut take = || {
        let length = bundle.try_get_u32().ok()? as usize;
        (length <= bundle.len()).then(|| bundle.split_to(length))
    };
    let as_text = |part: Bytes| String::from_utf8_lossy(&part).into_owned();
    let start = as_text(take()?);
    let mut headers = Headers::new();
    while let Some(name) = Some(take()?).filter(|name| !name.is_empty()) {
        headers.push((as_text(name), as_text(take()?)));
    }
    Some((start, headers, take()?))
}

pub fn put_request(bundle: &mut Vec<u8>, request: &http::Request<Bytes>) {
    let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
    let headers = request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    put_message(bundle, target.as_bytes(), headers, request.body());
}

pub fn take_request(bundle: &mut Bytes) -> Option<Request> {
    let (target, headers, body) = take_message(bundle)?;
    Some(Request::new("POST", &target, headers, body.to_vec()))
}

pub fn put_response(bundle: &mut Vec<u8>, response: &Response) {
    let headers = response.headers.iter().map(|(name, value)| (*name, value.as_bytes()));
    put_message(bundle, response.status.to_string().as_bytes(), headers, &response.body);
}

pub fn take_response(bundle: &mut Bytes) -> Option<http::Response<Bytes>> {
    let (status, headers, body) = take_message(bundle)?;
    let head = http::Response::builder().status(status.as_str());
    headers.into_iter().fold(head, |head, (name, value)| head.header(name, value)).body(body).ok()
}
