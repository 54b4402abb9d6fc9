//! Publishing beside a huge backlog, a huge sweep, far too many requests, and for a long time.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::history::History;
use crate::load::Load;
use crate::speed::megabytes;
use crate::support::*;

const MILLION: usize = 1_000_000;

fn with_history(url: &str, history: History) -> (Redial, String) {
    let redial = Redial::start("");
    let endpoint = redial.endpoint("big", url);
    let home = redial.stop();
    history.write(&home);
    (Redial::start_in(home), endpoint)
}

/// Publishes 100 events a second from before `begin` until `is_done`.
fn publish_throughout(redial: &Redial, what: &str, begin: impl FnOnce(), is_done: impl Fn() -> bool) {
    let (started, load) = (Instant::now(), Load::paced(100, 5));
    let mut micros = load.run_during(redial, begin).acknowledgement.0;
    while !is_done() {
        micros.extend(load.run(redial).acknowledgement.0);
    }
    println!("{what} (done within {:.0?}), time to the 202: {}", started.elapsed(), crate::load::Spread::of(micros));
}

pub fn backlog() {
    for action in ["pausing", "deleting"] {
        let receiver = Receiver::start();
        let queued = History {
            events: MILLION,
            oldest: duration("1h"),
            newest: duration("1m"),
            state: "'queued'",
            payload_bytes: 1024,
        };
        let (redial, endpoint) = with_history(&receiver.url(if action == "pausing" { "/hang" } else { "/" }), queued);
        let [first, second] = [(); 2].map(|()| Load::paced(100, 10).run(&redial).arrival);
        let kind = if action == "pausing" { "that hangs" } else { "that drains at full speed" };
        println!("beside 1,000,000 queued for an endpoint {kind}: peak {}", megabytes(&redial, "VmHWM"));
        println!("  the first 10 s after start: {first}\n  the next 10 s: {second}");
        let begin = || {
            if action == "pausing" {
                redial.set_paused(&endpoint, true)
            } else {
                drop(redial.delete(&endpoint).expect(204))
            }
        };
        publish_throughout(&redial, &format!("{action} it with {} queued", redial.status("backlog")), begin, || {
            redial.status("backlog").as_u64() < Some(10)
        });
    }
}

pub fn sweep() {
    let old = History {
        events: MILLION,
        oldest: duration("40d"),
        newest: duration("31d"),
        state: "'delivered'",
        payload_bytes: 1024,
    };
    let (redial, _) = with_history("http://127.0.0.1:1/never-called", old);
    publish_throughout(
        &redial,
        "sweeping 1,000,000 events",
        || {},
        || redial.field("/app/big/msg?limit=1", "data") == json!([]),
    );
}

/// Two cores cannot make ten times as many single requests as they can serve, but can as batches. Both are tried.
pub fn overload() {
    let capacity = Load { events: 50_000, batch: 100, ..Load::default() }.run(&Redial::start("")).delivered_per_s;
    let offered = 10 * capacity as usize;
    let floods = [
        (
            format!("batches offered at {offered}/s"),
            Load { events: offered * 10, batch: 100, clients: 1500, per_s: Some(offered), ..Load::default() },
        ),
        ("single events from 3,000 clients".into(), Load { events: 200_000, clients: 3000, ..Load::default() }),
    ];
    for (name, load) in floods {
        let (redial, started) = (Redial::start(""), Instant::now());
        let report = Load { may_be_refused: true, ..load.clone() }.run(&redial);
        let (accepted, refused) = (report.acknowledgement.0.len(), report.refusal.0.len());
        println!(
            "{name}: {} events in {:.0?}; {accepted} requests accepted, {refused} refused; peak {}",
            load.events,
            started.elapsed(),
            megabytes(&redial, "VmHWM")
        );
        println!(
            "  time to the 503: {}\n  publish to arrival: {}; {:.0} deliveries/s",
            report.refusal, report.arrival, report.delivered_per_s
        );
    }
}

pub fn soak() {
    let settings =
        "retention.keep = '2m'\ndelivery = { retry_schedule = ['2s', '10s'], timeout = '2s', poll_interval = '10s' }
        limits.replays_per_hour = 100000\nbackup = { interval = '2m', keep = 1 }";
    let (redial, receiver) = (Redial::start(settings), Receiver::start());
    let bad = ["/status/500", "/hang", "/close", "/drip-body", "/once"]
        .map(|path| redial.endpoint("bad", receiver.url(path)));
    let customer = redial.portal("bad", json!({}));
    let troubles = || {
        for second in 0..60 {
            redial.publish_many("bad", 5);
            customer.get(&format!("{}/msg", bad[second % bad.len()])).expect(200);
            redial.set_paused(&bad[1], second == 30);
            if second == 40 {
                customer.post(&format!("{}/catch-up", bad[0]), json!({ "since": redial::domain::time::Time::from(std::time::SystemTime::now()) - duration("30s") }));
            }
            std::thread::sleep(Duration::from_millis(950));
        }
    };
    println!("| minute | memory | threads | descriptors | database | of that, receipts | WAL | arrival p99 |");
    for minute in 1..=size_from_env("SOAK_MINUTES", 15) {
        let arrival = Load::paced(300, 60).run_during(&redial, troubles).arrival;
        receiver.seen().requests.clear();
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", redial.process.0.id())).unwrap().count();
        let size = |name| redial.home.path(name).metadata().unwrap().len() / 1_000_000;
        let (memory, threads) = (megabytes(&redial, "VmRSS"), redial.process.status("Threads"));
        println!(
            "| {minute} | {memory} | {threads} | {descriptors} | {} MB | {} MB | {} MB | {:.1} ms |",
            size("data/redial.db"),
            count(&redial.home.database(), "dbstat WHERE name = 'receipt'") * 4096 / 1_000_000,
            size("data/redial.db-wal"),
            arrival.ms(0.99)
        );
    }
}
