//! Stage 3 of an attempt: the request goes out and the reply comes back. The only stage that waits.

use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Context;
use ureq::Agent;

use super::buffers::MAX_INPUT_BYTES;
use super::connection::{Dialer, Fault, Network, ResolveWhenDialling};
use super::dns::Resolver;
use super::request::Request;
use crate::config::Config;
use crate::domain::endpoint::Endpoint;

pub const MAX_REPLY_BYTES: usize = 65_536;
const MAX_KEPT_CONNECTIONS: usize = 1024;
const MAX_IDLE_AGE: Duration = Duration::from_secs(30);

/// What came back, not yet judged.
pub struct Reply {
    pub status_code: u16,
    pub retry_after: Option<String>,
    pub body: Vec<u8>,
    /// Why the body ended early, if it did.
    pub unfinished: Option<ureq::Error>,
}

/// One endpoint's kept connections. It takes no room until the first request.
#[derive(Default)]
pub struct Connections(OnceLock<Box<Agent>>);

pub struct Client {
    network: Arc<Network>,
    agent_config: ureq::config::Config,
}

impl Client {
    pub fn new(config: Arc<Config>, resolver: Resolver) -> anyhow::Result<Client> {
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
            .max_response_header_size(MAX_INPUT_BYTES - 1)
            .max_idle_connections(config.delivery.max_per_endpoint)
            .max_idle_connections_per_host(config.delivery.max_per_endpoint)
            .max_idle_age(MAX_IDLE_AGE)
            .build();
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_kept = MAX_KEPT_CONNECTIONS.min((descriptors / 4) as usize);
        let network = Network { config, resolver, tls: Arc::new(tls), open_count: 0.into(), max_kept };
        Ok(Client { network: Arc::new(network), agent_config })
    }

    fn agent_for(&self, endpoint: &Endpoint) -> Agent {
        let dialer = Dialer { network: self.network.clone(), app_id: endpoint.app_id };
        Agent::with_parts(self.agent_config.clone(), dialer, ResolveWhenDialling)
    }

    pub fn has_many_connections(&self) -> bool {
        self.network.open_count.load(Relaxed) > self.network.max_kept * 3 / 4
    }

    /// A kept connection that the peer had closed costs no attempt: the request is repeated on a new one.
    pub fn exchange(&self, endpoint: &Endpoint, kept: &Connections, request: &Request) -> Result<Reply, ureq::Error> {
        let agent = kept.0.get_or_init(|| self.agent_for(endpoint).into());
        let started = Instant::now();
        let response = match agent.run(post(request)?) {
            Err(ureq::Error::Other(fault)) if matches!(fault.downcast_ref(), Some(Fault::Stale)) => {
                let time_left = self.network.config.delivery.timeout.saturating_sub(started.elapsed());
                let repeat = agent.configure_request(post(request)?);
                agent.run(repeat.timeout_global(Some(time_left)).max_idle_age(Duration::ZERO).build())
            }
            response => response,
        };
        response.map(|response| self.read(response))
    }

    fn read(&self, response: http::Response<ureq::Body>) -> Reply {
        let (head, unread) = response.into_parts();
        // Where it matters, one byte more tells a reply of exactly the limit from a longer one.
        let limit_bytes = MAX_REPLY_BYTES as u64 + u64::from(self.network.config.delivery.strict_reply);
        let mut body = Vec::new();
        let unfinished = unread.into_reader().take(limit_bytes).read_to_end(&mut body).err().map(ureq::Error::from);
        let retry_after = head.headers.get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        Reply { status_code: head.status.as_u16(), retry_after: retry_after.map(String::from), body, unfinished }
    }
}

fn post(request: &Request) -> Result<http::Request<&[u8]>, http::Error> {
    let mut post = http::Request::post(&request.url).body(&request.body[..])?;
    *post.headers_mut() = request.headers.clone();
    Ok(post)
}

pub fn crypto_provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
