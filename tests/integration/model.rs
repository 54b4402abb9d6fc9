//! Random histories, played against the whole server and against a small model of the contract.

use proptest::prelude::*;
use serde_json::json;

use crate::properties::check;
use crate::support::*;

const SETTINGS: &str = "delivery = { retry_schedule = ['1m', '10m'], expire_held_after = '1h' }
    failing = { turn_off_after = '0s', turn_off_failures = 1000000 }\nlimits.replays_per_hour = 1000";
const DELAYS_MIN: [u64; 2] = [1, 10];
const HELD_LIMIT_MIN: u64 = 60;

#[derive(Clone, Debug)]
enum Step {
    Publish,
    Answer { endpoint: usize, ok: bool },
    Pause { endpoint: usize, paused: bool },
    Replay { endpoint: usize, pick: usize },
    Delete { endpoint: usize },
    Access(bool),
    Jump { minutes: u64 },
    Restart { minutes: u64 },
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let (endpoint, minutes) = (|| 0..2_usize, || proptest::sample::select(vec![1, 2, 9, 10, 59, 60, 300]));
    let step = prop_oneof![
        8 => Just(Step::Publish),
        4 => (endpoint(), any::<bool>()).prop_map(|(endpoint, ok)| Step::Answer { endpoint, ok }),
        4 => (endpoint(), prop::bool::weighted(0.4)).prop_map(|(endpoint, paused)| Step::Pause { endpoint, paused }),
        4 => (endpoint(), any::<usize>()).prop_map(|(endpoint, pick)| Step::Replay { endpoint, pick }),
        1 => endpoint().prop_map(|endpoint| Step::Delete { endpoint }),
        3 => prop::bool::weighted(0.6).prop_map(Step::Access),
        6 => minutes().prop_map(|minutes| Step::Jump { minutes }),
        1 => minutes().prop_map(|minutes| Step::Restart { minutes }),
    ];
    prop::collection::vec(step, 10..40)
}

struct Delivery {
    event: String,
    state: &'static str,
    attempts: usize,
    made_min: u64,
    due_min: Option<u64>,
}

struct Endpoint {
    path: String,
    receiver: Receiver,
    answers_ok: bool,
    paused: bool,
    /// Oldest first.
    deliveries: Vec<Delivery>,
    /// Requests to endpoints that stood here before and were deleted.
    earlier_requests: usize,
}

impl Endpoint {
    fn cancel_open(&mut self) {
        for delivery in self.deliveries.iter_mut().filter(|delivery| delivery.due_min.is_some()) {
            (delivery.state, delivery.due_min) = ("cancelled", None);
        }
    }

    fn log(&mut self, event: String, now_min: u64) {
        let (state, due_min) = if self.paused { ("skipped", None) } else { ("queued", Some(now_min)) };
        self.deliveries.push(Delivery { event, state, attempts: 0, made_min: now_min, due_min });
    }

    fn requests(&self) -> usize {
        self.earlier_requests + self.deliveries.iter().map(|delivery| delivery.attempts).sum::<usize>()
    }

    fn catch_up_with_time(&mut self, now_min: u64, has_access: bool) {
        for delivery in &mut self.deliveries {
            match delivery.due_min {
                Some(_) if !has_access && now_min - delivery.made_min >= HELD_LIMIT_MIN => {
                    (delivery.state, delivery.due_min) = ("expired", None)
                }
                Some(due_min) if has_access && due_min <= now_min => {
                    delivery.due_min =
                        DELAYS_MIN.get(delivery.attempts).filter(|_| !self.answers_ok).map(|delay| now_min + delay);
                    delivery.attempts += 1;
                    delivery.state =
                        if self.answers_ok { "delivered" } else { delivery.due_min.map_or("failed", |_| "retrying") };
                }
                _ => {}
            }
        }
    }
}

struct World {
    redial: Embedded,
    endpoints: [Endpoint; 2],
    now_min: u64,
    has_access: bool,
}

impl World {
    fn new() -> World {
        let redial = Embedded::start(SETTINGS);
        let endpoints = [(); 2].map(|()| {
            let receiver = Receiver::failing();
            let path = redial.endpoint("acme", receiver.url("/"));
            Endpoint { path, receiver, answers_ok: false, paused: false, deliveries: Vec::new(), earlier_requests: 0 }
        });
        World { redial, endpoints, now_min: 0, has_access: true }
    }

    fn play(&mut self, step: &Step) {
        let World { redial, endpoints, now_min, has_access } = self;
        match *step {
            Step::Publish if *has_access => {
                let id = redial.publish("acme");
                endpoints.iter_mut().for_each(|endpoint| endpoint.log(id.clone(), *now_min));
            }
            Step::Publish => redial.try_publish("acme").expect_error(403, "api_access_off"),
            Step::Answer { endpoint, ok } => {
                endpoints[endpoint].answers_ok = ok;
                endpoints[endpoint].receiver.set_status(if ok { 200 } else { 500 });
            }
            Step::Pause { endpoint, paused } => {
                redial.set_paused(&endpoints[endpoint].path, paused);
                endpoints[endpoint].paused = paused;
                if paused {
                    endpoints[endpoint].cancel_open();
                }
            }
            Step::Replay { endpoint, pick } => {
                let endpoint = &mut endpoints[endpoint];
                let Some(index) = pick.checked_rem(endpoint.deliveries.len()) else { return };
                let event = endpoint.deliveries[index].event.clone();
                redial.resend(&endpoint.path, &event).expect(if endpoint.paused { 409 } else { 202 });
                if !endpoint.paused {
                    endpoint.log(event, *now_min);
                }
            }
            Step::Delete { endpoint } => {
                let endpoint = &mut endpoints[endpoint];
                redial.delete(&endpoint.path).expect(204);
                (endpoint.earlier_requests, endpoint.paused) = (endpoint.requests(), false);
                (endpoint.path, endpoint.deliveries) =
                    (redial.endpoint("acme", endpoint.receiver.url("/")), Vec::new());
            }
            Step::Access(access) => {
                redial.set_access("acme", access);
                *has_access = access;
            }
            Step::Jump { minutes } => {
                redial.advance(&format!("{minutes}m"));
                *now_min += minutes;
            }
            Step::Restart { minutes } => {
                redial.restart_after(&format!("{minutes}m"));
                *now_min += minutes;
            }
        }
    }

    /// Returns how many deliveries are open.
    fn compare(&mut self) -> usize {
        self.redial.settle();
        let mut open = 0;
        for endpoint in &mut self.endpoints {
            endpoint.catch_up_with_time(self.now_min, self.has_access);
            let expected: Vec<_> =
                endpoint.deliveries.iter().rev().map(|each| json!([each.event, each.state, each.attempts])).collect();
            let actual: Vec<_> = self
                .redial
                .deliveries(&endpoint.path)
                .iter()
                .map(|row| json!([row["id"], row["state"], row["attemptCount"]]))
                .collect();
            assert_eq!(actual, expected);
            assert_eq!(endpoint.receiver.count(), endpoint.requests());
            open += endpoint.deliveries.iter().filter(|delivery| delivery.due_min.is_some()).count();
        }
        assert_eq!(self.redial.status("backlog"), open);
        open
    }
}

#[test]
fn no_delivery_is_lost_left_open_attempted_too_often_or_sent_after_it_was_cancelled() {
    check(size_from_env("MODEL_CASES", 24), steps(), |steps| {
        let mut world = World::new();
        let ending = [Step::Access(true), Step::Jump { minutes: 10 }, Step::Jump { minutes: 10 }];
        let open = steps.iter().chain(&ending).map(|step| {
            world.play(step);
            world.compare()
        });
        assert_eq!(open.fold(0, |_, open| open), 0);
    });
}
