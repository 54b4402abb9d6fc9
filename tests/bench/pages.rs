//! The portal and the console with a long history, and under a customer who hammers them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use serde_json::json;

use crate::history::History;
use crate::load::Load;
use crate::support::*;

struct Site {
    redial: Redial,
    cookies: String,
    portal: String,
    endpoint: String,
}

/// One endpoint with 1,000,000 deliveries, on hold so that those queued stay so.
fn site(state: &'static str) -> Site {
    let redial = Redial::start("");
    let endpoint = redial.endpoint("big", "http://127.0.0.1:1/never-called");
    redial.set_hold(true);
    let home = redial.stop();
    History { events: 1_000_000, oldest: duration("29d"), newest: duration("1m"), state, payload_bytes: 200 }
        .write(&home);
    let redial = Redial::start_in(home);
    let signed_in = redial
        .connect()
        .request("POST /console/sign-in", "Sec-Fetch-Site: same-origin\r\n", &format!("key={}", redial.token))
        .unwrap();
    let console = signed_in.header("set-cookie").unwrap().split(';').next().unwrap();
    let cookies = format!("Cookie: {console}; redial_portal={}\r\n", redial.portal("big", json!({})).token);
    Site { portal: format!("/portal/{}", text(&redial.field("/app/big", "id"))), cookies, endpoint, redial }
}

impl Site {
    fn endpoint_page(&self) -> String {
        format!("{}/endpoints/{}", self.portal, self.endpoint.rsplit('/').next().unwrap())
    }
}

pub fn with_a_million_deliveries() {
    for (name, state) in
        [("1% failed", "iif(i % 100, 'delivered', 'failed')"), ("all skipped", "'skipped'"), ("all queued", "'queued'")]
    {
        let site = site(state);
        let latest = site.redial.field(&format!("{}/msg?limit=1", site.endpoint), "data")[0].take();
        let (endpoint, event) = (site.endpoint_page(), text(&latest["id"]));
        let fill = |pattern: &str| {
            let in_portal =
                pattern.replace("/portal/{app}/endpoints/{endpoint}", &endpoint).replace("/portal/{app}", &site.portal);
            in_portal
                .replace("{app}", "big")
                .replace("{delivery}", &text(&latest["deliveryId"]))
                .replace("{file}", "style.css")
        };
        let pages = redial::web::page_routes()
            .into_iter()
            .filter(|(method, pattern)| *method == "GET" && *pattern != "/portal" && !pattern.ends_with("/enter"));
        let mut paths: Vec<_> = pages.map(|(_, pattern)| fill(pattern)).collect();
        let filters = "range=30d state=failed state=expired state=delivered state=retrying state=queued type=rare type=rare&state=skipped until=2020-01-01";
        paths.extend(filters.split(' ').map(|query| format!("{endpoint}?{query}")));
        paths.extend([
            format!("{endpoint}?q={event}"),
            format!("/console/events?q={event}"),
            "/console?range=30d".into(),
        ]);

        let time_of = |path: &String| {
            let started = Instant::now();
            assert_eq!(
                site.redial.connect().request(&format!("GET {path}"), &site.cookies, "").unwrap().status(),
                200,
                "{path}"
            );
            (started.elapsed(), path.replace(&endpoint, "ENDPOINT").replace(&site.portal, "PORTAL"))
        };
        let mut times: Vec<_> = paths.iter().map(time_of).collect();
        times.sort();
        println!(
            "{name}, first load of {} pages: median {:.1?}; the slowest: {:.1?}",
            times.len(),
            times[times.len() / 2].0,
            &times[times.len() - 3..]
        );
    }
}

pub fn hammered_portal() {
    let (site, stop, served) = (site("'skipped'"), AtomicBool::new(false), AtomicUsize::new(0));
    site.redial.set_hold(false);
    let target = format!("GET {}?type=rare", site.endpoint_page());
    let hammer = || {
        let mut connection = site.redial.connect();
        while !stop.load(Relaxed) {
            connection.request(&target, &site.cookies, "").unwrap();
            served.fetch_add(1, Relaxed);
        }
    };
    let report = std::thread::scope(|scope| {
        (0..200).for_each(|_| drop(scope.spawn(hammer)));
        let report = Load::paced(100, 10).run(&site.redial);
        stop.store(true, Relaxed);
        report
    });
    println!(
        "200 connections on a costly page ({} answers), publish to arrival: {}",
        served.into_inner(),
        report.arrival
    );
}
