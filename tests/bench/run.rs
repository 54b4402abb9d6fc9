//! Drives the release binary over HTTP on loopback, and checks that every accepted event arrives.
//!
//! `cargo bench` runs all but the soak; `cargo bench -- throughput soak` runs those named.

#[path = "../support/mod.rs"]
mod support;

mod history;
mod load;
mod pages;
mod pressure;
mod speed;

const SCENARIOS: [(&str, fn()); 10] = [
    ("throughput", speed::throughput),
    ("latency", speed::latency),
    ("idle", speed::idle),
    ("backlog", pressure::backlog),
    ("full", speed::full_database),
    ("pages", pages::with_a_million_deliveries),
    ("sweep", pressure::sweep),
    ("overload", pressure::overload),
    ("hammer", pages::hammered_portal),
    ("soak", pressure::soak),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    assert!(
        wanted.iter().all(|name| SCENARIOS.iter().any(|(known, _)| known == name)),
        "choose from {:?}",
        SCENARIOS.map(|(name, _)| name)
    );
    for (name, run) in SCENARIOS {
        if wanted.iter().any(|each| each == name) || (wanted.is_empty() && name != "soak") {
            println!("\n## {name}");
            run();
        }
    }
}
