//! A connection's buffers. ureq's own take their full size at once, which thousands of hanging requests cannot afford.

use parking_lot::Mutex;
use ureq::unversioned::transport::Buffers;

const MAX_INPUT_BYTES: usize = 32 << 10;
const MIN_INPUT_BYTES: usize = 1 << 10;
/// Holds the longest header line of a request, which is an OAuth token's.
const OUTPUT_BYTES: usize = 16 << 10;
/// Passed from request to request. None holds one while it waits for a reply, so a few serve all.
static SPARE_OUTPUTS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());
const MAX_SPARE_OUTPUTS: usize = 8;

#[derive(Default)]
pub struct LeanBuffers {
    output: Vec<u8>,
    input: Vec<u8>,
    /// The part of `input` that has been read from the peer and not yet consumed.
    unread: std::ops::Range<usize>,
    made_progress: bool,
}

impl LeanBuffers {
    /// Before a wait.
    pub fn release_output(&mut self) {
        let output = std::mem::take(&mut self.output);
        if !output.is_empty() {
            let mut spares = SPARE_OUTPUTS.lock();
            if spares.len() < MAX_SPARE_OUTPUTS {
                spares.push(output);
            }
        }
    }

    /// Consumes input behind ureq's back, which must then ask for more before it looks at the rest.
    pub fn skip_input(&mut self, amount: usize) {
        self.unread.start += amount;
        self.made_progress = false;
    }

    pub fn prepend_input(&mut self, bytes: &[u8]) {
        let start = self.unread.start.saturating_sub(bytes.len());
        self.input.splice(start..self.unread.start, bytes.iter().copied());
        self.unread = start..start + bytes.len() + self.unread.len();
    }
}

impl Buffers for LeanBuffers {
    fn output(&mut self) -> &mut [u8] {
        if self.output.is_empty() {
            let spare = SPARE_OUTPUTS.lock().pop();
            self.output = spare.unwrap_or_else(|| vec![0; OUTPUT_BYTES]);
        }
        &mut self.output
    }

    fn input(&self) -> &[u8] {
        &self.input[self.unread.clone()]
    }

    /// Doubles whenever the last read has filled it.
    fn input_append_buf(&mut self) -> &mut [u8] {
        if self.unread.end == self.input.len() && self.input.len() < MAX_INPUT_BYTES {
            self.input.resize((2 * self.input.len()).clamp(MIN_INPUT_BYTES, MAX_INPUT_BYTES), 0);
        }
        self.input.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        &mut self.input[self.unread.end..]
    }

    fn input_appended(&mut self, amount: usize) {
        self.unread.end += amount;
    }

    fn input_consume(&mut self, amount: usize) {
        self.made_progress = amount > 0;
        self.unread.start += amount;
    }

    /// ureq needs the first only for a chunked body, and ours always has a length.
    fn tmp_and_output(&mut self) -> (&mut [u8], &mut [u8]) {
        (&mut [], self.output())
    }

    fn can_use_input(&self) -> bool {
        !self.unread.is_empty() && self.made_progress
    }
}
