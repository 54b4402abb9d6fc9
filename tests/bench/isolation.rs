//! A healthy endpoint beside each kind of bad neighbour, on default settings with `--dev`.

use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::history::History;
use crate::load::{Load, Spread};
use crate::speed::megabytes;
use crate::support::*;

const SET_UP_THREADS: usize = 4;

/// Apps named `bad0` and so on.
fn add_bad_apps(api: &Api, apps: usize, endpoints_each: usize, url: &str) {
    let next = AtomicUsize::new(0);
    let add = || {
        let mut connection = api.connect();
        let mut post = |path: String, body: String| {
            connection.request(&format!("POST /api/v1{path}"), &api.authorization(), &body).unwrap().expect(201)
        };
        for app in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|app| *app < apps) {
            post("/app".into(), json!({ "name": "bad", "uid": format!("bad{app}") }).to_string());
            (0..endpoints_each)
                .for_each(|_| drop(post(format!("/app/bad{app}/endpoint"), json!({ "url": url }).to_string())));
        }
    };
    thread::scope(|scope| (0..SET_UP_THREADS).for_each(|_| drop(scope.spawn(add))));
}

fn publish_to_bad_apps(api: &Api, apps: usize, events_each: usize) {
    let event = |app| json!({ "app": format!("bad{app}"), "eventType": "a", "payload": { "a": 1 } });
    let events: Vec<_> = (0..events_each).flat_map(|_| (0..apps).map(event)).collect();
    events.chunks(1000).for_each(|events| drop(api.post("/msg/batch", json!({ "events": events })).expect(202)));
}

fn answering_after(delay: Duration) -> Acceptor {
    Acceptor::start(None, move |mut stream| {
        loop {
            Message::read(&mut stream)?;
            thread::sleep(delay);
            stream.get_mut().write_all(b"HTTP/1.1 204 OK\r\n\r\n")?;
        }
    })
}

/// Calls `neighbour` over and over on each of `threads`, for as long as `measure` takes.
pub fn beside<T>(threads: usize, neighbour: impl Fn() + Sync, measure: impl FnOnce() -> T) -> (T, usize) {
    let stop = AtomicBool::new(false);
    let calls = AtomicUsize::new(0);
    let repeat = || {
        while !stop.load(Relaxed) {
            neighbour();
            calls.fetch_add(1, Relaxed);
        }
    };
    let measured = thread::scope(|scope| {
        (0..threads).for_each(|_| drop(scope.spawn(repeat)));
        let measured = measure();
        stop.store(true, Relaxed);
        measured
    });
    (measured, calls.into_inner())
}

fn peak(redial: &Redial) -> String {
    format!("peak {}", megabytes(redial, "VmHWM"))
}

pub fn hanging() {
    let redial = Redial::start("");
    println!("calm: {}", Load::paced(100, 10).run(&redial).arrival);
    let receiver = Receiver::start();
    receiver.open_gate();
    add_bad_apps(&redial, 2000, 1, &receiver.url("/gate"));
    publish_to_bad_apps(&redial, 2000, 1);
    wait_until("all to look healthy", || receiver.count() == 2000 && redial.status("backlog") == 0);
    receiver.let_pass(0);
    let report = Load::paced(100, 15).run_during(&redial, || publish_to_bad_apps(&redial, 2000, 3));
    println!("while 2,000 begin to hang: {}; {}", report.arrival, peak(&redial));
}

pub fn saturated() {
    let redial = Redial::start("");
    let receiver = Receiver::start();
    add_bad_apps(&redial, 1000, 20, &receiver.url("/hang"));
    let mut most_held_up = 0;
    let report = Load::paced(100, 30).run_during(&redial, || {
        publish_to_bad_apps(&redial, 1000, 2);
        wait_until("saturation", || redial.field("/health", "saturated") == true);
        thread::sleep(Duration::from_secs(3));
        most_held_up = redial.status("heldUpEndpoints").as_u64().unwrap();
    });
    println!("while 20,000 begin to hang: {}; {most_held_up} held up; {}", report.arrival, peak(&redial));
    let newcomers = Load { apps: 5, ..Load::paced(1, 5) }.run(&redial).arrival;
    println!("endpoints that were idle until then: {newcomers}; saturated: {}", redial.field("/health", "saturated"));
}

pub fn slow() {
    let redial = Redial::start("");
    let slow = answering_after(Duration::from_secs(1));
    add_bad_apps(&redial, 140, 1, &format!("http://{}/", slow.address));
    publish_to_bad_apps(&redial, 140, 150);
    let report = Load { apps: 1, delay: Duration::from_millis(100), ..Load::paced(80, 10) }.run(&redial);
    println!("beside 140 that take 1 s: {:.0}/s, {}; {}", report.delivered_per_s, report.arrival, peak(&redial));
}

pub fn resume() {
    let redial = Redial::start("");
    let quick = answering_after(Duration::ZERO);
    add_bad_apps(&redial, 1000, 20, &format!("http://{}/", quick.address));
    redial.set_hold(true);
    publish_to_bad_apps(&redial, 1000, 5);
    let began = Instant::now();
    let report = Load::paced(100, 10).run_during(&redial, || redial.set_hold(false));
    wait_until("the backlog to drain", || redial.status("backlog") == 0);
    println!("after a hold, with 5 due at each of 20,000: {}", report.arrival);
    println!("the backlog was gone within {:.0?}; {}", began.elapsed(), peak(&redial));
}

pub fn flood() {
    let redial = Redial::start("");
    let healthy = Load { apps: 2, ..Load::paced(100, 10) };
    println!("calm: {}", healthy.run(&redial).arrival);
    let quick = answering_after(Duration::ZERO);
    add_bad_apps(&redial, 1, 1, &format!("http://{}/", quick.address));
    let event = json!({ "app": "bad0", "eventType": "a", "payload": { "a": "x".repeat(1000) } });
    let batch = json!({ "events": vec![event; 1000] }).to_string();
    let began = Instant::now();
    let send = || assert_eq!(redial.post("/msg/batch", &batch).status(), 202);
    let (report, batches) = beside(16, send, || healthy.run(&redial));
    let per_s = 1000.0 * batches as f64 / began.elapsed().as_secs_f64();
    println!("beside 16 clients with batches of 1,000 ({per_s:.0} events/s): {}; {}", report.arrival, peak(&redial));
}

pub fn large() {
    let redial = Redial::start("limits.payload_bytes = '16MiB'\ndelivery.retry_schedule = []");
    // It takes no byte, so every request keeps its payload until it times out.
    let deaf = Acceptor::start(None, |_stream| {
        thread::sleep(Duration::from_secs(15));
        Ok(())
    });
    add_bad_apps(&redial, 1, 20, &format!("http://{}/", deaf.address));
    let event = format!(r#"{{"eventType":"a","payload":{{"a":"{}"}}}}"#, "x".repeat((16 << 20) - 8));
    let publish = || (0..8).for_each(|_| assert_eq!(redial.post("/app/bad0/msg", &event).status(), 202));
    let report = Load::paced(100, 15).run_during(&redial, publish);
    println!("beside 8 events of 16 MiB to 20 that hang: {}; {}", report.arrival, peak(&redial));
    redial.delete("/app/bad0").expect(204);
    wait_until("the requests to end", || redial.status("inFlight") == 0);
    println!("afterwards: {}", megabytes(&redial, "VmRSS"));
}

pub fn edits() {
    let redial = Redial::start("");
    let receiver = Receiver::start();
    let hanging: Vec<_> = (0..20).map(|_| redial.endpoint("bad", receiver.url("/hang"))).collect();
    let other = redial.endpoint("other", receiver.url("/"));
    let edit = |_| {
        let began = Instant::now();
        redial.patch(&other, json!({ "description": format!("{began:?}") })).expect(200);
        began.elapsed().as_micros() as u64
    };
    thread::scope(|scope| {
        hanging
            .iter()
            .for_each(|endpoint| drop(scope.spawn(|| redial.post(&format!("{}/test", endpoint.as_str()), ""))));
        receiver.await_requests(8);
        println!("an edit, while another app awaits 20 tests that hang: {}", Spread::of((0..100).map(edit).collect()));
    });
}

pub fn searches() {
    let redial = Redial::start("");
    let endpoint = redial.endpoint("big", "http://127.0.0.1:1/never-called");
    let home = redial.stop();
    History {
        events: 2_000_000,
        oldest: duration("29d"),
        newest: duration("1m"),
        state: "'delivered'",
        payload_bytes: 100,
    }
    .write(&home);
    let redial = Redial::start_in(home);
    let attempts = endpoint.replace("/endpoint/", "/attempt/endpoint/");
    let paths = ["/app/big/msg".into(), format!("{endpoint}/msg"), attempts];
    let next = AtomicUsize::new(0);
    let search = || {
        let found = redial.list(&format!("{}?event_types=rare", paths[next.fetch_add(1, Relaxed) % paths.len()]));
        assert_eq!(found.len(), 1);
    };
    let mut largest_log_bytes = 0;
    let mut call = |_| {
        thread::sleep(Duration::from_millis(50));
        largest_log_bytes = largest_log_bytes.max(redial.home.path("data/redial.db-wal").metadata().unwrap().len());
        let began = Instant::now();
        redial.get("/app").expect(200);
        began.elapsed().as_micros() as u64
    };
    let mut calls = Vec::new();
    let (report, searches) =
        beside(4, search, || Load::paced(1000, 15).run_during(&redial, || calls.extend((0..250).map(&mut call))));
    println!("beside 4 clients that search 2,000,000 rows ({searches} times), other calls: {}", Spread::of(calls));
    println!("1,000 events/s meanwhile: {}; the log at most {} MB", report.arrival, largest_log_bytes / 1_000_000);
}

pub fn one_apps_outage() {
    let redial = Redial::start("failing = { turn_off_after = '0s', turn_off_failures = 2 }");
    let hosts: Vec<_> =
        (2..14).map(|host| std::net::TcpListener::bind((format!("127.0.0.{host}"), 0)).unwrap()).collect();
    hosts.iter().for_each(|host| drop(redial.endpoint("bad", format!("http://{}/", host.local_addr().unwrap()))));
    redial.publish("bad");
    for host in hosts {
        let mut stream = std::io::BufReader::new(host.accept().unwrap().0);
        Message::read(&mut stream).unwrap();
        stream.get_mut().write_all(b"HTTP/1.1 204 OK\r\nConnection: close\r\n\r\n").unwrap();
    }
    wait_until("the first round", || redial.status("backlog") == 0);
    redial.publish_many("bad", 2);
    wait_until("the turn-offs", || redial.status("turnedOffEndpoints") == 12);
    println!("one app's 12 hosts answer once and then refuse: all are turned off; alerts: {}", redial.status("alerts"));
}
