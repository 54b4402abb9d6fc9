//! Fuzzes the reader with damaged heads, against httparse, which is ureq's parser. `PROPTEST_CASES` makes the long form.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

const STARTS: &[&str] = &[
    "HTTP/1.1 200 OK",
    "HTTP/1.1 204 No Content",
    "HTTP/1.1 500",
    "HTTP/1.0 200 OK",
    "\u{feff}http/2  201x",
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 302 Found",
];
const HEADERS: &[&str] = &[
    "Content-Length: 2",
    "content-length:2, 2",
    "Content-Length: 3",
    "Content-Length : 18446744073709551616",
    "Transfer-Encoding: chunked",
    "Transfer-Encoding: gzip, chunked",
    "Connection: close",
    "Retry-After: 5",
    "Location: /é",
    "X Powered: php",
    " folded",
];

fn damaged_reply() -> impl Strategy<Value = Vec<u8>> {
    let headers = prop::collection::vec((select(HEADERS), select(&["\r\n", "\r\n", "\r\n", "\n"][..])), 0..4);
    let byte = prop_oneof![any::<u8>(), select(&b"\r\n\t :,0"[..])];
    let edits = prop::collection::vec((any::<Index>(), 0..3_usize, prop::collection::vec(byte, 0..3)), 0..3);
    (select(STARTS), headers, edits).prop_map(|(start, headers, edits)| {
        let lines: String = headers.into_iter().flat_map(<[&str; 2]>::from).collect();
        let mut reply = format!("{start}\r\n{lines}\r\nok").into_bytes();
        for (place, removed, inserted) in edits {
            let start = place.index(reply.len());
            reply.splice(start..reply.len().min(start + removed), inserted);
        }
        reply
    })
}

/// The tidy head, and how many bytes it stands for if it was complete.
fn read(reply: &[u8], piece_bytes: usize) -> Option<(TidyHead, Option<usize>)> {
    let mut reader = HeadReader::default();
    let mut used = 0;
    for piece in reply.chunks(piece_bytes) {
        let Ok(amount) = reader.feed(piece) else { break };
        used += amount;
        if reader.is_complete() {
            return Some((reader.tidied(0)?, Some(used)));
        }
    }
    Some((reader.tidied(0)?, None))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: ProptestConfig::default().cases.max(20_000),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_reply_reads_alike_in_any_pieces_and_comes_out_tidy(reply in damaged_reply(), piece_bytes in 1..9_usize) {
        let whole = read(&reply, reply.len());
        prop_assert_eq!(&whole, &read(&reply, piece_bytes));
        if let Some((tidy, _)) = whole {
            let parsed = httparse::Response::new(&mut [httparse::EMPTY_HEADER; 4]).parse(&tidy.bytes);
            prop_assert_eq!(parsed, Ok(httparse::Status::Complete(tidy.bytes.len())));
        }
    }

    #[test]
    fn a_strict_parser_finds_the_same_status_and_end(reply in damaged_reply()) {
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut strict = httparse::Response::new(&mut headers);
        if let (Ok(httparse::Status::Complete(end)), Some(status @ 200..)) = (strict.parse(&reply), strict.code) {
            let (tidy, used) = read(&reply, reply.len()).unwrap();
            prop_assert_eq!((status_in(&tidy.bytes), used), (Some(status), Some(end)));
        }
    }
}

#[test]
fn an_endless_head_is_given_up_with_its_status() {
    let reply = format!("HTTP/1.1 200 OK\r\nX: {}", "x".repeat(2 * MAX_HEAD_BYTES));
    let mut reader = HeadReader::default();
    assert!(matches!(reader.feed(reply.as_bytes()), Err(Fault::HeadTooLarge)));
    assert_eq!((reader.status(), reader.line.len()), (Some(200), MAX_LINE_BYTES));
}
