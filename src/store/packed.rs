//! A payload as it is stored. Each is compressed by itself: a shared dictionary would keep parts of erased ones.

use crate::domain::error::{Error, Result};
use crate::domain::event::Payload;

/// Below this, compressing saves too little to be worth its time.
const MIN_COMPRESSED_BYTES: usize = 2048;
const ZSTD_LEVEL: i32 = 1;

/// Packing and unpacking take time, so neither is for the writer or the dispatcher.
#[derive(Clone, Debug)]
pub struct Packed {
    pub(super) stored: Payload,
    /// The body's true length, if it is compressed.
    pub(super) unpacked_bytes: Option<usize>,
}

impl Packed {
    pub fn of(payload: &Payload) -> Packed {
        let length = payload.body.len();
        let compressed = (length >= MIN_COMPRESSED_BYTES).then(|| zstd::bulk::compress(&payload.body, ZSTD_LEVEL));
        match compressed.and_then(Result::ok).filter(|body| body.len() < length) {
            Some(body) => {
                let body = body.into_boxed_slice().into();
                Packed { stored: Payload { body, ..payload.clone() }, unpacked_bytes: Some(length) }
            }
            None => Packed { stored: payload.clone(), unpacked_bytes: None },
        }
    }

    pub fn size_bytes(&self) -> usize {
        self.stored.body.len()
    }

    pub fn unpack(self) -> Result<Payload> {
        let Some(length) = self.unpacked_bytes else { return Ok(self.stored) };
        let body = zstd::bulk::decompress(&self.stored.body, length).ok().filter(|body| body.len() == length);
        Ok(Payload { body: body.ok_or_else(Error::damaged)?.into(), ..self.stored })
    }
}
