//! ureq writes header names in lower case and `Host` anywhere. That is valid, but some receivers know a name in one
//! spelling only, and some firewalls want `Host` first.

const USUAL_SPELLINGS: [&str; 6] = ["Host", "User-Agent", "Accept", "Content-Type", "Content-Length", "Authorization"];

/// `head` is whole. A name in `typed_names` goes out as it is there.
pub fn respell<'a>(head: &mut [u8], typed_names: impl Iterator<Item = &'a String> + Clone) {
    let mut lines = head.split_inclusive_mut(|byte| *byte == b'\n');
    let headers_start = lines.next().map_or(0, |request_line| request_line.len());
    let mut line_end = headers_start;
    let mut host_line = None;
    for line in lines {
        line_end += line.len();
        let Some(colon) = line.iter().position(|byte| *byte == b':') else { continue };
        if line[..colon].eq_ignore_ascii_case(b"host") {
            host_line = Some((line_end, line.len()));
        }
        let mut spellings = typed_names.clone().map(String::as_str).chain(USUAL_SPELLINGS);
        if let Some(spelling) = spellings.find(|spelling| spelling.as_bytes().eq_ignore_ascii_case(&line[..colon])) {
            line[..colon].copy_from_slice(spelling.as_bytes());
        }
    }
    if let Some((end, length)) = host_line {
        head[headers_start..end].rotate_right(length);
    }
}
