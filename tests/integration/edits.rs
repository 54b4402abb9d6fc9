//! Edits as people really make them: read, change and send back; misspelt; with nulls.

use serde_json::{Value, json};

use crate::support::*;

const URL: &str = "http://127.0.0.1:1/never-called";

#[test]
fn of_two_names_for_a_field_the_one_that_changed_wins() {
    let redial = Embedded::start("");
    let endpoint = redial.endpoint_with("acme", json!({ "url": URL, "eventTypes": ["a"], "throttleRate": 5 }));
    let types = (["eventTypes", "filterTypes"], [json!(["b"]), json!(["c"]), Value::Null, json!(["d"])]);
    let rates = (["throttleRate", "rateLimit"], [json!(6), json!(7), Value::Null, json!(8)]);
    for (path, (names, values)) in [(endpoint.as_str(), &types), (&endpoint, &rates), ("/app/acme", &rates)] {
        for (method, name) in ["PUT", "PATCH"].into_iter().flat_map(|method| names.map(|name| (method, name))) {
            for value in values {
                let mut copy = redial.get(path).expect(200);
                copy[name] = value.clone();
                let saved = redial.call(method, path, copy).expect(200);
                assert_eq!(names.map(|name| &saved[name]), [value, value], "{method} {path} {name}");
            }
        }
    }
}

#[test]
fn sending_an_edit_twice_does_not_undo_it() {
    let redial = Embedded::start("");
    let endpoint = redial.endpoint_with("acme", json!({ "url": URL, "eventTypes": ["a"] }));
    redial.put(&endpoint, json!({ "url": URL, "eventTypes": null, "filterTypes": ["a"] })).expect(200);
    let mut copy = redial.get(&endpoint).expect(200);
    assert_eq!(copy["eventTypes"], json!(["a"]));
    copy["eventTypes"] = json!(["b"]);
    redial.advance("1s");
    redial.put(&endpoint, copy.clone()).expect(200);
    redial.put(&endpoint, copy).expect_invalid("body.eventTypes");
    assert_eq!(redial.field(&endpoint, "eventTypes"), json!(["b"]));
}

#[test]
fn null_keeps_an_endpoints_headers() {
    let redial = Embedded::start("");
    let endpoint = redial.endpoint_with("acme", json!({ "url": URL, "headers": { "X-Team": "blue" } }));
    redial.patch(&endpoint, json!({ "headers": null })).expect(200);
    assert_eq!(redial.field(&format!("{endpoint}/headers"), "headers"), json!({ "X-Team": "blue" }));
}

#[test]
fn a_misspelt_field_is_refused_with_its_spelling_but_no_publish_is() {
    let redial = Embedded::start("");
    let endpoint = redial.endpoint("acme", URL);
    redial.set_hold(true);
    for (method, path, body, place, spelling) in [
        ("POST", "/app/acme/endpoint", json!({ "url": URL, "event_types": ["a"] }), "event_types", "eventTypes"),
        ("POST", "/app/acme/endpoint", json!({ "url": URL, "eventType": "a" }), "eventType", "eventTypes"),
        ("PUT", &endpoint, json!({ "url": URL, "Channels": ["a"] }), "Channels", "channels"),
        ("PATCH", &endpoint, json!({ "filter-types": null }), "filter-types", "filterTypes"),
        ("PATCH", "/app/acme", json!({ "api_access": false }), "api_access", "apiAccess"),
        ("POST", "/auth/app-portal-access/acme", json!({ "read_only": true }), "read_only", "readOnly"),
        (
            "POST",
            "/auth/app-portal-access/new",
            json!({ "application": { "name": "n", "admin_emails": [] } }),
            "application.admin_emails",
            "adminEmails",
        ),
    ] {
        let message = redial.call(method, path, body).expect_invalid(&format!("body.{place}"));
        assert!(message.contains(spelling), "{message}");
    }
    let harmless = json!({ "url": URL, "event_types": ["a"], "eventTypes": ["a"], "rate_limit": null, "novelty": 1 });
    redial.post("/app/acme/endpoint", harmless).expect(201);
    let event = json!({ "app": "acme", "eventType": "a", "event_id": "not an id", "payload": {} });
    redial.post("/app/acme/msg", &event).expect(202);
    redial.post("/msg/batch", json!({ "events": [event] })).expect(202);
}
