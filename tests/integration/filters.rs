//! Endpoints' filters, through the API and against a plain reference.

use proptest::prelude::*;
use redial::domain::event::{Labels, Payload};
use redial::domain::filter::Filter;
use serde_json::{Value, json};

use crate::properties::check;
use crate::support::*;

fn matches(filter: &str, data: &str) -> bool {
    let payload = Payload::of_json_text(data.to_string());
    Filter::parse(&format!(r#"{{"data": {filter}}}"#)).unwrap().matches(&Labels::of_type("a"), &payload)
}

#[test]
fn a_filtered_event_is_logged_and_no_bulk_replay_sends_it() {
    let redial = Embedded::start("");
    let receiver = Receiver::start();
    let filter = json!({ "data": { "amount": { "$gt": 100 }, "currency": "eur" }, "tags": { "$nin": ["demo"] } });
    let endpoint = redial.endpoint_with("acme", json!({ "url": receiver.url("/"), "filter": filter }));
    let publish = |amount: u32, tags: Value| {
        let event = json!({ "eventType": "invoice", "payload": { "amount": amount, "currency": "eur" }, "tags": tags });
        text(&redial.post("/app/acme/msg", event).expect(202)["id"])
    };
    let small = publish(100, json!(null));
    let large = publish(101, json!(["live"]));
    publish(500, json!(["live", "demo"]));
    redial.settle();
    redial.set_paused(&endpoint, true);
    publish(1, json!(null));
    redial.set_paused(&endpoint, false);
    assert_eq!(redial.states(&endpoint), json!(["skipped", "skipped", "delivered", "skipped"]));
    assert_eq!(
        column(&redial.deliveries(&endpoint), "failureReason"),
        json!(["filtered", "filtered", null, "filtered"])
    );

    assert_eq!(redial.post(&format!("{endpoint}/catch-up"), json!({ "dryRun": true })).expect(200)["count"], 0);
    let newcomer = redial.endpoint_with("acme", json!({ "url": receiver.url("/"), "filter": filter }));
    let replays = ["catch-up", "recover", "replay-missing", "bulk-replay"].map(|kind| format!("{endpoint}/{kind}"));
    for path in replays.into_iter().chain([format!("{newcomer}/replay-missing")]) {
        redial.post(&path, json!({ "since": "2020-01-01" })).expect(202);
        redial.settle();
    }
    assert_eq!(receiver.ids(), [large.as_str(); 3]);
    redial.resend(&endpoint, &small).expect(202);
    receiver.await_ids(&[small]);

    assert_eq!(redial.put(&endpoint, json!({ "url": receiver.url("/") })).expect(200)["filter"], filter);
    assert_eq!(redial.patch(&endpoint, json!({ "filter": null })).expect(200)["filter"], Value::Null);
    receiver.await_ids(&[publish(1, json!(null))]);
}

#[test]
fn a_bad_filter_is_refused_with_its_place() {
    let redial = Embedded::start("");
    let endpoint = redial.endpoint("acme", "http://127.0.0.1:1/never-called");
    let nested = |levels: usize| (1..levels).fold(json!(1), |inner, _| json!({ "a": inner }));
    for (filter, place) in [
        (json!({ "data": { "n": { "$gtt": 1 } } }), "body.filter.data.n.$gtt"),
        (json!({ "$or": [{ "type": "a" }, { "data": { "$in": 1 } }] }), "body.filter.$or.1.data.$in"),
        (json!({ "amount": 1 }), "body.filter.amount"),
        (json!({ "data": { "$gt": null } }), "body.filter.data.$gt"),
        (json!({ "data": nested(11) }), "body.filter"),
        (json!({ "type": "x".repeat(4096) }), "body.filter"),
        (json!("type"), "body.filter"),
        (json!({ "$or": [] }), "body.filter.$or"),
    ] {
        redial.patch(&endpoint, json!({ "filter": filter })).expect_invalid(place);
    }
    let twice = r#"{"filter": {"data": {"n": {"$gt": 1}, "n": {"$lt": 5}}}}"#;
    redial.call("PATCH", &endpoint, twice).expect_invalid("body.filter.data.n");
    redial.patch(&endpoint, json!({ "filter": { "data": nested(10) } })).expect(200);
}

#[test]
fn numbers_compare_exactly_and_unlike_types_do_not_match() {
    for (filter, data, expected) in [
        ("9007199254740993", "9007199254740992", false),
        (r#"{"$gt": 100000000000000000000}"#, "100000000000000000001", true),
        ("100", "1.00e2", true),
        ("0", "-0.0", true),
        (r#"{"$lt": -0.05}"#, "-0.5", true),
        (r#"{"$gte": 100}"#, r#""200""#, false),
        ("1", "true", false),
        (r#"{"$gte": 100, "$lt": 200}"#, "[50, 300]", false),
        (r#"{"sku": "a", "n": 2}"#, r#"[{"sku": "a", "n": 1}, {"sku": "a", "n": 2}]"#, true),
        (r#"{"a": {"$exist": false}}"#, r#"{"a": null}"#, false),
        (r#"{"a": 1}"#, r#"{"a": 1, "b": "\ud800", "c": 1e999}"#, true),
    ] {
        assert_eq!(matches(filter, data), expected, "{filter} on {data}");
    }
}

/// The documented rules, on parsed values.
fn reference(filter: &Value, value: Option<&Value>) -> bool {
    let Some(parts) = filter.as_object() else { return reference(&json!({ "$eq": filter }), value) };
    let list = |operand: &Value| operand.as_array().unwrap().clone();
    let of_whole = |name: &str, operand: &Value| match name {
        "$exist" => Some(*operand == value.is_some()),
        "$and" => Some(list(operand).iter().all(|each| reference(each, value))),
        "$or" => Some(list(operand).iter().any(|each| reference(each, value))),
        "$not" => Some(!reference(operand, value)),
        "$neq" => Some(!reference(&json!({ "$eq": operand }), value)),
        "$nin" => Some(!reference(&json!({ "$in": operand }), value)),
        _ => None,
    };
    let of_one = |name: &str, operand: &Value, one: Option<&Value>| {
        let texts = one.and_then(Value::as_str).zip(operand.as_str());
        let numbers = one.and_then(Value::as_i64).zip(operand.as_i64());
        let order = texts.map(|(a, b)| a.cmp(b)).or(numbers.map(|(a, b)| a.cmp(&b)));
        match name {
            "$eq" => one == Some(operand),
            "$in" => one.is_some_and(|one| list(operand).contains(one)),
            "$gt" => order.is_some_and(|order| order.is_gt()),
            "$gte" => order.is_some_and(|order| order.is_ge()),
            "$lt" => order.is_some_and(|order| order.is_lt()),
            "$lte" => order.is_some_and(|order| order.is_le()),
            "$startsWith" => texts.is_some_and(|(text, start)| text.starts_with(start)),
            "$endsWith" => texts.is_some_and(|(text, end)| text.ends_with(end)),
            field => reference(operand, one.and_then(|one| one.get(field))),
        }
    };
    let mut candidates = vec![value];
    if let Some(items) = value.and_then(Value::as_array) {
        candidates.retain(|_| parts.keys().all(|name| name.starts_with('$')));
        candidates.extend(items.iter().map(Some));
    }
    let tests = || parts.iter().filter(|(name, operand)| of_whole(name, operand).is_none());
    parts.iter().all(|(name, operand)| of_whole(name, operand) != Some(false))
        && candidates.into_iter().any(|one| tests().all(|(name, operand)| of_one(name, operand, one)))
}

#[test]
fn any_filter_agrees_with_the_reference() {
    use proptest::collection::vec;
    use proptest::sample::select;
    let word = || select(vec!["", "a", "ab", "b", "é"]).prop_map(Value::from);
    let ordered =
        move || prop_oneof![select(vec![-20, -3, 0, 3, 20, i64::MAX - 1, i64::MAX]).prop_map(Value::from), word()];
    let scalar = move || prop_oneof![4 => ordered(), 1 => select(vec![json!(null), json!(true), json!(false)])];
    let literal = move || prop_oneof![4 => scalar(), 1 => vec(scalar(), 0..3).prop_map(Value::from)];
    let field = || select(vec!["x", "y"]);
    let data = scalar().prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((field(), inner), 0..3).prop_map(Value::from_iter)
        ]
    });
    let filter = literal().prop_recursive(3, 12, 3, move |inner| {
        let part = prop_oneof![
            3 => (field(), inner.clone()),
            1 => (select(vec!["$eq", "$neq"]), literal()),
            1 => (select(vec!["$in", "$nin"]), vec(literal(), 0..3).prop_map(Value::from)),
            2 => (select(vec!["$gt", "$gte", "$lt", "$lte"]), ordered()),
            1 => (select(vec!["$startsWith", "$endsWith"]), word()),
            1 => (Just("$exist"), any::<bool>().prop_map(Value::from)),
            1 => (Just("$not"), inner.clone()),
            1 => (select(vec!["$and", "$or"]), vec(inner, 1..3).prop_map(Value::from)),
        ];
        vec(part, 0..3).prop_map(Value::from_iter)
    });
    let matched = std::cell::Cell::new(0);
    check(10_000, (filter, data), |(filter, data)| {
        let expected = reference(&filter, Some(&data));
        assert_eq!(matches(&filter.to_string(), &format!("{data:#}")), expected);
        matched.set(matched.get() + usize::from(expected));
    });
    assert!((1000..9000).contains(&matched.get()), "{} matched, so one outcome is hardly tried", matched.get());
}

#[test]
fn the_precheck_says_whether_an_endpoint_that_is_on_subscribes() {
    let redial = Embedded::start("");
    let endpoint = json!({ "url": "http://127.0.0.1:1/never-called", "eventTypes": ["order.*"], "channels": ["eu"] });
    let endpoint = redial.endpoint_with("acme", endpoint);
    let is_active = |event_type: &str, channel: &str| {
        let event = json!({ "eventType": event_type, "channels": [channel] });
        redial.post("/app/acme/msg/precheck/active", event).expect(200)["active"] == true
    };
    assert!(is_active("order.paid", "eu") && !is_active("order.paid", "us") && !is_active("user.new", "eu"));
    redial.set_paused(&endpoint, true);
    assert!(!is_active("order.paid", "eu"));
}

#[test]
fn a_filter_that_changes_during_publishing_loses_no_event() {
    let redial = Redial::start("");
    let receiver = Receiver::start();
    let endpoint = redial.endpoint("acme", receiver.url("/"));
    let ids: Vec<_> = std::thread::scope(|scope| {
        let publisher = scope.spawn(|| (0..200).map(|_| redial.publish("acme")).collect());
        let filters = [json!({ "data": { "n": 1 } }), json!({ "type": "order.paid" }), Value::Null];
        for filter in filters.iter().cycle().take_while(|_| !publisher.is_finished()) {
            redial.patch(&endpoint, json!({ "filter": filter })).expect(200);
        }
        publisher.join().unwrap()
    });
    receiver.await_ids(&ids);
}
