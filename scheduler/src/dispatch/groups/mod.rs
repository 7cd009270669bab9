//! Sends short jobs in groups, and takes the groups back.
//!
//! A group's first member, the *leader*, is sent as an ordinary instance and passes every limit as one. The group then
//! stays *open*, and the walk adds the queue's next jobs to it until it is full. Closing it rewrites the leader's entry
//! in the reply. A group that finds no second member remains an ordinary instance.

mod forming;
mod returning;
mod sizing;

pub(super) use forming::OpenGroup;
pub(super) use sizing::{GroupBlock, Holdings};
