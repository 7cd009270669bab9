//! Moves a BOINC project in.

pub mod handlers;
pub mod trial;
