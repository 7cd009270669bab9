//! The tests that a host, a queue, a version and an instance must pass before work is sent.
//!
//! A filter is a function that changes nothing and returns a [`crate::Refusal`] if its test fails. Filters run in the
//! order of their list, and the first failure is the refusal that is reported. To add a test, write a filter and add it
//! to a list in [`host`], [`queue`], [`version`] or [`instance`].
//!
//! The tests in [`job`], [`separation`], [`partners`] and [`steadiness`] read the round's working set, and may ask for
//! more of it to be loaded.

pub(crate) mod host;
pub(crate) mod instance;
pub(crate) mod job;
pub(crate) mod partners;
pub(crate) mod queue;
pub(crate) mod separation;
pub(crate) mod steadiness;
pub(crate) mod version;
