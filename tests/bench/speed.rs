//! Throughput, latency, memory, disk and idleness, on default settings with `--dev`.

use std::time::{Duration, Instant};

use crate::history::History;
use crate::load::Load;
use crate::support::*;

pub fn megabytes(redial: &Redial, name: &str) -> String {
    format!("{:.1} MB", redial.process.status(name) as f64 * 1024.0 / 1e6)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn throughput() {
    let ca = TestCa::named("bench");
    let loads = [
        ("one event a request", Load::default()),
        ("the same over HTTPS to a name", Load { tls: Some(ca.server("localhost", 2200)), ..Load::default() }),
        ("fan-out of 10", Load { events: 10_000, fanout: 10, ..Load::default() }),
        ("batches of 100", Load { events: 100_000, batch: 100, ..Load::default() }),
    ];
    let (mut direct, mut rates) = (Vec::new(), vec![Vec::new(); loads.len()]);
    for round in 1..=3 {
        direct.push(Load::direct_per_s());
        for ((name, load), rates) in loads.iter().zip(&mut rates) {
            let home = Home::new("network.ca_file = 'ca.pem'");
            std::fs::write(home.path("ca.pem"), ca.pem()).unwrap();
            let redial = Redial::start_in(home);
            let report = load.run(&redial);
            let peak = megabytes(&redial, "VmHWM");
            let bytes_per_event = redial.stop().path("data/redial.db").metadata().unwrap().len() / load.events as u64;
            println!(
                "  round {round}, {name}: {:.0}/s, {} repeats, peak {peak}, {bytes_per_event} bytes an event",
                report.delivered_per_s, report.repeats
            );
            rates.push(report.delivered_per_s);
        }
    }
    println!("direct: median of {direct:.0?}");
    let direct = median(direct);
    for ((name, _), rate) in loads.iter().zip(rates.into_iter().map(median)) {
        println!("{name}: {rate:.0} deliveries/s, {:.1}% of direct", 100.0 * rate / direct);
    }
    let slow = Load { events: 10_000, apps: 10, delay: Duration::from_millis(100), ..Load::default() };
    println!("10 endpoints that take 100 ms: {:.0} deliveries/s", slow.run(&Redial::start("")).delivered_per_s);
}

pub fn latency() {
    println!("100 events/s, publish to arrival: {}", Load::paced(100, 20).run(&Redial::start("")).arrival);
}

pub fn idle() {
    let redial = Redial::start("");
    wait_until("the pool", || redial.status("workers") == 16);
    println!("after start: {}, {} threads", megabytes(&redial, "VmRSS"), redial.process.status("Threads"));
    Load { events: 2000, delay: Duration::from_millis(100), ..Load::default() }.run(&redial);
    let grown = redial.status("workers");
    wait_until("the pool to shrink", || redial.status("workers") == 16);
    println!("after load, with the pool back from {grown} to 16: {}", at_rest(&redial));
    Load::default().run(&redial);
    let peak = megabytes(&redial, "VmHWM");
    println!("the minute after a burst at full speed, which took {peak}: {}", at_rest(&redial));
}

/// The processor's share over a minute, and the memory after it.
pub fn at_rest(redial: &Redial) -> String {
    let cpu_ns = || -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", redial.process.0.id())).unwrap().flatten();
        let stats = threads.map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).unwrap());
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    let before_ns = cpu_ns();
    let span = Duration::from_secs(60);
    std::thread::sleep(span);
    let share = cpu_ns().saturating_sub(before_ns) as f64 / span.as_nanos() as f64;
    format!("{:.3}% of a core, {}", 100.0 * share, megabytes(redial, "VmRSS"))
}

pub fn full_database() {
    let empty_per_s = median((0..3).map(|_| Load::default().run(&Redial::start("")).delivered_per_s).collect());
    let redial = Redial::start("");
    (0..10_000).for_each(|n| drop(redial.endpoint(&format!("app{}", n / 2), "http://127.0.0.1:1/never-called")));
    let home = redial.stop();
    // A quarter are past retention.
    History {
        events: 5_000_000,
        oldest: duration("40d"),
        newest: duration("1m"),
        state: "'delivered'",
        payload_bytes: 1024,
    }
    .write(&home);
    let starting = Instant::now();
    let redial = Redial::start_in(home);
    redial.get("/health").expect(200);
    println!(
        "5,000,000 events, 10,000 endpoints, {:.1} GB: ready in {:.0?}",
        redial.status("databaseBytes").as_f64().unwrap() / 1e9,
        starting.elapsed()
    );
    let database = redial.home.database();
    let old_events = || count(&database, "event WHERE id < (unixepoch() - 31 * 86400) * 1000 << 20");
    let measure = |what: &str| {
        let old_before = old_events();
        let per_s = median((0..3).map(|_| Load::default().run(&redial).delivered_per_s).collect());
        assert!(old_events() > 0, "the sweeper finished too soon for this to be a measurement while sweeping");
        let swept = old_before - old_events();
        let percent = 100.0 * per_s / empty_per_s;
        println!(
            "{what} ({swept} deleted as 120,000 came): {per_s:.0}/s, {percent:.0}% of an empty database's {empty_per_s:.0}/s"
        );
    };
    measure("while the sweeper gives way");
    // Past the growth of a twentieth, after which it must keep pace.
    Load { events: 200_000, batch: 1000, clients: 4, ..Load::default() }.run(&redial);
    measure("while it keeps pace");
}
