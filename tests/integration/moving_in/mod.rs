//! What a team with existing customers needs.

mod commands;
pub mod files;
mod operating;
mod round_trip;
pub mod schemes;
