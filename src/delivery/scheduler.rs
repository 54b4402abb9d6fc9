//! Decides which request goes next. Pure: no threads, no I/O, the time passed in.
//!
//! A request that will hang looks like any other, so endpoints are kept apart by rule:
//!
//! - An endpoint's first request in flight needs only a free worker. All further ones share one allowance, a quarter
//!   of the workers.
//! - After a timeout an endpoint gets one request at a time, until it answers.
//! - The endpoint with the fewest in flight goes first, then the one that has waited longest.
//!
//! So an idle endpoint is served at once while fewer endpoints than three quarters of `max_workers` are busy.
//! Its weakness: hanging endpoints can use up the allowance until their first timeout, and meanwhile every healthy
//! endpoint is down to one request at a time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use crate::domain::delivery::Lane;
use crate::domain::ids::EndpointId;

/// How long an endpoint rests after we lacked the means to call it.
const DEFERRAL: Duration = Duration::from_millis(500);
/// A throttled request that starts this late does not push the following ones back.
const THROTTLE_SLACK: Duration = Duration::from_millis(5);

/// What a finished request says about its endpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    Answered,
    TimedOut,
    /// It failed quickly, or was never sent.
    Unknown,
    Deferred,
}

#[derive(Clone, Copy)]
enum Place {
    Runnable(usize),
    Resting(Instant),
}

struct Flow<Job> {
    ready: [VecDeque<Job>; Lane::ALL.len()],
    in_flight: usize,
    bulk_in_flight: usize,
    slowed: bool,
    /// Between requests, from the throttle.
    gap: Duration,
    not_before: Option<Instant>,
    /// Lower has waited longer.
    ticket: u64,
    place: Option<Place>,
}

impl<Job> Flow<Job> {
    fn next_lane(&self, max_per_endpoint: usize) -> Option<Lane> {
        let lane = Lane::ALL.into_iter().find(|lane| !self.ready[*lane as usize].is_empty())?;
        let limit = if self.slowed && lane != Lane::Test { 1 } else { max_per_endpoint };
        // A bulk replay leaves slots free for new events.
        let bulk_is_full = lane == Lane::Bulk && self.bulk_in_flight >= max_per_endpoint.div_ceil(2);
        (self.in_flight < limit && !bulk_is_full).then_some(lane)
    }
}

pub struct Scheduler<Job> {
    flows: HashMap<EndpointId, Flow<Job>>,
    /// By requests in flight (0 for a test), then ticket.
    runnable: BTreeSet<(usize, u64, EndpointId)>,
    resting: BTreeSet<(Instant, EndpointId)>,
    max_per_endpoint: usize,
    max_workers: usize,
    in_flight: usize,
    /// Requests in flight beyond each endpoint's first.
    extra_in_flight: usize,
    ready_count: usize,
    last_ticket: u64,
}

impl<Job> Scheduler<Job> {
    pub fn new(max_per_endpoint: usize, max_workers: usize) -> Self {
        let (flows, runnable, resting) = Default::default();
        Scheduler {
            flows,
            runnable,
            resting,
            max_per_endpoint,
            max_workers,
            in_flight: 0,
            extra_in_flight: 0,
            ready_count: 0,
            last_ticket: 0,
        }
    }

    pub fn add(&mut self, id: EndpointId, lane: Lane, jobs: Vec<Job>, throttle_per_s: Option<u32>, now: Instant) {
        self.ready_count += jobs.len();
        self.last_ticket += 1;
        let ticket = self.last_ticket;
        self.change(id, now, |flow| {
            if flow.ready.iter().all(VecDeque::is_empty) {
                flow.ticket = ticket;
            }
            flow.gap = throttle_per_s.map_or(Duration::ZERO, |per_s| Duration::from_secs(1) / per_s.max(1));
            flow.ready[lane as usize].extend(jobs);
        });
    }

    pub fn has_runnable(&self) -> bool {
        let allowance = self.max_workers / 4;
        self.in_flight < self.max_workers
            && self.runnable.first().is_some_and(|(rank, ..)| *rank == 0 || self.extra_in_flight < allowance)
    }

    pub fn start(&mut self, now: Instant) -> Option<(EndpointId, Lane, Job)> {
        self.end_rests(now);
        let &(_, _, id) = self.runnable.first().filter(|_| self.has_runnable())?;
        self.last_ticket += 1;
        let (ticket, max_per_endpoint) = (self.last_ticket, self.max_per_endpoint);
        let (lane, job, is_extra) = self.change(id, now, |flow| {
            let lane = flow.next_lane(max_per_endpoint)?;
            let job = flow.ready[lane as usize].pop_front()?;
            flow.in_flight += 1;
            flow.bulk_in_flight += usize::from(lane == Lane::Bulk);
            flow.ticket = ticket;
            if lane != Lane::Test && !flow.gap.is_zero() {
                flow.not_before =
                    Some(flow.not_before.filter(|at| now < *at + THROTTLE_SLACK).unwrap_or(now) + flow.gap);
            }
            Some((lane, job, flow.in_flight > 1))
        })?;
        self.ready_count -= 1;
        self.in_flight += 1;
        self.extra_in_flight += usize::from(is_extra);
        Some((id, lane, job))
    }

    pub fn finish(&mut self, id: EndpointId, lane: Lane, pace: Pace, now: Instant) {
        let was_extra = self.change(id, now, |flow| {
            flow.in_flight -= 1;
            flow.bulk_in_flight -= usize::from(lane == Lane::Bulk);
            match pace {
                Pace::Answered => flow.slowed = false,
                Pace::TimedOut => flow.slowed = true,
                Pace::Deferred => flow.not_before = flow.not_before.max(Some(now + DEFERRAL)),
                Pace::Unknown => {}
            }
            flow.in_flight > 0
        });
        self.in_flight -= 1;
        self.extra_in_flight -= usize::from(was_extra);
    }

    /// Takes back the jobs that have not started.
    pub fn withdraw(&mut self, id: EndpointId, now: Instant) -> Vec<Job> {
        let jobs: Vec<Job> = self.change(id, now, |flow| flow.ready.iter_mut().flat_map(std::mem::take).collect());
        self.ready_count -= jobs.len();
        jobs
    }

    /// Drops what is remembered of an endpoint that no longer exists.
    pub fn forget(&mut self, id: EndpointId, now: Instant) {
        self.change(id, now, |flow| flow.slowed = false);
    }

    pub fn end_rests(&mut self, now: Instant) {
        while let Some(&(_, id)) = self.resting.first().filter(|(until, _)| *until <= now) {
            self.change(id, now, |_| {});
        }
    }

    pub fn next_rest_end(&self) -> Option<Instant> {
        self.resting.first().map(|(until, _)| *until)
    }

    pub fn endpoints(&self) -> Vec<EndpointId> {
        self.flows.keys().copied().collect()
    }

    pub fn ready_in(&self, id: EndpointId, lane: Lane) -> usize {
        self.flows.get(&id).map_or(0, |flow| flow.ready[lane as usize].len())
    }

    pub fn is_slowed(&self, id: EndpointId) -> bool {
        self.flows.get(&id).is_some_and(|flow| flow.slowed)
    }

    pub fn ready_count(&self) -> usize {
        self.ready_count
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Every change to a flow goes through here, which files the flow where it now belongs.
    fn change<T>(&mut self, id: EndpointId, now: Instant, edit: impl FnOnce(&mut Flow<Job>) -> T) -> T {
        let flow = self.flows.entry(id).or_insert_with(|| Flow {
            ready: Default::default(),
            in_flight: 0,
            bulk_in_flight: 0,
            slowed: false,
            gap: Duration::ZERO,
            not_before: None,
            ticket: 0,
            place: None,
        });
        match flow.place {
            Some(Place::Runnable(rank)) => self.runnable.remove(&(rank, flow.ticket, id)),
            Some(Place::Resting(until)) => self.resting.remove(&(until, id)),
            None => false,
        };
        let result = edit(flow);
        flow.place = match (flow.next_lane(self.max_per_endpoint), flow.not_before.filter(|until| *until > now)) {
            (Some(Lane::Test), _) => Some(Place::Runnable(0)),
            (_, Some(until)) => Some(Place::Resting(until)),
            (Some(_), None) => Some(Place::Runnable(flow.in_flight)),
            (None, None) => None,
        };
        match flow.place {
            Some(Place::Runnable(rank)) => self.runnable.insert((rank, flow.ticket, id)),
            Some(Place::Resting(until)) => self.resting.insert((until, id)),
            None => flow.in_flight == 0 && !flow.slowed && self.flows.remove(&id).is_some(),
        };
        result
    }
}
