//! Tests that act as the client, and run shell scripts through the wrapper.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod checkpoints;
mod endings;
mod slot;
