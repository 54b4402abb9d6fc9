//! `redial listen`

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};
use http::StatusCode;
use http::request::Parts;
use serde_json::{Map, Value, json};

use super::options::Options;
use super::output::{cell, print};
use super::receiver;
use crate::clock::{Clock, SystemClock};
use crate::domain::names::one_line;
use crate::domain::secret::Secret;

const TOLERANCE_S: u64 = 300;

#[derive(clap::Args)]
pub struct Args {
    /// On 127.0.0.1
    #[arg(long, short, default_value_t = 8072)]
    port: u16,
    /// The endpoint's secret. A request that it does not verify gets 401
    #[arg(long)]
    secret: Option<Secret>,
    /// The status to answer with, to see retries
    #[arg(long, default_value = "200")]
    status: StatusCode,
}

pub fn run(args: Args, options: &Options) -> Result<()> {
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port))
        .with_context(|| format!("cannot listen on port {}", args.port))?;
    eprintln!("Listening on http://{}", socket.local_addr()?);
    let as_json = options.json;
    receiver::serve(socket, move |head, body| {
        let verdict = args.secret.as_ref().map(|secret| verify(secret, &head, &body));
        let signature = match verdict {
            Some(Ok(())) => "valid",
            Some(Err(why)) => why,
            None => "not checked (no --secret)",
        };
        let header = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
        };
        let (headers, body): (Map<String, Value>, _) =
            (head.headers.iter().map(header).collect(), String::from_utf8_lossy(&body));
        let report = if as_json {
            let (method, path) = (head.method.as_str(), head.uri.to_string());
            json!({ "method": method, "path": path, "headers": headers, "body": body, "signature": signature })
                .to_string()
        } else {
            let headers: String = headers.iter().map(|(name, value)| format!("  {name}: {}\n", cell(value))).collect();
            let body: String = body.lines().map(|line| format!("  {}\n", one_line(line))).collect();
            format!("{} {}  signature: {signature}\n{headers}\n{body}", head.method, one_line(&head.uri.to_string()))
        };
        if print(report).is_err() {
            std::process::exit(0);
        }
        (
            if matches!(verdict, Some(Err(_))) { StatusCode::UNAUTHORIZED } else { args.status },
            format!("signature: {signature}\n"),
        )
    })
}

fn verify(secret: &Secret, head: &Parts, body: &[u8]) -> Result<(), &'static str> {
    let header = |name| {
        head.headers.get(name).and_then(|value| value.to_str().ok()).ok_or("INVALID (a webhook-* header is missing)")
    };
    let timestamp_s: i64 =
        header("webhook-timestamp")?.parse().map_err(|_| "INVALID (the timestamp is not a number)")?;
    if !secret.verifies(header("webhook-id")?, timestamp_s, body, header("webhook-signature")?) {
        return Err("INVALID (it does not match this secret)");
    }
    if timestamp_s.abs_diff(SystemClock.now().unix_seconds()) > TOLERANCE_S {
        return Err("INVALID (the timestamp is over 5 minutes off)");
    }
    Ok(())
}
