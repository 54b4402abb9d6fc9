//! Importing, beside publishing.

use std::time::Instant;

use crate::load::Load;
use crate::support::*;

pub fn import() {
    let redial = Redial::start("");
    let healthy = Load { apps: 2, ..Load::paced(100, 10) };
    println!("calm, publish to 202: {}", healthy.run(&redial).acknowledgement);
    let row = |n: usize| format!("customer{},http://127.0.0.1:1/{n},secret-{n},\"a.b,c.*\"\n", n / 2);
    let rows: String = (0..10_000).map(row).collect();
    std::fs::write(redial.home.path("endpoints.csv"), format!("app,url,secret text,event types\n{rows}")).unwrap();
    let report = healthy.run_during(&redial, || {
        for (run, effect) in [("first", "created"), ("second", "unchanged")] {
            let began = Instant::now();
            let report = redial.cli(&["import", "endpoints.csv", "--json"]).json();
            assert_eq!(report["counts"]["endpoint"][effect], 10_000);
            println!("10,000 endpoints of 5,000 apps, {run} run: {:.1} s", began.elapsed().as_secs_f64());
        }
    });
    println!("meanwhile, publish to 202: {}", report.acknowledgement);
}
