//! Stage 4 of an attempt: what came back, judged and put into words. Pure.

use std::io;
use std::time::Duration;

use super::connection::Fault;
use super::exchange::{MAX_REPLY_BYTES, Reply};
use crate::config::DeliveryConfig;
use crate::domain::credentials::Credentials;
use crate::domain::failure::{Failure, FailureReason};
use crate::domain::masking;
use crate::domain::time::Time;

const KEPT_REPLY_CHARS: usize = 2000;

#[derive(Default)]
pub struct Verdict {
    pub status_code: Option<u16>,
    /// The start of the reply, with the endpoint's credentials masked.
    pub excerpt: String,
    pub retry_after: Option<Duration>,
    pub failure: Option<Failure>,
    pub timed_out: bool,
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Verdict {
        Verdict { timed_out: failure.reason == FailureReason::Timeout, failure: Some(failure), ..Verdict::default() }
    }
}

/// The error is what we ourselves lacked, for which the endpoint is not judged.
pub fn judge(
    exchanged: Result<Reply, ureq::Error>,
    credentials: &Credentials,
    config: &DeliveryConfig,
    now: Time,
) -> Result<Verdict, String> {
    match exchanged {
        Ok(reply) => Ok(judge_reply(reply, credentials, config, now)),
        Err(error) => explain(error, config.timeout).map(Verdict::from),
    }
}

fn judge_reply(reply: Reply, credentials: &Credentials, config: &DeliveryConfig, now: Time) -> Verdict {
    let timed_out = reply.unfinished.as_ref().is_some_and(is_timeout);
    let flaw = match reply.unfinished {
        _ if reply.body.len() > MAX_REPLY_BYTES => Some(FailureReason::ReplyTooLarge.into()),
        Some(_) if timed_out => Some(Failure::timeout(config.timeout)),
        Some(_) => Some(Failure::from(FailureReason::ConnectionFailed).with_detail("the reply was cut short")),
        None => None,
    };
    // Masked before it is cut, or the cut could leave the start of a credential.
    let masked = masking::mask(&String::from_utf8_lossy(&reply.body), &credentials.texts());
    Verdict {
        status_code: Some(reply.status_code),
        excerpt: masked.chars().take(KEPT_REPLY_CHARS).collect(),
        retry_after: reply.retry_after.and_then(|text| parse_retry_after(text.trim(), now)),
        failure: Failure::of_status(reply.status_code).or(flaw.filter(|_| config.strict_reply)),
        timed_out,
    }
}

fn parse_retry_after(text: &str, now: Time) -> Option<Duration> {
    let until_date = || Some(Time::from(httpdate::parse_http_date(text).ok()?).since(now));
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

fn explain(error: ureq::Error, time_limit: Duration) -> Result<Failure, String> {
    let timeout = || Failure::timeout(time_limit);
    let broken = |detail: String| Failure::from(FailureReason::ConnectionFailed).with_detail(detail);
    Ok(match error {
        _ if is_timeout(&error) => timeout(),
        ureq::Error::Io(error) => broken(describe(&error)),
        ureq::Error::Other(fault) => match fault.downcast_ref() {
            Some(Fault::Ours(cause)) => return Err(cause.clone()),
            Some(Fault::HostNotFound) => Failure::from(FailureReason::HostNotFound).before_connecting(),
            Some(Fault::Blocked) => FailureReason::AddressBlocked.into(),
            Some(Fault::ConnectTimedOut) => timeout().with_detail("no connection came about").before_connecting(),
            Some(Fault::Unreachable(error)) => broken(describe(error)).before_connecting(),
            Some(Fault::Tls(error)) if error.kind() == io::ErrorKind::TimedOut => {
                timeout().with_detail("the TLS handshake stalled")
            }
            Some(Fault::Tls(error)) => broken(format!("TLS failed: {}", describe(error))),
            Some(Fault::Stale) | None => broken(describe(&io::ErrorKind::UnexpectedEof.into())),
        },
        other => Failure::from(FailureReason::SendFailed).with_detail(other),
    })
}

fn is_timeout(error: &ureq::Error) -> bool {
    matches!(error, ureq::Error::Timeout(_))
        || matches!(error, ureq::Error::Io(error) if error.kind() == io::ErrorKind::TimedOut)
}

/// Names no address: a certificate can list internal ones.
fn describe(error: &io::Error) -> String {
    use rustls::CertificateError::{Expired, ExpiredContext, NotValidForName, NotValidForNameContext, UnknownIssuer};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(flaw)) => match flaw {
            Expired | ExpiredContext { .. } => "the certificate has expired".into(),
            NotValidForName | NotValidForNameContext { .. } => "the certificate is for another host name".into(),
            UnknownIssuer => {
                "the certificate's issuer is unknown: it is self-signed, or the chain is incomplete".into()
            }
            other => format!("the certificate is not valid: {other}"),
        },
        Some(other) => other.to_string(),
        None if error.kind() == io::ErrorKind::UnexpectedEof => "the connection was closed without a reply".into(),
        None => error.kind().to_string(),
    }
}
