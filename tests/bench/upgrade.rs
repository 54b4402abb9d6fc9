//! The upgrade of a large database from format 1.

use std::fs;
use std::time::{Duration, Instant};

use crate::history::History;
use crate::support::*;

pub fn five_million_events() {
    let home = Home::new("retention.keep = '36500d'");
    fs::create_dir(home.path("data")).unwrap();
    // It is on hold, so nothing is dialled.
    fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.db"), home.path("data/redial.db")).unwrap();
    let more_endpoints = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
        INSERT INTO endpoint (id, app_id, state, epoch, failure_count, warned, url, description, metadata, secrets,
                              headers, updated_at_ms)
        SELECT i, app_id, 'on', 0, 0, 0, url, description, metadata, secrets, headers, updated_at_ms
        FROM n, (SELECT * FROM endpoint LIMIT 1)";
    home.database().execute(more_endpoints, []).unwrap();
    History {
        events: 5_000_000,
        oldest: duration("29d"),
        newest: duration("1m"),
        state: "'delivered'",
        payload_bytes: 1024,
    }
    .write(&home);
    let gigabytes = home.path("data/redial.db").metadata().unwrap().len() as f64 / 1e9;
    let events = count(&home.database(), "event");

    let log = fs::File::create(home.path("log")).unwrap();
    let began = Instant::now();
    let mut process =
        Process(home.command(&[]).arg("serve").stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    while !home.log().contains("is listening") {
        assert!(process.0.try_wait().unwrap().is_none(), "{}", home.log());
        std::thread::sleep(Duration::from_millis(100));
    }
    println!(
        "{events} events in {gigabytes:.1} GB: serving after {:.0?}; peak {} MB",
        began.elapsed(),
        process.status("VmHWM") / 1000
    );
    home.log().lines().filter(|line| line.contains("upgrad")).for_each(|line| println!("  {line}"));
    drop(process);
    assert_eq!(count(&home.database(), "event"), events);
}
