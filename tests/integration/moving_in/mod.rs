//! What a team with existing customers needs.

mod files;
mod round_trip;
pub mod schemes;
