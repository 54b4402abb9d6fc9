//! Concurrency limits, the throttle, and one endpoint never holding up another.

use std::time::Instant;

use serde_json::json;

use crate::support::*;

#[test]
fn a_burst_reaches_exactly_ten_in_flight_over_ten_connections() {
    let (receiver, redial) = (Receiver::start(), Redial::start(""));
    redial.endpoint("acme", receiver.url("/gate"));
    let ids = redial.publish_many("acme", 500);
    // One at a time, so that at every step an eleventh request would have its chance.
    for passed in 0..30 {
        receiver.await_requests(10 + passed);
        assert_eq!(redial.status("inFlight"), 10);
        receiver.let_pass(1);
    }
    receiver.open_gate();
    receiver.await_ids(&ids);
    let seen = receiver.seen();
    assert_eq!((seen.most_at_gate, seen.connections, seen.requests.len()), (10, 10, 500));
}

#[test]
fn hanging_endpoints_do_not_hold_up_a_healthy_one_and_the_pool_shrinks_again() {
    let (hanging, healthy) = (Receiver::start(), Receiver::start());
    let redial = Redial::start("delivery.timeout = '5m'\nlimits.endpoints_per_app = 200");
    (0..200).for_each(|_| drop(redial.endpoint("stuck", hanging.url("/gate"))));
    redial.endpoint("fine", healthy.url("/"));
    redial.publish_many("stuck", 10);
    hanging.await_requests(200 + 128);
    healthy.await_ids(&redial.publish_many("fine", 100));
    assert_eq!(hanging.count(), 200 + 128, "one request each, and the shared allowance");

    hanging.open_gate();
    hanging.await_requests(2000);
    wait_until("the pool to shrink", || redial.status("workers") == 16);
}

#[test]
fn after_a_timeout_an_endpoint_gets_one_request_at_a_time_until_it_answers() {
    let (receiver, redial) = (Receiver::start(), Redial::start("delivery.timeout = '3s'"));
    let endpoint = redial.endpoint("acme", receiver.url("/hang"));
    redial.publish("acme");
    redial.await_attempts(&endpoint, 1);
    redial.patch(&endpoint, json!({ "url": receiver.url("/gate") })).expect(200);
    redial.publish_many("acme", 30);
    receiver.await_requests(2);
    assert_eq!(redial.status("inFlight"), 1);
    receiver.let_pass(1);
    wait_until("full speed", || receiver.seen().at_gate == 10);
}

#[test]
fn the_throttle_spaces_requests_and_the_apps_rate_is_the_default() {
    let (receiver, redial) = (Receiver::start(), Redial::start(""));
    redial.endpoint("acme", receiver.url("/"));
    redial.patch("/app/acme", json!({ "rateLimit": 20 })).expect(200);
    let started = Instant::now();
    receiver.await_ids(&redial.publish_many("acme", 21));
    assert!(started.elapsed() >= duration("1s"));
}

#[test]
fn a_test_event_goes_ahead_of_a_throttled_backlog() {
    let (receiver, redial) = (Receiver::start(), Redial::start(""));
    let endpoint = redial.endpoint_with("acme", json!({ "url": receiver.url("/"), "throttleRate": 1 }));
    redial.publish_many("acme", 500);
    assert_eq!(redial.post(&format!("{endpoint}/test"), "").expect(200)["statusText"], "success");
    assert!(receiver.count() < 20);
}

#[test]
fn waiting_test_events_do_not_starve_publishing() {
    let (receiver, redial) =
        (Receiver::start(), Redial::start("delivery.timeout = '1m'\nlimits.endpoints_per_app = 100"));
    let endpoints: Vec<_> = (0..60).map(|_| redial.endpoint("slow", receiver.url("/gate"))).collect();
    redial.endpoint("fine", receiver.url("/"));
    std::thread::scope(|scope| {
        for endpoint in &endpoints {
            scope.spawn(|| redial.api.post(&format!("{}/test", endpoint.as_str()), ""));
        }
        receiver.await_requests(8);
        receiver.await_ids(&[redial.publish("fine")]);
        redial.get("/app").expect(200);
        receiver.open_gate();
    });
}
