//! One attempt, taken through its stages: `request`, `signing`, `exchange`, `verdict`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dns::Resolver;
use super::exchange::Client;
use super::job::Job;
use super::payloads::Payloads;
use super::verdict::{self, Verdict};
use super::wire::Fault;
use super::{request, signing};
use crate::clock::Clock;
use crate::config::Config;
use crate::domain::delivery::{Exchange, Lane, OurFault, Outcome};
use crate::domain::failure::{Failure, FailureReason};
use crate::domain::time::Time;
use crate::store::Store;

pub struct Sender {
    pub(super) client: Client,
    config: Arc<Config>,
    payloads: Payloads,
    clock: Arc<dyn Clock>,
}

impl Sender {
    pub fn new(
        config: Arc<Config>,
        resolver: Resolver,
        store: Arc<Store>,
        clock: Arc<dyn Clock>,
    ) -> anyhow::Result<Sender> {
        let payloads = Payloads::new(store, config.delivery.envelope);
        Ok(Sender { client: Client::new(config.clone(), resolver, clock.clone())?, config, payloads, clock })
    }

    pub(super) fn send(&self, job: &Job, lane: Lane) -> Outcome {
        let Job { claim, target } = job;
        let started_at = self.clock.now();
        let expired_through = self.config.expiry.expired_through(&target.app, &target.holds, started_at);
        if lane != Lane::Test && claim.id.created_at() <= expired_through {
            return Outcome::Expired;
        }
        let loan = match self.payloads.borrow(claim) {
            Ok(Some(loan)) => loan,
            // Expunged or deleted this instant, which has closed the delivery too.
            Ok(None) => return Outcome::Deferred { our_fault: None },
            Err(error) => return Outcome::Deferred { our_fault: Some(OurFault::shortage(error)) },
        };
        let started = Instant::now();
        let request = request::build(claim, &loan.payload, &target.endpoint, &self.config.headers)
            .and_then(|request| signing::sign(request, claim, &target.endpoint, &self.config, started_at));
        let exchanged = match request {
            Ok(request) => self.client.exchange(&target.endpoint, &target.connections, request),
            Err(_) => Fault::Unsendable.into(),
        };
        match verdict::judge(exchanged, &target.endpoint, &self.config.delivery, self.clock.now()) {
            Ok(verdict) => self.conclude(job, verdict, started_at, started.elapsed()),
            Err(cause) => Outcome::Deferred { our_fault: Some(cause) },
        }
    }

    pub(super) fn after_panic(&self, job: &Job) -> Outcome {
        let failure = Failure::from(FailureReason::SendFailed)
            .with_detail("The sender met an internal error. If that goes on, tell its operator.");
        self.conclude(job, Verdict { failure: Some(failure), ..Verdict::default() }, self.clock.now(), Duration::ZERO)
    }

    fn conclude(&self, job: &Job, verdict: Verdict, started_at: Time, duration: Duration) -> Outcome {
        let Verdict { status_code, excerpt, retry_after, failure, timed_out, timings } = verdict;
        let exchange = Exchange {
            number: job.claim.attempt_count + 1,
            started_at,
            duration,
            url: job.target.endpoint.profile.url.clone(),
            status_code,
            failure,
            reply: excerpt,
            timings,
        };
        Outcome::Attempted { exchange, ended_at: self.clock.now(), retry_after, timed_out }
    }
}
