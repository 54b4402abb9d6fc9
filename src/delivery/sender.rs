//! One attempt: sign the request, send it, and put what came back into words.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Context;
use http::header::{CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use ureq::Agent;

use super::connection::{Dialer, Fault, INPUT_BUFFER_BYTES, Network, ResolveWhenDialling};
use super::dns::Resolver;
use super::job::Job;

use crate::clock::Clock;
use crate::config::Config;
use crate::domain::delivery::{Exchange, Lane, Outcome};
use crate::domain::endpoint::Endpoint;
use crate::domain::event::{JSON_CONTENT_TYPE, Payload};
use crate::domain::failure::{Failure, FailureReason};
use crate::domain::time::Time;
use crate::store::Store;

const MAX_REPLY_BYTES: usize = 65_536;
const KEPT_REPLY_CHARS: usize = 2000;
const MAX_KEPT_CONNECTIONS: usize = 1024;

#[derive(Default)]
struct Reply {
    status_code: Option<u16>,
    text: String,
    retry_after: Option<Duration>,
    failure: Option<Failure>,
    timed_out: bool,
}

pub struct Sender {
    network: Arc<Network>,
    agent_config: ureq::config::Config,
    store: Arc<Store>,

    clock: Arc<dyn Clock>,
}

impl Sender {
    pub fn new(
        config: Arc<Config>,
        resolver: Resolver,
        store: Arc<Store>,

        clock: Arc<dyn Clock>,
    ) -> anyhow::Result<Sender> {
        let mut roots = rustls::RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.into() };
        for root in config.network.extra_roots()? {
            roots.add(root).context("network.ca_file holds an unusable certificate")?;
        }
        let tls = rustls::ClientConfig::builder_with_provider(crypto_provider());
        let tls = tls.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
        let agent_config = Agent::config_builder()
            // A proxy from the environment would carry requests past the address guard.
            .proxy(None)
            .max_redirects(0)
            .max_redirects_will_error(false)
            .http_status_as_error(false)
            .timeout_global(Some(config.delivery.timeout))
            .max_response_header_size(INPUT_BUFFER_BYTES - 1)
            .max_idle_connections(config.delivery.max_per_endpoint)
            .max_idle_connections_per_host(config.delivery.max_per_endpoint)
            .max_idle_age(Duration::from_secs(30))
            .build();
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_kept = MAX_KEPT_CONNECTIONS.min((descriptors / 4) as usize);
        let network = Network { config, resolver, tls: Arc::new(tls), open_count: 0.into(), max_kept };
        Ok(Sender { network: Arc::new(network), agent_config, store, clock })
    }

    /// Each endpoint has its own, and so its own pool of connections.
    pub(super) fn agent_for(&self, endpoint: &Endpoint) -> Agent {
        Agent::with_parts(
            self.agent_config.clone(),
            Dialer { network: self.network.clone(), app_id: endpoint.app_id },
            ResolveWhenDialling,
        )
    }

    pub(super) fn has_many_connections(&self) -> bool {
        self.network.open_count.load(Relaxed) > self.network.max_kept * 3 / 4
    }

    pub(super) fn send(&self, job: &Job, lane: Lane) -> Outcome {
        let (config, claim, started_at) = (&self.network.config, &job.claim, self.clock.now());
        if lane != Lane::Test
            && claim.id.created_at() <= config.expiry.expired_through(&job.target.app, &job.target.holds, started_at)
        {
            return Outcome::Expired;
        }
        let payload = match claim
            .payload
            .clone()
            .map_or_else(|| self.store.read(|db| db.payload(claim.event_id)), |read| Ok(Some(read)))
        {
            Ok(Some(payload)) if config.delivery.envelope => payload.in_envelope(claim.event_id, &claim.event_type),
            Ok(Some(payload)) => payload,
            // Expunged or deleted this instant, which has closed the delivery too.
            Ok(None) => return Outcome::Deferred { our_fault: None },
            Err(error) => return Outcome::Deferred { our_fault: Some(error.to_string()) },
        };
        let started = Instant::now();
        let response = match self.post(job, &payload, started_at, None) {
            Err(ureq::Error::Other(fault)) if matches!(fault.downcast_ref(), Some(Fault::Stale)) => {
                self.post(job, &payload, started_at, Some(config.delivery.timeout.saturating_sub(started.elapsed())))
            }
            response => response,
        };
        let reply = match response.map(|response| self.read_reply(response)) {
            Ok(reply) => reply,
            Err(error) => match self.explain(error) {
                Ok(failure) => Reply {
                    timed_out: failure.reason == FailureReason::Timeout,
                    failure: Some(failure),
                    ..Reply::default()
                },
                Err(cause) => return Outcome::Deferred { our_fault: Some(cause) },
            },
        };
        self.conclude(job, reply, started_at, started.elapsed())
    }

    pub(super) fn after_panic(&self, job: &Job) -> Outcome {
        let failure = Failure::from(FailureReason::SendFailed).with_detail("internal error in the sender");
        self.conclude(job, Reply { failure: Some(failure), ..Reply::default() }, self.clock.now(), Duration::ZERO)
    }

    fn conclude(&self, job: &Job, reply: Reply, started_at: Time, duration: Duration) -> Outcome {
        let exchange = Exchange {
            number: job.claim.attempt_count + 1,
            started_at,
            duration,
            url: job.target.endpoint.profile.url.clone(),
            status_code: reply.status_code,
            failure: reply.failure,
            reply: reply.text,
        };
        Outcome::Attempted {
            exchange,
            ended_at: self.clock.now(),
            retry_after: reply.retry_after,
            timed_out: reply.timed_out,
        }
    }

    /// With `time_left`, this is the repeat after a stale connection, and goes over a new one.
    fn post(
        &self,
        job: &Job,
        payload: &Payload,
        now: Time,
        time_left: Option<Duration>,
    ) -> Result<http::Response<ureq::Body>, ureq::Error> {
        let mut request = http::Request::post(&job.target.endpoint.profile.url).body(&payload.body[..])?;
        *request.headers_mut() = self.headers(job, payload, now)?;
        let agent = &job.target.agent;
        match time_left {
            Some(_) => agent
                .run(agent.configure_request(request).timeout_global(time_left).max_idle_age(Duration::ZERO).build()),
            None => agent.run(request),
        }
    }

    fn headers(&self, job: &Job, payload: &Payload, now: Time) -> Result<HeaderMap, http::Error> {
        let (rules, claim, endpoint) = (&self.network.config.headers, &job.claim, &job.target.endpoint);
        let mut headers = HeaderMap::with_capacity(12);
        for (name, value) in endpoint.headers.iter() {
            headers.insert(name.parse::<HeaderName>()?, value.parse()?);
        }
        headers.insert(USER_AGENT, rules.user_agent.clone());
        headers.insert(CONTENT_TYPE, payload.content_type.as_deref().unwrap_or(JSON_CONTENT_TYPE).parse()?);
        let id = claim.event_id.to_string();
        let signed: [(_, &[HeaderName], HeaderValue); 5] = [
            ("webhook-id", &rules.id, id.parse()?),
            ("webhook-timestamp", &rules.timestamp, now.unix_seconds().into()),
            ("webhook-signature", &rules.signature, endpoint.secrets.sign(&id, now, &payload.body).try_into()?),
            ("webhook-attempt", &rules.attempt, (claim.attempt_count + 1).into()),
            ("webhook-event-type", &[], claim.event_type.parse()?),
        ];
        for (name, more_names, value) in signed {
            for name in more_names {
                headers.insert(name, value.clone());
            }
            headers.insert(name, value);
        }
        Ok(headers)
    }

    fn read_reply(&self, response: http::Response<ureq::Body>) -> Reply {
        let delivery = &self.network.config.delivery;
        let (head, body) = response.into_parts();
        let mut bytes = Vec::new();
        // Where it matters, one byte more tells a reply of exactly the limit from a longer one.
        let unfinished = body
            .into_reader()
            .take(MAX_REPLY_BYTES as u64 + u64::from(delivery.strict_reply))
            .read_to_end(&mut bytes)
            .err()
            .map(ureq::Error::from);
        let timed_out = unfinished.as_ref().is_some_and(is_timeout);
        let flaw = match unfinished {
            _ if bytes.len() > MAX_REPLY_BYTES => Some(FailureReason::ReplyTooLarge.into()),
            Some(_) if timed_out => Some(Failure::timeout(delivery.timeout)),
            Some(_) => Some(Failure::from(FailureReason::ConnectionFailed).with_detail("the reply was cut short")),
            None => None,
        };
        bytes.truncate(4 * KEPT_REPLY_CHARS);
        Reply {
            status_code: Some(head.status.as_u16()),
            text: String::from_utf8_lossy(&bytes).chars().take(KEPT_REPLY_CHARS).collect(),
            retry_after: head
                .headers
                .get(RETRY_AFTER)
                .and_then(|value| self.parse_retry_after(value.to_str().ok()?.trim())),
            failure: Failure::of_status(head.status.as_u16()).or(flaw.filter(|_| delivery.strict_reply)),
            timed_out,
        }
    }

    fn parse_retry_after(&self, text: &str) -> Option<Duration> {
        let until_date = || Some(Time::from(httpdate::parse_http_date(text).ok()?).since(self.clock.now()));
        text.parse().ok().map(Duration::from_secs).or_else(until_date)
    }

    /// The endpoint's failure, or else what we ourselves lacked.
    fn explain(&self, error: ureq::Error) -> Result<Failure, String> {
        let timeout = || Failure::timeout(self.network.config.delivery.timeout);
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
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but lettre and the receipts use it too, and it builds fast"
)]
pub fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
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
