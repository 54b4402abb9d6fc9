//! The gate against crowds, stalls and oversized or malformed requests.

use std::sync::Barrier;

use serde_json::json;

use crate::support::*;

const PUBLISH: &str = "POST /api/v1/app/acme/msg";
const EVENT: &str = r#"{"eventType":"a","payload":{}}"#;

fn start() -> (Redial, Receiver) {
    let redial = Redial::start("");
    let receiver = Receiver::start();
    redial.endpoint("acme", receiver.url("/"));
    (redial, receiver)
}

fn begin_upload(api: &Api, framing: &str, bytes: &[u8]) -> Connection {
    let mut connection = api.connect();
    connection
        .write([format!("{PUBLISH} HTTP/1.1\r\n{}{framing}\r\n\r\n", api.authorization()).as_bytes(), bytes].concat())
        .unwrap();
    connection
}

#[test]
fn two_hundred_keep_alive_clients_that_connect_at_once_are_all_served() {
    let ((redial, receiver), together) = (start(), Barrier::new(200));
    std::thread::scope(|scope| {
        for _ in 0..200 {
            scope.spawn(|| {
                together.wait();
                let mut connection = redial.connect();
                for _ in 0..3 {
                    let reply = connection.request(PUBLISH, &redial.authorization(), EVENT);
                    together.wait();
                    reply.unwrap().expect(202);
                }
            });
        }
    });
    receiver.await_requests(600);
}

#[test]
fn stalled_uploads_do_not_delay_a_publish_and_are_dropped() {
    let (redial, _receiver) = start();
    let mut stalled: Vec<_> =
        (0..150).map(|_| begin_upload(&redial, "Content-Length: 1000000", EVENT.as_bytes())).collect();
    let mut half_a_head = redial.connect();
    half_a_head.request("GET /api/v1/health/ping", "", "").unwrap().expect(204);
    half_a_head.write("POST /api").unwrap();
    redial.publish("acme");
    stalled[0].0.get_ref().set_nonblocking(true).unwrap();
    assert_eq!(
        stalled[0].read().unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock,
        "the publish came before any was dropped"
    );

    stalled[149].read().unwrap().expect_error(408, "request_timeout");
    assert_eq!(half_a_head.read().unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
    assert_eq!(redial.list("/app/acme/msg").len(), 1);
}

#[test]
fn what_is_oversized_or_cut_short_is_refused_and_nothing_is_stored() {
    let (redial, _receiver) = start();
    begin_upload(&redial, "Content-Length: 100000000000000", b"")
        .read()
        .unwrap()
        .expect_error(413, "payload_too_large");
    redial.post("/app/acme/msg", "x".repeat(10 << 20)).expect_error(413, "payload_too_large");
    let chunks = format!("100000\r\n{}\r\n", "x".repeat(1 << 20)).repeat(3);
    begin_upload(&redial, "Transfer-Encoding: chunked", chunks.as_bytes())
        .read()
        .unwrap()
        .expect_error(413, "payload_too_large");
    assert_eq!(begin_upload(&redial, &format!("X: {}", "x".repeat(100_000)), b"").read().unwrap().status(), 431);
    let mut cut_short = begin_upload(&redial, "Content-Length: 100", EVENT.as_bytes());
    cut_short.0.get_ref().shutdown(std::net::Shutdown::Write).unwrap();
    cut_short.read().unwrap().expect_error(400, "bad_request");

    let of_size = |bytes: usize| format!(r#"{{"eventType":"a","payload":{{"a":"{}"}}}}"#, "x".repeat(bytes - 8));
    let of_depth = |depth: usize| {
        format!(r#"{{"eventType":"a","payload":{{"a":{}{}}}}}"#, "[".repeat(depth - 2), "]".repeat(depth - 2))
    };
    redial.post("/app/acme/msg", of_size(1_048_577)).expect_error(413, "payload_too_large");
    for depth in [101, 400_000] {
        assert!(redial.post("/app/acme/msg", of_depth(depth)).expect_invalid("body").contains("100 levels"));
    }
    assert!(redial.list("/app/acme/msg").is_empty());
    redial.post("/app/acme/msg", of_size(1_048_576)).expect(202);
    redial.post("/app/acme/msg", of_depth(100)).expect(202);
    redial.post("/app/acme/msg", json!({ "eventType": "a", "payload": { "a": "[\"".repeat(500) } })).expect(202);
}

#[test]
fn malformed_json_is_refused_with_its_place() {
    let (redial, _receiver) = start();
    for (body, place, words) in [
        ("{\"eventType\": \"a\",\n \"payload\": {\"a\": tru}}", "body.payload", "line 2 column"),
        (r#"{"eventType": 5, "payload": {}}"#, "body.eventType", "expected a string"),
        (r#"{"eventType": "a", "payload": {}, "channels": ["ok", 1]}"#, "body.channels.1", "expected a string"),
        (r#"{"payload": {}}"#, "body.eventType", "missing"),
        (r#"{"eventType": "a", "payload": [1]}"#, "body.payload", "object"),
        (r#"{"eventType": "a", "payload": {}} x"#, "body", "trailing"),
        ("[]", "body", "object"),
    ] {
        assert!(redial.post("/app/acme/msg", body).expect_invalid(place).contains(words), "{body}");
    }
    assert_eq!(
        begin_upload(&redial, "Content-Length: 39", b"{\"eventType\":\"a\",\"payload\":{\"a\":\"\xff\xfe\xfd\"}}")
            .read()
            .unwrap()
            .status(),
        422
    );
    assert!(redial.list("/app/acme/msg").is_empty());
}

#[test]
fn odd_but_legal_requests_leave_every_link_working() {
    let (redial, _receiver) = start();
    let mut connection = redial.connect();
    for _ in 0..10 {
        connection
            .request("GET /api/v1/app/é?x=é", &(redial.authorization() + "Cookie: a=é\r\nOrigin: \t\r\n"), "")
            .unwrap()
            .expect(404);
        assert_eq!(connection.request("HEAD /api/v1/app", &redial.authorization(), "").unwrap().status(), 200);
        connection
            .request("BREW /api/v1/app", "Connection: upgrade\r\nUpgrade: x\r\n", "")
            .unwrap()
            .expect_error(405, "method_not_allowed");
        assert!(connection.request("OPTIONS *", "", "").is_ok());
        connection.request("GET http://elsewhere.test/nothing", "", "body").unwrap().expect_error(404, "not_found");
    }
    let chunked = format!("{:x}\r\n{EVENT}\r\n0\r\n\r\n", EVENT.len());
    begin_upload(&redial, "Transfer-Encoding: chunked", chunked.as_bytes()).read().unwrap().expect(202);
    let mut polite = begin_upload(&redial, &format!("Expect: 100-continue\r\nContent-Length: {}", EVENT.len()), b"");
    assert_eq!(polite.read().unwrap().status(), 100);
    polite.write(EVENT).and_then(|()| polite.read()).unwrap().expect(202);
}

#[test]
fn an_overloaded_desk_answers_503_with_retry_after_and_stores_only_what_it_accepted() {
    let (redial, receiver) = start();
    // The lock stands in for a disk that cannot keep up.
    let intruder = redial.home.database();
    intruder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut uploads: Vec<_> = (0..400)
        .map(|_| begin_upload(&redial, &format!("Content-Length: {}", EVENT.len()), EVENT.as_bytes()))
        .collect();
    let mut replies = vec![uploads.pop().unwrap().read().unwrap()];
    drop(intruder);
    replies.extend(uploads.iter_mut().map(|upload| upload.read().unwrap()));
    let (accepted, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status() == 202);
    assert!(refused.iter().all(|reply| reply.status() == 503 && reply.header("retry-after") == Some("1")));
    assert!(refused.iter().any(|reply| reply.json()["code"] == "overloaded"));
    receiver.await_ids(&accepted.iter().map(|reply| text(&reply.json()["id"])).collect::<Vec<_>>());
    assert_eq!(redial.list("/app/acme/msg").len(), accepted.len());
}
